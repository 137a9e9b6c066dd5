package streambedtest

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/streams"
)

// DriverOptions configure a driver. The zero value, like nil, suits most tests.
type DriverOptions struct {
	// Now is what the clock reads at first. Zero means the start of 2000, UTC. Set it
	// if records carry later dates: see [streams.Options.MaxFuture].
	Now time.Time
	// Streams is passed to [streams.Start].
	Streams streams.Options
}

// A Driver is a running topology with a database and a clock of its own. Use it
// only from the goroutine of the test that started it.
type Driver struct {
	t        testing.TB
	clock    *Clock
	db       *streambed.DB
	app      *streams.App
	readUpTo map[string]streambed.Seq // by topic, the last record that Read returned
}

// Start runs a topology on an empty database until the test ends.
func Start(t testing.TB, topology *streams.Topology, opts *DriverOptions) *Driver {
	t.Helper()
	o := *cmp.Or(opts, &DriverOptions{})
	if o.Now.IsZero() {
		o.Now = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	}
	d := &Driver{t: t, clock: NewClock(o.Now), readUpTo: map[string]streambed.Seq{}}
	d.db = Open(t, WithClock(d.clock))

	var err error
	d.app, err = streams.Start(t.Context(), d.db, topology, &o.Streams)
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

// Advance moves the clock forward in one step, and settles: wall-time timers and
// punctuators that came due have run. Stream time follows records, not the clock,
// unless [streams.Options.AdvanceIdleAfter] is set.
func (d *Driver) Advance(by time.Duration) {
	d.t.Helper()
	if by < 0 {
		d.t.Fatalf("cannot advance the clock by %v; for a record from the past, set its Time", by)
	}
	d.Settle() // what was written before the step must not see the time after it
	d.clock.Advance(by)
	d.Settle()
}

// Settle returns once all that is in the database, and all that follows from it, is
// processed and committed. Only a write made through [Driver.DB] needs it.
func (d *Driver) Settle() {
	d.t.Helper()
	if err := d.app.CatchUp(d.t.Context()); err != nil {
		_ = d.app.Close() // or the cleanup would report the same failure again
		if strings.Contains(err.Error(), "MaxFuture") {
			err = fmt.Errorf("%w, or start the test's clock later with DriverOptions.Now", err)
		}
		d.t.Fatalf("the application stopped: %v", err)
	}
}

func (d *Driver) check(doing string, err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatalf("%s: %v", doing, err)
	}
}
