// Package clock is where the engine gets its time from.
package clock

import "time"

// Clock is streambed.Clock, which documents it.
type Clock interface {
	Now() time.Time
	AfterFunc(d time.Duration, f func()) (stop func())
}

// System is the clock of package time.
type System struct{}

// Now returns the present time.
func (System) Now() time.Time { return time.Now() }

// AfterFunc calls f once d has passed, unless it is stopped first.
func (System) AfterFunc(d time.Duration, f func()) (stop func()) {
	t := time.AfterFunc(d, f)
	return func() { t.Stop() }
}

// Time turns a stored timestamp into the form that callers get.
func Time(unixMilli int64) time.Time { return time.UnixMilli(unixMilli).UTC() }
