package streams

import (
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// A KGroupedStream is a stream that is ready to be aggregated by key or, after
// [Window], by key and window. Aggregations skip tombstones and records without
// a key, and emit an update for every record that they fold.
type KGroupedStream[K, V any] struct {
	_ [0]func(K, V) // so that it cannot be converted to a stream of other types
	g *grouping
}

// A grouping is a grouped stream without its types.
type grouping struct {
	records *handle
	// windows is set after Window or Sessions. The records then have the keys inside the windows.
	windows *windowing
	// twice says that it was windowed before that, too.
	twice bool
	// table is set after GroupTableBy. The records are then the changes to its rows.
	table *handle
}

//go:noinline
func (h *handle) group() *grouping { return &grouping{records: h.orZero()} }

// orZero is handle.orZero.
func (g *grouping) orZero() *grouping {
	if g == nil {
		return &grouping{records: &handle{}}
	}
	return g
}

// GroupByKey groups the records by the keys that they have.
//
//go:noinline
func (s KStream[K, V]) GroupByKey() KGroupedStream[K, V] {
	return KGroupedStream[K, V]{g: s.h.group()}
}

// GroupBy groups the records by a new key.
func GroupBy[K, V, G any](s KStream[K, V], group func(key K, value V) G, opts ...Option) KGroupedStream[G, V] {
	return KGroupedStream[G, V]{g: selectKey("group by", s.h, group, opts).group()}
}

// An aggregation is a step that folds records into a store, as it was declared.
type aggregation struct {
	kind   layout.Kind
	name   string
	given  bool // its functions are not nil
	values valueForm
	folder op.Folder
	merge  op.Merger // for sessions
	opts   []Option
}

// counting returns the aggregation that counts.
func counting(name string, opts []Option) *aggregation {
	return &aggregation{
		kind: layout.KindCount, name: name, given: true, values: valuesBy[int64](nil), opts: opts,
		folder: op.Folder{Fold: countBy(1), Counts: true},
		merge:  func(_, earlier, later untyped.Ref) { *untyped.As[int64](earlier) += *untyped.As[int64](later) },
	}
}

func countBy(step int64) op.Fold {
	return func(_, _, count untyped.Ref, _ bool) bool {
		*untyped.As[int64](count) += step
		return true
	}
}

// reducing returns the aggregation whose first value is its accumulator. Its values are those of its records.
//
//go:noinline
func reducing[V any](name string, reduce func(V, V) V, opts []Option) *aggregation {
	return reducingBy(name, reduce != nil, opts, func(_, accumulator, v untyped.Ref) {
		*untyped.As[V](accumulator) = reduce(*untyped.As[V](accumulator), *untyped.As[V](v))
	})
}

func reducingBy(name string, given bool, opts []Option, reduce op.Merger) *aggregation {
	return &aggregation{kind: layout.KindReduce, name: name, given: given, merge: reduce, opts: opts}
}

// folding returns the fold that keeps what add returns.
//
//go:noinline
func folding[K, V, A any](add func(K, V, A) A) op.Fold {
	return func(k, v, accumulator untyped.Ref, _ bool) bool {
		*untyped.As[A](accumulator) = add(*untyped.As[K](k), *untyped.As[V](v), *untyped.As[A](accumulator))
		return true
	}
}

// Count keeps the number of each group's records in the named store.
//
//go:noinline
func (g KGroupedStream[K, V]) Count(name string, opts ...Option) KTable[K, int64] {
	return KTable[K, int64]{h: g.g.count(name, opts)}
}

//go:noinline
func (g *grouping) count(name string, opts []Option) *handle {
	return g.aggregate(counting(name, opts))
}

// Aggregate folds each group's records, in order, into a row of the named store.
// The accumulator begins as A's zero value, and add may change it in place.
func Aggregate[K, V, A any](g KGroupedStream[K, V], name string, add func(key K, value V, accumulator A) A,
	opts ...Option,
) KTable[K, A] {
	a := &aggregation{kind: layout.KindAggregate, name: name, given: add != nil, values: valuesBy[A](nil), opts: opts}
	a.folder.Fold = folding(add)
	return KTable[K, A]{h: g.g.aggregate(a)}
}

// AggregateOrDelete is [Aggregate] with a function that can delete the group's row, by
// returning false. The next record then begins with the zero value again.
func AggregateOrDelete[K, V, A any](g KGroupedStream[K, V], name string, add func(key K, value V, accumulator A) (_ A, keep bool),
	opts ...Option,
) KTable[K, A] {
	a := &aggregation{kind: layout.KindAggregate, name: name, given: add != nil, values: valuesBy[A](nil), opts: opts}
	a.folder.Deletes = true
	a.folder.Fold = func(k, v, accumulator untyped.Ref, _ bool) (keep bool) {
		*untyped.As[A](accumulator), keep = add(*untyped.As[K](k), *untyped.As[V](v), *untyped.As[A](accumulator))
		return keep
	}
	return KTable[K, A]{h: g.g.aggregate(a)}
}

// Reduce is [Aggregate] where a group's first value is its accumulator.
//
//go:noinline
func (g KGroupedStream[K, V]) Reduce(name string, reduce func(accumulator, value V) V, opts ...Option) KTable[K, V] {
	return KTable[K, V]{h: g.g.aggregate(reducing(name, reduce, opts))}
}

func (g *grouping) aggregate(a *aggregation) *handle {
	g = g.orZero()
	in := g.records
	a.folder.Values = in.values.of
	if a.kind == layout.KindReduce {
		a.values = in.values
		a.folder.Fold = func(k, v, accumulator untyped.Ref, exists bool) bool {
			if exists {
				a.merge(k, accumulator, v)
			} else {
				in.values.of.Copy(accumulator, v)
			}
			return true
		}
	}
	next := in.step.then(string(a.kind) + " " + a.name).needs(a.given)
	if g.windows != nil {
		return g.aggregateWindows(next, a)
	}
	out, codecs := next.takes(a.opts, tableOptions...).keepsRows(a.name, layout.Settings{Kind: a.kind}, in.keys, a.values)
	next.buildsTable(func(_ *run.Graph, at *flow.Step) *op.Table { return op.Aggregate(at, codecs, &a.folder) })
	return out
}

// A KGroupedTable is a table's rows, grouped by a new key. When a row changes, its
// old value leaves its old group and its new value enters its new one. A group
// that is emptied keeps its row in Count and [AggregateTable], and loses it in the operators that take a [Grouped].
type KGroupedTable[K, V any] struct {
	_ [0]func(K, V) // so that it cannot be converted to a table of other types
	g *grouping
}

// GroupTableBy groups a table's rows by a new key.
func GroupTableBy[K, V, G any](t KTable[K, V], group func(key K, value V) G, opts ...Option) KGroupedTable[G, V] {
	return KGroupedTable[G, V]{g: t.h.regroup(group != nil, keysBy[G](nil), opts, func(k, v, into untyped.Ref) {
		*untyped.As[G](into) = group(*untyped.As[K](k), *untyped.As[V](v))
	})}
}

func (h *handle) regroup(given bool, groups keyForm, opts []Option, groupOf func(k, v, into untyped.Ref)) *grouping {
	h = h.orZero()
	o := h.step.then("group table by").needs(given).takes(opts, keyCodecOption)
	o.step.node.Rows = true
	groups = groups.or(o)
	keys := groups.in(o.step)
	o.step.builds(func(g *run.Graph, at *flow.Step) { op.Regroup(at, h.tableIn(g), keys, groupOf) })
	return &grouping{records: &handle{step: o.step, keys: keyForm{of: groups.of, stored: keys}, values: h.values}, table: h}
}

// Count keeps the number of each group's rows in the named store.
func (g KGroupedTable[K, V]) Count(name string, opts ...Option) KTable[K, int64] {
	return KTable[K, int64]{h: g.g.aggregateGroups(counting(name, opts), layout.KindTableCount, countBy(-1))}
}

// AggregateTable keeps a row for each group in the named store. subtract takes a
// value out of the accumulator, and must undo what add did with it. The
// accumulator begins as A's zero value, and both may change it in place.
func AggregateTable[K, V, A any](g KGroupedTable[K, V], name string, add, subtract func(key K, value V, accumulator A) A,
	opts ...Option,
) KTable[K, A] {
	a := &aggregation{kind: layout.KindAggregate, name: name, given: add != nil && subtract != nil, values: valuesBy[A](nil), opts: opts}
	a.folder.Fold = folding(add)
	return KTable[K, A]{h: g.g.aggregateGroups(a, layout.KindTableAggregate, folding(subtract))}
}

func (g *grouping) aggregateGroups(a *aggregation, kind layout.Kind, subtract op.Fold) *handle {
	h := g.orZero().records
	o := h.step.then(string(a.kind)+" "+a.name).needs(a.given).takes(a.opts, tableOptions...)
	out, codecs := o.keepsRows(a.name, layout.Settings{Kind: kind}, h.keys, a.values)
	a.folder.Values = h.values.of
	o.step.buildsTable(func(g *run.Graph, at *flow.Step) *op.Table {
		return op.AggregateGroups(at, h.in(g), codecs, &a.folder, &op.Folder{Fold: subtract, Values: h.values.of})
	})
	return out
}
