package streams

import (
	"time"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// A KStream is a sequence of records. Any number of steps can read it, and the
// one declared first gets each record first.
type KStream[K, V any] struct {
	_ [0]func(K, V) // so that it cannot be converted to a stream of other types
	h *handle
}

func (s KStream[K, V]) source() step { return s.h.orZero().step }

// Filter keeps the records that keep is true of. Tombstones pass.
//
//go:noinline
func (s KStream[K, V]) Filter(keep func(key K, value V) bool) KStream[K, V] {
	return KStream[K, V]{h: s.h.filter(predicate(keep))}
}

//go:noinline
func predicate[K, V any](f func(K, V) bool) op.Predicate {
	if f == nil {
		return nil
	}
	return func(k, v untyped.Ref) bool { return f(*untyped.As[K](k), *untyped.As[V](v)) }
}

func (h *handle) filter(keep op.Predicate) *handle {
	h = h.orZero()
	next := h.step.then("filter").needs(keep != nil)
	next.builds(func(g *run.Graph, at *flow.Step) { op.Filter(at, h.in(g), keep) })
	return h.follow(next)
}

// A mapping is a step that makes new keys, new values or both. What it keeps has the zero form.
type mapping struct {
	kind   string
	given  bool // its function is not nil
	keys   keyForm
	values valueForm
	opts   []Option
}

// declare returns the handle of a mapping of h.
func (m *mapping) declare(h *handle) *handle {
	next := h.step.then(m.kind).needs(m.given)
	out := &handle{step: next, keys: h.keys, values: h.values, expires: h.expires}
	if m.values.of != nil {
		out.values = m.values
	}
	if m.keys.of == nil {
		out.values = out.values.or(next.takes(m.opts, valueCodecOption))
		return out
	}
	o := next.takes(m.opts, keyCodecOption, valueCodecOption)
	out.keys, out.values, out.expires = m.keys.or(o), out.values.or(o), false
	return out
}

func (h *handle) mapEach(m *mapping, mapper op.Mapper) *handle {
	h = h.orZero()
	out := m.declare(h)
	out.step.builds(func(g *run.Graph, at *flow.Step) {
		op.Map(at, h.in(g), op.Types{Key: m.keys.of, Value: m.values.of}, mapper)
	})
	return out
}

// Map replaces each record's key and value. It skips tombstones.
func Map[K, V, K2, V2 any](s KStream[K, V], f func(key K, value V) (K2, V2), opts ...Option) KStream[K2, V2] {
	m := &mapping{"map", f != nil, keysBy[K2](nil), valuesBy[V2](nil), opts}
	return KStream[K2, V2]{h: s.h.mapEach(m, func(k, v, newKey, newValue untyped.Ref) error {
		*untyped.As[K2](newKey), *untyped.As[V2](newValue) = f(*untyped.As[K](k), *untyped.As[V](v))
		return nil
	})}
}

// MapValues replaces each record's value. Tombstones pass.
func MapValues[K, V, V2 any](s KStream[K, V], f func(key K, value V) V2, opts ...Option) KStream[K, V2] {
	m := &mapping{"map values", f != nil, keyForm{}, valuesBy[V2](nil), opts}
	return KStream[K, V2]{h: s.h.mapEach(m, func(k, v, _, newValue untyped.Ref) error {
		*untyped.As[V2](newValue) = f(*untyped.As[K](k), *untyped.As[V](v))
		return nil
	})}
}

// SelectKey replaces each record's key. It skips tombstones.
func SelectKey[K, V, K2 any](s KStream[K, V], f func(key K, value V) K2, opts ...Option) KStream[K2, V] {
	return KStream[K2, V]{h: selectKey("select key", s.h, f, opts)}
}

func selectKey[K, V, K2 any](kind string, h *handle, f func(K, V) K2, opts []Option) *handle {
	return h.mapEach(&mapping{kind, f != nil, keysBy[K2](nil), valueForm{}, opts}, func(k, v, newKey, _ untyped.Ref) error {
		*untyped.As[K2](newKey) = f(*untyped.As[K](k), *untyped.As[V](v))
		return nil
	})
}

// ToTable keeps each key's latest value in the named store. A tombstone deletes
// the row, and a record without a key is skipped.
//
//go:noinline
func (s KStream[K, V]) ToTable(name string, opts ...Option) KTable[K, V] {
	return KTable[K, V]{h: s.h.toTable(name, opts)}
}

func (h *handle) toTable(name string, opts []Option) *handle {
	h = h.orZero()
	return h.tabulate(h.step.then("table "+name).takes(opts, tableOptions...), name)
}

func (h *handle) tabulate(o options, name string) *handle {
	out, codecs := o.keepsRows(name, layout.Settings{Kind: layout.KindTable}, h.keys, h.values)
	out.expires = h.expires
	o.step.buildsTable(func(g *run.Graph, at *flow.Step) *op.Table { return op.ToTable(at, h.in(g), codecs, h.expires) })
	return out
}

// SortByTime yields the records in the order of their times, and those of one time as they arrived. The
// named store holds each until the watermark has passed it by the grace. A record that is out of order within
// its partition by more than the grace is late: see [KStream.LateIn].
func SortByTime[K, V any](s KStream[K, V], name string, grace time.Duration, opts ...Option) KStream[K, V] {
	return KStream[K, V]{h: s.h.sortByTime(name, grace, opts)}
}

func (h *handle) sortByTime(name string, grace time.Duration, opts []Option) *handle {
	h = h.orZero()
	o := h.step.then("sort "+name).takes(opts, tableOptions...)
	settings := layout.Settings{Kind: layout.KindSort, GraceMillis: o.step.grace(grace)}
	out, codecs := o.keepsRecords(name, settings, h.keys, h.values)
	out.expires = h.expires
	o.step.builds(func(g *run.Graph, at *flow.Step) { op.SortByTime(at, h.in(g), codecs, settings.GraceMillis) })
	return out
}
