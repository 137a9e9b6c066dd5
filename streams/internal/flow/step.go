package flow

import (
	"slices"

	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/watermark"
)

// Counts are those of streams.StepStats.
type Counts struct{ In, Out, Dropped, Late, Failed, Overtaken int64 }

// A Step is one node of a running topology.
type Step struct {
	// ID follows the order of declaration.
	ID    int
	Name  string
	Graph *Graph
	// Inputs are the steps whose watermarks it follows.
	Inputs []*Step
	// Store is nil unless the step declared one.
	Store *state.Store
	// Topic is set if the step is a source.
	Topic   *watermark.Topic
	Preview Preview
	Counts
	// WasLate says, for each input, whether the step dropped the latest record from there as late.
	WasLate [2]bool
	// IgnoresValues says that the step never looks at the value of an event. IgnoresKeys says that
	// it only stores the key, and hands it on.
	IgnoresValues, IgnoresKeys bool
	// RecoversKeys says that the step can take the key of an update from the row of its input that has changed.
	RecoversKeys bool
	// LacksKeys says that the keys of the step's records are not decoded, so those of its updates mean nothing.
	LacksKeys bool
	// Around, if set, makes the calls of a processor's or an effect's functions.
	Around func(func() error) error

	readers [kinds][]reader
	clock   *Clock
	// feeds are the watermarks whose least the step passes on.
	feeds []feed
}

type reader struct {
	step *Step
	take func(*Event)
}

// Read has take called with the events of one kind that from emits. Of several readers, the
// one that asked first gets each event first.
func (s *Step) Read(from *Step, kind Kind, take func(*Event)) {
	from.readers[kind] = append(from.readers[kind], reader{s, take})
}

// Readers returns how many steps read one kind of the step's events.
func (s *Step) Readers(kind Kind) int { return len(s.readers[kind]) }

// ValuesAreRead reports whether any step looks at the values of this one's records.
func (s *Step) ValuesAreRead() bool {
	for _, r := range s.readers[Updated] {
		if !r.step.IgnoresValues {
			return true
		}
	}
	return false
}

// KeysAreRead reports whether any step needs the keys of this one's updates.
func (s *Step) KeysAreRead() bool {
	return slices.ContainsFunc(s.readers[Updated], func(r reader) bool { return !r.step.RecoversKeys })
}

// Emit takes an event through all the steps after this one. It does nothing once the work in hand has failed.
func (s *Step) Emit(kind Kind, e *Event) {
	g := s.Graph
	var counts int64
	if kind <= Closed {
		counts = 1
	}
	if g.failure == nil {
		s.Out += counts
	}
	for _, r := range s.readers[kind] {
		if g.failure != nil {
			return
		}
		r.step.In += counts
		g.current = r.step
		r.take(e)
	}
	g.current = s
}

// EmitFromUser is Emit for a call from inside a user's function, which must not see another step's panic.
func (s *Step) EmitFromUser(e *Event) {
	defer s.Graph.catchPanic()
	s.Emit(Updated, e)
}

// Check fails the work in hand, unless err is nil. It reports whether that work may go on.
func (s *Step) Check(err error) (ok bool) {
	if err != nil {
		s.Graph.fail(s, err)
	}
	return s.Graph.failure == nil
}

// Call calls a function of the user's that may act outside the database.
func (s *Step) Call(f func() error) error {
	if s.Around != nil {
		return s.Around(f)
	}
	return f()
}

// HasFailed reports whether the work in hand has failed, and is to be undone.
func (s *Step) HasFailed() bool { return s.Graph.failure != nil }

// DropLate counts a record that has come too late on one of the step's inputs.
func (s *Step) DropLate(input int, e *Event) {
	s.WasLate[input] = true
	s.Late++
	if s.Late == 1 {
		s.Graph.host.FirstLate(s, e, s.clock.Watermark(input))
	}
}
