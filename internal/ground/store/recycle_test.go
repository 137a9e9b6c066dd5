package store

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
)

func TestALargeStoreWritesOverItsOldWALs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := disktest.New()
		s := mustOpen(t, testOptions(disk))
		write := func(from, to int) {
			for i := from; i < to; i++ {
				expect.OK(t, s.Commit(t.Context(), step(i)))
				synctest.Wait()
			}
		}
		write(0, 100)
		created := disk.Count(disktest.Create, disktest.WAL)
		removed := disk.Count(disktest.Remove, disktest.WAL)
		write(100, 200)
		created = disk.Count(disktest.Create, disktest.WAL) - created
		removed = disk.Count(disktest.Remove, disktest.WAL) - removed
		wals := 0
		for name := range filesOf(t, disk, testDir) {
			if strings.HasSuffix(name, disktest.WAL) {
				wals++
			}
		}
		if created < 5 || removed > 0 || wals > 1+maxMemtables {
			t.Errorf("for %d new WALs, %d were removed, and %d are left", created, removed, wals)
		}
		expect.OK(t, s.Close())
	})
}
