package clock

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// TrustAfter is how long a step of the wall clock must last before the steady time follows it.
	TrustAfter = 10 * time.Minute
	// tolerance is how far the wall clock may drift from the monotonic one within
	// TrustAfter. More than that is a step.
	tolerance = time.Second
)

// System is the machine's clock, with its brief steps left out. While the wall clock keeps pace with
// the monotonic one, Now is the wall clock. When it steps, Now runs on by the
// monotonic clock, and follows only once the step has lasted for TrustAfter. Waking
// from suspension is a step like any other, since the monotonic clock stood still.
//
// The zero value is ready, and it is safe for concurrent use.
type System struct {
	// Source replaces the machine's clocks in tests. It returns the wall time, and the
	// monotonic time since any fixed moment. Timers stay those of package time.
	Source func() (wall time.Time, monotonic time.Duration)

	// onTimestampInStep is called with each reading that Millis returns during a step. NewTracker sets it.
	onTimestampInStep func(reading)
	latest            atomic.Pointer[cached]

	mu struct {
		sync.Mutex
		origin  time.Time // the zero of monotonic time, unless there is a Source
		started bool
		anchor  sample // the steady time is its wall time plus the monotonic time since
		// pending has the steps that the steady time has not yet followed. They all go the same way, and
		// each is later and further from the anchor than the one before.
		pending  []step
		followed time.Duration // the sum of the steps that the steady time has followed
	}
}

// A sample is both of the machine's clocks at one moment.
type sample struct {
	wall      time.Time
	monotonic time.Duration
}

// at returns what the wall clock would show at another moment, without a step between.
func (s sample) at(monotonic time.Duration) time.Time { return s.wall.Add(monotonic - s.monotonic) }

// skew returns how far the wall clock has stepped between s and later.
func (s sample) skew(later sample) time.Duration {
	// Round drops the monotonic reading, which Sub would prefer.
	return later.wall.Round(0).Sub(s.at(later.monotonic).Round(0))
}

// A step says that, since a monotonic time, the wall clock has been at least as far from the
// steady time as it is in the sample.
type step struct {
	sample
	since time.Duration
}

// A reading is what a clock showed at one moment, in Unix milliseconds.
type reading struct {
	steady, wall int64 // they differ only during a step
	followed     int64 // the sum of the steps so far that steady has followed
}

// cached is the wall time that Millis read last.
type cached struct {
	time  time.Time
	nanos int64 // the same time, in Unix nanoseconds
}

// Now returns the steady time.
func (s *System) Now() time.Time {
	steady, _, _ := s.update()
	return steady
}

// Millis returns the wall clock's time, even during a step, in Unix milliseconds. It gives
// records their default timestamps.
//
// time.Now reads both clocks, which would be a third of the cost of writing a record. So for
// a millisecond after each such reading, Millis reads only the monotonic clock.
func (s *System) Millis() int64 {
	if latest := s.latest.Load(); latest != nil {
		if d := time.Since(latest.time); 0 <= d && d < time.Millisecond {
			return (latest.nanos + int64(d)) / 1e6
		}
	}
	steady, wall, _ := s.update()
	if !steady.Equal(wall) && s.onTimestampInStep != nil {
		s.onTimestampInStep(reading{steady: steady.UnixMilli(), wall: wall.UnixMilli()})
	}
	if s.Source == nil { // time.Since knows only the machine's clocks
		s.latest.Store(&cached{wall, wall.UnixNano()})
	}
	return wall.UnixMilli()
}

// AfterFunc calls f once d has passed on the monotonic clock, unless it is stopped first.
func (*System) AfterFunc(d time.Duration, f func()) (stop func()) {
	t := time.AfterFunc(d, f)
	return func() { t.Stop() }
}

func (s *System) read() reading {
	steady, wall, followed := s.update()
	return reading{steady.UnixMilli(), wall.UnixMilli(), followed.Milliseconds()}
}

// update reads the machine's clocks, and follows the steps that have lasted long enough.
func (s *System) update() (steady, wall time.Time, followed time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := &s.mu
	now := s.sample()
	if !m.started {
		m.started = true
		m.anchor = now
	}
	s.updatePending(now)
	for len(m.pending) > 0 && now.monotonic-m.pending[0].since >= TrustAfter {
		m.followed += m.anchor.skew(m.pending[0].sample)
		m.anchor = m.pending[0].sample
		m.pending = slices.Delete(m.pending, 0, 1)
		s.updatePending(now)
	}
	if len(m.pending) > 0 {
		return m.anchor.at(now.monotonic), now.wall, m.followed
	}
	// The anchor takes up drift only this often. Otherwise many small steps would count as drift.
	if now.monotonic-m.anchor.monotonic >= TrustAfter {
		m.anchor = now
	}
	return now.wall, now.wall, m.followed
}

func (s *System) sample() sample {
	if s.Source != nil {
		wall, monotonic := s.Source()
		return sample{wall, monotonic}
	}
	now := time.Now()
	if !s.mu.started {
		s.mu.origin = now
	}
	return sample{now, now.Sub(s.mu.origin)}
}

// updatePending brings the pending steps up to date. If the wall clock goes further off, that
// is a new step, and the earlier ones keep their age. So they are followed even on a laptop
// that never stays awake for TrustAfter.
func (s *System) updatePending(now sample) {
	m := &s.mu
	skew := m.anchor.skew(now)
	since := now.monotonic
	if skew.Abs() <= tolerance {
		m.pending = nil
		return
	}
	for len(m.pending) > 0 {
		last := m.pending[len(m.pending)-1]
		lastSkew := m.anchor.skew(last.sample)
		if last.skew(now).Abs() <= tolerance {
			return
		}
		if (lastSkew < 0) != (skew < 0) {
			m.pending = nil
			break
		}
		if lastSkew.Abs() < skew.Abs() {
			break
		}
		// The clock has come part of the way back, so only that much has lasted.
		since = last.since
		m.pending = m.pending[:len(m.pending)-1]
	}
	m.pending = append(m.pending, step{now, since})
}
