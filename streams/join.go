package streams

import (
	"strconv"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// JoinTable joins each record with its key's row, as the table stands at that
// record's place in the application's order; a [VersionedTable] gives the row as of
// the record's time. Records without a row are dropped. So are tombstones, except that
// they delete their rows in a table that is made of the result. The topics need not be partitioned alike.
func JoinTable[K, V, T, R any](s KStream[K, V], table KTable[K, T], join func(key K, value V, row T) R, opts ...Option,
) KStream[K, R] {
	return KStream[K, R]{h: s.h.joinTable(table.h, innerJoin(join, opts), nil)}
}

// LeftJoinTable is [JoinTable] that keeps the records without a row.
func LeftJoinTable[K, V, T, R any](s KStream[K, V], table KTable[K, T], join func(key K, value V, row T, found bool) R,
	opts ...Option,
) KStream[K, R] {
	return KStream[K, R]{h: s.h.joinTable(table.h, leftJoin(join, opts), nil)}
}

// JoinTableOn is [JoinTable] by a key that is computed from the record, as Kafka
// Streams joins a global table. Any table will do. The result keeps the record's key.
func JoinTableOn[K, V, TK, T, R any](s KStream[K, V], table KTable[TK, T], on func(key K, value V) TK,
	join func(key K, value V, row T) R, opts ...Option,
) KStream[K, R] {
	j := innerJoin(join, opts)
	return KStream[K, R]{h: s.h.joinTable(table.h, j, computedKey(j, on))}
}

// LeftJoinTableOn is [JoinTableOn] that keeps the records without a row.
func LeftJoinTableOn[K, V, TK, T, R any](s KStream[K, V], table KTable[TK, T], on func(key K, value V) TK,
	join func(key K, value V, row T, found bool) R, opts ...Option,
) KStream[K, R] {
	j := leftJoin(join, opts)
	return KStream[K, R]{h: s.h.joinTable(table.h, j, computedKey(j, on))}
}

func computedKey[K, V, TK any](j *joining, on func(K, V) TK) func(k, v, tableKey untyped.Ref) {
	j.given = j.given && on != nil
	return func(k, v, tableKey untyped.Ref) { *untyped.As[TK](tableKey) = on(*untyped.As[K](k), *untyped.As[V](v)) }
}

// Grace has a join with a [VersionedTable] hold each record until the stream's watermark has passed it by d,
// for versions that are written after the records which they bear on. Without it a record waits only for
// the versions that are already stored.
func Grace(d time.Duration) Option { return Option{name: graceOption, value: d} }

func (h *handle) joinTable(table *handle, j *joining, on func(k, v, tableKey untyped.Ref)) *handle {
	h = h.orZero()
	table = table.orZero()
	label := j.label() + " table"
	if on != nil {
		label += " on"
	}
	next := h.step.then(label, table.step).needs(j.given)
	next.node.FollowsFirst = true
	spec := op.LookupJoin{Joiner: j.joiner(), On: on, Outer: j.kind == layout.LeftJoin}
	o := options{next, j.opts}
	_, hasGrace := option[time.Duration](o, graceOption)
	switch {
	case table.versioned != "":
		spec.Waiting, spec.Grace = next.takes(j.opts, valueCodecOption, graceOption, changelogOption).keepsWaiting(h, table.versioned)
	case !hasGrace:
		next.takes(j.opts, valueCodecOption)
	default:
		next.refuse("Grace waits for a table's versions, and this table has none; read it with VersionedTable")
	}
	next.builds(func(g *run.Graph, at *flow.Step) { op.JoinTable(at, h.in(g), table.tableIn(g), spec) })
	return &handle{step: next, keys: h.keys, values: j.values.or(o), expires: h.expires}
}

// keepsWaiting gives a join with a versioned table a store for the stream's records, which is named after the table.
func (o options) keepsWaiting(stream *handle, table string) (_ op.Codecs, grace int64) {
	const maxTableBytes = 200
	d, _ := option[time.Duration](o, graceOption)
	settings := layout.Settings{Kind: layout.KindWaiting, GraceMillis: o.step.grace(d)}
	first := table[:min(len(table), maxTableBytes)] + "-waiting"
	name := first
	for n := 2; o.step.topology.keeperOf(name) != nil; n++ {
		name = first + "-" + strconv.Itoa(n)
	}
	// A ValueCodec is for the results.
	_, codecs := o.without(valueCodecOption).keepsRecords(name, settings, stream.keys, stream.values)
	return codecs, settings.GraceMillis
}

// JoinWindows say which records of two streams are close enough to join.
type JoinWindows struct {
	_                    [0]func() // not comparable, so that any field can be added
	before, after, grace time.Duration
}

// Within matches a left record with the right ones that are stamped from before
// it to after it, both included. A record is late once the time of its partition is more than
// grace past the last time that a partner of it could have.
//
// Any of the three may be [streambed.Forever], and the join then keeps its records for ever.
func Within(before, after, grace time.Duration) JoinWindows {
	return JoinWindows{before: before, after: after, grace: grace}
}

// Unbounded matches records however far apart they are. None is late, and all are kept for ever, on disk.
// It is for [JoinStreams] alone, since an outer join could never tell that a record has no partner.
func Unbounded() JoinWindows { return Within(streambed.Forever, streambed.Forever, streambed.Forever) }

// settings checks the windows for the step that joins by them.
func (w JoinWindows) settings(s step, join layout.JoinType) layout.Settings {
	if w.after == streambed.Forever && join != layout.InnerJoin || w.before == streambed.Forever && join == layout.OuterJoin {
		s.refuse("a record could wait for ever for a partner, so it would never be emitted alone; bound the wait with Within, or join tables")
	}
	return layout.Settings{
		Kind: layout.KindStreamJoin, Join: join, GraceMillis: s.grace(w.grace),
		BeforeMillis: s.millisOrForever("before", w.before), AfterMillis: s.millisOrForever("after", w.after),
	}
}

// JoinStreams joins every two records that have one key and are within the windows.
// The result has the later of their times. The named store holds records for as long
// as they can match. Tombstones are skipped.
func JoinStreams[K, L, R, V any](left KStream[K, L], right KStream[K, R], name string, windows JoinWindows,
	join func(key K, left L, right R) V, opts ...Option,
) KStream[K, V] {
	return KStream[K, V]{h: left.h.joinStream(right.h, name, windows, innerJoin(join, opts))}
}

// LeftJoinStreams is [JoinStreams] that also emits each left record that found no
// partner, once, when its window closes.
func LeftJoinStreams[K, L, R, V any](left KStream[K, L], right KStream[K, R], name string, windows JoinWindows,
	join func(key K, left L, right R, found bool) V, opts ...Option,
) KStream[K, V] {
	return KStream[K, V]{h: left.h.joinStream(right.h, name, windows, leftJoin(join, opts))}
}

// OuterJoinStreams is [LeftJoinStreams] for both sides.
func OuterJoinStreams[K, L, R, V any](left KStream[K, L], right KStream[K, R], name string, windows JoinWindows,
	join func(key K, left L, hasLeft bool, right R, hasRight bool) V, opts ...Option,
) KStream[K, V] {
	return KStream[K, V]{h: left.h.joinStream(right.h, name, windows, outerJoin(join, opts))}
}

func (h *handle) joinStream(right *handle, name string, windows JoinWindows, j *joining) *handle {
	h = h.orZero()
	right = right.orZero()
	o := j.declare(name, h, right)
	settings := windows.settings(o.step, j.kind)
	out := &handle{step: o.step, keys: h.keys.or(o), values: j.values.or(o)}
	codecs := o.keepsSides(name, settings, out.keys, h, right)
	o.step.builds(func(_ *run.Graph, at *flow.Step) { op.JoinStreams(at, codecs, settings, j.joiner()) })
	return out
}

// declare adds the step of a join of streams.
func (j *joining) declare(name string, left, right *handle) options {
	return left.step.then(j.label()+" "+name, right.step).needs(j.given).takes(j.opts, tableOptions...)
}

// keepsSides gives a join of streams its store.
func (o options) keepsSides(name string, settings layout.Settings, keys keyForm, left, right *handle) op.JoinCodecs {
	codecs := op.JoinCodecs{
		Keys: keys.storedIn(o.step, layout.Keys),
		Left: left.values.storedIn(o.step, layout.LeftValues), Right: right.values.storedIn(o.step, layout.RightValues),
	}
	o.keeps(name, settings)
	return codecs
}
