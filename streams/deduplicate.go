package streams

import (
	"time"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// Deduplicate yields each key's first record, and drops the others whose times are within some duration of
// its own, which may be [streambed.Forever]. Those that it drops do not prolong that. The named store remembers
// the keys, on disk, for that long in stream time. Tombstones and records without a key pass, and change nothing.
func Deduplicate[K, V any](s KStream[K, V], name string, within time.Duration, opts ...Option) KStream[K, V] {
	return KStream[K, V]{h: s.h.deduplicate(name, within, nil, opts)}
}

// DeduplicateBy is [Deduplicate] by an id that is computed from the record, whether or not that has
// a key. The records keep their keys, and a [KeyCodec] says how the ids are stored.
func DeduplicateBy[K, V, ID any](s KStream[K, V], name string, within time.Duration, id func(key K, value V) ID, opts ...Option,
) KStream[K, V] {
	by := &identity{given: id != nil, ids: keysBy[ID](nil), of: func(k, v, into untyped.Ref) {
		*untyped.As[ID](into) = id(*untyped.As[K](k), *untyped.As[V](v))
	}}
	return KStream[K, V]{h: s.h.deduplicate(name, within, by, opts)}
}

// An identity is how the ids of records are found.
type identity struct {
	given bool // its function is not nil
	ids   keyForm
	of    func(k, v, into untyped.Ref)
}

// deduplicate is given a nil identity to go by the keys.
func (h *handle) deduplicate(name string, within time.Duration, by *identity, opts []Option) *handle {
	h = h.orZero()
	role := layout.IDs
	if by == nil {
		role = layout.Keys
		by = &identity{given: true, ids: h.keys}
	}
	next := h.step.then("deduplicate " + name).needs(by.given)
	o := next.takes(opts, keyCodecOption, changelogOption)
	settings := layout.Settings{Kind: layout.KindDeduplication, WithinMillis: next.millisOrForever("the time to remember", within)}
	ids := by.ids.or(o).storedIn(next, role)
	o.keeps(name, settings)
	next.builds(func(g *run.Graph, at *flow.Step) { op.Deduplicate(at, h.in(g), ids, settings.WithinMillis, by.of) })
	return h.follow(next)
}
