package op

import (
	"bytes"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// A unit of work is held in memory until it ends, and a hot key can give one record any number of
// partners. So a record's own unit has only its first results. The search for the others is stored
// as unfinished, and goes on in units of its own before the next input record.
var (
	firstResults = allowance{results: 4096, bytes: 16 << 20}
	laterResults = allowance{results: 1024, bytes: 1 << 20}
)

// An allowance is how many results a unit may still have, and how many bytes of records they may be made from.
type allowance struct{ results, bytes int }

// A search is a record's walk through its partners, which come by time and then arrival.
type search struct {
	side int
	// key is the stored key, and record the record as its buffer has it.
	key, record   []byte
	time, arrival int64
	// now is the time by which the record was on time.
	now int64
	// nextTime and nextArrival are where the search goes on.
	nextTime, nextArrival int64
	resumed               bool
}

// partners visits the other side's records from where a search is to its end.
func (j *streamJoin) partners(s *search, visit func(buffered) bool) {
	mine, theirs := &j.sides[s.side], &j.sides[1-s.side]
	if isFinite(mine.reach) || isFinite(theirs.reach) || s.resumed {
		theirs.from(s.key, s.nextTime, s.nextArrival, s.time+mine.reach, visit)
		return
	}
	theirs.all(s.key, visit)
}

// walk has each partner decoded into its side's variable, and then calls emit with the time of the result.
// It reports whether the search came to its end within the allowance.
func (j *streamJoin) walk(s *search, left allowance, emit func(time int64)) (finished bool) {
	theirs := &j.sides[1-s.side]
	finished = true
	j.partners(s, func(partner buffered) bool {
		if left.results <= 0 || left.bytes <= 0 {
			s.nextTime, s.nextArrival = partner.time, partner.arrival
			finished = false
			return false
		}
		if partner.arrival > s.arrival {
			return true // it has made its own search
		}
		if !theirs.decode(partner.value) {
			return false
		}
		if theirs.outer && partner.value[0] == unmatched {
			if s.now >= j.closes(1-s.side, partner.time) {
				return true // it has been emitted as unmatched, or is about to be, and stays so
			}
			partner.value[0] = matched
			theirs.records.Put(partner.key, partner.value)
		}
		s.record[0] = matched
		left.results--
		left.bytes -= len(s.key) + len(s.record) + len(partner.value)
		emit(max(s.time, partner.time))
		return !j.step.HasFailed()
	})
	return finished
}

// putOff stores the rest of a search. The entry names its record, as those of the other schedules do.
func (j *streamJoin) putOff(s *search, entry []byte, m *flow.Meta, origin flow.Origin) {
	place := layout.AppendInt(layout.AppendInt(layout.AppendInt(nil, s.now), s.nextTime), s.nextArrival)
	rest := queued{mark: m.Mark, entry: log.Entry{Time: m.Time, Value: place, Headers: m.Headers}, origin: origin}
	j.unfinished.AddValue(s.arrival, entry, rest.append(nil))
}

func (j *streamJoin) hasUnfinished() bool { return j.unfinished.Next() != state.Never }

// resume goes on with the oldest unfinished search. A result that fails is set aside by itself.
func (j *streamJoin) resume() {
	rest, err := decodeQueued(j.unfinished.FirstValue())
	_, entry := j.unfinished.Pop()
	side, r, ok := j.scheduled(entry)
	s := search{side: side, time: r.time, arrival: r.arrival, resumed: true}
	if err == nil {
		_, err = layout.CutInts(rest.entry.Value, &s.now, &s.nextTime, &s.nextArrival)
	}
	if !ok || !j.step.Store.Check(err) {
		return
	}
	s.key, s.record, ok = j.load(side, r)
	if !ok {
		return
	}
	m := flow.Meta{Time: r.time, Mark: rest.mark, Headers: rest.entry.Headers}
	subject := flow.Subject{Meta: m, Keys: j.keys, Key: s.key, Value: s.record[1:], Origin: rest.origin}
	g := j.step.Graph
	inHand := g.Origin
	g.Origin = rest.origin
	finished := j.walk(&s, laterResults, func(time int64) {
		j.step.Attempt(subject, func() { j.emit(m.At(time), j.dueKey, side, j.sides[side].decoded, j.sides[1-side].decoded) })
	})
	g.Origin = inHand
	if !finished {
		j.putOff(&s, entry, &m, rest.origin)
	}
}

// load decodes a stored record into j.dueKey and its side's variable, unless it is gone.
func (j *streamJoin) load(side int, r buffered) (key, record []byte, ok bool) {
	s := &j.sides[side]
	record, ok = s.records.Get(r.key)
	if !ok || !s.decode(record) {
		return nil, nil, false
	}
	key, _, err := layout.CutKey(r.key)
	if err == nil {
		err = j.keys.Decode(key, j.dueKey)
	}
	return key, bytes.Clone(record), s.store.Check(err)
}

// emit yields the result of a side's value and the other side's, which is the zero Ref if it is missing.
func (j *streamJoin) emit(m flow.Meta, key untyped.Ref, side int, own, other untyped.Ref) {
	hasOther := other != untyped.Ref{}
	if !hasOther {
		other = j.sides[1-side].values.Type.Zero()
	}
	if side == 0 {
		j.joiner.Join(key, own, other, true, hasOther, j.event.Value)
	} else {
		j.joiner.Join(key, other, own, hasOther, true, j.event.Value)
	}
	j.event.Meta, j.event.Key = m, key
	if m.NoKey {
		j.event.Key = j.keys.Type.Zero()
	}
	j.step.Emit(flow.Updated, &j.event)
}
