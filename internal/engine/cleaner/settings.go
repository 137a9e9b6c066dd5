package cleaner

import (
	"errors"
	"math"
	"time"

	"github.com/streambed/streambed/compact"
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

// add returns the time d later.
func (m millis) add(d time.Duration) millis {
	if m == never {
		return never
	}
	return m + millis(d.Milliseconds())
}

// A rule is one of compact.Policy's methods that give a time for a record's arrival.
type rule func(arrival time.Time) (time.Time, bool)

// dueBy returns a rule's time for a record, or never.
func dueBy(r rule, arrival millis) millis {
	at, ok := r(time.UnixMilli(int64(arrival)))
	if !ok || arrival == never {
		return never
	}
	return millis(at.UnixMilli())
}

// applies reports whether a rule ever gives a time.
func applies(r rule) bool { return dueBy(r, 0) != never }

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
	config  log.Config
	policy  compact.Policy
	now     millis
	tracker *clock.Tracker
	steps   uint64 // how often the system clock had stepped by then
	held    bool   // the work has met records that retention must leave to a work group
}

// settings takes the topic's settings now. The policy's compaction lag is at least minLag.
func (t *topic) settings(minLag time.Duration) *settings {
	s := &settings{config: t.Config(), tracker: t.cleaner.tracker}
	now, steps := s.tracker.Now()
	s.now = millis(now)
	s.steps = steps

	lagged := s.config
	lagged.MinCompactionLag = max(lagged.MinCompactionLag, minLag)
	s.policy = compact.NewPolicy(lagged)
	return s
}

// errChanged ends work that has to be decided on again.
var errChanged = errors.New("streambed: the topic changed while it was being cleaned")

// guard is a topiclog.Guard. It refuses a commit if the topic's configuration has changed since
// the work began, or if the clock has stepped.
func (s *settings) guard(config log.Config) error {
	if config != s.config || s.tracker.Steps() != s.steps {
		return errChanged
	}
	return nil
}
