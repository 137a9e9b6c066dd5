package streams

import (
	"slices"
	"time"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
)

// A KGroupedStream is a stream that is ready to be aggregated by key or, after
// [Window], by key and window. Aggregations skip tombstones and records without
// a key, and emit an update for every record that they fold.
type KGroupedStream[K, V any] struct {
	// If windows is set, the step yields records with the keys inside K's windows.
	records KStream[K, V]
	windows *windowing[K, V]
}

// GroupByKey groups the records by the keys that they have.
func (s KStream[K, V]) GroupByKey() KGroupedStream[K, V] { return KGroupedStream[K, V]{records: s} }

// GroupBy groups the records by a new key.
func GroupBy[K, V, G any](s KStream[K, V], group func(key K, value V) G, opts ...Option) KGroupedStream[G, V] {
	return selectKey("group by", s, group, opts).GroupByKey()
}

// Count keeps the number of each group's records in the named store.
//
//go:noinline
func (g KGroupedStream[K, V]) Count(name string, opts ...Option) KTable[K, int64] {
	aggregate := aggregateKeys[K, V, int64]
	if g.windows != nil {
		aggregate = g.windows.count
	}
	return aggregate(g, aggregation{g.records.step.then("count " + name), name, layout.KindCount, opts}, nil, countUp[K, V])
}

func countUp[K, V any](_ K, _ V, n int64, _ bool) (int64, bool) { return n + 1, true }

// Aggregate folds each group's records, in order, into a row of the named store.
// The accumulator begins as A's zero value, and add may change it in place.
func Aggregate[K, V, A any](g KGroupedStream[K, V], name string, add func(key K, value V, accumulator A) A,
	opts ...Option,
) KTable[K, A] {
	return aggregate(g, name, add != nil, opts, keeping(add))
}

// AggregateOrDelete is [Aggregate] with a function that can delete the group's row, by
// returning false. The next record then begins with the zero value again.
func AggregateOrDelete[K, V, A any](g KGroupedStream[K, V], name string, add func(key K, value V, accumulator A) (_ A, keep bool),
	opts ...Option,
) KTable[K, A] {
	return aggregate(g, name, add != nil, opts, func(k K, v V, accumulator A, _ bool) (A, bool) { return add(k, v, accumulator) })
}

// Reduce is [Aggregate] where a group's first value is its accumulator.
//
//go:noinline
func (g KGroupedStream[K, V]) Reduce(name string, reduce func(accumulator, value V) V, opts ...Option) KTable[K, V] {
	next := g.records.step.then("reduce " + name).needs(reduce != nil)
	aggregate := aggregateKeys[K, V, V]
	if g.windows != nil {
		aggregate = g.windows.reduce
	}
	return aggregate(g, aggregation{next, name, layout.KindReduce, opts}, g.records.values, reducing[K](reduce))
}

func reducing[K, V any](reduce func(V, V) V) op.Fold[K, V, V] {
	return func(_ K, v, accumulator V, exists bool) (V, bool) {
		if exists {
			v = reduce(accumulator, v)
		}
		return v, true
	}
}

func keeping[K, V, A any](add func(K, V, A) A) op.Fold[K, V, A] {
	return func(k K, v V, accumulator A, _ bool) (A, bool) { return add(k, v, accumulator), true }
}

// An aggregation is a step that folds records into a store, as it was declared.
type aggregation struct {
	step step
	name string
	kind layout.Kind
	opts []Option
}

// An aggregator builds an aggregation.
type aggregator[K, V, A any] func(_ KGroupedStream[K, V], _ aggregation, values *valueForm[A], _ op.Fold[K, V, A]) KTable[K, A]

func aggregate[K, V, A any](g KGroupedStream[K, V], name string, given bool, opts []Option, fold op.Fold[K, V, A]) KTable[K, A] {
	a := aggregation{g.records.step.then("aggregate " + name).needs(given), name, layout.KindAggregate, opts}
	if g.windows != nil {
		return aggregateWindows(g, a, nil, fold)
	}
	return aggregateKeys(g, a, nil, fold)
}

func aggregateKeys[K, V, A any](g KGroupedStream[K, V], a aggregation, values *valueForm[A], fold op.Fold[K, V, A]) KTable[K, A] {
	codecs := keepsTable(a.step.takes(a.opts, tableOptions...), a.name, layout.Settings{Kind: a.kind}, g.records.keys, values)
	return tableOf(a.step, codecs, func(graph *run.Graph, site *op.Site) *op.Table[K, A] {
		return op.Aggregate(site, pipeOf(graph, g.records), codecs, fold)
	})
}

func aggregateWindows[W, V, A any](g KGroupedStream[W, V], a aggregation, values *valueForm[A], fold op.Fold[W, V, A]) KTable[W, A] {
	o := a.step.takes(a.opts, windowOptions...)
	keys, settings, windower := g.windows.resolve(o)
	codecs, retain := keepsWindows(o, a.name, a.kind, settings, keys, values)
	return closing(tableOf(a.step, codecs, func(graph *run.Graph, site *op.Site) *op.Table[W, A] {
		return op.AggregateWindows(site, windower(graph, site), codecs, retain, fold)
	}))
}

// keepsWindows is keepsTable for windows, which settings describe.
func keepsWindows[W, A any](o options, name string, kind layout.Kind, settings layout.Settings, keys *keyForm[W], values *valueForm[A],
) (_ op.Codecs[W, A], retain int64) {
	retain = op.KeepForever
	if d, ok := option[time.Duration](o, retainOption); ok {
		retain = o.step.millis(retainOption, d, 0)
	}
	settings.Kind = kind
	settings.RetentionMillis = retain
	// A KeyCodec is for the key inside the window, and has been applied.
	o.given = slices.DeleteFunc(slices.Clone(o.given), func(given Option) bool { return given.name == keyCodecOption })
	codecs := keepsTable(o, name, settings, keys, values)
	o.step.node.Store.Plain = false
	return codecs, retain
}

// A KGroupedTable is a table's rows, grouped by a new key. When a row changes, its
// old value leaves its old group and its new value enters its new one. A group
// that is emptied keeps its row.
type KGroupedTable[K, V any] struct {
	step step
	keys *keyForm[K]
}

// GroupTableBy groups a table's rows by a new key.
func GroupTableBy[K, V, G any](t KTable[K, V], group func(key K, value V) G, opts ...Option) KGroupedTable[G, V] {
	o := t.step.then("group table by").needs(group != nil).takes(opts, keyCodecOption)
	keyer, _ := keysBy[G](nil).or(o).in(o.step)
	yields(o.step, func(g *run.Graph, site *op.Site) *flow.Pipe[G, op.Move[V]] {
		return op.Regroup(site, tableIn(g, t), keyer, group)
	})
	return KGroupedTable[G, V]{step: o.step, keys: &keyForm[G]{keyer: keyer}}
}

// Count keeps the number of each group's rows in the named store.
func (g KGroupedTable[K, V]) Count(name string, opts ...Option) KTable[K, int64] {
	countDown := func(_ K, _ V, n int64, _ bool) (int64, bool) { return n - 1, true }
	return aggregateMoves(g.step.then("count "+name), g, name, layout.KindTableCount, opts, countUp[K, V], countDown)
}

// AggregateTable keeps a row for each group in the named store. subtract takes a
// value out of the accumulator, and must undo what add did with it. The
// accumulator begins as A's zero value, and both may change it in place.
func AggregateTable[K, V, A any](g KGroupedTable[K, V], name string, add, subtract func(key K, value V, accumulator A) A,
	opts ...Option,
) KTable[K, A] {
	next := g.step.then("aggregate " + name).needs(add != nil && subtract != nil)
	return aggregateMoves(next, g, name, layout.KindTableAggregate, opts, keeping(add), keeping(subtract))
}

func aggregateMoves[K, V, A any](next step, g KGroupedTable[K, V], name string, kind layout.Kind, opts []Option,
	add, subtract op.Fold[K, V, A],
) KTable[K, A] {
	codecs := keepsTable[K, A](next.takes(opts, tableOptions...), name, layout.Settings{Kind: kind}, g.keys, nil)
	return tableOf(next, codecs, func(graph *run.Graph, site *op.Site) *op.Table[K, A] {
		return op.AggregateMoves(site, run.Result[*flow.Pipe[K, op.Move[V]]](graph, g.step.node), codecs, add, subtract)
	})
}
