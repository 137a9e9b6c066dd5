package streams

import (
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
)

// A KStream is a sequence of records. Any number of steps can read it, and the
// one declared first gets each record first.
type KStream[K, V any] struct {
	step   step
	keys   *keyForm[K]
	values *valueForm[V]
}

func (s KStream[K, V]) source() step { return s.step }

func pipeOf[K, V any](g *run.Graph, s KStream[K, V]) *flow.Pipe[K, V] {
	return run.Result[*flow.Pipe[K, V]](g, s.step.node)
}

// each makes next a step that keeps no state.
//
//go:noinline
func each[K, V, K2, V2 any](next step, in KStream[K, V], do func(out *flow.Task[K2, V2], e *flow.Event[K, V]) error) {
	yields(next, func(g *run.Graph, site *op.Site) *flow.Pipe[K2, V2] { return op.Each(site, pipeOf(g, in), do) })
}

// Filter keeps the records that keep is true of. Tombstones pass.
//
//go:noinline
func (s KStream[K, V]) Filter(keep func(key K, value V) bool) KStream[K, V] {
	next := s.step.then("filter").needs(keep != nil)
	each(next, s, func(out *flow.Task[K, V], e *flow.Event[K, V]) error {
		if e.Tombstone || keep(e.Key, e.Value) {
			out.Emit(e.Meta, e.Key, e.Value)
		}
		return nil
	})
	s.step = next
	return s
}

// rekey makes next a step that gives records new keys. Such steps skip tombstones.
func rekey[K, V, K2, V2 any](o options, in KStream[K, V], values *valueForm[V2],
	do func(out *flow.Task[K2, V2], m flow.Meta, key K, value V) error,
) KStream[K2, V2] {
	each(o.step, in, func(out *flow.Task[K2, V2], e *flow.Event[K, V]) error {
		if e.Tombstone {
			out.Drop()
			return nil
		}
		return do(out, flow.At(e.Meta, e.Time), e.Key, e.Value)
	})
	return KStream[K2, V2]{step: o.step, keys: keysBy[K2](nil).or(o), values: valuesOr(o, values)}
}

// Map replaces each record's key and value. It skips tombstones.
func Map[K, V, K2, V2 any](s KStream[K, V], f func(key K, value V) (K2, V2), opts ...Option) KStream[K2, V2] {
	o := s.step.then("map").needs(f != nil).takes(opts, keyCodecOption, valueCodecOption)
	return rekey(o, s, nil, func(out *flow.Task[K2, V2], m flow.Meta, key K, value V) error {
		k, v := f(key, value)
		out.Emit(m, k, v)
		return nil
	})
}

// MapValues replaces each record's value. Tombstones pass.
func MapValues[K, V, V2 any](s KStream[K, V], f func(key K, value V) V2, opts ...Option) KStream[K, V2] {
	return mapValues(s.step.then("map values").needs(f != nil), s, func(k K, v V) (V2, error) { return f(k, v), nil }, opts)
}

func mapValues[K, V, V2 any](next step, s KStream[K, V], f func(K, V) (V2, error), opts []Option) KStream[K, V2] {
	o := next.takes(opts, valueCodecOption)
	each(o.step, s, func(out *flow.Task[K, V2], e *flow.Event[K, V]) (err error) {
		var v V2
		if !e.Tombstone {
			v, err = f(e.Key, e.Value)
		}
		out.Emit(e.Meta, e.Key, v)
		return err
	})
	return KStream[K, V2]{step: o.step, keys: s.keys, values: valuesOr[V2](o, nil)}
}

// SelectKey replaces each record's key. It skips tombstones.
func SelectKey[K, V, K2 any](s KStream[K, V], f func(key K, value V) K2, opts ...Option) KStream[K2, V] {
	return selectKey("select key", s, f, opts)
}

func selectKey[K, V, K2 any](kind string, s KStream[K, V], f func(K, V) K2, opts []Option) KStream[K2, V] {
	o := s.step.then(kind).needs(f != nil).takes(opts, keyCodecOption, valueCodecOption)
	return rekey(o, s, s.values, func(out *flow.Task[K2, V], m flow.Meta, key K, value V) error {
		out.Emit(m, f(key, value), value)
		return nil
	})
}

// ToTable keeps each key's latest value in the named store. A tombstone deletes
// the row, and a record without a key is skipped.
//
//go:noinline
func (s KStream[K, V]) ToTable(name string, opts ...Option) KTable[K, V] {
	return tabulate(s.step.then("table "+name).takes(opts, tableOptions...), name, s)
}

func tabulate[K, V any](o options, name string, s KStream[K, V]) KTable[K, V] {
	codecs := keepsTable(o, name, layout.Settings{Kind: layout.KindTable}, s.keys, s.values)
	return tableOf(o.step, codecs, func(g *run.Graph, site *op.Site) *op.Table[K, V] {
		return op.ToTable(site, pipeOf(g, s), codecs)
	})
}
