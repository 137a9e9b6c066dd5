package streams

import (
	"time"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
)

// JoinTable joins each record with its key's row, as the table stands at that
// record's place in the application's order; a [VersionedTable] gives the row as of
// the record's time. Records without a row are dropped, and so are tombstones. The
// topics need not be partitioned alike.
func JoinTable[K, V, T, R any](s KStream[K, V], table KTable[K, T], join func(key K, value V, row T) R, opts ...Option,
) KStream[K, R] {
	next := s.step.then("join table", table.step).needs(join != nil)
	return joinTable(next, s, table, opts, false, ownKey[K, V], alwaysFound(join))
}

// LeftJoinTable is [JoinTable] that keeps the records without a row.
func LeftJoinTable[K, V, T, R any](s KStream[K, V], table KTable[K, T], join func(key K, value V, row T, found bool) R,
	opts ...Option,
) KStream[K, R] {
	return joinTable(s.step.then("left join table", table.step).needs(join != nil), s, table, opts, true, ownKey[K, V], join)
}

// JoinTableOn is [JoinTable] by a key that is computed from the record, as Kafka
// Streams joins a global table. Any table will do. The result keeps the record's key.
func JoinTableOn[K, V, TK, T, R any](s KStream[K, V], table KTable[TK, T], on func(key K, value V) TK,
	join func(key K, value V, row T) R, opts ...Option,
) KStream[K, R] {
	next := s.step.then("join table", table.step).needs(on != nil && join != nil)
	return joinTable(next, s, table, opts, false, computedKey(on), alwaysFound(join))
}

// LeftJoinTableOn is [JoinTableOn] that keeps the records without a row.
func LeftJoinTableOn[K, V, TK, T, R any](s KStream[K, V], table KTable[TK, T], on func(key K, value V) TK,
	join func(key K, value V, row T, found bool) R, opts ...Option,
) KStream[K, R] {
	next := s.step.then("left join table", table.step).needs(on != nil && join != nil)
	return joinTable(next, s, table, opts, true, computedKey(on), join)
}

func ownKey[K, V any](e *flow.Event[K, V]) (K, bool) { return e.Key, !e.NoKey }

func computedKey[K, V, TK any](on func(K, V) TK) func(*flow.Event[K, V]) (TK, bool) {
	return func(e *flow.Event[K, V]) (TK, bool) { return on(e.Key, e.Value), true }
}

func alwaysFound[K, V, T, R any](join func(K, V, T) R) op.Joiner[K, V, T, R] {
	return func(k K, v V, partner T, _ bool) R { return join(k, v, partner) }
}

func joinTable[K, V, TK, T, R any](next step, s KStream[K, V], table KTable[TK, T], opts []Option, outer bool,
	keyOf func(*flow.Event[K, V]) (TK, bool), join op.Joiner[K, V, T, R],
) KStream[K, R] {
	yields(next, func(g *run.Graph, site *op.Site) *flow.Pipe[K, R] {
		return op.JoinTable(site, pipeOf(g, s), tableIn(g, table), outer, keyOf, join)
	})
	return KStream[K, R]{step: next, keys: s.keys, values: valuesOr[R](next.takes(opts, valueCodecOption), nil)}
}

// A joinKind is inner, left or outer, with the user's function in one form.
type joinKind[K, L, R, V any] struct {
	name                  string
	join                  layout.JoinType
	given                 bool
	keepsLeft, keepsRight bool
	pairing               op.Pairing[K, L, R, V]
}

func innerJoin[K, L, R, V any](f func(K, L, R) V) joinKind[K, L, R, V] {
	return joinKind[K, L, R, V]{"join", layout.InnerJoin, f != nil, false, false, func(k K, l L, hasL bool, r R, hasR bool) (v V, _ bool) {
		if !hasL || !hasR {
			return v, false
		}
		return f(k, l, r), true
	}}
}

func leftJoin[K, L, R, V any](f func(K, L, R, bool) V) joinKind[K, L, R, V] {
	return joinKind[K, L, R, V]{"left join", layout.LeftJoin, f != nil, true, false, func(k K, l L, hasL bool, r R, hasR bool) (v V, _ bool) {
		if !hasL {
			return v, false
		}
		return f(k, l, r, hasR), true
	}}
}

func outerJoin[K, L, R, V any](f func(K, L, bool, R, bool) V) joinKind[K, L, R, V] {
	return joinKind[K, L, R, V]{"outer join", layout.OuterJoin, f != nil, true, true, func(k K, l L, hasL bool, r R, hasR bool) (V, bool) {
		return f(k, l, hasL, r, hasR), true
	}}
}

// JoinWindows say which records of two streams are close enough to join.
type JoinWindows struct {
	_                    [0]func() // not comparable, so that any field can be added
	before, after, grace time.Duration
}

// Within matches a left record with the right ones that are stamped from before
// it to after it, both included. A record is late once stream time is more than
// grace past the last time that a partner of it could have.
func Within(before, after, grace time.Duration) JoinWindows {
	return JoinWindows{before: before, after: after, grace: grace}
}

// JoinStreams joins every two records that have one key and are within the windows.
// The result has the later of their times. The named store holds records for as long
// as they can match. Tombstones are skipped.
func JoinStreams[K, L, R, V any](left KStream[K, L], right KStream[K, R], name string, windows JoinWindows,
	join func(key K, left L, right R) V, opts ...Option,
) KStream[K, V] {
	return joinStreams(left, right, name, windows, innerJoin(join), opts)
}

// LeftJoinStreams is [JoinStreams] that also emits each left record that found no
// partner, once, when its window closes.
func LeftJoinStreams[K, L, R, V any](left KStream[K, L], right KStream[K, R], name string, windows JoinWindows,
	join func(key K, left L, right R, found bool) V, opts ...Option,
) KStream[K, V] {
	return joinStreams(left, right, name, windows, leftJoin(join), opts)
}

// OuterJoinStreams is [LeftJoinStreams] for both sides.
func OuterJoinStreams[K, L, R, V any](left KStream[K, L], right KStream[K, R], name string, windows JoinWindows,
	join func(key K, left L, hasLeft bool, right R, hasRight bool) V, opts ...Option,
) KStream[K, V] {
	return joinStreams(left, right, name, windows, outerJoin(join), opts)
}

func joinStreams[K, L, R, V any](left KStream[K, L], right KStream[K, R], name string, windows JoinWindows,
	kind joinKind[K, L, R, V], opts []Option,
) KStream[K, V] {
	next := left.step.then(kind.name+" "+name, right.step).needs(kind.given)
	o := next.takes(opts, keyCodecOption, valueCodecOption, changelogOption)
	spec := op.StreamJoin[K, L, R, V]{
		Before: next.millis("before", windows.before, 0), After: next.millis("after", windows.after, 0),
		Grace:     next.millis("the grace", windows.grace, 0),
		OuterLeft: kind.keepsLeft, OuterRight: kind.keepsRight, Pairing: kind.pairing,
	}
	spec.Keys = left.keys.or(o).storedIn(next, layout.Keys)
	spec.Left = valuesIn(next, layout.LeftValues, left.values)
	spec.Right = valuesIn(next, layout.RightValues, right.values)
	o.keeps(name, layout.Settings{
		Kind: layout.KindStreamJoin, Join: kind.join, BeforeMillis: spec.Before, AfterMillis: spec.After, GraceMillis: spec.Grace,
	})
	yields(next, func(g *run.Graph, site *op.Site) *flow.Pipe[K, V] {
		return op.JoinStreams(site, pipeOf(g, left), pipeOf(g, right), spec)
	})
	return KStream[K, V]{step: next, keys: &keyForm[K]{keyer: spec.Keys}, values: valuesOr[V](o, nil)}
}
