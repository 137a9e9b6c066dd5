package op

import (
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
	// unfinished has the searches that have more results than one unit should, by their records' arrivals.
	unfinished *state.Schedule
	// taking says that a record is moving the clock.
	taking bool
	// earliestUnmatched returns the least time of a record that can still be emitted alone, given both watermarks' least.
	earliestUnmatched func(now int64) int64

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

// JoinCodecs say how a join of streams stores its records.
type JoinCodecs struct {
	Keys        *state.Keys
	Left, Right *untyped.Codec
}

// JoinStreams joins the records of the step's two inputs that have one key and are close in time. A left record at l
// matches a right one at r if l-before <= r <= l+after.
func JoinStreams(step *flow.Step, codecs JoinCodecs, settings layout.Settings, joiner Joiner) {
	j := newStreamJoin(step, codecs, settings, joiner)
	held := j.sides[0].reach
	if j.sides[1].outer {
		held = max(held, j.sides[1].reach)
	}
	j.earliestUnmatched = func(now int64) int64 { return now - held - j.grace }
	j.read(j.add)
}

func newStreamJoin(step *flow.Step, codecs JoinCodecs, settings layout.Settings, joiner Joiner) *streamJoin {
	s, left, right := step.Store, codecs.Left, codecs.Right
	j := &streamJoin{
		step: step, keys: codecs.Keys, joiner: joiner, grace: duration(settings.GraceMillis), arrivals: newArrivals(s),
		unfinished: s.Schedule(layout.PartUnfinished), dueKey: codecs.Keys.Type.New(), event: flow.Event{Value: joiner.Result.New()},
	}
	j.sides[0] = joinSide{
		buffer: newBuffer(s, layout.PartLeft), values: left, decoded: left.Type.New(),
		reach: duration(settings.AfterMillis), outer: settings.Join != layout.InnerJoin,
		closing: s.Schedule(layout.PartClosing), expiry: s.Schedule(layout.PartExpiry),
	}
	j.sides[1] = joinSide{
		buffer: newBuffer(s, layout.PartRight), values: right, decoded: right.Type.New(),
		reach: duration(settings.BeforeMillis), outer: settings.Join == layout.OuterJoin,
		closing: s.Schedule(layout.PartRightClosing), expiry: s.Schedule(layout.PartRightExpiry),
	}
	j.clock = step.NewTwoSidedClock(j)
	return j
}

// read has add called with each record that can have a result, and the time by which it is late or not.
func (j *streamJoin) read(add func(side int, e *flow.Event, now int64)) {
	for side, in := range j.step.Inputs {
		j.step.Read(in, flow.Updated, func(e *flow.Event) {
			j.step.WasLate[side] = false
			switch {
			case e.Tombstone:
				j.step.Dropped++
			case !j.take(e.Time):
			case e.NoKey && !j.sides[side].outer:
				j.step.Dropped++
			default:
				add(side, e, j.clock.Now(&e.Meta, side))
			}
		})
	}
}

func (j *streamJoin) take(time int64) (ok bool) {
	j.taking = true
	defer func() { j.taking = false }()
	return j.clock.Take(time)
}

// closes returns the first time at which the window of a side's record is closed.
func (j *streamJoin) closes(side int, time int64) int64 {
	return time + j.sides[side].reach + j.grace + 1
}

func (j *streamJoin) add(side int, e *flow.Event, now int64) {
	closes := j.closes(side, e.Time)
	if now >= closes {
		j.step.DropLate(side, e)
		return
	}
	// A partner that is not late can come until its own window closes.
	j.join(side, e, now, lifetime{closes, closes + j.sides[1-side].reach})
}

// A lifetime has when a record can find no more partners, and when it is removed.
type lifetime struct{ closes, expires int64 }

// isFinite tells a time from the sum of a time and watermark.Forever.
func isFinite(time int64) bool { return time < watermark.Forever/2 }

// join emits the results of a record that is not late, and keeps it for those to come.
func (j *streamJoin) join(side int, e *flow.Event, now int64, life lifetime) {
	if e.NoKey {
		j.emit(e.Meta, e.Key, side, e.Value, untyped.Ref{})
		return
	}
	if !j.encode(side, e) {
		return
	}
	theirs := &j.sides[1-side]
	s := search{side: side, key: j.key, record: j.record, time: e.Time, arrival: j.arrivals.next(), now: now, nextTime: e.Time - theirs.reach}
	finished := j.walk(&s, firstResults, func(time int64) { j.emit(e.At(time), e.Key, side, e.Value, theirs.decoded) })
	j.keep(&s, life)
	if !finished {
		j.putOff(&s, j.entry, &e.Meta, j.step.Graph.Origin)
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

// decode sets s.decoded to the value of a stored record.
func (s *joinSide) decode(record []byte) (ok bool) {
	if len(record) == 0 {
		return s.store.Check(errJoinRecord)
	}
	return s.store.Check(s.values.Decode(record[1:], s.decoded))
}

// keep buffers the record of a search, and leaves what stands for it in the schedules in j.entry.
func (j *streamJoin) keep(s *search, life lifetime) {
	mine := &j.sides[s.side]
	j.entry = layout.AppendInt(append(j.entry[:0], layout.NumberedEntry+byte(s.side)), s.arrival)
	keyStart := len(j.entry)
	j.entry = layout.AppendWindow(j.entry, s.key, s.time, s.arrival)
	mine.records.Insert(j.entry[keyStart:], s.record)
	if mine.outer && s.record[0] == unmatched && isFinite(life.closes) {
		mine.closing.Add(life.closes, j.entry)
	}
	if isFinite(life.expires) {
		mine.expiry.Add(life.expires, j.entry)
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

// Due implements flow.Timed. Unfinished searches go before all else, and never into the unit of another record.
func (j *streamJoin) Due() bool {
	if j.hasUnfinished() {
		return !j.taking
	}
	left, right := j.clock.Watermark(0), j.clock.Watermark(1)
	return j.sides[0].closing.Due(right) || j.sides[1].closing.Due(left) || j.sides[0].expiry.Due(right) || j.sides[1].expiry.Due(left)
}

// Fire implements flow.Timed.
func (j *streamJoin) Fire() {
	if j.hasUnfinished() {
		j.resume()
		return
	}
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
	if record, _ := s.records.Get(r.key); len(record) > 0 && record[0] == matched {
		return
	}
	key, record, ok := j.load(side, r)
	if !ok {
		return
	}
	m := flow.Meta{Time: r.time, Mark: flow.NoMark}
	j.step.Attempt(flow.Subject{Meta: m, Keys: j.keys, Key: key, Value: record[1:]}, func() {
		j.emit(m, j.dueKey, side, s.decoded, untyped.Ref{})
	})
}

// Passes implements flow.Timed.
func (j *streamJoin) Passes() int64 {
	now := min(j.clock.Watermark(0), j.clock.Watermark(1))
	switch {
	case j.hasUnfinished():
		return watermark.Beginning
	case j.sides[0].outer:
		return j.earliestUnmatched(now)
	}
	return now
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
