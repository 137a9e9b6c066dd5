// Package clock is where the engine gets its time from.
package clock

import (
	"sync/atomic"
	"time"
)

// Clock is streambed.Clock, which documents it.
type Clock interface {
	Now() time.Time
	AfterFunc(d time.Duration, f func()) (stop func())
}

// System is the clock of package time.
type System struct{ latest atomic.Pointer[time.Time] }

// Now returns the present time. time.Now reads two clocks, which is a fifth of the
// cost of writing a record; within a millisecond of it, the monotonic one will do.
func (s *System) Now() time.Time {
	if latest := s.latest.Load(); latest != nil {
		if d := time.Since(*latest); 0 <= d && d < time.Millisecond {
			return latest.Add(d)
		}
	}
	now := time.Now()
	s.latest.Store(&now)
	return now
}

// AfterFunc calls f once d has passed, unless it is stopped first.
func (*System) AfterFunc(d time.Duration, f func()) (stop func()) {
	t := time.AfterFunc(d, f)
	return func() { t.Stop() }
}

// Time turns a stored timestamp into the form that callers get.
func Time(unixMilli int64) time.Time { return time.UnixMilli(unixMilli).UTC() }
