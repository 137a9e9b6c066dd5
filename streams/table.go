package streams

import (
	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
)

// A KTable is a row for each key, and the sequence of updates that made them.
// Every table can be queried while its application runs.
type KTable[K, V any] struct {
	step   step
	keys   keyForm[K]
	values codec.Codec[V] // nil means the default
}

func (t KTable[K, V]) source() step { return t.step }

func (t KTable[K, V]) table(g *run.Graph) *op.Table[K, V] {
	return run.Result[*op.Table[K, V]](g, t.step.node)
}

// tableOf returns the handle of a step that keeps a table in its store.
func tableOf[K, V any](s step, codecs op.Codecs[K, V], build func(*run.Graph, *op.Site) *op.Table[K, V]) KTable[K, V] {
	yields(s, build)
	return KTable[K, V]{step: s, keys: keyForm[K]{keyer: codecs.Keys}, values: codecs.Value}
}

// ToStream yields the table's updates, with a tombstone for each delete.
func (t KTable[K, V]) ToStream() KStream[K, V] {
	return t.changes(t.step.then("to stream"), op.Updated)
}

func (t KTable[K, V]) changes(next step, kind op.Kind) KStream[K, V] {
	yields(next, func(g *run.Graph, site *op.Site) *flow.Pipe[K, V] { return op.ToStream(site, t.table(g), kind) })
	return KStream[K, V]{step: next, keys: t.keys, values: t.values}
}

// Filter keeps the rows that keep is true of. It stores nothing, so keep is also
// called by queries and joins.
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

func derive[K, V, R any](next step, t KTable[K, V], values codec.Codec[R], f func(K, V) (R, bool)) KTable[K, R] {
	yields(next, func(g *run.Graph, site *op.Site) *op.Table[K, R] { return op.Derive(site, t.table(g), f) })
	return KTable[K, R]{step: next, keys: t.keys, values: values}
}
