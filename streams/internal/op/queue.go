package op

import (
	"encoding/binary"
	"errors"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// A queue holds whole records by time, and then arrival.
type queue struct {
	Codecs
	step     *flow.Step
	records  *state.Schedule
	arrivals arrivals
	// latest is at least the time of every record that was added since the start.
	latest int64

	key, value, encoded []byte
	event               flow.Event
}

// A queued is a record of a queue. Its key is in the stored form.
type queued struct {
	kind   flow.Kind
	mark   int64
	entry  log.Entry
	origin flow.Origin
}

func (r *queued) append(dst []byte) []byte {
	dst = binary.AppendVarint(binary.AppendVarint(dst, int64(r.kind)), r.mark)
	return flow.AppendOrigin(flow.AppendEntry(dst, &r.entry), &r.origin)
}

func decodeQueued(stored []byte) (r queued, _ error) {
	d := flow.Decoder{Rest: stored}
	kind := d.Int()
	r.kind, r.mark = flow.Kind(kind), d.Int()
	d.Entry(&r.entry)
	r.origin = d.Origin()
	if d.Err == nil && (kind < 0 || kind > int64(flow.Removed) || len(d.Rest) > 0) {
		return r, errors.New("a waiting record is malformed")
	}
	return r, d.Err
}

func newQueue(step *flow.Step, codecs Codecs) *queue {
	q := &queue{Codecs: codecs, step: step, records: step.Store.Schedule(layout.PartLeft), arrivals: newArrivals(step.Store)}
	q.event = flow.Event{Key: codecs.Keys.Type.New(), Value: codecs.Values.Type.New()}
	q.latest = flow.NoMark
	return q
}

// first returns the time of the first record, or state.Never.
func (q *queue) first() int64 { return q.records.Next() }

// add holds an event at the place of a time.
func (q *queue) add(kind flow.Kind, e *flow.Event, place int64) {
	r := queued{kind: kind, mark: e.Mark, entry: log.Entry{Time: e.Time, Headers: e.Headers}, origin: q.step.Graph.Origin}
	var keyErr, valueErr error
	if !e.NoKey {
		q.key, keyErr = q.Keys.Append(q.key[:0], e.Key)
		r.entry.Key = present(q.key)
	}
	if !e.Tombstone {
		q.value, valueErr = state.AppendValue(q.value[:0], q.Values, e.Value)
		r.entry.Value = present(q.value)
	}
	if q.step.Check(errors.Join(keyErr, valueErr)) {
		var arrival [8]byte
		q.encoded = r.append(q.encoded[:0])
		q.records.AddValue(place, layout.AppendInt(arrival[:0], q.arrivals.next()), q.encoded)
		q.latest = max(q.latest, place)
	}
}

// present keeps empty bytes from standing for none.
func present(b []byte) []byte {
	if b == nil {
		return []byte{}
	}
	return b
}

// passRemoval hands on the removal of a row behind the records that wait, which may be updates of it.
func (q *queue) passRemoval(kind flow.Kind, e *flow.Event) {
	if q.first() == state.Never {
		q.step.Emit(kind, e)
	} else {
		q.add(kind, e, max(e.Time, q.first(), q.latest))
	}
}

// release removes the first record, and has take called with it as if it had just arrived.
func (q *queue) release(take func(flow.Kind, *flow.Event)) {
	r, err := decodeQueued(q.records.FirstValue())
	q.records.Pop()
	e := &q.event
	e.Meta = flow.Meta{Time: r.entry.Time, Mark: r.mark, Headers: r.entry.Headers, NoKey: r.entry.Key == nil, Tombstone: r.entry.Value == nil}
	if err == nil {
		err = errors.Join(decodeOrClear(r.entry.Key, q.Keys.Decode, q.Keys.Type, e.Key),
			decodeOrClear(r.entry.Value, q.Values.Decode, q.Values.Type, e.Value))
	}
	if !q.step.Store.Check(err) {
		return
	}
	g := q.step.Graph
	inHand := g.Origin
	subject := flow.Subject{Meta: e.Meta, Keys: q.Keys, Key: r.entry.Key, Value: r.entry.Value, Origin: r.origin}
	g.Origin = r.origin
	q.step.Attempt(subject, func() { take(r.kind, e) })
	g.Origin = inHand
}

func decodeOrClear(stored []byte, decode func([]byte, untyped.Ref) error, of *untyped.Type, into untyped.Ref) error {
	if stored == nil {
		of.Clear(into)
		return nil
	}
	return decode(stored, into)
}

type sorter struct {
	*queue
	clock  *flow.Clock
	grace  int64
	sorted flow.Event
}

// SortByTime holds each record until the watermark has reached its time and the grace.
func SortByTime(step, in *flow.Step, codecs Codecs, grace int64) {
	s := &sorter{queue: newQueue(step, codecs), grace: duration(grace)}
	s.clock = step.NewClock(s)
	s.latest = s.clock.Largest()
	step.Read(in, flow.Updated, s.take)
	step.Read(in, flow.Expired, func(e *flow.Event) { s.passRemoval(flow.Expired, e) })
	step.Read(in, flow.Removed, func(e *flow.Event) { s.add(flow.Removed, e, e.Time) })
}

func (s *sorter) take(e *flow.Event) {
	s.step.WasLate[0] = false
	if !s.clock.Take(e.Time) {
		return
	}
	due := e.Time + s.grace
	if s.clock.Now(&e.Meta, 0) > due {
		s.step.DropLate(0, e)
		return
	}
	// The record leaves in order, so how far its partition had come must not make it late in a later step.
	s.sorted = *e
	s.sorted.Mark = min(e.Mark, e.Time)
	if s.clock.Watermark(0) == due && !s.Due() {
		s.step.Emit(flow.Updated, &s.sorted)
	} else {
		s.add(flow.Updated, &s.sorted, e.Time)
	}
}

// Due implements flow.Timed.
func (s *sorter) Due() bool { return s.records.Due(s.Passes()) }

// Fire implements flow.Timed.
func (s *sorter) Fire() { s.release(s.step.Emit) }

// Passes implements flow.Timed.
func (s *sorter) Passes() int64 { return s.clock.Watermark(0) - s.grace }

// Wait implements flow.Timed.
func (s *sorter) Wait() int64 { return waitFor(s.records, s.Passes()) }
