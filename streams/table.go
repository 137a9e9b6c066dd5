package streams

import (
	"time"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
)

// A KTable is a row for each key, and the sequence of updates that made them.
// Every table can be queried while its application runs.
type KTable[K, V any] struct {
	step   step
	keys   *keyForm[K]
	values *valueForm[V]
}

func (t KTable[K, V]) source() step { return t.step }

func tableIn[K, V any](g *run.Graph, t KTable[K, V]) *op.Table[K, V] {
	return run.Result[*op.Table[K, V]](g, t.step.node)
}

// tableOf returns the handle of a step that keeps a table in its store.
func tableOf[K, V any](s step, codecs op.Codecs[K, V], build func(*run.Graph, *op.Site) *op.Table[K, V]) KTable[K, V] {
	yields(s, build)
	return KTable[K, V]{step: s, keys: &keyForm[K]{keyer: codecs.Keys}, values: &valueForm[V]{codecs.Value}}
}

// ToStream yields the table's updates, with a tombstone for each delete.
//
//go:noinline
func (t KTable[K, V]) ToStream() KStream[K, V] {
	return changes(t, t.step.then("to stream"), op.Updated)
}

//go:noinline
func changes[K, V any](t KTable[K, V], next step, kind op.Kind) KStream[K, V] {
	yields(next, func(g *run.Graph, site *op.Site) *flow.Pipe[K, V] { return op.ToStream(site, tableIn(g, t), kind) })
	return KStream[K, V]{step: next, keys: t.keys, values: t.values}
}

// Filter keeps the rows that keep is true of. It stores nothing, so keep is also
// called by queries and joins.
//
//go:noinline
func (t KTable[K, V]) Filter(keep func(key K, value V) bool) KTable[K, V] {
	next := t.step.then("filter table").needs(keep != nil)
	return derive(next, t, t.values, func(k K, v V) (V, bool) { return v, keep(k, v) })
}

// MapTableValues replaces each row's value. It stores nothing, so f is also called
// by queries and joins.
func MapTableValues[K, V, V2 any](t KTable[K, V], f func(key K, value V) V2, opts ...Option) KTable[K, V2] {
	o := t.step.then("map table values").needs(f != nil).takes(opts, valueCodecOption)
	return derive(o.step, t, valuesOr[V2](o, nil), func(k K, v V) (V2, bool) { return f(k, v), true })
}

//go:noinline
func derive[K, V, R any](next step, t KTable[K, V], values *valueForm[R], f func(K, V) (R, bool)) KTable[K, R] {
	yields(next, func(g *run.Graph, site *op.Site) *op.Table[K, R] { return op.Derive(site, tableIn(g, t), f) })
	return KTable[K, R]{step: next.closesAs(t.step), keys: t.keys, values: values}
}

// Coalesce forwards only each key's last update of a round, which under load saves
// most of the work downstream. It is the one step whose output depends on timing, and so
// does whatever is made from the updates that it skips: a group that only they pass
// through gets no row, and a join with windows that expire meanwhile misses them.
//
//go:noinline
func (t KTable[K, V]) Coalesce() KTable[K, V] {
	out := t
	out.step = t.step.then("coalesce").closesAs(t.step)
	yields(out.step, func(g *run.Graph, site *op.Site) *op.Table[K, V] { return op.Coalesce(site, tableIn(g, t)) })
	return out
}

// Suppress lets through at most one update of a key for each limit of stream time. A
// key's first update sets a deadline, and its latest is emitted when that is reached.
// The named store holds what waits, and the rows that were let through.
//
//go:noinline
func (t KTable[K, V]) Suppress(name string, limit time.Duration, opts ...Option) KTable[K, V] {
	o := t.step.then("suppress "+name).takes(opts, tableOptions...)
	codecs := keepsTable(o, name, layout.Settings{Kind: layout.KindSuppression}, t.keys, t.values)
	millis := o.step.millis("the limit", limit, 0)
	o.step.node.Store.Plain = false
	o.step.node.Store.LimitMillis = millis
	return tableOf(o.step, codecs, func(g *run.Graph, site *op.Site) *op.Table[K, V] {
		return op.Suppress(site, tableIn(g, t), codecs, millis)
	})
}
