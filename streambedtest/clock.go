package streambedtest

import (
	"slices"
	"sort"
	"sync"
	"time"
)

// A Clock is a streambed.Clock that stands still until it is advanced. It is
// safe for concurrent use.
type Clock struct {
	mu     sync.Mutex
	now    time.Time
	timers []*timer // by due time, then by age
}

type timer struct {
	due time.Time
	f   func()
}

// NewClock returns a clock that reads now.
func NewClock(now time.Time) *Clock { return &Clock{now: now} }

// Now returns the clock's time.
func (c *Clock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.now
}

// AfterFunc has f called by the Advance that reaches d from now. If d is not
// positive, f runs at once on a goroutine of its own.
func (c *Clock) AfterFunc(d time.Duration, f func()) (stop func()) {
	if d <= 0 {
		go f()
		return func() {}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	t := &timer{due: c.now.Add(d), f: f}
	c.timers = slices.Insert(c.timers, c.countDue(t.due), t)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.timers = slices.DeleteFunc(c.timers, func(other *timer) bool { return other == t })
	}
}

func (c *Clock) countDue(at time.Time) int {
	return sort.Search(len(c.timers), func(i int) bool { return c.timers[i].due.After(at) })
}

// Advance moves the clock by d in one step, and then calls the functions that
// have come due, in order. When it returns, the scheduled messages that are due have been appended.
func (c *Clock) Advance(d time.Duration) {
	c.mu.Lock()
	c.now = c.now.Add(d)
	now := c.now
	c.mu.Unlock()
	c.callDue(now)
}

// advanceTo is Advance to a time, which may be further off than a duration reaches.
func (c *Clock) advanceTo(now time.Time) {
	c.mu.Lock()
	c.now = now.In(c.now.Location())
	c.mu.Unlock()
	c.callDue(now)
}

func (c *Clock) callDue(now time.Time) {
	// One at a time, so that a function can still stop a later one.
	for t := c.takeDue(now); t != nil; t = c.takeDue(now) {
		t.f()
	}
}

func (c *Clock) takeDue(at time.Time) *timer {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.countDue(at) == 0 {
		return nil
	}
	t := c.timers[0]
	c.timers = slices.Delete(c.timers, 0, 1)
	return t
}
