// Package consumer reads a topic, and remembers how far a group has come.
//
// [Consumer.Poll] returns the next records, in order within each partition. If
// there are none it sleeps until a commit brings some.
//
// A consumer with an [Options.Group] resumes from the group's committed offsets.
// By default it commits what earlier polls returned, never the records in hand,
// so after a crash or a Close a record may come again but is not lost. Call
// [Consumer.Commit] to cover the latest poll too.
package consumer
