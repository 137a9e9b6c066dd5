package flow

import (
	"slices"

	"github.com/streambed/streambed/streams/internal/watermark"
)

// KeepsTime reports whether any step has a stored clock.
func (g *Graph) KeepsTime() bool { return g.StoredClocks() > 0 }

// StoredClocks returns how many do.
func (g *Graph) StoredClocks() (count int) {
	for _, c := range g.clocks {
		if c.step.Store != nil {
			count++
		}
	}
	return count
}

// Settle takes the topics' watermarks through the steps, and does all that is due. A step emits before
// the watermarks of its readers move.
func (g *Graph) Settle() error {
	for _, c := range g.clocks {
		c.follow()
		for c.operator.Due() {
			if err := g.timedUnit(c.step, c.operator.Fire); err != nil {
				return err
			}
		}
		c.pass()
	}
	return g.State.Err()
}

// FireWall does all that the wall clock has made due. caughtUpTo is the wall time before which no
// waiting input arrived: watermark.Never if none waits, and watermark.Beginning if that is not known.
func (g *Graph) FireWall(caughtUpTo int64) error {
	for _, c := range g.clocks {
		operator, ok := c.operator.(WallTimed)
		for ok && operator.NextWall(caughtUpTo) <= g.Wall {
			if err := g.timedUnit(c.step, operator.FireWall); err != nil {
				return err
			}
		}
	}
	return nil
}

// NextWall returns the wall time at which FireWall has work next, or watermark.Never.
func (g *Graph) NextWall(caughtUpTo int64) int64 {
	next := int64(watermark.Never)
	for _, c := range g.clocks {
		if operator, ok := c.operator.(WallTimed); ok {
			next = min(next, operator.NextWall(caughtUpTo))
		}
	}
	return next
}

// Holds reports whether a step holds updates for the end of the round.
func (g *Graph) Holds() bool {
	return slices.ContainsFunc(g.clocks, func(c *Clock) bool {
		holder, ok := c.operator.(Holder)
		return ok && holder.Holds()
	})
}

// Release lets those updates through, and calls done after each unit of that work.
func (g *Graph) Release(done func()) error {
	for _, c := range g.clocks {
		holder, ok := c.operator.(Holder)
		for ok && holder.Holds() {
			g.current = c.step
			if failure := g.Unit(holder.Release); failure != nil {
				return failure
			}
			done()
		}
	}
	return nil
}

// RunOnWait returns how much uptime must pass, at the least, before clocks that run on make something due.
func (g *Graph) RunOnWait() int64 {
	wait := int64(watermark.Forever)
	if g.RunOnAfter == watermark.Forever {
		return wait
	}
	for _, c := range g.clocks {
		if own := c.operator.Wait(); own < watermark.Forever/2 {
			wait = min(wait, own)
		}
	}
	return wait
}

// UntilRunOn returns how much uptime must pass before another clock begins to run on, or watermark.Forever.
func (g *Graph) UntilRunOn() int64 {
	wait := int64(watermark.Forever)
	if g.RunOnAfter == watermark.Forever {
		return wait
	}
	for _, c := range g.clocks {
		if own := c.at[lastHeard] + g.RunOnAfter - g.Uptime; c.capped && own > 0 {
			wait = min(wait, own)
		}
	}
	return wait
}

// AdvanceTo raises every clock to a time.
func (g *Graph) AdvanceTo(time int64) {
	for _, c := range g.clocks {
		c.raise(largestTime, time)
	}
}

// Highest returns the highest watermark of any step.
func (g *Graph) Highest() int64 {
	highest := int64(watermark.Beginning)
	for _, c := range g.clocks {
		highest = max(highest, c.Watermark(0))
	}
	return highest
}

// Rewind takes every time that is later back to the given one. It is for a system clock that was wrong.
func (g *Graph) Rewind(time int64) {
	for _, c := range g.clocks {
		highest := max(c.Watermark(0), c.Own())
		for number := range lastHeard {
			c.at[number] = min(c.at[number], time)
		}
		if c.RemembersHighest {
			c.SetOwn(highest)
		}
		if c.at[lastHeard] != watermark.Beginning {
			c.at[lastHeard] = g.Uptime
		}
	}
}
