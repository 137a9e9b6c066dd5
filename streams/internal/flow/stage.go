package flow

// A Stage runs a step's function over its input, on one task or several, and
// leaves the results in Out in the order of the input.
//
// The compiler builds a Stage anew for each pair of types, so all that needs no types
// is left to its crew.
type Stage[K, V any] struct {
	Out  Pipe[K, V]
	Step *Step

	crew   crew
	tasks  []*Task[K, V]
	merged []Event[K, V]
	spare  []Event[K, V]
}

// A Task is one goroutine's share of a stage.
type Task[K, V any] struct {
	// ID is below the number of tasks.
	ID int
	// Scratch is the function's to use.
	Scratch []byte
	// Slice is the one being run.
	Slice *Slice

	events []Event[K, V]
	worker worker
	_      [64]byte // keeps tasks off each other's cache lines
}

// Emit adds an event to the output.
func (t *Task[K, V]) Emit(m Meta, key K, value V) {
	*Next(&t.events) = Event[K, V]{Meta: m, Key: key, Value: value}
	t.worker.emitted++
}

// Drop counts an input that the step has no use for.
func (t *Task[K, V]) Drop() { t.worker.dropped++ }

// Report records a failure of input i, and takes nothing back.
func (t *Task[K, V]) Report(i int, m Meta, err error) { t.worker.report(i, m, err) }

// Attempt calls f. If that fails or panics, what it emitted is taken back.
func (t *Task[K, V]) Attempt(f func() error) error { return t.worker.attempt(f) }

// Try is Attempt for one part of input i, and records a failure.
func (t *Task[K, V]) Try(i int, m Meta, f func() error) (ok bool) { return t.worker.try(i, m, f) }

// NewStage returns a stage with the given number of tasks.
//
//go:noinline
func NewStage[K, V any](step *Step, tasks int) *Stage[K, V] {
	st := &Stage[K, V]{Step: step}
	for id := range tasks {
		t := &Task[K, V]{ID: id}
		t.worker.truncate = func(n int32) {
			clear(t.events[n:])
			t.events = t.events[:n]
		}
		st.tasks, st.crew.workers = append(st.tasks, t), append(st.crew.workers, &t.worker)
	}
	return st
}

// Over returns the work of going through events.
//
//go:noinline
func Over[K, V any](events []Event[K, V]) Work {
	return Work{N: len(events), Meta: func(i int) Meta { return events[i].Meta }}
}

// Run calls do for each input. If do fails or panics, what it emitted for that
// input is taken back and the failure is recorded in s; so do must change state
// only when it can no longer fail.
//
//go:noinline
func (st *Stage[K, V]) Run(s *Slice, work Work, do func(t *Task[K, V], i int) error) {
	for _, t := range st.tasks {
		t.Slice = s
	}
	parallel := st.crew.run(s, st.Step, work, func(task, i int) error { return do(st.tasks[task], i) })
	if st.Out.Events = st.tasks[0].events; parallel {
		st.merged = Reuse(st.merged)
		st.crew.merge(func(task int, event int32) { *Next(&st.merged) = st.tasks[task].events[event] })
		st.Out.Events = st.merged
	}
}

// An Insertion is an event that the passing of time causes. It goes ahead of the
// results of input Before, which moved the clock.
type Insertion[K, V any] struct {
	Before int
	Event  Event[K, V]
}

// Insert adds events, sorted by Before, to the output of a stage's latest Run. Call it
// at most once for each.
func Insert[K, V any](st *Stage[K, V], s *Slice, insertions []Insertion[K, V]) {
	if len(insertions) == 0 {
		return
	}
	out, copied := Reuse(st.spare), int32(0)
	for _, in := range insertions {
		if in.Before > 0 {
			end := st.crew.ends[in.Before-1]
			out, copied = append(out, st.Out.Events[copied:end]...), end
		}
		out = append(out, in.Event)
	}
	st.spare = append(out, st.Out.Events[copied:]...)
	st.Out.Events = st.spare
	s.Emitted += len(insertions)
	st.Step.Out.Add(int64(len(insertions)))
}
