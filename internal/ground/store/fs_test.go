package store

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
)

// crashedAfter returns a disk whose recovery flushes, and for some n compacts.
func crashedAfter(t *testing.T, n int) *disktest.Disk {
	disk := disktest.New()
	for i := range n {
		s := mustOpen(t, testOptions(disk))
		expect.OK(t, s.Commit(t.Context(), step(i)))
		synctest.Wait()
		disk = disk.Crash(0, 0)
		expect.OK(t, s.Close())
	}
	return disk
}

func TestWatchingAQuietDirectoryAllocatesNothing(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("there, the directory's time is read with File.Stat")
	}
	opts := testOptions(nil)
	opts.FS = nil
	dir := t.TempDir()
	s, err := Open(dir, opts)
	expect.OK(t, err)
	for !s.fs.dirState.checked { // this takes one step of the file system's clock
		s.fs.checkUnmixedIfChanged()
	}
	if n := testing.AllocsPerRun(1000, s.fs.checkUnmixedIfChanged); n != 0 {
		t.Errorf("the check before each sync allocates %v times", n)
	}

	expect.OK(t, os.WriteFile(filepath.Join(dir, "STAMP-OTHER"), nil, 0o600))
	expect.Error(t, s.Commit(t.Context(), step(0)), errs.Corrupt, "another database")
	expect.Error(t, s.Close(), errs.Corrupt)
}

func TestAnOpenThatCannotListLeavesNothingBehind(t *testing.T) {
	for crashes := range 5 {
		var crashed *disktest.Disk
		synctest.Test(t, func(t *testing.T) { crashed = crashedAfter(t, crashes) })
		for n, hit := 0, true; hit; n++ {
			synctest.Test(t, func(t *testing.T) {
				disk := crashed.Crash(0, 0)
				injection := disk.Inject(disktest.Fault{Ops: disktest.Inspect, After: n, Once: true, Err: syscall.EMFILE})
				s, err := Open(testDir, testOptions(disk))
				if err == nil {
					err = s.Close()
				}
				changes := disk.Count(disktest.Changes, "")
				synctest.Wait()
				hit = injection.Hits() > 0
				injection.Stop()
				if err != nil && (!errors.Is(err, syscall.EMFILE) || errors.Is(err, errs.Corrupt)) {
					t.Errorf("look-up %d: the error does not name its cause: %v", n, err)
				}
				if late := disk.Count(disktest.Changes, "") - changes; late > 0 || disk.Handles() > 0 {
					t.Errorf("look-up %d: %d changes came later, and %d files are open", n, late, disk.Handles())
				}
				s = mustOpen(t, testOptions(disk))
				if got, err := steps(s); errors.Join(err, s.Close()) != nil || got != crashes {
					t.Errorf("look-up %d: %d commits of %d are left: %v", n, got, crashes, err)
				}
			})
		}
	}
}
