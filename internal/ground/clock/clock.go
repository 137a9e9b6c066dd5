// Package clock is where the engine gets its time from.
//
// The machine has two clocks. Its monotonic clock measures how much time passes, and its wall
// clock tells the date. The wall clock can be wrong: it may jump ahead and come back, or begin
// in 1970 until the network sets it. Such a jump, in either direction, is called a step.
//
// [System] gives the steady time, which is the wall clock's time without the steps that have
// not yet lasted for [TrustAfter]. A [Tracker] stores the steps with the database, so that
// the age of a record can be worked out across them.
package clock

import "time"

// Clock is streambed.Clock, which documents it.
type Clock interface {
	Now() time.Time
	AfterFunc(d time.Duration, f func()) (stop func())
}

// Time turns a stored timestamp into the form that callers get.
func Time(unixMilli int64) time.Time { return time.UnixMilli(unixMilli).UTC() }
