package flow

import (
	"errors"
	"fmt"
	"runtime/debug"
	"sync"

	"github.com/streambed/streambed/streams/internal/state"
)

// A Host runs a graph.
type Host interface {
	// SetAside is told of a failure that the application goes on after. Its work has been undone.
	SetAside(f *Failure) error
	// Between is called after each unit of timed work. It may commit, and its error stops the work.
	Between() error
	// FirstLate is told of a step's first late record.
	FirstLate(s *Step, e *Event, watermark int64)
}

// A Graph is the steps of a running topology. It belongs to one goroutine.
//
// Its work comes in units: an input record with all that follows from it, or one thing that time has
// made due. A unit that fails leaves no trace in the state or the outputs, and a round may
// end between any two.
type Graph struct {
	Settings
	State *state.Set
	Steps []*Step

	// Origin is that of the input in hand.
	Origin Origin
	// Row is its index in the Results of previews.
	Row int
	// InHand says that an input record has moved the watermarks, and has yet to go through the steps.
	InHand bool
	// Uptime is the clock that idleness goes by, and Wall the wall clock. Both are in milliseconds.
	Uptime, Wall int64
	// Started is the wall time at which the application started, which may be long before the graph was built.
	Started int64
	// Turn, if set, is held during each unit.
	Turn *sync.Mutex

	host     Host
	current  *Step // the one whose code is running
	failure  *Failure
	deferred []deferredCall
	// clocks are in an order in which each comes after those that feed it.
	clocks []*Clock
	// What is left of the timed work that the unit in hand may set off.
	budget int
	// wasted is how much such work has been undone since some was last kept.
	wasted int
}

// Settings are those of an application that its steps need. Durations are in milliseconds.
type Settings struct {
	// Continues says that the application goes on after a failure.
	Continues bool
	// OneClock is streams.AtOnce.
	OneClock bool
	// RunOnAfter is Options.AdvanceIdleAfter, or watermark.Forever.
	RunOnAfter int64
}

// What a record makes due comes ahead of the record's own results, and so within its unit. Beyond these
// numbers the rest follows the record instead, so that a round can end in the midst of it. The smaller one
// holds once as much as the larger has been undone, which keeps a run of failing records from repeating it.
const fullBudget, smallBudget = 4096, 16

// NewGraph returns a graph without steps.
func NewGraph(host Host, set *state.Set, settings Settings) *Graph {
	g := &Graph{Settings: settings, State: set, host: host}
	set.OnFault = g.Abort
	return g
}

// NewStep adds a step.
func (g *Graph) NewStep(name string) *Step {
	s := &Step{ID: len(g.Steps), Name: name, Graph: g}
	g.Steps = append(g.Steps, s)
	return s
}

// A Failure is work that a step could not do.
type Failure struct {
	Step   *Step
	Origin Origin
	// Subject is what was due. It is nil if an input record failed.
	Subject *Subject
	Err     error
	// Fatal says that the work in hand is not at fault, so setting it aside would not help.
	Fatal bool
}

func (f *Failure) Error() string { return f.Err.Error() }

// A Subject is a final result, a timer or a record that has waited.
type Subject struct {
	Meta
	// Key is a stored one of Keys, and Value is encoded. Either may be nil.
	Keys       *state.Keys
	Key, Value []byte
	// Origin is that of a record that has waited.
	Origin Origin
}

func (g *Graph) fail(s *Step, err error) {
	if g.failure == nil {
		g.failure = &Failure{Step: s, Origin: g.Origin, Err: err}
	}
}

// Abort fails the work in hand, and stops the application whatever its policy.
func (g *Graph) Abort(err error) {
	if g.failure == nil || !g.failure.Fatal {
		g.failure = &Failure{Step: g.current, Origin: g.Origin, Err: err, Fatal: true}
	}
}

// ErrPanic is matched by the error of a function that panicked.
var ErrPanic = errors.New("panic")

func panicError(cause any) error {
	if err, ok := cause.(error); ok {
		return fmt.Errorf("%w: %w\n%s", ErrPanic, err, debug.Stack())
	}
	return fmt.Errorf("%w: %v\n%s", ErrPanic, cause, debug.Stack())
}

// Protect calls a user's code, and turns a panic into an error with its stack.
func Protect(f func() error) (err error) {
	defer Recover(&err)
	return f()
}

// Recover is Protect for the function that defers it.
func Recover(err *error) {
	if cause := recover(); cause != nil {
		*err = panicError(cause)
	}
}

// catchPanic must be deferred.
func (g *Graph) catchPanic() { g.notePanic(recover()) }

func (g *Graph) notePanic(cause any) {
	if cause != nil {
		g.fail(g.current, panicError(cause))
	}
}

type deferredCall struct {
	step *Step
	call func()
}

// Defer has work that cannot be undone cheaply wait until the rest of the work in hand has succeeded.
func (s *Step) Defer(call func()) { s.Graph.deferred = append(s.Graph.deferred, deferredCall{s, call}) }

// run calls work, and then what that has deferred.
func (g *Graph) run(work func()) {
	from := len(g.deferred)
	finished := false
	defer func() {
		g.deferred = g.deferred[:from]
		if !finished { // recover costs too much to call for each record
			g.notePanic(recover())
		}
	}()
	work()
	for i := from; i < len(g.deferred) && g.failure == nil; i++ {
		g.current = g.deferred[i].step
		g.deferred[i].call()
	}
	finished = true
}

// Attempt does the work for something that is due. If that fails, it is undone, and the subject is
// set aside. If the application does not go on after failures, the whole unit fails.
func (s *Step) Attempt(subject Subject, work func()) {
	g := s.Graph
	if g.failure != nil {
		return
	}
	savepoint := g.State.Journal.Savepoint()
	g.current = s
	g.run(work)
	g.current = s
	failure := g.failure
	if failure == nil || failure.Fatal || !g.Continues {
		return
	}
	g.State.Journal.Rollback(savepoint)
	g.failure = nil
	failure.Subject = new(subject)
	failure.Origin = subject.Origin
	if err := g.host.SetAside(failure); err != nil {
		g.Abort(err)
	}
}

// Unit does one unit of work. If that fails, it is undone.
func (g *Graph) Unit(work func()) *Failure {
	if g.Turn != nil {
		g.takeTurn()
		defer g.Turn.Unlock()
	}
	budget := fullBudget
	if g.wasted >= fullBudget {
		budget = smallBudget
	}
	g.budget = budget
	g.State.Journal.Reset()
	g.run(work)
	failure := g.failure
	spent := budget - g.budget
	if failure == nil && spent > 0 {
		g.wasted = 0
	}
	if failure != nil {
		g.wasted += spent
		g.State.Journal.Rollback(0)
		g.failure = nil
	}
	return failure
}

// timedUnit is Unit for work that no record is at fault for.
func (g *Graph) timedUnit(s *Step, work func()) error {
	g.current = s
	if failure := g.Unit(work); failure != nil {
		return failure
	}
	return g.host.Between()
}
