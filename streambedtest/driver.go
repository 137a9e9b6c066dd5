package streambedtest

import (
	"cmp"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/streams"
)

// DriverOptions configure a driver. The zero value, like nil, suits most tests.
type DriverOptions struct {
	// Now is what the clock reads at first. Zero means the start of 2000, UTC.
	Now time.Time
	// Streams is passed to [streams.Start]. While its IdleAfter is zero, the driver ends the wait for
	// idle partitions each time that it settles, so a later record closes the windows of every partition.
	// Set IdleAfter to test partitions that lag: they are then waited for, by the driver's clock.
	Streams streams.Options
}

// A Driver is a running topology with a database and a clock of its own. Use it
// only from the goroutine of the test that started it.
type Driver struct {
	t        testing.TB
	clock    *Clock
	db       *streambed.DB
	app      *streams.App
	controls access.Controls
	// waitsForIdle says that the test has set IdleAfter.
	waitsForIdle bool
	readUpTo     map[string]streambed.Seq // by topic, the last record that Read returned
}

// Start runs a topology on an empty database until the test ends.
func Start(t testing.TB, topology *streams.Topology, opts *DriverOptions) *Driver {
	t.Helper()
	o := *cmp.Or(opts, &DriverOptions{})
	if o.Now.IsZero() {
		o.Now = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	}
	d := &Driver{t: t, clock: NewClock(o.Now), waitsForIdle: o.Streams.IdleAfter != 0, readUpTo: map[string]streambed.Seq{}}
	d.db = Open(t, WithClock(d.clock))

	var err error
	d.app, err = streams.Start(access.WithControls(t.Context(), &d.controls), d.db, topology, &o.Streams)
	d.check("starting the topology", err)
	t.Cleanup(func() {
		t.Helper()
		if err := d.app.Close(); err != nil {
			t.Errorf("the application failed: %v", err)
		}
	})
	d.Settle()
	return d
}

// DB returns the database, for the code under test to write to and read from.
func (d *Driver) DB() *streambed.DB { return d.db }

// App returns the application, for queries and figures. A test that expects it to
// fail takes the error from its Close, and the driver then does not report it.
func (d *Driver) App() *streams.App { return d.app }

// Now returns the clock's time, which is also that of a record sent without one.
func (d *Driver) Now() time.Time { return d.clock.Now() }

// Advance moves the clock forward in one step, and settles: scheduled messages that came due have been
// processed, and wall-time timers and punctuators have run. Stream time follows records, not the clock,
// unless [streams.Options.AdvanceIdleAfter] is set.
func (d *Driver) Advance(by time.Duration) {
	d.t.Helper()
	if by < 0 {
		d.t.Fatalf("cannot advance the clock by %v; for a record from the past, set its Time", by)
	}
	d.moveClockTo(d.Now().Add(by))
}

func (d *Driver) moveClockTo(t time.Time) {
	d.t.Helper()
	d.Settle() // what was written before the step must not see the time after it
	d.clock.advanceTo(t)
	d.Settle()
}

// AdvanceTo takes the input as complete up to t, as [streams.App.AdvanceTo] does, and settles: the windows
// and stream-time timers that are due by then have given their results. A clock that is behind t moves to it.
func (d *Driver) AdvanceTo(t time.Time) {
	d.t.Helper()
	_, err := typed.Millis(t)
	d.check("advancing the application", err)
	if t.After(d.Now()) {
		d.moveClockTo(t)
	}
	d.checkRunning(d.app.AdvanceTo(d.t.Context(), t))
}

// Settle returns once all that is in the database, and all that follows from it, is
// processed and committed. Only a write made through [Driver.DB] needs it.
func (d *Driver) Settle() {
	d.t.Helper()
	// The application's functions may schedule more messages that are already due.
	for before, after := int64(-1), d.appendDue(); before != after; before, after = after, d.appendDue() {
		d.catchUp()
	}
}

// appendDue returns how many scheduled messages have been appended so far.
func (d *Driver) appendDue() int64 {
	d.t.Helper()
	appended, err := access.Engine(d.db).Scheduler().CatchUp(d.t.Context())
	d.check("appending the scheduled messages that are due", err)
	return appended
}

func (d *Driver) catchUp() {
	d.t.Helper()
	if d.waitsForIdle {
		d.checkRunning(d.app.CatchUp(d.t.Context()))
	} else {
		d.checkRunning(d.controls.EndWait(d.t.Context()))
	}
}

func (d *Driver) checkRunning(err error) {
	d.t.Helper()
	if err != nil {
		_ = d.app.Close() // or the cleanup would report the same failure again
		d.t.Fatalf("the application stopped: %v", err)
	}
}

func (d *Driver) check(doing string, err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatalf("%s: %v", doing, err)
	}
}
