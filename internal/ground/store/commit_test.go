package store

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
)

func start(ctx context.Context, s *Store, ops ...Op) <-chan error {
	done := make(chan error, 1)
	go func() { done <- s.Commit(ctx, ops...) }()
	return done
}

func TestCommitsShareSyncsAndPublishInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := disktest.New()
		s := mustOpen(t, testOptions(disk))
		before := disk.Count(disktest.Sync, disktest.WAL)
		hold := disk.HoldSyncs()
		var published []uint64
		var results []<-chan error
		for range 64 {
			var number uint64
			results = append(results, start(t.Context(), s, Funcs{
				OnApply:   func(w *Writer) { number = w.Number },
				OnPublish: func() { published = append(published, number) },
			}))
		}
		synctest.Wait()
		if len(published) > 0 {
			t.Errorf("commits %v were published before their sync", published)
		}
		hold.Release()
		for _, result := range results {
			expect.OK(t, <-result)
		}
		if syncs := disk.Count(disktest.Sync, disktest.WAL) - before; syncs > 2 {
			t.Errorf("64 commits took %d syncs, want at most 2", syncs)
		}
		if len(published) != 64 || !slices.IsSorted(published) {
			t.Errorf("published %v, want 64 in order", published)
		}
		expect.OK(t, s.Close())
	})
}

func TestRefusalChangesNothingAndWaitsForItsCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := disktest.New()
		s := mustOpen(t, testOptions(disk))
		hold := disk.HoldSyncs()
		winner := start(t.Context(), s, step(0))
		synctest.Wait()
		loser := start(t.Context(), s, step(1), Funcs{OnCheck: func(*Writer) error { return errs.Conflict }})
		synctest.Wait()
		if len(winner)+len(loser) > 0 {
			t.Error("a commit returned before the sync")
		}
		hold.Release()
		expect.OK(t, <-winner)
		expect.Error(t, <-loser, errs.Conflict)

		huge := Funcs{OnCheck: func(w *Writer) error { w.Reserve(MaxCommitBytes); return nil }}
		expect.Error(t, s.Commit(t.Context(), step(1), huge, huge, huge), errs.TooLarge)
		expect.OK(t, s.Close())
		if n := recovered(t, disk); n != 1 {
			t.Errorf("%d steps are stored, want 1", n)
		}
	})
}

func TestContextErrorMeansNotCommitted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := disktest.New()
		s := mustOpen(t, testOptions(disk))
		ctx, cancel := context.WithCancel(t.Context())
		hold := disk.HoldSyncs()
		proceed := make(chan struct{})
		admitted := start(ctx, s, step(0), Funcs{OnApply: func(*Writer) { <-proceed }})
		synctest.Wait()
		queued := start(ctx, s, step(1))
		synctest.Wait()
		cancel()
		expect.Error(t, <-queued, context.Canceled)
		close(proceed)
		<-hold.Waiting()
		hold.Release()
		expect.OK(t, <-admitted)
		expect.Error(t, s.Commit(ctx, step(1)), context.Canceled)
		expect.OK(t, s.Close())
		if n := recovered(t, disk); n != 1 {
			t.Errorf("%d steps are stored, want 1", n)
		}
	})
}

func TestCommitsWaitForASlowFlush(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := disktest.New()
		s := mustOpen(t, testOptions(disk))
		hold := disk.Hold(disktest.Create, disktest.Table)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		n := 0
		for n < 100 && s.Commit(ctx, step(n)) == nil {
			n++
		}
		if ctx.Err() == nil {
			t.Errorf("commits were not held back by a flush that never ends; %d went in", n)
		}
		waiting := start(t.Context(), s, step(n))
		synctest.Wait()
		hold.Release()
		expect.OK(t, errors.Join(<-waiting, s.Close()))
		if got := recovered(t, disk); got != n+1 {
			t.Errorf("%d steps are stored, want %d", got, n+1)
		}
	})
}

func TestBufferedSyncsOnTimeOnRequestAndOnClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := disktest.New()
		opts := testOptions(disk)
		opts.SyncEvery = time.Second
		s := mustOpen(t, opts)
		survivors := func(when string, want int) {
			t.Helper()
			synctest.Wait()
			if n := recovered(t, disk.Crash(0, 0)); n != want {
				t.Errorf("%s, %d steps survive a crash, want %d", when, n, want)
			}
		}
		for i := range 2 {
			expect.OK(t, s.Commit(t.Context(), step(i)))
			<-time.After(time.Second - 1)
			survivors("before the timer", i)
			<-time.After(1)
			survivors("after the timer", i+1)
		}
		expect.OK(t, errors.Join(s.Commit(t.Context(), step(2)), s.Sync()))
		survivors("after Sync", 3)
		expect.OK(t, errors.Join(s.Commit(t.Context(), step(3)), s.Close()))
		survivors("after Close", 4)
	})
}

func TestReadOnlyStoreReadsAndWritesNothing(t *testing.T) {
	disk := disktest.New()
	opts := testOptions(disk)
	opts.ReadOnly = true
	_, err := Open(testDir, opts)
	expect.Error(t, err, errs.NotFound)

	recovered(t, disk)
	before := disk.Count(disktest.Write|disktest.Rename|disktest.Remove, "")
	s := mustOpen(t, opts)
	if n, err := steps(s); n != 1 || err != nil {
		t.Errorf("read %d steps (%v), want 1", n, err)
	}
	expect.Error(t, s.Commit(t.Context(), step(1)), errs.ReadOnly)
	expect.OK(t, errors.Join(s.Sync(), s.Close()))
	if after := disk.Count(disktest.Write|disktest.Rename|disktest.Remove, ""); after != before {
		t.Errorf("a read-only store made %d changes", after-before)
	}
}
