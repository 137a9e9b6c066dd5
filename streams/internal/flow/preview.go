package flow

import (
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// A Preview is the part of a step's work that depends on nothing but a record's key and value. If only such
// steps lie between it and a source, the runtime does that work ahead of the records' turns, on other
// goroutines, and keeps the results in columns. Each record still takes its turn, and a step does
// whatever was not done ahead.
type Preview struct {
	// Apply is set for a filter or a map. It sets variables of the types NewKey and NewValue, and a nil
	// type says that the record keeps that half.
	Apply            func(key, v, newKey, newValue untyped.Ref) (keep bool, _ error)
	NewKey, NewValue *untyped.Type
	// Keys and Rows are set for a step that opens the row of each record's key.
	Keys *state.Keys
	Rows *state.Rows
	// Window, if set, returns the bounds of the one window that a time is in. The row is then that of the key's window.
	Window func(time int64) (start, end int64)
	// IsCalm is set with Window. It reports whether no record from the time earliest on is late, and nothing
	// falls due, as long as marks and the topic's watermark do not pass highest.
	IsCalm func(earliest, highest int64) bool
	// TakeColumn, if set, does the rest of that step's work for the Kept among consecutive records, given the index
	// of the first and their times. It emits nothing, and cannot fail but by a fault of the store.
	TakeColumn func(first int, times []int64)
	// Speculate, if set, is shown the records that Results has before any of them takes its turn. It changes no state.
	Speculate func(*Columns)

	// Results are those of the input in hand, or nil.
	Results *Results
}

// Results are the columns of a Preview, by the index that Graph.Row has.
type Results struct {
	Outcomes []Outcome
	Errs     []error
	// Keys and Values are what Apply has set.
	Keys, Values *untyped.Column
	// StoredKeys and Hashes are for Rows.
	StoredKeys [][]byte
	Hashes     []uint32
	// Prefetched is the index up to which their rows have been prefetched.
	Prefetched int
}

// Columns are the records that a step is about to get, by the same index, and how many goroutines may work on them.
type Columns struct {
	Keys, Values *untyped.Column
	Times        []int64
	Tasks        int
}

// An Outcome says what a preview made of a record.
type Outcome uint8

// The outcomes.
const (
	NotPreviewed Outcome = iota
	Kept
	Rejected
	PreviewFailed
)

// Previewed returns the outcome for the record in hand.
func (s *Step) Previewed() Outcome {
	if s.Preview.Results == nil {
		return NotPreviewed
	}
	return s.Preview.Results.Outcomes[s.Graph.Row]
}

// PreviewedRow returns the place of the record's key, if that was encoded ahead.
func (s *Step) PreviewedRow() (_ state.RowID, ok bool) {
	if s.Previewed() != Kept {
		return 0, false
	}
	return s.Preview.Open(s.Graph.Row), true
}

// Open returns the place of a record that is Kept. Now and then it has the processor fetch those of the next ones.
func (p *Preview) Open(index int) state.RowID {
	r := p.Results
	if index >= r.Prefetched {
		p.Rows.Prefetch(r.Hashes[index:])
		r.Prefetched = index + state.PrefetchRows
	}
	return p.Rows.OpenHashed(r.Hashes[index], r.StoredKeys[index])
}

// Share has a goroutine do each task.
func Share(tasks int, do func(task int)) {
	if tasks == 1 {
		do(0)
		return
	}
	var group errgroup.Group
	finished := make([]bool, tasks)
	for task := range tasks {
		group.Go(func() error {
			do(task)
			finished[task] = true
			return nil
		})
	}
	_ = group.Wait() // failures are kept with their rows
	if slices.Contains(finished, false) {
		// A function called Goexit, as testing's Fatal does. Pass it on, as if
		// this goroutine had made the call.
		runtime.Goexit()
	}
}
