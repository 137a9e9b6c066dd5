// Package op holds the operators. Each is a function that connects itself to its
// input pipes and returns its output. Operators know nothing of goroutines, of
// the disk or of commits.
package op

import (
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
)

// A Site is an operator's place in a running application.
type Site struct {
	Step  *flow.Step
	Tasks int
	// Store is nil unless the step declared one.
	Store *state.Store
	// IdleAfter is how many milliseconds without input make a clock follow the
	// wall clock. Zero means never.
	IdleAfter int64
	// Started is the wall time of the application's start.
	Started int64
	// MaxFuture is how many milliseconds ahead of the wall clock a time may be.
	MaxFuture int64
	// Continues says that the application goes on after a failure, so what a failed
	// call changed must be undone.
	Continues bool

	// Run is set by the operator. It is called for each slice, after the steps
	// that feed this one.
	Run func(s *flow.Slice)
	// Late is kept by an operator that drops late records: for each of its
	// inputs, the indexes in the present slice of those that it dropped.
	Late [2][]int
}

func newStage[K, V any](site *Site) *flow.Stage[K, V] {
	return flow.NewStage[K, V](site.Step, site.Tasks)
}

// byKey returns the work of going through events with each key on one task.
//
//go:noinline
func byKey[K, V any](events []flow.Event[K, V], keys state.Keyer[K]) flow.Work {
	work := flow.Over(events)
	work.Hash = func(scratch *[]byte, i int) uint32 {
		key, _ := encode(scratch, keys, events[i].Key) // the task meets the error again
		return key.Hash
	}
	return work
}

// encode returns k's stored form, which is valid until scratch is used again.
func encode[K any](scratch *[]byte, keys state.Keyer[K], k K) (state.Key, error) {
	key, err := keys.Key(*scratch, k)
	*scratch = key.Bytes
	return key, err
}

// Merge yields the events of all its inputs.
func Merge[K, V any](site *Site, inputs []*flow.Pipe[K, V]) *flow.Pipe[K, V] {
	var merger flow.Merger[K, V]
	for _, in := range inputs {
		merger.Add(in)
	}
	out := &flow.Pipe[K, V]{}
	site.Run = func(s *flow.Slice) {
		out.Events = merger.Read(s)
		site.Step.In.Add(int64(len(out.Events)))
		site.Step.Out.Add(int64(len(out.Events)))
	}
	return out
}

// Each runs a function that keeps no state over every event.
func Each[K, V, K2, V2 any](site *Site, in *flow.Pipe[K, V],
	do func(out *flow.Task[K2, V2], e *flow.Event[K, V]) error,
) *flow.Pipe[K2, V2] {
	tap, stage := in.Tap(), newStage[K2, V2](site)
	site.Run = func(s *flow.Slice) {
		events := tap.Read(s)
		stage.Run(s, flow.Over(events), func(t *flow.Task[K2, V2], i int) error { return do(t, &events[i]) })
	}
	return &stage.Out
}
