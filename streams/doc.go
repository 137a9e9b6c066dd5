// Package streams computes streams and tables from topics, exactly once.
//
// Declare a [Topology], beginning with [From] and [Table], and [Start] it:
//
//	t := streams.New("shop")
//	byRegion := streams.GroupBy(streams.From(t, Orders), func(_ string, o Order) string { return o.Region })
//	orders := byRegion.Count("orders")
//
//	app, err := streams.Start(ctx, db, t, nil)
//	err = app.CatchUp(ctx)
//	n, ok, err := orders.Get(app, "north")
//
// A step that introduces a type is a function, and any other is a method. A step
// that keeps state takes the name of its store.
//
// An application takes its input in the order in which it was written, and each
// record through all its steps before the next. Its rows, its outputs and its
// input offsets are committed together, so after a crash it goes on where it was,
// with nothing to restore and nothing counted twice.
//
// A record is late if its own partition has already gone further past it than the
// grace allows. A final result waits for the watermark, which follows the slowest
// partition; [Options.IdleAfter] says how long a silent one is waited for. The last
// windows of finite input stay open until [App.AdvanceTo] closes them, and
// [App.Stats] names the partition that each step is waiting for.
//
// The functions given to steps may be called from several goroutines at once, and
// more than once for a record. They must not change their arguments, other than
// an accumulator, and their results must depend on those alone. They never get a
// tombstone, and a missing key reaches them as the zero key.
package streams
