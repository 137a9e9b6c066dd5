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

// A crew spreads a stage's inputs over its tasks, and knows where each one's events are.
type crew struct {
	workers []*worker
	ends    []int32  // for each input, how many events it and those before it gave
	owners  []uint16 // for each input, its task
	scratch []byte
	cheap   bool // the latest inputs were, and Step.Thrifty is set
}

// A worker is the part of a Task that has no types.
type worker struct {
	truncate func(events int32)
	emitted  int32
	ends     []int32 // emitted, after each input that it handled
	failures []Failure
	dropped  int64
	took     time.Duration
}

// run is Stage.Run. Unless it was parallel, the first task has all the events.
func (c *crew) run(s *Slice, step *Step, work Work, do func(task, i int) error) (parallel bool) {
	for _, w := range c.workers {
		w.takeBack(0)
		w.ends, w.took = w.ends[:0], 0
	}
	if parallel = len(c.workers) > 1 && work.N >= minParallel && !c.cheap; parallel {
		c.runParallel(work, do)
	} else {
		c.workers[0].run(0, work, nil, do)
		c.ends = append(c.ends[:0], c.workers[0].ends...)
	}
	var took time.Duration
	for _, w := range c.workers {
		took += w.took
		for _, f := range w.failures {
			f.Step = step
			s.failures = append(s.failures, f)
		}
		s.Emitted += int(w.emitted)
		step.Out.Add(int64(w.emitted))
		step.Dropped.Add(w.dropped)
		w.failures, w.dropped = Reuse(w.failures), 0
	}
	if work.N >= minParallel {
		c.cheap = step.Thrifty && took < time.Duration(work.N)*cheapInput(len(c.workers))
	}
	step.In.Add(int64(work.N - work.ticks))
	return parallel
}

func (c *crew) runParallel(work Work, do func(task, i int) error) {
	c.route(work)
	var group errgroup.Group
	finished := make([]bool, len(c.workers))
	for id, w := range c.workers {
		group.Go(func() error {
			w.run(id, work, c.owners, do)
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
}

// merge visits the events of a parallel run in the order of their inputs.
func (c *crew) merge(visit func(task int, event int32)) {
	type place struct{ input, event int32 }
	next, merged := make([]place, len(c.workers)), int32(0)
	c.ends = c.ends[:0]
	for _, id := range c.owners {
		at := &next[id]
		for end := c.workers[id].ends[at.input]; at.event < end; at.event++ {
			visit(int(id), at.event)
			merged++
		}
		at.input++
		c.ends = append(c.ends, merged)
	}
}

// route gives each input to a task: by its hash, or else in equal runs.
func (c *crew) route(work Work) {
	n := len(c.workers)
	c.owners = append(c.owners[:0], make([]uint16, work.N)...)
	for i := 0; i < work.N; i++ {
		_ = Protect(func() error { // the task meets the panic again, and reports it
			for ; i < work.N; i++ {
				if work.Hash != nil {
					c.owners[i] = uint16(Shard(work.Hash(&c.scratch, i), n))
				} else {
					c.owners[i] = uint16(int64(i) * int64(n) / int64(work.N))
				}
			}
			return nil
		})
	}
}

// run handles the inputs that the task owns, or all if owners is nil.
func (w *worker) run(task int, work Work, owners []uint16, do func(task, i int) error) {
	began := time.Now()
	defer func() { w.took = time.Since(began) }()
	for i := 0; i < work.N; i++ {
		err := Protect(func() error {
			for ; i < work.N; i++ {
				if owners != nil && int(owners[i]) != task {
					continue
				}
				if err := do(task, i); err != nil {
					return err
				}
				w.ends = append(w.ends, w.emitted)
			}
			return nil
		})
		if err != nil {
			kept := int32(0)
			if len(w.ends) > 0 {
				kept = w.ends[len(w.ends)-1]
			}
			w.takeBack(kept)
			w.ends = append(w.ends, kept)
			w.report(i, work.Meta(i), err)
		}
	}
}

func (w *worker) takeBack(kept int32) {
	w.truncate(kept)
	w.emitted = kept
}

//go:noinline
func (w *worker) report(i int, m Meta, err error) {
	w.failures = append(w.failures, Failure{Meta: m, Err: err, index: i})
}

func (w *worker) attempt(f func() error) error {
	kept := w.emitted
	err := Protect(f)
	if err != nil {
		w.takeBack(kept)
	}
	return err
}

func (w *worker) try(i int, m Meta, f func() error) (ok bool) {
	err := w.attempt(f)
	if err != nil {
		w.report(i, m, err)
	}
	return err == nil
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
