package store

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
)

// The bubble turns a wait for ever into a failure.
func TestOpenStartsTheCompactionThatRecoveryCausesWithoutWaitingForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := disktest.New()
		s := mustOpen(t, testOptions(disk))
		expect.OK(t, s.Commit(t.Context(), step(0)))
		expect.OK(t, s.flush(t.Context()))
		expect.OK(t, s.Commit(t.Context(), step(1)))
		synctest.Wait()
		left := disk.Crash(1, 100)
		expect.OK(t, s.Close())

		// The first new table is the recovered log's, and the second is the compaction's.
		var tables atomic.Int64
		compacting := make(chan struct{})
		release := make(chan struct{})
		left.Before(func(op disktest.Op, name string) error {
			if op == disktest.Create && strings.HasSuffix(name, disktest.Table) && tables.Add(1) == 2 {
				close(compacting)
				<-release
			}
			return nil
		})
		s = mustOpen(t, testOptions(left))
		<-compacting
		n, err := steps(s)
		close(release)
		expect.OK(t, s.Close())
		expect.OK(t, err)
		if n != 2 {
			t.Fatalf("%d steps were recovered, want 2", n)
		}
	})
}

func TestNoCompactionTakesTheSpaceThatACommitWaitsFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := disktest.New()
		disk.SetCapacity(2 << 20)
		s := mustOpen(t, testOptions(disk))
		expect.OK(t, s.Commit(t.Context(), step(0)))
		flush := disk.Hold(disktest.Create, disktest.Table)
		var calls errgroup.Group
		calls.Go(func() error { return s.flush(t.Context()) })
		<-flush.Waiting()

		tooLarge := Funcs{OnCheck: func(w *Writer) error {
			w.Reserve(2 << 20)
			return nil
		}}
		refused := make(chan error)
		go func() { refused <- s.Commit(t.Context(), tooLarge) }()
		synctest.Wait()
		go func() { refused <- s.compact(t.Context(), allState[0], allState[1]) }()
		synctest.Wait()
		if !s.compactions.paused() {
			t.Error("compactions may run while a commit waits for space")
		}
		flush.Release()
		expect.OK(t, calls.Wait())
		for range 2 {
			if err := <-refused; !errors.Is(err, errNoSpace) {
				t.Errorf("got %v, want no space for the commit or the compaction", err)
			}
		}
		expect.OK(t, s.compact(t.Context(), allState[0], allState[1]))
		expect.OK(t, s.Close())
	})
}
