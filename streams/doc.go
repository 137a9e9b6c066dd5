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
// An application behaves as if one goroutine took its input record by record,
// each to completion. Its rows, its outputs and its input offsets are committed
// together, so after a crash it goes on where it was, with nothing to restore
// and nothing counted twice.
//
// The functions given to steps may be called from several goroutines at once, and
// more than once for a record. They must not change their arguments, other than
// an accumulator, and their results must depend on those alone. They never get a
// tombstone, and a missing key reaches them as the zero key.
package streams
