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
	_     [0]func(K, A) // so that it cannot be converted to a stream of other types
	parts []cogroupPart
}

// A cogroupPart is one of the streams, and how its records are folded in.
type cogroupPart struct {
	records *handle
	fold    op.Fold
}

// Cogroup says how one grouped stream's records are added to an accumulator. Join
// several with [KCogroupedStream.With]:
//
//	streams.Cogroup(orders, addOrder).With(streams.Cogroup(refunds, addRefund)).Aggregate("accounts")
func Cogroup[K, V, A any](g KGroupedStream[K, V], add func(key K, value V, accumulator A) A) KCogroupedStream[K, A] {
	return KCogroupedStream[K, A]{parts: []cogroupPart{{g.g.cogroup(add != nil), folding(add)}}}
}

func (g *grouping) cogroup(given bool) *handle {
	g = g.orZero()
	next := g.records.step.then("cogroup").needs(given)
	if g.windows != nil {
		next.refuse("its records are windowed; map the streams to one type, merge them and window that")
	}
	next.builds(func(_ *run.Graph, at *flow.Step) { op.Merge(at) })
	return g.records.follow(next)
}

// With adds the streams of other.
func (c KCogroupedStream[K, A]) With(other KCogroupedStream[K, A]) KCogroupedStream[K, A] {
	c.parts = slices.Concat(partsOrZero(c.parts), partsOrZero(other.parts))
	return c
}

// partsOrZero has a zero handle stand for the parts of one.
func partsOrZero(parts []cogroupPart) []cogroupPart {
	if len(parts) == 0 {
		return []cogroupPart{{records: &handle{}}}
	}
	return parts
}

// Aggregate is [Aggregate] over the records of all the streams.
func (c KCogroupedStream[K, A]) Aggregate(name string, opts ...Option) KTable[K, A] {
	return KTable[K, A]{h: aggregateParts(partsOrZero(c.parts), name, valuesBy[A](nil), opts)}
}

func aggregateParts(parts []cogroupPart, name string, values valueForm, opts []Option) *handle {
	var steps []step
	var folders []*op.Folder
	for _, part := range parts {
		steps = append(steps, part.records.step)
		folders = append(folders, &op.Folder{Fold: part.fold, Values: part.records.values.of})
	}
	o := steps[0].then("aggregate "+name, steps[1:]...).takes(opts, tableOptions...)
	out, codecs := o.keepsRows(name, layout.Settings{Kind: layout.KindAggregate}, parts[0].records.keys, values)
	o.step.buildsTable(func(_ *run.Graph, at *flow.Step) *op.Table { return op.Aggregate(at, codecs, folders...) })
	return out
}
