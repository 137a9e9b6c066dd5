package op

import (
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
)

// keyedInput is what every Windower needs: its input, and room for each task.
type keyedInput[K, W, V any] struct {
	tap    *flow.Tap[K, V]
	keys   WindowKeys[K, W]
	events []flow.Event[K, V]
	tasks  []assignment[W, V]
}

// An assignment is one record's windows.
type assignment[W, V any] struct {
	key     state.Key
	record  [1]state.Row[V]
	targets []target[W, V]
	arena   []byte   // the targets' keys
	_       [64]byte // keeps tasks off each other's cache lines
}

func newKeyedInput[K, W, V any](site *Site, in *flow.Pipe[K, V], keys WindowKeys[K, W]) keyedInput[K, W, V] {
	return keyedInput[K, W, V]{tap: in.Tap(), keys: keys, tasks: make([]assignment[W, V], site.Tasks)}
}

func (in *keyedInput[K, W, V]) begin(s *flow.Slice, c *clock) flow.Work {
	in.events = in.tap.Read(s)
	c.advance(s, len(in.events), counts(in.events))
	return byKey(in.events, in.keys.Inner)
}

// start returns the task's assignment, emptied and set to input i.
func (in *keyedInput[K, W, V]) start(task, i int) (a *assignment[W, V], err error) {
	a, e := &in.tasks[task], &in.events[i]
	if e.Time < 0 {
		return nil, errBeforeEpoch
	}
	a.record[0], a.targets, a.arena = state.Row[V]{Value: e.Value, Time: e.Time}, a.targets[:0], a.arena[:0]
	a.key, err = in.keys.Inner.Key(a.key.Bytes, e.Key)
	return a, err
}

// Hopping returns windows of the given size that begin at every multiple of
// advance. Times are in milliseconds.
func Hopping[K, W, V any](site *Site, in *flow.Pipe[K, V], keys WindowKeys[K, W], size, advance, grace int64) Windower[W, V] {
	return &hopping[K, W, V]{keyedInput: newKeyedInput(site, in, keys), size: size, advance: advance, grace: grace}
}

type hopping[K, W, V any] struct {
	keyedInput[K, W, V]
	size, advance, grace int64
}

func (h *hopping[K, W, V]) assign(task, i int, now int64) ([]target[W, V], bool, error) {
	a, err := h.start(task, i)
	if err != nil {
		return nil, false, err
	}
	e := &h.events[i]
	for start := max(e.Time-h.size+h.advance, 0) / h.advance * h.advance; start <= e.Time; start += h.advance {
		if end := start + h.size; now < end+h.grace {
			a.targets = append(a.targets, target[W, V]{
				window: h.keys.Make(e.Key, start, end), key: windowKey(&a.arena, a.key, start, end),
				closes: end + h.grace, values: a.record[:],
			})
		}
	}
	return a.targets, len(a.targets) == 0, nil
}

func (*hopping[K, W, V]) accept(int) {}
func (*hopping[K, W, V]) end(int64)  {}
