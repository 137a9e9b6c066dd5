package store

import (
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/streambed/streambed/internal/store/disktest"
)

// The bubble turns a wait for ever into a failure.
func TestOpenStartsTheCompactionThatRecoveryCausesWithoutWaitingForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := disktest.New()
		s := mustOpen(t, testOptions(disk))
		must(t, s.Commit(t.Context(), step(0)))
		must(t, s.flush(t.Context()))
		must(t, s.Commit(t.Context(), step(1)))
		synctest.Wait()
		left := disk.Crash(1, 100)
		must(t, s.Close())

		// The first new table is the recovered log's, and the second is the compaction's.
		var tables atomic.Int64
		compacting, release := make(chan struct{}), make(chan struct{})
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
		must(t, s.Close())
		if must(t, err); n != 2 {
			t.Fatalf("%d steps were recovered, want 2", n)
		}
	})
}
