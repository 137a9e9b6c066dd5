package op

import (
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/state"
)

// A buffer keeps records by key, then time, then arrival.
type buffer struct {
	store   *state.Store
	records *state.Families
	prefix  []byte
}

func newBuffer(s *state.Store, part byte) buffer {
	return buffer{store: s, records: s.Families(part, stampBytes)}
}

// A buffered is a record of a buffer.
type buffered struct {
	key           []byte // in the buffer
	time, arrival int64
	value         []byte
}

// stampBytes is the length of the time and the arrival that end a key of a buffer.
const stampBytes = 16

func (b *buffer) parse(key, value []byte) (r buffered, ok bool) {
	r.key, r.value = key, value
	_, err := layout.CutInts(key[max(len(key)-stampBytes, 0):], &r.time, &r.arrival)
	return r, b.store.Check(err)
}

// between visits a key's records that are stamped from first to last, until visit returns false.
func (b *buffer) between(key []byte, first, last int64, visit func(buffered) bool) {
	b.from(key, first, 0, last, visit)
}

// from is between, without the records of the first time that came before some arrival.
func (b *buffer) from(key []byte, first, arrival, last int64, visit func(buffered) bool) {
	lower, upper := layout.AppendWindow(nil, key, first, arrival), layout.AppendWindow(nil, key, last+1, 0)
	b.records.Walk(lower, upper, func(stored, value []byte) bool {
		r, ok := b.parse(stored, value)
		return ok && visit(r)
	})
}

// all visits each of a key's records, until visit returns false. For a key that has few, it is quicker than from.
func (b *buffer) all(key []byte, visit func(buffered) bool) {
	b.prefix = layout.AppendKey(b.prefix[:0], key)
	b.records.WalkFamily(b.prefix, func(stored, value []byte) bool {
		r, ok := b.parse(stored, value)
		return ok && visit(r)
	})
}

// A recordExpiry has the keys of a buffer by when they are removed.
type recordExpiry struct {
	buffer   buffer
	schedule *state.Schedule
}

func (x *recordExpiry) removeFirst() {
	_, key := x.schedule.Pop()
	x.buffer.records.Delete(key)
}

// arrivals numbers the records that a step takes in.
type arrivals struct{ numbers *state.Numbers }

func newArrivals(s *state.Store) arrivals {
	numbers, _ := s.Numbers(layout.PartArrivals, 0)
	return arrivals{numbers}
}

func (a arrivals) next() int64 {
	a.numbers.Change()
	a.numbers.Values[0]++
	return a.numbers.Values[0] - 1
}
