package store

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
)

// openWithoutWALs reports what Open says once every WAL is gone.
func openWithoutWALs(t *testing.T, disk *disktest.Disk) error {
	t.Helper()
	names, err := disk.List(testDir)
	expect.OK(t, err)
	for _, name := range names {
		if strings.HasSuffix(name, disktest.WAL) {
			expect.OK(t, disk.Remove(disk.PathJoin(testDir, name)))
		}
	}
	s, err := Open(testDir, testOptions(disk))
	if err == nil {
		expect.OK(t, s.Close())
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
			expect.OK(t, s.Commit(t.Context(), step(0)))
			expect.OK(t, s.Sync())
			expect.Error(t, openWithoutWALs(t, disk.Crash(1, kill)), errs.Corrupt)

			<-time.After(durableSyncEvery) // of the bubble's clock
			synctest.Wait()
			expect.Error(t, openWithoutWALs(t, disk.Crash(1, powerCut)), errs.Corrupt)
		})
	}
}
