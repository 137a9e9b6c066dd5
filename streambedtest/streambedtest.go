// Package streambedtest gives tests a throwaway database and a clock that moves
// only when told to. It runs the real engine. [Start] drives a streams topology
// with both:
//
//	d := streambedtest.Start(t, topology, nil)
//	streambedtest.Send(d, Orders, "ada", order)
//	d.Advance(time.Minute)
//	alerts := streambedtest.Read(d, Alerts)
//	rows := streambedtest.Rows(d, totals)
//
// Every call of a driver that acts returns once the application has settled, so a test never
// waits or sleeps. None returns an error: it fails the test, at the caller's line.
package streambedtest

import (
	"testing"

	"github.com/streambed/streambed"
)

// An Option changes the options that [Open] uses.
type Option func(*streambed.Options)

// WithClock has the database take its time from c.
func WithClock(c streambed.Clock) Option {
	return func(o *streambed.Options) { o.Clock = c }
}

// Open returns an empty database in memory, which is closed, with everything
// attached to it, when the test ends.
func Open(t testing.TB, options ...Option) *streambed.DB {
	t.Helper()
	var opts streambed.Options
	for _, option := range options {
		if option != nil {
			option(&opts)
		}
	}
	db, err := streambed.OpenMemory(&opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := db.Close(); err != nil {
			t.Errorf("closing the database: %v", err)
		}
	})
	return db
}
