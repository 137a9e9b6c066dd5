package flow

import (
	"cmp"
	"math"
	"slices"
	"sync/atomic"

	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/log"
)

// Never is a time that is not reached.
const Never = math.MaxInt64

// A Slice is a run of input records, on its way through every step in turn.
type Slice struct {
	// Origins are the input records, in the application's order.
	Origins []Origin
	// Wall is the wall clock, in Unix milliseconds.
	Wall int64
	// Tracker knows which times the wall clock was wrong to show.
	Tracker *clock.Tracker
	// Tick marks the slice that ends a round. It has no records, only one empty
	// Origin for what steps emit of their own accord.
	Tick bool
	// Timed marks a tick on which what waits for the wall clock is done.
	Timed bool
	// Idle marks a timed tick that found no input waiting.
	Idle bool
	// Alarm is the earliest wall time at which a step wants another tick.
	Alarm int64
	// Emitted counts the events of all steps so far.
	Emitted int

	forks    []fork
	failures []Failure
}

// An Origin is where an input record came from.
type Origin struct {
	Source    int    // the runtime's number for the reader of the topic
	Topic     string // empty for a tick
	Partition int
	Offset    int64
	Seq       log.Seq
}

// Reset readies s for other input.
func (s *Slice) Reset() {
	*s = Slice{Origins: s.Origins[:0], Alarm: Never, forks: s.forks[:0], failures: Reuse(s.failures)}
}

// SetAlarm asks for a tick once the wall clock reaches at.
func (s *Slice) SetAlarm(at int64) { s.Alarm = min(s.Alarm, at) }

// Spontaneous returns the Meta of what step emits on a tick. It is ordered after
// all that earlier steps emit on that tick.
func (s *Slice) Spontaneous(step *Step) Meta { return Meta{path: s.fork(0, 0, int32(step.ID))} }

// A Step is one node of a topology, as it is named and counted.
type Step struct {
	// ID follows the order of declaration, so a step's inputs have smaller ones.
	ID   int
	Name string
	// Thrifty has the step run on one task for as long as its work is cheap.
	Thrifty bool

	In, Out, Dropped, Late, Failed atomic.Int64
}

// A Failure is an event that a step could not handle.
type Failure struct {
	Meta
	Step  *Step
	Err   error
	index int // in the step's input
}

// Fail records a failure. It is not safe for concurrent use.
func (s *Slice) Fail(step *Step, m Meta, err error) {
	s.failures = append(s.failures, Failure{Meta: m, Step: step, Err: err})
}

// Failures returns the slice's failures, in order.
func (s *Slice) Failures() []Failure {
	slices.SortStableFunc(s.failures, func(a, b Failure) int {
		return cmp.Or(s.Compare(&a.Meta, &b.Meta), cmp.Compare(a.Step.ID, b.Step.ID), cmp.Compare(a.index, b.index))
	})
	return s.failures
}
