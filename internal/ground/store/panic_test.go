package store

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
)

func wantPanic(t *testing.T, call func() error) {
	t.Helper()
	defer func() {
		if got := recover(); got != "boom" {
			t.Errorf("the caller recovered %v, want the panic itself", got)
		}
	}()
	t.Errorf("the call returned %v", call())
}

// A faultyClock panics once in the method that is set.
type faultyClock struct {
	clock.System
	now, afterFunc atomic.Bool
}

func (c *faultyClock) Now() time.Time {
	if c.now.Swap(false) {
		panic("boom")
	}
	return c.System.Now()
}

func (c *faultyClock) AfterFunc(d time.Duration, f func()) func() {
	if c.afterFunc.Swap(false) {
		panic("boom")
	}
	return c.System.AfterFunc(d, f)
}

// These run in a bubble, where a lock that stays taken is reported as a deadlock.
func TestAPanicThatChangedNothingLeavesTheStoreWorking(t *testing.T) {
	inBothModes(t, func(t *testing.T, syncEvery time.Duration) {
		synctest.Test(t, func(t *testing.T) {
			faulty := &faultyClock{}
			opts := testOptions(disktest.New())
			opts.Clock = faulty
			opts.SyncEvery = syncEvery
			s := mustOpen(t, opts)
			faulty.afterFunc.Store(true)
			wantPanic(t, func() error { return s.Commit(t.Context(), step(0)) }) // after it is committed
			faulty.now.Store(true)
			wantPanic(t, func() error { return s.Commit(t.Context(), step(1)) })
			wantPanic(t, func() error {
				return s.Commit(t.Context(), step(1), Funcs{OnCheck: func(*Writer) error { panic("boom") }})
			})
			wantPanic(t, func() error { return Scan(s, nil, nil, func(_, _ []byte) error { panic("boom") }) })

			expect.OK(t, s.Commit(t.Context(), step(1)))
			if n, err := steps(s); n != 2 || err != nil {
				t.Errorf("the store holds %d steps (%v), want 2", n, err)
			}
			expect.OK(t, s.Close())
		})
	})
}

func TestAPanicInMidCommitStopsWrites(t *testing.T) {
	for durable, op := range []Funcs{{OnApply: func(*Writer) { panic("boom") }}, {OnPublish: func() { panic("boom") }}} {
		synctest.Test(t, func(t *testing.T) {
			disk := disktest.New()
			s := mustOpen(t, testOptions(disk))
			wantPanic(t, func() error { return s.Commit(t.Context(), step(0), op) })
			expect.Error(t, s.Commit(t.Context(), step(1)), errPanicked)
			expect.Error(t, s.Close(), errPanicked)
			if n := recovered(t, disk); n != durable {
				t.Errorf("%d steps came back, want %d", n, durable)
			}
		})
	}
}

type faultyHandler struct{ slog.Handler }

func (faultyHandler) Enabled(context.Context, slog.Level) bool  { return true }
func (faultyHandler) Handle(context.Context, slog.Record) error { panic("boom") }

func TestALoggerThatPanicsStopsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := disktest.New()
		recovered(t, disk)
		opts := testOptions(disk)
		opts.Logger = slog.New(faultyHandler{})
		s := mustOpen(t, opts)
		expect.OK(t, s.Commit(t.Context(), step(1)))
		disk.Inject(disktest.Fault{Ops: disktest.Write, Err: errors.ErrUnsupported})
		expect.Error(t, s.Commit(t.Context(), step(2)), errors.ErrUnsupported)
		expect.Error(t, s.Close(), errors.ErrUnsupported)
	})
}
