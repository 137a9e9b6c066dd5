package cleaner

import (
	"errors"
	"math"
	"time"

	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/log"
)

// An instant is a time on the database's clock, in Unix milliseconds.
type instant int64

const never instant = math.MaxInt64

func (c *Cleaner) now() instant {
	now, _ := c.tracker.Now()
	return instant(now)
}

// plus returns the instant d later. A negative d is a setting's Forever.
func (i instant) plus(d time.Duration) instant {
	if i == never || d < 0 {
		return never
	}
	return i + instant(d.Milliseconds())
}

// A rest keeps work from being repeated too soon. The zero value is over.
type rest struct {
	from   instant
	length time.Duration
}

// until returns when the rest is over, which is now if the clock was set back.
func (r rest) until(now instant) instant {
	if r.length == 0 || now < r.from {
		return now
	}
	return r.from.plus(r.length)
}

// A policy is a topic's settings at the time when some work began.
type policy struct {
	log.Config
	now instant
	// The tracker had taken so many steps by then.
	tracker *clock.Tracker
	steps   uint64
}

func (t *topic) policy() policy {
	now, steps := t.cleaner.tracker.Now()
	return policy{t.Config(), instant(now), t.cleaner.tracker, steps}
}

// errChanged ends work that has to be decided on again.
var errChanged = errors.New("streambed: the topic changed while it was being cleaned")

// guard is the topiclog.Guard that keeps p from being applied once it has been replaced, or
// the clock has stepped.
func (p policy) guard(config log.Config) error {
	if config != p.Config || p.tracker.Steps() != p.steps {
		return errChanged
	}
	return nil
}
