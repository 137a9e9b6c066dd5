package op

import (
	"bytes"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
	"github.com/streambed/streambed/streams/internal/watermark"
)

type suppression struct {
	*keeper
	clock *flow.Clock
	limit int64
	// waiting has each key's latest update, as layout.AppendHeld writes it, with the update's time.
	waiting   *state.Rows
	deadlines *state.Schedule
	// times has each waiting key at or before the time of its update, and may have keys that wait no
	// more. It is kept only while a later step follows the watermark.
	times       *state.Schedule
	timesFilled bool
	// taking says that the update in hand has been taken in, so it no longer has to go first.
	taking bool

	held             []byte
	dueKey, dueValue untyped.Ref
}

// Suppress holds each key's updates back for a time from the first, and then lets the latest through.
func Suppress(step *flow.Step, in *Table, codecs Codecs, limit int64) *Table {
	s := &suppression{
		keeper: newKeeper(step, codecs), limit: limit, waiting: step.Store.Rows(layout.PartLeft, nil),
		deadlines: step.Store.Schedule(layout.PartClosing), times: step.Store.Schedule(layout.PartRight),
		dueKey: codecs.Keys.Type.New(), dueValue: codecs.Values.Type.New(),
	}
	s.expires = in.keeper.expires
	s.clock = step.NewClock(s)
	in.readUpdates(step, s.take)
	step.Read(in.Step, flow.Expired, s.takeExpiry)
	return s.table()
}

func (s *suppression) take(e *flow.Event) {
	s.taking = false
	if !s.clock.Take(e.Time) {
		return
	}
	var err error
	s.held = layout.AppendHeld(s.held[:0], e.Mark, !e.Tombstone)
	s.key, err = s.Keys.Append(s.key[:0], e.Key)
	if err == nil && !e.Tombstone {
		s.held, err = state.AppendValue(s.held, s.Values, e.Value)
	}
	if !s.step.Check(err) {
		return
	}
	row := s.waiting.Open(s.key)
	_, before, waits := s.waiting.Get(row)
	switch {
	case !waits && s.expires: // it may have expired while it had the same deadline
		s.deadlines.Ensure(s.deadline(e), s.key)
	case !waits:
		s.deadlines.Add(s.deadline(e), s.key)
	}
	if s.clock.IsRead() && (!waits || e.Time < before) {
		s.fillTimes()
		s.times.Ensure(e.Time, s.key)
	}
	s.waiting.Set(row, e.Time, s.held)
	s.taking = true
	s.clock.FireDue()
	s.taking = false
}

// deadline goes by the mark if that is lower, so that one absurd time does not hold a key for ever.
func (s *suppression) deadline(e *flow.Event) int64 {
	switch e.Mark {
	case flow.NoMark:
		return e.Time + s.limit
	case watermark.Beginning: // there is no time to count from
		return watermark.Beginning
	}
	return min(e.Time, e.Mark) + s.limit
}

// takeExpiry lets a waiting update through first.
func (s *suppression) takeExpiry(e *flow.Event) {
	if row, ok := s.open(e.Key); ok {
		s.release(bytes.Clone(s.key))
		s.expire(e.Key, row)
	}
}

// Due implements flow.Timed.
func (s *suppression) Due() bool {
	return (s.taking || !s.step.Graph.InHand) && s.deadlines.Due(s.clock.Watermark(0))
}

// Fire implements flow.Timed.
func (s *suppression) Fire() {
	_, key := s.deadlines.Pop()
	s.release(key)
}

func (s *suppression) release(key []byte) {
	row := s.waiting.Open(key)
	held, time, waits := s.waiting.Get(row)
	if !waits {
		return
	}
	mark, encoded, err := layout.CutHeld(bytes.Clone(held), flow.NoMark)
	s.waiting.Delete(row)
	if err == nil {
		err = s.Keys.Decode(key, s.dueKey)
	}
	if err == nil && encoded != nil {
		err = s.Values.Decode(encoded, s.dueValue)
	}
	if !s.step.Store.Check(err) {
		return
	}
	m := flow.Meta{Time: time, Mark: mark, Tombstone: encoded == nil}
	s.step.Attempt(flow.Subject{Meta: m, Keys: s.Keys, Key: key, Value: encoded}, func() {
		s.write(&m, s.dueKey, s.rows.Open(key), s.dueValue)
	})
}

// fillTimes adds the keys that began to wait while no step followed the watermark.
func (s *suppression) fillTimes() {
	if s.timesFilled {
		return
	}
	s.timesFilled = true
	s.step.Graph.State.Journal.OnUndo(func() { s.timesFilled = false })
	if s.times.Next() != state.Never {
		return
	}
	s.deadlines.Walk(func(key []byte) {
		if _, time, waits := s.waiting.Get(s.waiting.Open(key)); waits {
			s.times.Ensure(time, key)
		}
	})
}

// Passes implements flow.Timed. The watermark passes no waiting update.
func (s *suppression) Passes() int64 {
	now := s.clock.Watermark(0)
	if !s.clock.IsRead() {
		return min(now, s.deadlines.Next()-s.limit)
	}
	s.fillTimes()
	for s.times.Due(now) {
		noted, key := s.times.First()
		_, time, waits := s.waiting.Get(s.waiting.Open(key))
		if waits && time <= noted {
			return noted
		}
		s.times.Pop()
		if waits {
			s.times.Ensure(time, key)
		}
	}
	return now
}

// Wait implements flow.Timed.
func (s *suppression) Wait() int64 { return waitFor(s.deadlines, s.clock.Watermark(0)) }
