package op

import (
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
)

// Timers are a processor's timers, at most one for each key.
type Timers struct {
	Keys *state.Keys

	store    *state.Store
	wall     bool
	times    *state.Sorted
	schedule *state.Schedule
}

// NewTimers returns the timers of a step, on the wall clock or on stream time.
func NewTimers(step *flow.Step, keys *state.Keys, wall bool) *Timers {
	s := step.Store
	return &Timers{Keys: keys, store: s, wall: wall, times: s.Sorted(layout.PartLeft), schedule: s.Schedule(layout.PartClosing)}
}

func (t *Timers) get(key []byte) (at int64, ok bool) {
	stored, ok := t.times.Get(key)
	if !ok {
		return 0, false
	}
	_, err := layout.CutInts(stored, &at)
	return at, t.store.Check(err)
}

// Set replaces a stored key's timer with one at the given time.
func (t *Timers) Set(c *Call, key []byte, at int64) error {
	if c.firing != nil && c.firing.wall == t.wall && at <= c.Cause.Time {
		return errs.New(errs.Invalid, "a timer's function can set only later timers on its clock, or they would never end")
	}
	if err := c.Watch.note(t.store, t.times, t.Keys, key); err != nil {
		return err
	}
	if old, had := t.get(key); had {
		t.schedule.Remove(old, key)
	}
	t.times.Put(key, layout.AppendInt(nil, at))
	t.schedule.Add(at, key)
	return nil
}

// Cancel removes a stored key's timer, if it has one.
func (t *Timers) Cancel(key []byte) {
	if at, had := t.get(key); had {
		t.schedule.Remove(at, key)
		t.times.Delete(key)
	}
}
