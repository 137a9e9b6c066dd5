package state

import "github.com/streambed/streambed/internal/engine/apps/layout"

// maxNumbers is how many integers a Numbers holds.
const maxNumbers = 6

// Numbers is a part that holds a few integers, such as the times of a clock.
type Numbers struct {
	// Values may be changed after a call of Change.
	Values [maxNumbers]int64

	prefix  []byte // nil if they are not stored
	count   int
	stored  [maxNumbers]int64
	journal *Journal
	undoer  UndoerID
	epoch   uint64
}

// Numbers returns numbers that are never stored.
func (s *Set) Numbers(initial ...int64) *Numbers {
	n := &Numbers{count: len(initial), journal: &s.Journal}
	copy(n.Values[:], initial)
	n.undoer = s.Journal.Register(n.undo)
	return n
}

// Numbers returns the given part of s, and how many of its numbers were stored. The others are as in initial.
func (s *Store) Numbers(part byte, initial ...int64) (_ *Numbers, found int) {
	n := s.set.Numbers(initial...)
	n.prefix = s.partPrefix(part)
	stored, _ := s.set.newIterator(n.prefix).find(nil)
	for ; len(stored) > 0 && found < n.count; found++ {
		var err error
		stored, err = layout.CutInts(stored, &n.Values[found])
		s.Check(err)
	}
	n.stored = n.Values
	s.set.parts = append(s.set.parts, n)
	return n, found
}

// Change notes the values in the journal.
func (n *Numbers) Change() {
	if n.epoch == n.journal.Epoch() {
		return
	}
	n.epoch = n.journal.Epoch()
	n.journal.Record(n.undoer, 0, 0)
	data := n.journal.data
	for _, number := range n.Values[:n.count] {
		data = layout.AppendInt(data, number)
	}
	n.journal.data = data
}

func (n *Numbers) undo(_ uint32, _ int64, data []byte) {
	for i := range n.count {
		data, _ = layout.CutInts(data, &n.Values[i]) // Change wrote them
	}
}

func (n *Numbers) flush(w *Writes) {
	if n.Values == n.stored {
		return
	}
	var encoded []byte
	for _, number := range n.Values[:n.count] {
		encoded = layout.AppendInt(encoded, number)
	}
	w.Put(n.prefix, nil, encoded)
	n.stored = n.Values
}

func (*Numbers) evict(float64) {}
