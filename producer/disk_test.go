package producer_test

import (
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/streambedtest"
)

func TestSendReturnsOnlyWhatSurvivesACrash(t *testing.T) {
	disk := disktest.New()
	db := testdb.Healthy(t, store.Options{FS: disk})
	p := newProducer(t, db, events(1), nil)
	hold := disk.HoldSyncs()
	defer hold.Release()
	receipt := enqueue(t, p, "a")
	<-hold.Waiting()
	if _, err := receipt.Wait(cancelled()); err == nil {
		t.Fatal("the record was acknowledged before its sync")
	}
	expect.Equal(t, stored(t, db), 0)
	hold.Release()
	_, err := p.Send(t.Context(), "k", "b")
	expect.OK(t, err)
	expect.Equal(t, values(t, testdb.Healthy(t, store.Options{FS: disk.Crash(1, 0)}), 0), []string{"a", "b"})
}

func TestDiskErrorReachesEveryWriter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := disktest.New()
		db := testdb.Healthy(t, store.Options{FS: disk})
		p, resume := fill(t, db)
		blocked := startEnqueue(t.Context(), p, kilobyte)
		wantBlocked(t, blocked)
		disk.Inject(disktest.Fault{Ops: disktest.Sync, Suffix: disktest.WAL, Err: syscall.ENOSPC})
		resume()
		expect.Error(t, <-blocked, syscall.ENOSPC)
		_, err := p.Send(t.Context(), "k", "v")
		for _, err := range []error{err, p.Flush(t.Context()), p.Close(), db.Close()} {
			expect.Error(t, err, syscall.ENOSPC)
		}
	})
}

// A brokenClock panics once it is told to. It counts down the readings until then.
type brokenClock struct {
	streambed.Clock
	left atomic.Int64
}

func (c *brokenClock) Now() time.Time {
	if c.left.Add(-1) == 0 {
		panic("the clock is broken")
	}
	return c.Clock.Now()
}

func TestAProducerClosesAfterAPanicInItsCommit(t *testing.T) {
	clock := &brokenClock{Clock: streambedtest.NewClock(time.Unix(0, 0))}
	db := testdb.Open(t, store.Options{FS: disktest.New(), Clock: clock, NoCleaning: true})
	p := newProducer(t, db, events(1), nil)
	clock.left.Store(2) // the record's timestamp, and then the commit's
	func() {
		defer func() { expect.Equal(t, recover(), any("the clock is broken")) }()
		_, _ = p.Send(t.Context(), "k", "v")
	}()
	if err := p.Close(); err == nil {
		t.Error("Close reports no failure")
	}
}
