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
type System struct{ latest atomic.Pointer[reading] }

type reading struct {
	time  time.Time
	nanos int64 // the same, since 1970
}

// Now returns the present time.
func (*System) Now() time.Time { return time.Now() }

// Millis is Now in Unix milliseconds. time.Now reads two clocks, which is a third of
// the cost of writing a record; within a millisecond of it, the monotonic one will do.
func (s *System) Millis() int64 {
	if latest := s.latest.Load(); latest != nil {
		if d := time.Since(latest.time); 0 <= d && d < time.Millisecond {
			return (latest.nanos + int64(d)) / 1e6
		}
	}
	now := time.Now()
	s.latest.Store(&reading{now, now.UnixNano()})
	return now.UnixMilli()
}

// AfterFunc calls f once d has passed, unless it is stopped first.
func (*System) AfterFunc(d time.Duration, f func()) (stop func()) {
	t := time.AfterFunc(d, f)
	return func() { t.Stop() }
}

// Time turns a stored timestamp into the form that callers get.
func Time(unixMilli int64) time.Time { return time.UnixMilli(unixMilli).UTC() }
