package state

import (
	"bytes"
	"math"

	"github.com/streambed/streambed/internal/engine/apps/layout"
)

// Never is the time of the first entry of an empty schedule.
const Never = math.MaxInt64

// How many entries a schedule reads ahead. It reads more for as long as it uses them all.
const (
	minScheduleAhead = 2
	maxScheduleAhead = 256
	maxScheduleBytes = 1 << 20
)

// A Schedule is a part that holds keys by the time at which they fall due, and then by their bytes.
type Schedule struct {
	store   *Store
	entries *Sorted
	// No entry is before from, whose time is earliest. Scans begin there, and so never wade
	// through the deletions of what was due before.
	from     []byte
	earliest int64
	// ahead has the first entries, if they have been read.
	ahead     []scheduled
	aheadSize int
	scratch   []byte
}

type scheduled struct{ entry, value []byte }

// Schedule returns the given part of s as a schedule.
func (s *Store) Schedule(part byte) *Schedule {
	schedule := &Schedule{store: s, entries: s.Sorted(part), earliest: math.MinInt64, aheadSize: minScheduleAhead}
	schedule.entries.onUndo = schedule.changed
	return schedule
}

func (s *Schedule) entry(due int64, key []byte) []byte {
	s.scratch = append(layout.AppendInt(s.scratch[:0], due), key...)
	return s.scratch
}

// Add schedules a key that is not yet scheduled for that time.
func (s *Schedule) Add(due int64, key []byte) { s.AddValue(due, key, nil) }

// AddValue is Add for a key that has a value.
func (s *Schedule) AddValue(due int64, key, value []byte) {
	entry := s.entry(due, key)
	s.entries.Insert(entry, value)
	s.changed(entry)
}

// Ensure is Add for a key that may be scheduled for that time already.
func (s *Schedule) Ensure(due int64, key []byte) {
	entry := s.entry(due, key)
	s.entries.Put(entry, nil)
	s.changed(entry)
}

// Remove undoes Add.
func (s *Schedule) Remove(due int64, key []byte) {
	entry := s.entry(due, key)
	s.entries.Delete(entry)
	s.forgetAhead(entry)
}

// changed notes that an entry may have come or gone.
func (s *Schedule) changed(entry []byte) {
	s.forgetAhead(entry)
	if s.earliest == Never || bytes.Compare(entry, s.from) < 0 {
		s.startAt(entry)
	}
}

func (s *Schedule) forgetAhead(entry []byte) {
	if last := len(s.ahead) - 1; last >= 0 && bytes.Compare(entry, s.ahead[last].entry) <= 0 {
		s.ahead = nil
		s.aheadSize = minScheduleAhead
	}
}

func (s *Schedule) startAt(entry []byte) {
	s.from = append(s.from[:0], entry...)
	if _, err := layout.CutInts(entry, &s.earliest); !s.store.Check(err) {
		s.ahead, s.earliest = nil, Never
	}
}

// Due reports whether an entry is due at or before now.
func (s *Schedule) Due(now int64) bool { return s.earliest <= now && s.Next() <= now }

// Next returns the time of the first entry.
func (s *Schedule) Next() int64 {
	if len(s.ahead) == 0 && s.earliest != Never {
		s.readAhead()
	}
	return s.earliest
}

func (s *Schedule) readAhead() {
	size := 0
	s.entries.Scan(s.from, nil, func(entry, value []byte) bool {
		s.ahead = append(s.ahead, scheduled{bytes.Clone(entry), bytes.Clone(value)})
		size += len(entry) + len(value)
		return len(s.ahead) < s.aheadSize && size < maxScheduleBytes
	})
	s.aheadSize = min(2*s.aheadSize, maxScheduleAhead)
	if len(s.ahead) == 0 {
		s.earliest = Never
		return
	}
	s.startAt(s.ahead[0].entry)
}

// First returns the first entry, after Due or Next has found that there is one. The key never changes.
func (s *Schedule) First() (due int64, key []byte) { return s.earliest, s.ahead[0].entry[8:] }

// FirstValue returns the value of that entry, which never changes.
func (s *Schedule) FirstValue() []byte { return s.ahead[0].value }

// Pop is First, and removes the entry.
func (s *Schedule) Pop() (due int64, key []byte) {
	due, key = s.First()
	s.entries.Delete(s.ahead[0].entry)
	s.ahead = s.ahead[1:]
	if len(s.ahead) > 0 {
		s.startAt(s.ahead[0].entry)
	}
	return due, key
}

// Walk visits every key. visit may do anything but change the schedule.
func (s *Schedule) Walk(visit func(key []byte)) {
	s.entries.Walk(nil, nil, func(entry, _ []byte) bool {
		visit(entry[min(8, len(entry)):])
		return true
	})
}
