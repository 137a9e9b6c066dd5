package state

import "github.com/streambed/streambed/internal/engine/apps/layout"

// A Number is a part that holds one integer, such as a clock.
type Number struct {
	prefix        []byte
	Value, stored int64
}

// Number returns the given part of s as a number, which begins as initial.
func (s *Store) Number(part byte, initial int64) *Number {
	n := &Number{prefix: s.partPrefix(part), Value: initial}
	if stored, ok := s.set.newCursor(n.prefix).find(nil); ok {
		if _, err := layout.CutInts(stored, &n.Value); err != nil {
			s.Fail(err)
		}
	}
	n.stored = n.Value
	s.set.parts = append(s.set.parts, n)
	return n
}

func (n *Number) flush(w *Writes) {
	if n.Value != n.stored {
		w.Put(n.prefix, "", layout.AppendInt(nil, n.Value))
		n.stored = n.Value
	}
}

func (*Number) sizes() (cached, dirty int64) { return 0, 0 }
func (*Number) evict(float64)                {}
