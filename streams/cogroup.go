package streams

import (
	"slices"
	"time"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// A KCogroupedStream is several grouped streams, of any value types, that are ready
// to be folded into one table.
type KCogroupedStream[K, A any] struct {
	_     [0]func(K, A) // so that it cannot be converted to a stream of other types
	parts []cogroupPart
}

// A cogroupPart is one of the streams, and how its records are folded in.
type cogroupPart struct {
	grouping
	fold  op.Fold
	merge op.Merger // for sessions; nil if the function was
}

// Cogroup says how one grouped stream's records are added to an accumulator. Join
// several with [KCogroupedStream.With]:
//
//	streams.Cogroup(orders, addOrder).With(streams.Cogroup(refunds, addRefund)).Aggregate("accounts")
//
// For a row in each window, give every stream the same windows with [Window]. See also [CogroupSessions].
func Cogroup[K, V, A any](g KGroupedStream[K, V], add func(key K, value V, accumulator A) A) KCogroupedStream[K, A] {
	return KCogroupedStream[K, A]{parts: []cogroupPart{{grouping: g.g.cogroup(add != nil), fold: folding(add)}}}
}

// cogroupLabel is that of the steps that only carry records to a cogroup's aggregation.
const cogroupLabel = "cogroup"

func (g *grouping) cogroup(given bool) grouping {
	part := *g.orZero()
	next := part.records.step.then(cogroupLabel).needs(given)
	next.builds(func(_ *run.Graph, at *flow.Step) { op.Merge(at) })
	part.records = part.records.follow(next)
	return part
}

// With adds the streams of other.
func (c KCogroupedStream[K, A]) With(other KCogroupedStream[K, A]) KCogroupedStream[K, A] {
	c.parts = slices.Concat(partsOrZero(c.parts), partsOrZero(other.parts))
	return c
}

// partsOrZero has a zero handle stand for the parts of one.
func partsOrZero(parts []cogroupPart) []cogroupPart {
	if len(parts) == 0 {
		return []cogroupPart{{grouping: grouping{records: &handle{}}}}
	}
	return parts
}

// CogroupSessions groups the records of all the streams into [Sessions], so a record of any of them
// keeps its key's session going. merge is as for [AggregateSessions].
func CogroupSessions[K, A any](c KCogroupedStream[K, A], gap, grace time.Duration, merge func(key K, earlier, later A) A,
) KCogroupedStream[Windowed[K], A] {
	keyOf := func(window untyped.Ref) untyped.Ref { return untyped.To(&untyped.As[Windowed[K]](window).Key) }
	return KCogroupedStream[Windowed[K], A]{parts: inSessions(c.parts, sessionsOver[K](gap, grace), keyOf, merging(merge))}
}

func inSessions(parts []cogroupPart, windows *windowing, keyOf func(window untyped.Ref) untyped.Ref, merge op.Merger) (all []cogroupPart) {
	for _, part := range partsOrZero(parts) {
		fold := func(window, v, accumulator untyped.Ref, exists bool) bool {
			return part.fold(keyOf(window), v, accumulator, exists)
		}
		all = append(all, cogroupPart{*part.windowedBy(windows), fold, merge})
	}
	return all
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
	if slices.ContainsFunc(parts, func(part cogroupPart) bool { return part.windows != nil }) {
		a := &aggregation{kind: layout.KindAggregate, name: name, values: values, folder: *folders[0], merge: parts[0].merge, opts: opts}
		return aggregatePartsInWindows(steps[0].then(cogroupLabel, steps[1:]...), parts, folders, a)
	}
	o := steps[0].then("aggregate "+name, steps[1:]...).takes(opts, tableOptions...)
	out, codecs := o.keepsRows(name, layout.Settings{Kind: layout.KindAggregate}, parts[0].records.keys, values)
	o.step.buildsTable(func(_ *run.Graph, at *flow.Step) *op.Table { return op.Aggregate(at, codecs, folders...) })
	return out
}

// aggregatePartsInWindows declares an ordinary windowed aggregation, of a step that merges the parts.
func aggregatePartsInWindows(merged step, parts []cogroupPart, folders []*op.Folder, a *aggregation) *handle {
	first := parts[0].windows
	next := merged.then("aggregate " + a.name)
	if slices.ContainsFunc(parts, func(part cogroupPart) bool { return !part.windows.equal(first) }) {
		next.refuse("its streams do not all have the same windows; give one value of Windows to each call of Window")
		return &handle{step: next}
	}
	windows := *first
	g := &grouping{records: parts[0].records.follow(merged), windows: &windows}
	for i, part := range parts {
		next.needs(!windows.sessions || part.merge != nil)
		g.twice = g.twice || part.twice
		windows.cogrouped = append(windows.cogrouped, cogroupInput{part.records.values, folders[i]})
	}
	out := g.aggregateWindows(next, a)
	build := next.node.Build
	merged.builds(func(*run.Graph, *flow.Step) {}) // it needs the aggregation, which is built after it
	next.builds(func(graph *run.Graph, at *flow.Step) {
		build(graph, at)
		op.CogroupWindows(graph.Step(merged.node), graph.Table(next.node), folders)
	})
	return out
}

// A cogroupInput is one of the streams of a windowed cogroup.
type cogroupInput struct {
	values valueForm
	folder *op.Folder
}

// readsThroughCogroup reports whether a step's input is a windowed cogroup that has the given records among its streams.
func readsThroughCogroup(input, records *run.Node) bool {
	return input.Label == cogroupLabel &&
		slices.ContainsFunc(input.Inputs, func(part *run.Node) bool { return slices.Contains(part.Inputs, records) })
}
