package streams

import (
	"time"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
)

// A KSessionStream is a grouped stream that is ready to be aggregated by session.
// A session's Start and End are the times of its first and last records. When a
// record changes them, the old row is deleted before the new one is emitted.
type KSessionStream[K, V any] struct {
	grouped    KGroupedStream[K, V]
	gap, grace time.Duration
}

// Sessions groups each key's records into runs with no pause longer than gap. A
// session is open until stream time is more than gap plus grace past its end.
func Sessions[K, V any](g KGroupedStream[K, V], gap, grace time.Duration) KSessionStream[K, V] {
	return KSessionStream[K, V]{g, gap, grace}
}

// Count keeps the number of each session's records in the named store.
func (s KSessionStream[K, V]) Count(name string, opts ...Option) KTable[Windowed[K], int64] {
	sum := func(_ K, earlier, later int64) int64 { return earlier + later }
	return aggregateSessions(s.grouped.records.step.then("count "+name), s, name, layout.KindCount, nil, opts, countUp[K, V], sum)
}

// Reduce is [KGroupedStream.Reduce] for each session. reduce also merges sessions.
func (s KSessionStream[K, V]) Reduce(name string, reduce func(accumulator, value V) V, opts ...Option) KTable[Windowed[K], V] {
	in := s.grouped.records
	return aggregateSessions(in.step.then("reduce "+name).needs(reduce != nil), s, name, layout.KindReduce, in.values, opts,
		reducing[K](reduce), func(_ K, earlier, later V) V { return reduce(earlier, later) })
}

// AggregateSessions is [Aggregate] for each session. When a record bridges sessions,
// merge joins their accumulators, earliest first, and then the record is added.
func AggregateSessions[K, V, A any](s KSessionStream[K, V], name string, add func(key K, value V, accumulator A) A,
	merge func(key K, earlier, later A) A, opts ...Option,
) KTable[Windowed[K], A] {
	next := s.grouped.records.step.then("aggregate " + name).needs(add != nil && merge != nil)
	return aggregateSessions(next, s, name, layout.KindAggregate, nil, opts, keeping(add), merge)
}

func aggregateSessions[K, V, A any](next step, s KSessionStream[K, V], name string, kind layout.Kind, values *valueForm[A],
	opts []Option, add op.Fold[K, V, A], merge func(K, A, A) A,
) KTable[Windowed[K], A] {
	o := next.takes(opts, windowOptions...)
	spec := op.Sessions[K, Windowed[K], V, A]{
		Gap: next.millis("the gap", s.gap, 0), Grace: next.millis("the grace", s.grace, 0), Add: add, Merge: merge,
	}
	var keys *keyForm[Windowed[K]]
	spec.Keys, keys = windowKeys(o, s.grouped)
	settings := layout.Settings{Window: layout.SessionWindows, GapMillis: spec.Gap, GraceMillis: spec.Grace}
	codecs, retain := keepsWindows(o, name, kind, settings, keys, values)
	spec.Retain = retain
	return closing(tableOf(next, codecs, func(g *run.Graph, site *op.Site) *op.Table[Windowed[K], A] {
		return op.AggregateSessions(site, pipeOf(g, s.grouped.records), codecs, spec)
	}))
}
