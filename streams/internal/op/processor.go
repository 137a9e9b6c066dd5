package op

import (
	"bytes"
	"slices"

	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
	"github.com/streambed/streambed/streams/internal/watermark"
)

// A Call is what a user's processor acts through.
type Call struct {
	*Output
	// Cause is that of the record in hand, or has the time of the timer or the punctuation.
	Cause flow.Meta
	// Now is the stream time. It is watermark.Beginning until there is one.
	Now int64
	// Watch finds the stores that go by other keys than those of the records.
	Watch KeyWatch

	firing *Timers // those whose function is running
}

// Step returns the processor's, or nil between calls.
func (c *Call) Step() *flow.Step {
	if c == nil || !c.open {
		return nil
	}
	return c.step
}

// Forward emits a record with the key and the value that the variables hold.
func (c *Call) Forward(m flow.Meta) {
	c.event = flow.Event{Meta: m, Key: c.Key, Value: c.Value}
	if m.NoKey {
		c.event.Key = c.types.Key.Zero()
	}
	if m.Tombstone {
		c.event.Value = c.types.Value.Zero()
	}
	c.Emit()
}

// NewCall returns the Call of a processor that forwards records of these types.
func NewCall(step *flow.Step, types Types) *Call { return &Call{Output: newOutput(step, types)} }

// A Punctuator is a function that is called at intervals.
type Punctuator struct {
	Interval int64
	Wall     bool
	Call     func(now int64) error

	next int64 // on the wall clock
}

// A TimerFunc is a function that is called when one of the timers falls due.
type TimerFunc struct {
	*Timers
	Call func(key untyped.Ref, at int64) error

	dueKey untyped.Ref
}

// A Processor describes a user's processor. Its functions use the Call that it is built with.
type Processor struct {
	// Keys is the type of its input's keys.
	Keys *untyped.Type
	// StoredKeys is how those are encoded, or nil if they have no codec.
	StoredKeys  *state.Keys
	OnRecord    func(e *flow.Event, origin *flow.Origin) error
	Punctuators []*Punctuator
	Timers      []*TimerFunc
	Stores      []*KeyValues
}

// The own time of a processor's clock is the watermark of its latest punctuation.
type processor struct {
	Processor
	step  *flow.Step
	call  *Call
	clock *flow.Clock
	// keyed are the timers on stream time whose keys are of the same type as the records'.
	keyed []*TimerFunc
	key   []byte
}

// Process runs a user's processor.
func Process(step, in *flow.Step, call *Call, spec Processor) {
	p := &processor{Processor: spec, step: step, call: call}
	p.clock = step.NewClock(p)
	g := step.Graph
	for _, each := range p.Punctuators { // The graph may have been built long after the start.
		each.next = g.Started + floorTo(g.Wall-g.Started, each.Interval) + each.Interval
	}
	for _, timers := range p.Timers {
		timers.dueKey = timers.Keys.Type.New()
		if !timers.wall && timers.Keys.Type.Equal(p.Keys) {
			p.keyed = append(p.keyed, timers)
		}
	}
	for _, kv := range p.Stores {
		kv.call = call
	}
	step.Read(in, flow.Updated, p.take)
}

// invoke makes one call of the user's.
func (p *processor) invoke(cause flow.Meta, now int64, firing *Timers, f func() error) {
	c := p.call
	c.Cause, c.Now, c.firing, c.open = cause, now, firing, true
	defer func() { c.open = false }()
	p.step.Check(p.step.Call(f))
}

func (p *processor) take(e *flow.Event) {
	if !p.clock.Take(e.Time) {
		return
	}
	now := max(e.Time, p.clock.Watermark(0))
	// A partition that is ahead of the watermark must not put off a timer that it is too late for.
	for fired := !e.NoKey; fired && !p.step.HasFailed(); {
		fired = p.fireForKey(e.Key, now)
	}
	if p.step.HasFailed() {
		return
	}
	onRecord := func() error { return p.OnRecord(e, &p.step.Graph.Origin) }
	p.invoke(e.Meta, now, nil, func() error { return p.call.Watch.during(p.Keys, p.StoredKeys, e, onRecord) })
	if p.punctuationIsDue() {
		p.punctuate()
	}
	p.clock.FireDue()
}

// fireForKey fires the earliest of a key's timers that stream time has reached, and reports whether there was one.
func (p *processor) fireForKey(key untyped.Ref, now int64) (fired bool) {
	var first *TimerFunc
	var firstKey []byte
	var firstAt int64
	for _, timers := range p.keyed {
		var err error
		if !timers.schedule.Due(now) {
			continue
		}
		if p.key, err = timers.Keys.Append(p.key[:0], key); err != nil {
			continue // so it has no timer
		}
		if at, ok := timers.get(p.key); ok && at <= now && (first == nil || at < firstAt) {
			first, firstKey, firstAt = timers, bytes.Clone(p.key), at
		}
	}
	if first != nil {
		first.Cancel(firstKey)
		p.fire(first, firstKey, firstAt, now)
	}
	return first != nil
}

// fire calls the function of a timer that has been removed.
func (p *processor) fire(timers *TimerFunc, key []byte, at, now int64) {
	if !timers.store.Check(timers.Keys.Decode(key, timers.dueKey)) {
		return
	}
	m := flow.Meta{Time: at, Mark: flow.NoMark}
	p.step.Attempt(flow.Subject{Meta: m, Keys: timers.Keys, Key: key}, func() {
		p.invoke(m, now, timers.Timers, func() error { return timers.Call(timers.dueKey, at) })
	})
}

func (p *processor) fireFirst(timers *TimerFunc) {
	at, key := timers.schedule.Pop()
	timers.times.Delete(key)
	p.fire(timers, key, at, p.clock.Watermark(0))
}

// earliest returns the timers of one clock that have the first timer, if that is due by now.
func (p *processor) earliest(wall bool, now int64) (first *TimerFunc) {
	for _, timers := range p.Timers {
		if timers.wall == wall && timers.schedule.Due(now) && (first == nil || timers.schedule.Next() < first.schedule.Next()) {
			first = timers
		}
	}
	return first
}

// expiring returns a store that has a row to remove by now, on one of the two clocks.
func (p *processor) expiring(wall bool, now int64) *KeyValues {
	for _, kv := range p.Stores {
		if kv.expiresOn(wall) && kv.expiry.Due(now) {
			return kv
		}
	}
	return nil
}

// isDue reports whether the watermark has reached a multiple of the interval since the last punctuation.
func (p *processor) isDue(each *Punctuator, last int64) bool {
	now := p.clock.Watermark(0)
	return !each.Wall && now > last && (last == watermark.Beginning || floorTo(now, each.Interval) > last)
}

func (p *processor) punctuationIsDue() bool {
	return slices.ContainsFunc(p.Punctuators, func(each *Punctuator) bool { return p.isDue(each, p.clock.Own()) })
}

func (p *processor) punctuate() {
	last, now := p.clock.Own(), p.clock.Watermark(0)
	p.clock.SetOwn(now)
	for _, each := range p.Punctuators {
		if p.isDue(each, last) {
			p.callPunctuator(each, now)
		}
	}
}

func (p *processor) callPunctuator(each *Punctuator, time int64) {
	m := flow.Meta{Time: time, Mark: flow.NoMark}
	p.step.Attempt(flow.Subject{Meta: m}, func() {
		p.invoke(m, p.clock.Watermark(0), nil, func() error { return each.Call(time) })
	})
}

// Due implements flow.Timed. The record that moves the watermark goes ahead of the punctuation.
func (p *processor) Due() bool {
	now := p.clock.Watermark(0)
	return p.earliest(false, now) != nil || !p.step.Graph.InHand && p.punctuationIsDue() || p.expiring(false, now) != nil
}

// Fire implements flow.Timed.
func (p *processor) Fire() {
	if timers := p.earliest(false, p.clock.Watermark(0)); timers != nil {
		p.fireFirst(timers)
	} else if !p.step.Graph.InHand && p.punctuationIsDue() {
		p.punctuate()
	} else {
		p.expiring(false, p.clock.Watermark(0)).removeFirst()
	}
}

// Passes implements flow.Timed.
func (p *processor) Passes() int64 { return p.clock.Watermark(0) }

// Wait implements flow.Timed.
func (p *processor) Wait() int64 {
	now, wait := p.clock.Watermark(0), int64(watermark.Forever)
	for _, each := range p.Punctuators {
		if !each.Wall && now != watermark.Beginning {
			wait = min(wait, floorTo(now, each.Interval)+each.Interval-now)
		}
	}
	for _, timers := range p.Timers {
		if !timers.wall {
			wait = min(wait, waitFor(timers.schedule, now))
		}
	}
	for _, kv := range p.Stores {
		if kv.expiresOn(false) {
			wait = min(wait, waitFor(kv.expiry, now))
		}
	}
	return wait
}

// NextWall implements flow.WallTimed. Input that is waiting may be what would put a timer off.
func (p *processor) NextWall(caughtUpTo int64) int64 {
	next := int64(state.Never)
	for _, each := range p.Punctuators {
		if each.Wall {
			each.next = min(each.next, p.step.Graph.Wall+each.Interval) // the clock may have been set back
			next = min(next, each.next)
		}
	}
	for _, timers := range p.Timers {
		if timers.wall && timers.schedule.Next() <= caughtUpTo {
			next = min(next, timers.schedule.Next())
		}
	}
	for _, kv := range p.Stores {
		if kv.expiresOn(true) {
			next = min(next, kv.expiry.Next())
		}
	}
	return next
}

// FireWall implements flow.WallTimed.
func (p *processor) FireWall() {
	now := p.step.Graph.Wall
	for _, each := range p.Punctuators {
		if each.Wall && each.next <= now {
			each.next += floorTo(now-each.next, each.Interval) + each.Interval
			p.callPunctuator(each, now)
			return
		}
	}
	if kv := p.expiring(true, now); kv != nil {
		kv.removeFirst()
		return
	}
	p.fireFirst(p.earliest(true, now))
}
