package op

import (
	"cmp"
	"slices"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
)

// A StreamJoin describes the join of two streams. A left record at l matches a
// right one at r if l-Before <= r <= l+After. Times are in milliseconds.
type StreamJoin[K, L, R, V any] struct {
	Keys                 state.Keyer[K]
	Left                 codec.Codec[L]
	Right                codec.Codec[R]
	Before, After, Grace int64
	// OuterLeft and OuterRight emit that side's records that find no partner.
	OuterLeft, OuterRight bool
	Pairing               Pairing[K, L, R, V]
}

// A record is stored as one of these, and its value.
const (
	unmatched byte = iota
	matched
)

type streamJoin[K, L, R, V any] struct {
	StreamJoin[K, L, R, V]
	stage *flow.Stage[K, V]
	site  *Site
	in    *pair[K, L, K, R]
	clock *clock
	late  lateness

	sides    [2]joinSide
	arrivals *state.Number // before the present slice
	// The schedules' keys are a side's index, and a key of its buffer. closing has
	// the outer records that found no partner on arrival.
	closing, expiry *state.Schedule
	insertions      []flow.Insertion[K, V]
}

type joinSide struct {
	buffer
	// reach is how far after a record's time its partners can be.
	reach int64
	outer bool
}

// JoinStreams joins the records of two streams that have one key and are close in time.
func JoinStreams[K, L, R, V any](site *Site, left *flow.Pipe[K, L], right *flow.Pipe[K, R], spec StreamJoin[K, L, R, V],
) *flow.Pipe[K, V] {
	j := &streamJoin[K, L, R, V]{
		StreamJoin: spec, stage: newStage[K, V](site), site: site, in: newPair(left, right), clock: newClock(site),
		sides: [2]joinSide{
			{buffer{site.Store, site.Store.Sorted(layout.PartLeft)}, spec.After, spec.OuterLeft},
			{buffer{site.Store, site.Store.Sorted(layout.PartRight)}, spec.Before, spec.OuterRight},
		},
		arrivals: site.Store.Number(layout.PartArrivals, 0),
		closing:  site.Store.Schedule(layout.PartClosing), expiry: site.Store.Schedule(layout.PartExpiry),
	}
	site.Run = func(s *flow.Slice) {
		work := readByKey(s, j.in, j.Keys)
		j.clock.advance(s, work.N, func(i int) (int64, bool) {
			m := work.Meta(i)
			return m.Time, !m.Tombstone
		})
		j.late.begin(work.N)
		j.stage.Run(s, work, func(t *flow.Task[K, V], i int) error { return j.take(t, i, work.Meta(i)) })
		j.arrivals.Value += int64(work.N)
		j.late.report(site, j.in.order)
		j.close(s, work)
	}
	return &j.stage.Out
}

// closes returns the first time at which the window of a side's record is closed.
func (j *streamJoin[K, L, R, V]) closes(side int, time int64) int64 {
	return time + j.sides[side].reach + j.Grace + 1
}

// sides holds a join's result in the making.
type sides[L, R any] struct {
	left  half[L]
	right half[R]
}

func (j *streamJoin[K, L, R, V]) with(s sides[L, R], side int, stored []byte) sides[L, R] {
	if side == 0 {
		s.left.Value, s.left.exists = decode(j.site.Store, j.Left, stored[1:]), true
	} else {
		s.right.Value, s.right.exists = decode(j.site.Store, j.Right, stored[1:]), true
	}
	return s
}

func (j *streamJoin[K, L, R, V]) result(k K, s sides[L, R]) V {
	v, _ := j.Pairing(k, s.left.Value, s.left.exists, s.right.Value, s.right.exists)
	return v
}

func (j *streamJoin[K, L, R, V]) take(t *flow.Task[K, V], i int, m flow.Meta) (err error) {
	k, now := keyOf(j.in, i), j.clock.at[i]
	var own sides[L, R]
	side := 0
	if at := j.in.order[i]; at.right {
		side, own.right = 1, half[R]{state.Row[R]{Value: j.in.right[at.index].Value}, true}
	} else {
		own.left = half[L]{state.Row[L]{Value: j.in.left[at.index].Value}, true}
	}
	mine, theirs := &j.sides[side], &j.sides[1-side]
	switch {
	case m.Tombstone || m.NoKey && !mine.outer:
		t.Drop()
		return nil
	case now >= j.closes(side, m.Time):
		j.late[i] = true
		return nil
	case m.NoKey:
		t.Emit(m, k, j.result(k, own))
		return nil
	}
	key, err := encode(&t.Scratch, j.Keys, k)
	if err != nil {
		return err
	}
	stored := []byte{unmatched}
	if side == 0 {
		stored, err = state.AppendValue(stored, j.Left, own.left.Value)
	} else {
		stored, err = state.AppendValue(stored, j.Right, own.right.Value)
	}
	if err != nil {
		return err
	}

	// A record that has been emitted as unmatched stays so.
	partners := slices.DeleteFunc(theirs.between(nil, key, m.Time-theirs.reach, m.Time+mine.reach), func(p buffered) bool {
		return theirs.outer && p.value[0] == unmatched && now >= j.closes(1-side, p.time)
	})
	for _, p := range partners {
		t.Emit(flow.At(m, max(m.Time, p.time)), k, j.result(k, j.with(own, 1-side, p.value)))
	}
	for _, p := range partners {
		if stored[0] = matched; theirs.outer && p.value[0] == unmatched {
			p.value[0] = matched
			theirs.records.Put(p.key, p.value)
		}
	}
	key = bufferKey(key, m.Time, j.arrivals.Value+int64(i))
	mine.records.Insert(key, stored)
	entry := append([]byte{byte(side)}, key.Bytes...)
	if mine.outer && stored[0] == unmatched {
		j.closing.Add(j.closes(side, m.Time), entry)
	}
	// A partner that is not late can come until its own window closes.
	j.expiry.Add(j.closes(side, m.Time)+theirs.reach, entry)
	return nil
}

// scheduled returns the record that an entry of a schedule stands for.
func (j *streamJoin[K, L, R, V]) scheduled(e state.Entry) (side int, r buffered, k K) {
	if len(e.Key) == 0 {
		j.site.Store.Fail(errRecord)
		return 0, r, k
	}
	r, k = parseBuffered(j.site.Store, j.Keys, e.Key[1:])
	return int(e.Key[0] & 1), r, k
}

// close emits the outer records whose windows the slice closed, and drops those that
// can match no more. A record's fate is settled once its window has closed, so this
// can wait until the tasks have finished.
func (j *streamJoin[K, L, R, V]) close(s *flow.Slice, work flow.Work) {
	type alone struct {
		buffered
		flow.Insertion[K, V]
	}
	var all []alone
	for _, e := range j.closing.Take(j.clock.now.Value) {
		side, r, k := j.scheduled(e)
		stored, ok := j.sides[side].records.Get(r.key)
		if ok {
			_, _, ok = stamps(j.site.Store, r.key.Bytes, stored)
		}
		if !ok || stored[0] == matched {
			continue
		}
		input, m := j.clock.cause(s, work, e.Due)
		event := flow.Event[K, V]{Meta: flow.At(m, r.time), Key: k}
		if err := flow.Protect(func() error {
			event.Value = j.result(k, j.with(sides[L, R]{}, side, stored))
			return nil
		}); err != nil {
			s.Fail(j.site.Step, m, err)
			continue
		}
		all = append(all, alone{r, flow.Insertion[K, V]{Before: input, Event: event}})
	}
	slices.SortFunc(all, func(a, b alone) int {
		return cmp.Or(cmp.Compare(a.Before, b.Before), cmp.Compare(a.time, b.time), cmp.Compare(a.arrival, b.arrival))
	})
	j.insertions = flow.Reuse(j.insertions)
	for _, a := range all {
		j.insertions = append(j.insertions, a.Insertion)
	}
	flow.Insert(j.stage, s, j.insertions)

	for _, e := range j.expiry.Take(j.clock.now.Value) {
		side, r, _ := j.scheduled(e)
		j.sides[side].records.Delete(r.key)
	}
	j.clock.wakeFor(s, min(j.closing.Next(), j.expiry.Next()))
}
