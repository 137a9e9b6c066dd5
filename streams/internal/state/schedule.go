package state

import (
	"bytes"
	"math"
	"sync"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/flow"
)

// A Schedule is a part that holds keys by the time at which they fall due. All
// tasks may add and remove at once.
type Schedule struct {
	store *Store

	mu      sync.Mutex
	entries *Sorted
	// floor is at most the earliest entry's time. Scans begin there, and so never
	// wade through the deletions of what was due before.
	floor int64
}

// An Entry is a key that has fallen due.
type Entry struct {
	Due int64
	Key []byte
}

// Schedule returns the given part of s as a schedule.
func (s *Store) Schedule(part byte) *Schedule {
	return &Schedule{store: s, entries: s.Sorted(part), floor: math.MinInt64}
}

func entryKey(due int64, key []byte) Key {
	return Key{Bytes: append(layout.AppendInt(make([]byte, 0, 8+len(key)), due), key...)}
}

// Add schedules a key that is not yet scheduled for that time.
func (s *Schedule) Add(due int64, key []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.entries.Insert(entryKey(due, key), nil)
	s.floor = min(s.floor, due)
}

// Remove undoes Add.
func (s *Schedule) Remove(due int64, key []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.entries.Delete(entryKey(due, key))
}

// Take removes and returns the entries due at or before now, by time and then
// by key.
func (s *Schedule) Take(now int64) (due []Entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now < s.floor {
		return nil
	}
	from := entryKey(s.floor, nil)
	s.floor = flow.Never
	s.entries.Scan(from, nil, func(key, _ []byte) bool {
		var at int64
		key, err := layout.CutInts(key, &at)
		if err != nil {
			s.store.Fail(err)
		} else if at > now {
			s.floor = at
		} else {
			due = append(due, Entry{Due: at, Key: bytes.Clone(key)})
		}
		return err == nil && at <= now
	})
	for _, e := range due {
		s.entries.Delete(entryKey(e.Due, e.Key))
	}
	return due
}

// Next returns a time before which nothing falls due: flow.Never if the schedule
// is empty. It is exact after a Take, until an entry is removed.
func (s *Schedule) Next() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.floor
}
