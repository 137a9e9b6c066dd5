// Package clock is where the engine gets its time from.
//
// The system's clock can be wrong: it jumps ahead and comes back, or begins in 1970
// until the network sets it. [System] waits before it believes such a step, and a
// [Tracker] remembers the steps, so that stored times can be read in their light.
package clock

import "time"

// Clock is streambed.Clock, which documents it.
type Clock interface {
	Now() time.Time
	AfterFunc(d time.Duration, f func()) (stop func())
}

// Time turns a stored timestamp into the form that callers get.
func Time(unixMilli int64) time.Time { return time.UnixMilli(unixMilli).UTC() }
