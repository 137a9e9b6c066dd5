package op

import (
	"slices"

	"github.com/streambed/streambed/streams/internal/flow"
)

// A Scope is one call of a user's processor, as its stores see it.
type Scope struct {
	site *Site
	// Slice is the one being run. It is nil between calls.
	Slice *flow.Slice
	// Cause is that of the input in hand, stamped with the time of the call.
	Cause flow.Meta
	// Now is the stream time, if HasTime.
	Now int64

	undo []func()
	// firing is the timers whose function is running, and firingAt that timer's time.
	firing   *Timers
	firingAt int64
}

// Site returns where the processor runs.
func (c *Scope) Site() *Site { return c.site }

// HasTime reports whether the processor has ever had a record.
func (c *Scope) HasTime() bool { return c.Now != beforeTime }

// A Call is a Scope that can emit.
type Call[K, V any] struct {
	Scope
	Out *flow.Task[K, V]
}

// A Punctuator is a function that is called at intervals, in milliseconds.
type Punctuator struct {
	Interval int64
	Wall     bool
	Call     func(now int64) error
}

// A Processor describes a user's processor. Its functions use the Call that it was
// built with.
type Processor[K, V any] struct {
	OnRecord    func(e *flow.Event[K, V]) error
	Punctuators []Punctuator
	Timers      []*Timers
	Stores      []*KeyValues
}

type processor[K, V, K2, V2 any] struct {
	Processor[K, V]
	call  *Call[K2, V2]
	clock *clock
	// nextWall has each punctuator's next wall time, once there has been a tick.
	nextWall []int64

	input int
	meta  flow.Meta
}

// Process runs a user's processor, on one task.
func Process[K, V, K2, V2 any](site *Site, in *flow.Pipe[K, V], call *Call[K2, V2], spec Processor[K, V]) *flow.Pipe[K2, V2] {
	call.site = site
	p := &processor[K, V, K2, V2]{Processor: spec, call: call, clock: newClock(site)}
	tap, stage := in.Tap(), flow.NewStage[K2, V2](site.Step, 1)
	site.Run = func(s *flow.Slice) {
		events := tap.Read(s)
		call.Now = p.clock.now.Value
		p.clock.advance(s, len(events), func(i int) (int64, bool) { return events[i].Time, true })
		work := flow.Over(events).AndTick(s, site.Step)
		stage.Run(s, work, func(t *flow.Task[K2, V2], i int) error {
			call.Out, p.input, p.meta = t, i, work.Meta(i)
			if i < len(events) {
				p.step(p.clock.at[i], &events[i])
			} else if s.Timed {
				p.step(p.clock.now.Value, nil)
				p.tick(s)
			}
			return nil
		})
	}
	return &stage.Out
}

// invoke makes one call of the user's, all or nothing.
func (p *processor[K, V, K2, V2]) invoke(cause flow.Meta, f func() error) {
	c := p.call
	c.Slice, c.Cause = c.Out.Slice, cause
	if !c.Out.Try(p.input, p.meta, f) {
		for _, undo := range slices.Backward(c.undo) {
			undo()
		}
	}
	c.Slice, c.firing, c.undo = nil, nil, flow.Reuse(c.undo)
}

// timed returns the cause of a call that time sets off.
func (p *processor[K, V, K2, V2]) timed(time int64) flow.Meta {
	m := flow.At(p.meta, time)
	m.Headers = nil
	return m
}

// step moves stream time to now, with the record that does so if there is one.
func (p *processor[K, V, K2, V2]) step(now int64, e *flow.Event[K, V]) {
	before := p.call.Now
	if p.call.Now = now; e == nil && now == before {
		return
	}
	// Timers come first, so that a record cannot put off one that it is too late for.
	p.fire(false, now)
	if e != nil {
		p.invoke(e.Meta, func() error { return p.OnRecord(e) })
	}
	for _, each := range p.Punctuators {
		if !each.Wall && (before == beforeTime || nextMultiple(before, each.Interval) <= now) {
			p.invoke(p.timed(now), func() error { return each.Call(now) })
		}
	}
	p.fire(false, now)
	for _, store := range p.Stores {
		store.expire(now)
	}
}

func nextMultiple(after, of int64) int64 { return after - (after%of+of)%of + of }

// tick does what the wall clock has made due, and asks for the next tick.
func (p *processor[K, V, K2, V2]) tick(s *flow.Slice) {
	for i, each := range p.Punctuators {
		if i == len(p.nextWall) {
			p.nextWall = append(p.nextWall, p.call.site.Started+each.Interval)
		}
		p.nextWall[i] = min(p.nextWall[i], s.Wall+each.Interval) // the clock may have been set back
		if next := &p.nextWall[i]; each.Wall && *next <= s.Wall {
			*next += nextMultiple(s.Wall-*next, each.Interval)
			p.invoke(p.timed(s.Wall), func() error { return each.Call(s.Wall) })
		}
		if each.Wall {
			s.SetAlarm(p.nextWall[i])
		} else {
			p.clock.wakeFor(s, nextMultiple(p.call.Now, each.Interval))
		}
	}
	// Input that is waiting may be what would have put a timer off.
	if s.Idle {
		p.fire(true, s.Wall)
	}
	// Those calls may have set timers that stream time has already passed.
	p.fire(false, p.call.Now)
	for _, timers := range p.Timers {
		if timers.wall {
			s.SetAlarm(timers.schedule.Next())
		} else {
			p.clock.wakeFor(s, timers.schedule.Next())
		}
	}
}

// fire calls the timers of one clock that are due. It takes one instant's at a time,
// so that those which their functions set come in their turn.
func (p *processor[K, V, K2, V2]) fire(wall bool, now int64) {
	for timers := p.earliest(wall, now); timers != nil; timers = p.earliest(wall, now) {
		for _, e := range timers.schedule.Take(timers.schedule.Next()) {
			// An earlier one's function may have moved or cancelled it.
			if timers.claim(e) {
				p.call.firing, p.call.firingAt = timers, e.Due
				p.invoke(p.timed(e.Due), func() error { return timers.Call(e.Key, e.Due) })
			}
		}
	}
}

// earliest returns the timers of one clock that may fall due first, or nil if none
// can by now.
func (p *processor[K, V, K2, V2]) earliest(wall bool, now int64) (first *Timers) {
	for _, timers := range p.Timers {
		if next := timers.schedule.Next(); timers.wall == wall && next <= now && (first == nil || next < now) {
			first, now = timers, next
		}
	}
	return first
}
