// Package admin describes, browses and manages a database without knowing its Go types.
// The streambed command and package console are two views of it.
//
// # To let the command reach your program's database
//
// One process at a time can have a directory open. With one call, the command works on the
// directory while your program has it:
//
//	db, err := streambed.Open("data", nil)
//	...
//	_, err = admin.Listen(db)
//
// [Listen] makes a socket in a folder inside the directory, which only the database's owner
// can enter. It opens no network port, and closing the database ends it.
//
// # To write a tool of your own
//
// A [Service] has the calls. [New] returns that of a database in this process, and [Dial] that
// of a database in a process that listens:
//
//	service, err := admin.Dial(ctx, "data")
//	...
//	groups, err := service.Groups(ctx)
//
// Both give the same results, and errors that match the same sentinels of package streambed.
// Each call stands alone. So a tool that is killed, or stalls, leaves nothing taken in the program.
package admin
