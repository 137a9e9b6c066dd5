package op

import (
	"bytes"
	"errors"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
	"github.com/streambed/streambed/streams/internal/watermark"
)

// A Joiner is a user's function that makes a join's result. A side that is missing is the zero value.
type Joiner struct {
	Join   func(key, left, right untyped.Ref, hasLeft, hasRight bool, result untyped.Ref)
	Result *untyped.Type
}

// A record is stored as one of these, and its value.
const (
	unmatched byte = iota
	matched
)

var errJoinRecord = errors.New("a stored record is malformed")

type streamJoin struct {
	step     *flow.Step
	keys     *state.Keys
	joiner   Joiner
	grace    int64
	clock    *flow.Clock
	sides    [2]joinSide
	arrivals arrivals

	key, record, entry []byte
	dueKey             untyped.Ref
	event              flow.Event
}

type joinSide struct {
	buffer
	values  *untyped.Codec
	decoded untyped.Ref
	// reach is how far after a record's time its partners can be.
	reach int64
	outer bool
	// closing has the outer records that found no partner on arrival. Both go by the other side's watermark.
	closing, expiry *state.Schedule
}

// JoinStreams joins the records of the step's two inputs that have one key and are close in time. A left record at l
// matches a right one at r if l-before <= r <= l+after.
func JoinStreams(step *flow.Step, keys *state.Keys, left, right *untyped.Codec, settings layout.Settings, joiner Joiner) {
	s := step.Store
	j := &streamJoin{
		step: step, keys: keys, joiner: joiner, grace: duration(settings.GraceMillis), arrivals: newArrivals(s),
		dueKey: keys.Type.New(), event: flow.Event{Value: joiner.Result.New()},
	}
	j.sides[0] = joinSide{
		buffer: buffer{s, s.Sorted(layout.PartLeft)}, values: left, decoded: left.Type.New(),
		reach: duration(settings.AfterMillis), outer: settings.Join != layout.InnerJoin,
		closing: s.Schedule(layout.PartClosing), expiry: s.Schedule(layout.PartExpiry),
	}
	j.sides[1] = joinSide{
		buffer: buffer{s, s.Sorted(layout.PartRight)}, values: right, decoded: right.Type.New(),
		reach: duration(settings.BeforeMillis), outer: settings.Join == layout.OuterJoin,
		closing: s.Schedule(layout.PartRightClosing), expiry: s.Schedule(layout.PartRightExpiry),
	}
	j.clock = step.NewTwoSidedClock(j)
	for side, in := range step.Inputs {
		step.Read(in, flow.Updated, func(e *flow.Event) { j.take(side, e) })
	}
}

// closes returns the first time at which the window of a side's record is closed.
func (j *streamJoin) closes(side int, time int64) int64 {
	return time + j.sides[side].reach + j.grace + 1
}

// emit yields the result of a side's value and, unless it is missing, the other side's.
func (j *streamJoin) emit(m flow.Meta, key untyped.Ref, side int, own, other untyped.Ref, hasOther bool) {
	if !hasOther {
		other = j.sides[1-side].values.Type.Zero()
	}
	if side == 0 {
		j.joiner.Join(key, own, other, true, hasOther, j.event.Value)
	} else {
		j.joiner.Join(key, other, own, hasOther, true, j.event.Value)
	}
	j.event.Meta, j.event.Key = m, key
	j.step.Emit(flow.Updated, &j.event)
}

func (j *streamJoin) take(side int, e *flow.Event) {
	j.step.WasLate[side] = false
	if e.Tombstone {
		j.step.Dropped++
		return
	}
	if !j.clock.Take(e.Time) {
		return
	}
	switch now := j.clock.Now(&e.Meta, side); {
	case e.NoKey && !j.sides[side].outer:
		j.step.Dropped++
	case now >= j.closes(side, e.Time):
		j.step.DropLate(side, e)
	case e.NoKey:
		j.emit(e.Meta, e.Key, side, e.Value, untyped.Ref{}, false)
	case j.encode(side, e):
		j.match(side, e, now)
		j.keep(side, e.Time)
	}
}

// encode sets j.key and j.record.
func (j *streamJoin) encode(side int, e *flow.Event) (ok bool) {
	var err error
	j.key, err = j.keys.Append(j.key[:0], e.Key)
	if err == nil {
		j.record, err = state.AppendValue(append(j.record[:0], unmatched), j.sides[side].values, e.Value)
	}
	return j.step.Check(err)
}

func (j *streamJoin) match(side int, e *flow.Event, now int64) {
	mine, theirs := &j.sides[side], &j.sides[1-side]
	theirs.between(j.key, e.Time-theirs.reach, e.Time+mine.reach, func(partner buffered) bool {
		if !theirs.decode(partner.value) {
			return false
		}
		if theirs.outer && partner.value[0] == unmatched {
			if now >= j.closes(1-side, partner.time) {
				return true // it has been emitted as unmatched, or is about to be, and stays so
			}
			partner.value[0] = matched
			theirs.records.Put(partner.key, partner.value)
		}
		j.record[0] = matched
		j.emit(e.At(max(e.Time, partner.time)), e.Key, side, e.Value, theirs.decoded, true)
		return !j.step.HasFailed()
	})
}

// decode sets s.decoded to the value of a stored record.
func (s *joinSide) decode(record []byte) (ok bool) {
	if len(record) == 0 {
		return s.store.Check(errJoinRecord)
	}
	return s.store.Check(s.values.Decode(record[1:], s.decoded))
}

// keep buffers the record that was encoded last.
func (j *streamJoin) keep(side int, time int64) {
	mine, arrival := &j.sides[side], j.arrivals.next()
	j.entry = layout.AppendInt(append(j.entry[:0], layout.NumberedEntry+byte(side)), arrival)
	keyStart := len(j.entry)
	j.entry = layout.AppendWindow(j.entry, j.key, time, arrival)
	mine.records.Insert(j.entry[keyStart:], j.record)
	if j.grace == watermark.Forever {
		return
	}
	if mine.outer && j.record[0] == unmatched {
		mine.closing.Add(j.closes(side, time), j.entry)
	}
	// A partner that is not late can come until its own window closes.
	if theirs := &j.sides[1-side]; mine.reach != watermark.Forever && theirs.reach != watermark.Forever {
		mine.expiry.Add(j.closes(side, time)+theirs.reach, j.entry)
	}
}

// scheduled returns the record that an entry stands for, without its value.
func (j *streamJoin) scheduled(entry []byte) (side int, r buffered, ok bool) {
	const numberedBytes = 1 + 8
	switch {
	case len(entry) < numberedBytes:
		return 0, r, j.step.Store.Check(errJoinRecord)
	case entry[0] < layout.NumberedEntry:
		r, ok = j.sides[0].parse(entry[1:], nil)
	default:
		r, ok = j.sides[0].parse(entry[numberedBytes:], nil)
	}
	return int((entry[0] - layout.BareEntry) & 1), r, ok
}

// Due implements flow.Timed.
func (j *streamJoin) Due() bool {
	left, right := j.clock.Watermark(0), j.clock.Watermark(1)
	return j.sides[0].closing.Due(right) || j.sides[1].closing.Due(left) || j.sides[0].expiry.Due(right) || j.sides[1].expiry.Due(left)
}

// Fire implements flow.Timed.
func (j *streamJoin) Fire() {
	left, right := &j.sides[0], &j.sides[1]
	leftCloses, rightCloses := left.closing.Due(j.clock.Watermark(1)), right.closing.Due(j.clock.Watermark(0))
	switch {
	case leftCloses && (!rightCloses || j.leftIsEarlier()):
		j.fire(0, left.closing, right.closing, j.close)
	case rightCloses:
		j.fire(1, right.closing, nil, j.close)
	case left.expiry.Due(j.clock.Watermark(1)):
		j.fire(0, left.expiry, right.expiry, j.remove)
	default:
		j.fire(1, right.expiry, nil, j.remove)
	}
}

// leftIsEarlier compares the first records that close on each side, by time and then arrival.
func (j *streamJoin) leftIsEarlier() bool {
	var first [2]buffered
	for side := range first {
		_, entry := j.sides[side].closing.First()
		_, first[side], _ = j.scheduled(entry)
	}
	return first[0].time < first[1].time || first[0].time == first[1].time && first[0].arrival < first[1].arrival
}

// fire acts on the first entry of a side's schedule. One of the right side that format 1 put there moves to its own.
func (j *streamJoin) fire(side int, from, ofRight *state.Schedule, act func(side int, r buffered)) {
	due, entry := from.Pop()
	switch owner, r, ok := j.scheduled(entry); {
	case ok && owner == side:
		act(side, r)
	case ok && ofRight != nil:
		ofRight.Add(due, entry)
	}
}

func (j *streamJoin) remove(side int, r buffered) { j.sides[side].records.Delete(r.key) }

// close emits an outer record if it has found no partner.
func (j *streamJoin) close(side int, r buffered) {
	s := &j.sides[side]
	record, ok := s.records.Get(r.key)
	if !ok || len(record) > 0 && record[0] == matched || !s.decode(record) {
		return
	}
	key, _, err := layout.CutKey(r.key)
	if err == nil {
		err = j.keys.Decode(key, j.dueKey)
	}
	if !s.store.Check(err) {
		return
	}
	m := flow.Meta{Time: r.time, Mark: flow.NoMark}
	j.step.Attempt(flow.Subject{Meta: m, Keys: j.keys, Key: key, Value: bytes.Clone(record[1:])}, func() {
		j.emit(m, j.dueKey, side, s.decoded, untyped.Ref{}, false)
	})
}

// Passes implements flow.Timed.
func (j *streamJoin) Passes() int64 {
	var held int64
	for i := range j.sides {
		if j.sides[i].outer {
			held = max(held, j.sides[i].reach+j.grace)
		}
	}
	return min(j.clock.Watermark(0), j.clock.Watermark(1)) - held
}

// Wait implements flow.Timed.
func (j *streamJoin) Wait() int64 {
	wait := int64(watermark.Forever)
	for side := range j.sides {
		now := j.clock.Watermark(1 - side)
		wait = min(wait, waitFor(j.sides[side].closing, now), waitFor(j.sides[side].expiry, now))
	}
	return wait
}
