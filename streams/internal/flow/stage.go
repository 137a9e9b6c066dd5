package flow

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// minParallel is the fewest inputs that are worth starting goroutines for.
const minParallel = 16

// cheapInput returns the time for one input under which routing it to a task, and merging
// what comes back, costs about as much as it saves. With few cores that is longer, since
// reading the input takes most of one.
func cheapInput(tasks int) time.Duration {
	return time.Duration(max(5-tasks, 1)) * 400 * time.Nanosecond
}

// A Stage runs a step's function over its input, on one task or several, and
// leaves the results in Out in the order of the input.
type Stage[K, V any] struct {
	Out  Pipe[K, V]
	Step *Step

	tasks  []*Task[K, V]
	merged []Event[K, V]
	ends   []int32 // for each input, how many events it and those before it gave
	spare  []Event[K, V]
	owners []uint16 // for each input, its task
	cheap  bool     // the latest inputs were, and Step.Thrifty is set
}

// A Task is one goroutine's share of a stage.
type Task[K, V any] struct {
	// ID is below the number of tasks.
	ID int
	// Scratch is the function's to use.
	Scratch []byte
	// Slice is the one being run.
	Slice *Slice

	events   []Event[K, V]
	ends     []int32 // len(events) after each input that the task handled
	failures []Failure
	dropped  int64
	took     time.Duration
	_        [64]byte // keeps tasks off each other's cache lines
}

// Emit adds an event to the output.
func (t *Task[K, V]) Emit(m Meta, key K, value V) {
	t.events = append(Room(t.events), Event[K, V]{Meta: m, Key: key, Value: value})
}

// Drop counts an input that the step has no use for.
func (t *Task[K, V]) Drop() { t.dropped++ }

// Report records a failure of input i, and takes nothing back.
func (t *Task[K, V]) Report(i int, m Meta, err error) {
	t.failures = append(t.failures, Failure{Meta: m, Err: err, index: i})
}

// Attempt calls f. If that fails or panics, what it emitted is taken back.
func (t *Task[K, V]) Attempt(f func() error) error {
	kept := len(t.events)
	err := Protect(f)
	if err != nil {
		clear(t.events[kept:])
		t.events = t.events[:kept]
	}
	return err
}

// Try is Attempt for one part of input i, and records a failure.
func (t *Task[K, V]) Try(i int, m Meta, f func() error) (ok bool) {
	err := t.Attempt(f)
	if err != nil {
		t.Report(i, m, err)
	}
	return err == nil
}

// NewStage returns a stage with the given number of tasks.
func NewStage[K, V any](step *Step, tasks int) *Stage[K, V] {
	st := &Stage[K, V]{Step: step}
	for id := range tasks {
		st.tasks = append(st.tasks, &Task[K, V]{ID: id})
	}
	return st
}

// Shard maps a key's hash to one of n tasks, or to that task's share of a store.
func Shard(hash uint32, n int) int { return int(uint64(hash) * uint64(n) >> 32) }

// Work describes a stage's input.
type Work struct {
	N int
	// Meta returns that of input i. It is used to report a failure.
	Meta func(i int) Meta
	// Hash, if set, sends inputs with equal hashes to one task, in order. An
	// input for which it panics goes to any.
	Hash func(scratch *[]byte, i int) uint32

	ticks int // how many of N are not events
}

// AndTick adds, if s is a tick, a last input that stands for no event. A step
// that has one task does its timed work there.
func (w Work) AndTick(s *Slice, step *Step) Work {
	if !s.Tick {
		return w
	}
	spontaneous := s.Spontaneous(step)
	return Work{N: w.N + 1, ticks: 1, Meta: func(i int) Meta {
		if i == w.N {
			return spontaneous
		}
		return w.Meta(i)
	}}
}

// Over returns the work of going through events.
func Over[K, V any](events []Event[K, V]) Work {
	return Work{N: len(events), Meta: func(i int) Meta { return events[i].Meta }}
}

// Run calls do for each input. If do fails or panics, what it emitted for that
// input is taken back and the failure is recorded in s; so do must change state
// only when it can no longer fail.
func (st *Stage[K, V]) Run(s *Slice, work Work, do func(t *Task[K, V], i int) error) {
	tasks := st.tasks
	for _, t := range tasks {
		t.Slice, t.events, t.ends, t.took = s, Reuse(t.events), t.ends[:0], 0
	}
	if len(tasks) == 1 || work.N < minParallel || st.cheap {
		t := tasks[0]
		t.run(work, nil, do)
		st.Out.Events, st.ends = t.events, append(st.ends[:0], t.ends...)
	} else {
		st.runParallel(work, do)
	}
	var took time.Duration
	for _, t := range tasks {
		took += t.took
		for _, f := range t.failures {
			f.Step = st.Step
			s.failures = append(s.failures, f)
		}
		st.Step.Dropped.Add(t.dropped)
		t.failures, t.dropped = Reuse(t.failures), 0
	}
	if work.N >= minParallel {
		st.cheap = st.Step.Thrifty && took < time.Duration(work.N)*cheapInput(len(tasks))
	}
	st.Step.In.Add(int64(work.N - work.ticks))
	st.Step.Out.Add(int64(len(st.Out.Events)))
	s.Emitted += len(st.Out.Events)
}

func (st *Stage[K, V]) runParallel(work Work, do func(t *Task[K, V], i int) error) {
	st.route(work)
	var group errgroup.Group
	finished := make([]bool, len(st.tasks))
	for id, t := range st.tasks {
		group.Go(func() error {
			t.run(work, st.owners, do)
			finished[id] = true
			return nil
		})
	}
	_ = group.Wait() // failures are kept with their inputs
	if slices.Contains(finished, false) {
		// A function called Goexit, as testing's Fatal does. Pass it on, as if
		// this goroutine had made the call.
		runtime.Goexit()
	}

	st.merged, st.ends = Reuse(st.merged), st.ends[:0]
	type place struct{ input, event int32 }
	next := make([]place, len(st.tasks))
	for _, id := range st.owners {
		t, at := st.tasks[id], &next[id]
		for end := t.ends[at.input]; at.event < end; at.event++ {
			st.merged = append(Room(st.merged), t.events[at.event])
		}
		at.input++
		st.ends = append(st.ends, int32(len(st.merged)))
	}
	st.Out.Events = st.merged
}

// route gives each input to a task: by its hash, or else in equal runs.
func (st *Stage[K, V]) route(work Work) {
	n := len(st.tasks)
	st.owners = append(st.owners[:0], make([]uint16, work.N)...)
	for i := 0; i < work.N; i++ {
		_ = Protect(func() error { // the task meets the panic again, and reports it
			for ; i < work.N; i++ {
				if work.Hash != nil {
					st.owners[i] = uint16(Shard(work.Hash(&st.tasks[0].Scratch, i), n))
				} else {
					st.owners[i] = uint16(int64(i) * int64(n) / int64(work.N))
				}
			}
			return nil
		})
	}
}

// run handles the inputs that the task owns, or all if owners is nil.
func (t *Task[K, V]) run(work Work, owners []uint16, do func(t *Task[K, V], i int) error) {
	began := time.Now()
	defer func() { t.took = time.Since(began) }()
	for i := 0; i < work.N; i++ {
		err := Protect(func() error {
			for ; i < work.N; i++ {
				if owners != nil && int(owners[i]) != t.ID {
					continue
				}
				if err := do(t, i); err != nil {
					return err
				}
				t.ends = append(t.ends, int32(len(t.events)))
			}
			return nil
		})
		if err != nil {
			kept := int32(0)
			if len(t.ends) > 0 {
				kept = t.ends[len(t.ends)-1]
			}
			clear(t.events[kept:])
			t.events, t.ends = t.events[:kept], append(t.ends, kept)
			t.Report(i, work.Meta(i), err)
		}
	}
}

// An Insertion is an event that the passing of time causes. It goes ahead of the
// results of input Before, which moved the clock.
type Insertion[K, V any] struct {
	Before int
	Event  Event[K, V]
}

// Insert adds events, sorted by Before, to the output of the latest Run. Call it
// at most once for each.
func (st *Stage[K, V]) Insert(s *Slice, insertions []Insertion[K, V]) {
	if len(insertions) == 0 {
		return
	}
	out, copied := Reuse(st.spare), int32(0)
	for _, in := range insertions {
		if in.Before > 0 {
			end := st.ends[in.Before-1]
			out, copied = append(out, st.Out.Events[copied:end]...), end
		}
		out = append(out, in.Event)
	}
	st.spare = append(out, st.Out.Events[copied:]...)
	st.Out.Events = st.spare
	s.Emitted += len(insertions)
	st.Step.Out.Add(int64(len(insertions)))
}

// ErrPanic is matched by the error of a function that panicked.
var ErrPanic = errors.New("panic")

// Protect calls a user's code, and turns a panic into an error with its stack.
func Protect(f func() error) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case error:
			err = fmt.Errorf("%w: %w\n%s", ErrPanic, cause, debug.Stack())
		default:
			err = fmt.Errorf("%w: %v\n%s", ErrPanic, cause, debug.Stack())
		}
	}()
	return f()
}
