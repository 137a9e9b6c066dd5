package cleaner

import (
	"errors"
	"math"
	"time"

	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/log"
)

// millis is a time on the database's clock, in Unix milliseconds.
type millis int64

const never millis = math.MaxInt64

func (c *Cleaner) now() millis {
	now, _ := c.tracker.Now()
	return millis(now)
}

// add returns the time d later. A negative d is a setting's Forever.
func (m millis) add(d time.Duration) millis {
	if m == never || d < 0 {
		return never
	}
	return m + millis(d.Milliseconds())
}

// A pause keeps work from being repeated too soon. The zero value has ended.
type pause struct {
	from   millis
	length time.Duration
}

// end returns when the pause ends. It ends at once if the clock was set back.
func (p pause) end(now millis) millis {
	if p.length == 0 || now < p.from {
		return now
	}
	return p.from.add(p.length)
}

// settings are a topic's configuration and the time, as they were when some work began.
type settings struct {
	log.Config
	now     millis
	tracker *clock.Tracker
	steps   uint64 // how often the system clock had stepped by then
}

func (t *topic) settings() settings {
	now, steps := t.cleaner.tracker.Now()
	return settings{t.Config(), millis(now), t.cleaner.tracker, steps}
}

// errChanged ends work that has to be decided on again.
var errChanged = errors.New("streambed: the topic changed while it was being cleaned")

// guard is a topiclog.Guard. It refuses a commit if the topic's configuration has changed since
// the work began, or if the clock has stepped.
func (s settings) guard(config log.Config) error {
	if config != s.Config || s.tracker.Steps() != s.steps {
		return errChanged
	}
	return nil
}
