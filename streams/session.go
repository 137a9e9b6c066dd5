package streams

import (
	"time"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// A KSessionStream is a grouped stream that is ready to be aggregated by session.
// A session's Start and End are the times of its first and last records. When a
// record changes them, the old row is deleted before the new one is emitted.
type KSessionStream[K, V any] struct {
	_ [0]func(K, V) // so that it cannot be converted to a stream of other types
	g *grouping
}

// Sessions groups each key's records into runs with no pause longer than gap. A
// session is open until stream time is more than gap plus grace past its end.
func Sessions[K, V any](g KGroupedStream[K, V], gap, grace time.Duration) KSessionStream[K, V] {
	return KSessionStream[K, V]{g: g.g.windowedBy(sessionsOver[K](gap, grace))}
}

func sessionsOver[K any](gap, grace time.Duration) *windowing {
	return &windowing{Windows: Windows{size: gap, grace: grace}, sessions: true, of: untyped.TypeOf[Windowed[K]]()}
}

// Count keeps the number of each session's records in the named store.
func (s KSessionStream[K, V]) Count(name string, opts ...Option) KTable[Windowed[K], int64] {
	return KTable[Windowed[K], int64]{h: s.g.count(name, opts)}
}

// Reduce is [KGroupedStream.Reduce] for each session. reduce also merges sessions.
func (s KSessionStream[K, V]) Reduce(name string, reduce func(accumulator, value V) V, opts ...Option) KTable[Windowed[K], V] {
	return KTable[Windowed[K], V]{h: s.g.aggregate(reducing(name, reduce, opts))}
}

// AggregateSessions is [Aggregate] for each session. When a record bridges sessions,
// merge joins their accumulators, earliest first, and then the record is added.
func AggregateSessions[K, V, A any](s KSessionStream[K, V], name string, add func(key K, value V, accumulator A) A,
	merge func(key K, earlier, later A) A, opts ...Option,
) KTable[Windowed[K], A] {
	a := &aggregation{kind: layout.KindAggregate, name: name, given: add != nil && merge != nil, values: valuesBy[A](nil), opts: opts}
	a.folder.Fold = folding(func(window Windowed[K], value V, accumulator A) A { return add(window.Key, value, accumulator) })
	a.merge = merging(merge)
	return KTable[Windowed[K], A]{h: s.g.aggregate(a)}
}

// merging returns nil for nil.
//
//go:noinline
func merging[K, A any](merge func(K, A, A) A) op.Merger {
	if merge == nil {
		return nil
	}
	return func(k, earlier, later untyped.Ref) {
		*untyped.As[A](earlier) = merge(*untyped.As[K](k), *untyped.As[A](earlier), *untyped.As[A](later))
	}
}
