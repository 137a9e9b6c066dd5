package streams

import (
	"slices"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
)

// A KCogroupedStream is several grouped streams, of any value types, that are ready
// to be folded into one table.
type KCogroupedStream[K, A any] struct {
	// Each part yields, for a record, the function that folds it in.
	parts []step
	keys  *keyForm[K]
}

// Cogroup says how one grouped stream's records are added to an accumulator. Join
// several with [KCogroupedStream.With]:
//
//	streams.Cogroup(orders, addOrder).With(streams.Cogroup(refunds, addRefund)).Aggregate("accounts")
func Cogroup[K, V, A any](g KGroupedStream[K, V], add func(key K, value V, accumulator A) A) KCogroupedStream[K, A] {
	next := g.records.step.then("cogroup").needs(add != nil)
	if g.windows != nil {
		next.refuse("its records are windowed; map the streams to one type, merge them and window that")
	}
	each(next, g.records, func(out *flow.Task[K, func(A) A], e *flow.Event[K, V]) error {
		key, value := e.Key, e.Value
		out.Emit(e.Meta, key, func(accumulator A) A { return add(key, value, accumulator) })
		return nil
	})
	return KCogroupedStream[K, A]{parts: []step{next}, keys: g.records.keys}
}

// With adds the streams of other.
func (c KCogroupedStream[K, A]) With(other KCogroupedStream[K, A]) KCogroupedStream[K, A] {
	c.parts = slices.Concat(c.orZero(), other.orZero())
	return c
}

func (c KCogroupedStream[K, A]) orZero() []step {
	if len(c.parts) == 0 {
		return []step{{}}
	}
	return c.parts
}

// Aggregate is [Aggregate] over the records of all the streams.
func (c KCogroupedStream[K, A]) Aggregate(name string, opts ...Option) KTable[K, A] {
	all := merge[K, func(A) A]("cogroup", c.orZero())
	o := all.then("aggregate "+name).takes(opts, tableOptions...)
	codecs := keepsTable[K, A](o, name, layout.Settings{Kind: layout.KindAggregate}, c.keys, nil)
	return tableOf(o.step, codecs, func(g *run.Graph, site *op.Site) *op.Table[K, A] {
		return op.Aggregate(site, run.Result[*flow.Pipe[K, func(A) A]](g, all.node), codecs,
			func(_ K, add func(A) A, accumulator A, _ bool) (A, bool) { return add(accumulator), true })
	})
}
