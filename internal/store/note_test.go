package store

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed/internal/errs"
	"github.com/streambed/streambed/internal/store/disktest"
)

// openWithoutWALs reports what Open says once every WAL is gone.
func openWithoutWALs(t *testing.T, disk *disktest.Disk) error {
	t.Helper()
	names, err := disk.List(testDir)
	must(t, err)
	for _, name := range names {
		if strings.HasSuffix(name, walSuffix) {
			must(t, disk.Remove(disk.PathJoin(testDir, name)))
		}
	}
	s, err := Open(testDir, testOptions(disk))
	if err == nil {
		must(t, s.Close())
	}
	return err
}

func TestALostWALIsNoticed(t *testing.T) {
	const kill, powerCut = 100, 0
	for _, syncEvery := range []time.Duration{0, time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			disk := disktest.New()
			opts := testOptions(disk)
			opts.SyncEvery = syncEvery
			s := mustOpen(t, opts)
			defer s.Close()
			must(t, s.Commit(t.Context(), step(0)))
			must(t, s.Sync())
			wantErr(t, openWithoutWALs(t, disk.Crash(1, kill)), errs.Corrupt)

			<-time.After(noteSyncEvery) // of the bubble's clock
			synctest.Wait()
			wantErr(t, openWithoutWALs(t, disk.Crash(1, powerCut)), errs.Corrupt)
		})
	}
}
