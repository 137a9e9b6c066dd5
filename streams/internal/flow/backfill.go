package flow

import (
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/watermark"
)

// GateReaders has each of the step's readers get only the events that pass.
func (s *Step) GateReaders(passes func(reader *Step, e *Event) bool) {
	for _, readers := range s.readers {
		for i, r := range readers {
			readers[i].take = func(e *Event) {
				if passes(r.step, e) {
					r.take(e)
				}
			}
		}
	}
}

// EmitTo is Emit of an update for one reader alone.
func (s *Step) EmitTo(reader *Step, e *Event) {
	g := s.Graph
	for _, r := range s.readers[Updated] {
		if r.step == reader && g.failure == nil {
			reader.In++
			g.current = reader
			r.take(e)
		}
	}
}

// Watermarks has that of each input of a clock.
type Watermarks [2]int64

// StoredWatermarks returns those of a clock, given what its store has in layout.PartClock.
func StoredWatermarks(stored []byte) (w Watermarks, err error) {
	var largest int64
	stored, err = layout.CutInts(stored, &largest)
	if len(stored) == 0 {
		return Watermarks{largest, largest}, err // format 1
	}
	_, err = layout.CutInts(stored, &w[0], &w[1])
	return w, err
}

// LimitClock keeps the step's watermarks, if it has any, from passing the given ones.
func (s *Step) LimitClock(limits Watermarks) {
	if s.clock != nil {
		s.clock.limits = &limits
	}
}

// ReachLimits raises each clock that has limits to them, once those that feed it have emitted what is due.
func (g *Graph) ReachLimits() error {
	for _, c := range g.clocks {
		c.reachesLimits = c.limits != nil
		if err := g.Settle(); err != nil {
			return err
		}
	}
	return nil
}

// limited returns the watermark of an input, given what its feeds allow.
func (c *Clock) limited(input int, time int64) int64 {
	if c.reachesLimits {
		c.raise(largestTime, c.limits[input])
		return c.limits[input]
	}
	return min(time, c.limits[input])
}

// ShiftUptime moves the uptimes that the clocks remember to another scale.
func (g *Graph) ShiftUptime(by int64) {
	for _, c := range g.clocks {
		if c.at[lastHeard] != watermark.Beginning {
			c.at[lastHeard] += by
		}
	}
}

// takeTurn waits for the graph's Turn. Its holder may be calling Erase, which waits for open iterators.
func (g *Graph) takeTurn() {
	if !g.Turn.TryLock() {
		g.State.Release()
		g.Turn.Lock()
	}
}
