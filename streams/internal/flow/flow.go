// Package flow carries typed events from step to step, in one order.
//
// An application behaves as if it took each input record through the whole
// topology, depth first, before the next. It really runs each step over a whole
// slice of input before the next step, which lets a step spread its work over
// tasks and keeps the loops tight. Two things make those the same. A step's
// output is in the order of its input, however the work was spread. And where
// two pipes meet, Slice.Compare recovers the depth-first order from each event's
// input record and the forks that it passed.
package flow

import (
	"cmp"

	"github.com/streambed/streambed/log"
)

// Meta is the part of an event that has no type.
type Meta struct {
	_ [0]func() // spares the compiler an equality for each type of event

	Time    int64         // Unix milliseconds
	Headers *[]log.Header // shared between events; nil for none
	// Seq is the index in Slice.Origins of the input that caused the event.
	Seq int32
	// path is 1 + the index in Slice.forks of the last fork passed, or 0.
	path             int32
	NoKey, Tombstone bool
	// Branch is set by a step that chooses among the steps after it, for them alone.
	Branch int32
}

// At returns the Meta of a keyed result that m causes, stamped with time.
func At(m Meta, time int64) Meta {
	m.Time, m.NoKey, m.Tombstone = time, false, false
	return m
}

// An Event is a record between two steps. No step changes an event it is given.
type Event[K, V any] struct {
	Meta
	Key   K
	Value V
}

// A Pipe holds one step's output for the present slice.
type Pipe[K, V any] struct {
	Events []Event[K, V]
	taps   int32
}

// A Tap is one step's connection to a pipe. Of a pipe's taps, the one that was
// made first gets each event first.
type Tap[K, V any] struct {
	pipe   *Pipe[K, V]
	branch int32
	events []Event[K, V]
}

// Tap connects a reader. All taps are made before the first slice.
func (p *Pipe[K, V]) Tap() *Tap[K, V] {
	p.taps++
	return &Tap[K, V]{pipe: p, branch: p.taps}
}

// Watch connects a reader that gets each event ahead of every Tap, whenever that
// was made.
func (p *Pipe[K, V]) Watch() *Tap[K, V] {
	p.taps++
	return &Tap[K, V]{pipe: p}
}

// Read returns the pipe's events, which are valid for this slice.
//
//go:noinline
func (t *Tap[K, V]) Read(s *Slice) []Event[K, V] {
	if t.pipe.taps == 1 {
		return t.pipe.Events
	}
	t.events = append(Reuse(t.events), t.pipe.Events...)
	for i := range t.events {
		e := &t.events[i]
		e.path = s.fork(e.path, int32(i), t.branch)
	}
	return t.events
}

// Reuse empties a buffer, so that it keeps nothing alive.
func Reuse[T any](buffer []T) []T {
	clear(buffer)
	return buffer[:0]
}

// Next makes a buffer one longer, and returns the new element for the caller to set.
func Next[T any](buffer *[]T) *T {
	n := len(*buffer)
	if n == cap(*buffer) {
		double(buffer)
	}
	*buffer = (*buffer)[:n+1]
	return &(*buffer)[n]
}

// double copies far less of a large buffer than append's quarter steps do.
//
//go:noinline
func double[T any](buffer *[]T) {
	old := *buffer
	*buffer = make([]T, len(old), max(2*len(old), 4))
	copy(*buffer, old)
}

// A fork is one event's passage from a pipe with several taps into one of them.
type fork struct {
	parent, depth int32
	index, branch int32
}

func (s *Slice) fork(parent, index, branch int32) int32 {
	s.forks = append(s.forks, fork{parent: parent, depth: s.depth(parent) + 1, index: index, branch: branch})
	return int32(len(s.forks))
}

func (s *Slice) depth(path int32) int32 {
	if path == 0 {
		return 0
	}
	return s.forks[path-1].depth
}

// Compare orders events of different pipes as one goroutine would have met them.
// Two events of one input went the same way up to some pipe; they are ordered by
// their places in it, and then by the taps that they left through.
func (s *Slice) Compare(a, b *Meta) int {
	if a.Seq != b.Seq {
		return cmp.Compare(a.Seq, b.Seq)
	}
	x, y := a.path, b.path
	order := cmp.Compare(s.depth(x), s.depth(y))
	for s.depth(x) > s.depth(y) {
		x = s.forks[x-1].parent
	}
	for s.depth(y) > s.depth(x) {
		y = s.forks[y-1].parent
	}
	// The fork nearest to the input decides, so it is looked at last.
	for x != y {
		f, g := &s.forks[x-1], &s.forks[y-1]
		order = cmp.Or(cmp.Compare(f.index, g.index), cmp.Compare(f.branch, g.branch), order)
		x, y = f.parent, g.parent
	}
	return order
}

// Interleave visits the events of two pipes in their one order.
func Interleave[KA, A, KB, B any](s *Slice, a []Event[KA, A], b []Event[KB, B],
	fromA func(i int), fromB func(j int),
) {
	for i, j := 0, 0; i < len(a) || j < len(b); {
		if j == len(b) || i < len(a) && s.Compare(&a[i].Meta, &b[j].Meta) <= 0 {
			fromA(i)
			i++
		} else {
			fromB(j)
			j++
		}
	}
}

// A Merger joins any number of pipes of one type.
type Merger[K, V any] struct {
	taps    []*Tap[K, V]
	buffers [2][]Event[K, V]
}

// Add connects one more pipe.
func (m *Merger[K, V]) Add(p *Pipe[K, V]) { m.taps = append(m.taps, p.Tap()) }

// Read returns all the pipes' events in order, valid for this slice.
func (m *Merger[K, V]) Read(s *Slice) (merged []Event[K, V]) {
	for _, tap := range m.taps {
		a, b := merged, tap.Read(s)
		if len(a) == 0 {
			merged = b
		} else if len(b) > 0 {
			merged = Reuse(m.buffers[0])
			Interleave(s, a, b, func(i int) { merged = append(merged, a[i]) }, func(j int) { merged = append(merged, b[j]) })
			m.buffers[0], m.buffers[1] = m.buffers[1], merged
		}
	}
	return merged
}
