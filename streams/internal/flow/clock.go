package flow

import (
	"slices"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/watermark"
)

// A Timed is an operator that acts on the watermark.
type Timed interface {
	// Due reports whether the watermark has made something due, and Fire then does one such thing.
	Due() bool
	Fire()
	// Passes returns the watermark to pass on, when nothing is due.
	Passes() int64
	// Wait returns how far the watermark has to rise for something to be due, or watermark.Forever or more.
	Wait() int64
}

// A WallTimed is a Timed that also acts on the wall clock.
type WallTimed interface {
	// NextWall returns when the next thing is due, and FireWall then does it. What must follow the
	// input that arrived before it is left out if it is due after caughtUpTo.
	NextWall(caughtUpTo int64) int64
	FireWall()
}

// A Holder is a Timed that holds updates until the round ends.
type Holder interface {
	// Holds reports whether there is an update to let through, and Release then does so.
	Holds() bool
	Release()
}

// The numbers of a clock. Format 1 has only the first.
const (
	largestTime = iota // that the step has taken in, or has been advanced to
	firstInput         // the watermark of each input
	secondInput
	passedOn
	idleFrom  // largestTime as of the latest record
	lastHeard // the uptime of that record
)

// A Clock is a step's view of time. Its watermark is the least that its inputs pass on, and never falls.
type Clock struct {
	// RemembersHighest has Own be the highest watermark that the clock has been taken back from.
	RemembersHighest bool

	step     *Step
	operator Timed
	numbers  *state.Numbers
	at       *[6]int64 // the numbers
	inputs   [][]feed
	// capped keeps the watermark from passing the largest time that the step has taken in.
	capped bool
	// twoSided gives each of the step's two inputs a watermark of its own.
	twoSided bool
	isRead   bool // by another clock
	// limits, if set, are never passed.
	limits        *Watermarks
	reachesLimits bool
}

// A feed is the watermark of a topic, or the one that a clock passes on.
type feed struct {
	at    *int64
	topic *watermark.Topic
	clock *Clock
}

// NewClock gives the step a clock, which is kept in its store and is capped by the records that it takes.
func (s *Step) NewClock(operator Timed) *Clock {
	c := s.NewFollowingClock(operator)
	c.capped = true
	return c
}

// NewTwoSidedClock is NewClock for a join, whose inputs each have a watermark.
func (s *Step) NewTwoSidedClock(operator Timed) *Clock {
	c := s.NewClock(operator)
	c.twoSided = true
	return c
}

// NewFollowingClock gives the step a clock that follows its inputs, whatever records it takes.
func (s *Step) NewFollowingClock(operator Timed) *Clock {
	const none = watermark.Beginning
	initial := []int64{none, none, none, none, none, none}
	c := &Clock{step: s, operator: operator}
	s.clock = c
	found := 0
	if s.Store == nil {
		c.numbers = s.Graph.State.Numbers(initial...)
	} else {
		c.numbers, found = s.Store.Numbers(layout.PartClock, initial...)
	}
	c.at = &c.numbers.Values
	if found == 1 { // In format 1 the largest time was the watermark, so what it closed stays closed.
		time := c.at[largestTime]
		*c.at = [...]int64{time, time, time, none, time, s.Graph.Uptime}
	}
	c.at[lastHeard] = min(c.at[lastHeard], s.Graph.Uptime) // the store may come from another database
	return c
}

// Watermark returns that of an input.
func (c *Clock) Watermark(input int) int64 { return c.at[firstInput+input] }

// Own returns a time that an operator with one watermark keeps in its clock. It begins as
// watermark.Beginning, or as the stream time in format 1.
func (c *Clock) Own() int64 { return c.at[secondInput] }

// SetOwn changes that time.
func (c *Clock) SetOwn(time int64) {
	c.numbers.Change()
	c.at[secondInput] = time
}

// Largest returns the largest time that the step has taken in.
func (c *Clock) Largest() int64 { return c.at[largestTime] }

// PassedOn returns the watermark that the step has passed on.
func (c *Clock) PassedOn() int64 { return c.at[passedOn] }

// IsRead reports whether a later step follows this one's watermark.
func (c *Clock) IsRead() bool { return c.isRead }

// CappedMark returns a record's mark, as far as the step's own records bear it out.
func (c *Clock) CappedMark(m *Meta) int64 { return min(m.Mark, c.at[largestTime]) }

// Now returns the time by which a record on an input is late or not.
func (c *Clock) Now(m *Meta, input int) int64 { return max(c.CappedMark(m), c.Watermark(input)) }

// Take notes a record's time, and does what is due ahead of the record. It reports whether the work in hand may go on.
func (c *Clock) Take(time int64) (ok bool) {
	g := c.step.Graph
	if time > c.at[largestTime] || c.at[lastHeard] != g.Uptime || c.at[idleFrom] != c.at[largestTime] {
		c.numbers.Change()
		c.at[largestTime] = max(c.at[largestTime], time)
		c.at[idleFrom] = c.at[largestTime]
		c.at[lastHeard] = g.Uptime
	}
	c.follow()
	return c.FireDue()
}

// FireDue does what is due within the unit in hand, and reports whether that may go on.
func (c *Clock) FireDue() (ok bool) {
	g := c.step.Graph
	for g.failure == nil && c.operator.Due() {
		if g.budget <= 0 {
			return true
		}
		g.budget--
		c.operator.Fire()
	}
	if g.failure == nil {
		c.pass()
	}
	return g.failure == nil
}

// follow brings the watermarks of the inputs up to date.
func (c *Clock) follow() {
	limit := int64(watermark.Never)
	if c.capped {
		g := c.step.Graph
		if quiet := g.Uptime - c.at[lastHeard]; quiet >= g.RunOnAfter && c.at[lastHeard] != watermark.Beginning {
			c.raise(largestTime, c.at[idleFrom]+quiet)
		}
		limit = c.at[largestTime]
	}
	for input, feeds := range c.inputs {
		least := limit
		for _, f := range feeds {
			least = min(least, *f.at)
		}
		if c.limits != nil {
			least = c.limited(input, least)
		}
		c.raise(firstInput+input, least)
	}
}

func (c *Clock) raise(number int, time int64) {
	if time > c.at[number] {
		c.numbers.Change()
		c.at[number] = time
	}
}

func (c *Clock) pass() {
	// What is left of no watermark, or of one less a grace of forever, is no watermark.
	if time := c.operator.Passes(); time > -watermark.Forever/2 {
		c.raise(passedOn, time)
	}
}

// Connect has the watermarks flow along the steps' Inputs. Call it once all the steps are built.
func (g *Graph) Connect() {
	for _, s := range g.Steps {
		g.connect(s)
	}
}

func (g *Graph) connect(s *Step) []feed {
	if s.feeds != nil {
		return s.feeds
	}
	var byInput [][]feed
	all := []feed{}
	if s.Topic != nil {
		all = append(all, feed{at: &s.Topic.Watermark, topic: s.Topic})
	}
	for _, in := range s.Inputs {
		byInput = append(byInput, g.connect(in))
		for _, f := range in.feeds {
			if !slices.Contains(all, f) {
				all = append(all, f)
			}
		}
	}
	s.feeds = all
	if c := s.clock; c != nil {
		c.inputs = [][]feed{all}
		if c.twoSided {
			c.inputs = byInput
		}
		for _, f := range all {
			if f.clock != nil {
				f.clock.isRead = true
			}
		}
		s.feeds = []feed{{at: &c.at[passedOn], clock: c}}
		g.clocks = append(g.clocks, c)
	}
	return s.feeds
}

// Watermark returns the step's, and the partition that holds it back.
func (s *Step) Watermark() (time int64, heldBy *watermark.Partition) {
	feeds := s.feeds
	time = watermark.Never
	if c := s.clock; c != nil {
		for input := range c.inputs {
			if c.Watermark(input) < time {
				time, feeds = c.Watermark(input), c.inputs[input]
			}
		}
	}
	if len(feeds) == 0 {
		return watermark.Beginning, nil
	}
	least := feeds[0]
	for _, f := range feeds {
		if *f.at < *least.at {
			least = f
		}
	}
	if s.clock == nil {
		time = *least.at
	}
	if least.clock != nil {
		_, heldBy = least.clock.step.Watermark()
		return time, heldBy
	}
	return time, least.topic.HeldBy()
}
