package streams

import (
	"time"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// A KTable is a row for each key, and the sequence of updates that made them.
// Every table can be queried through its application.
type KTable[K, V any] struct {
	_ [0]func(K, V) // so that it cannot be converted to a table of other types
	h *handle
}

func (t KTable[K, V]) source() step { return t.h.orZero().step }

// ToStream yields the table's updates, with a tombstone for each delete.
//
//go:noinline
func (t KTable[K, V]) ToStream() KStream[K, V] {
	return KStream[K, V]{h: t.h.toStream()}
}

func (h *handle) toStream() *handle {
	h = h.orZero()
	next := h.step.then("to stream")
	next.builds(func(g *run.Graph, at *flow.Step) { op.ToStream(at, h.tableIn(g)) })
	return &handle{step: next, keys: h.keys, values: h.values, expires: h.expires}
}

// Filter keeps the rows that keep is true of. It stores nothing, so keep is also
// called by queries and joins.
//
//go:noinline
func (t KTable[K, V]) Filter(keep func(key K, value V) bool) KTable[K, V] {
	return KTable[K, V]{h: t.h.filterTable(predicate(keep))}
}

func (h *handle) filterTable(keep op.Predicate) *handle {
	h = h.orZero()
	return h.derive(h.step.then("filter table").needs(keep != nil), op.Derivation{Keep: keep})
}

// MapTableValues replaces each row's value. It stores nothing, so f is also called
// by queries and joins.
func MapTableValues[K, V, V2 any](t KTable[K, V], f func(key K, value V) V2, opts ...Option) KTable[K, V2] {
	m := &mapping{"map table values", f != nil, keyForm{}, valuesBy[V2](nil), opts}
	return KTable[K, V2]{h: t.h.mapTable(m, func(k, v, result untyped.Ref) {
		*untyped.As[V2](result) = f(*untyped.As[K](k), *untyped.As[V](v))
	})}
}

func (h *handle) mapTable(m *mapping, f func(k, v, result untyped.Ref)) *handle {
	h = h.orZero()
	mapped := m.declare(h)
	out := h.derive(mapped.step, op.Derivation{Map: f, Type: m.values.of})
	out.values = mapped.values
	return out
}

func (h *handle) derive(next step, d op.Derivation) *handle {
	next.buildsTable(func(g *run.Graph, at *flow.Step) *op.Table { return op.Derive(at, h.tableIn(g), d) })
	return h.follow(next)
}

// Coalesce forwards only each key's last update of a round, which under load saves
// most of the work downstream. It is the one step whose output depends on timing, and so
// does whatever is made from the updates that it skips: a group that only they pass
// through gets no row, and a join with windows that expire meanwhile misses them.
//
//go:noinline
func (t KTable[K, V]) Coalesce() KTable[K, V] {
	return KTable[K, V]{h: t.h.coalesce()}
}

func (h *handle) coalesce() *handle {
	h = h.orZero()
	next := h.step.then("coalesce")
	next.buildsTable(func(g *run.Graph, at *flow.Step) *op.Table { return op.Coalesce(at, h.tableIn(g)) })
	return h.follow(next)
}

// Suppress lets through at most one update of a key for each limit of stream time. A
// key's first update sets a deadline, and its latest is emitted when that is reached.
// The named store holds what waits, and the rows that were let through.
//
//go:noinline
func (t KTable[K, V]) Suppress(name string, limit time.Duration, opts ...Option) KTable[K, V] {
	return KTable[K, V]{h: t.h.suppress(name, limit, opts)}
}

func (h *handle) suppress(name string, limit time.Duration, opts []Option) *handle {
	h = h.orZero()
	o := h.step.then("suppress "+name).takes(opts, tableOptions...)
	settings := layout.Settings{Kind: layout.KindSuppression, LimitMillis: o.step.millis("the limit", limit, 0)}
	out, codecs := o.keepsRecords(name, settings, h.keys, h.values)
	out.expires = h.expires
	o.step.buildsTable(func(g *run.Graph, at *flow.Step) *op.Table {
		return op.Suppress(at, h.tableIn(g), codecs, settings.LimitMillis)
	})
	return out
}
