package store

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
)

func filesOf(t *testing.T, disk *disktest.Disk, dir string) map[string][]byte {
	t.Helper()
	files, err := disk.Files(dir)
	expect.OK(t, err)
	return files
}

const formatFile = "STREAMBED"

// formatOne returns a disk with a closed store of format 1 that holds one step.
func formatOne(t *testing.T) *disktest.Disk {
	t.Helper()
	disk := disktest.New()
	s := mustOpen(t, testOptions(disk))
	expect.OK(t, errors.Join(s.Commit(t.Context(), step(0)), s.Close()))
	expect.OK(t, disk.WriteFile(testDir+"/"+formatFile, []byte("streambed format 1\n")))
	return disk
}

func TestOnlyAWritableOpenUpgradesTheFormat(t *testing.T) {
	disk := formatOne(t)
	before := filesOf(t, disk, testDir)
	opts := testOptions(disk)
	opts.ReadOnly = true
	expect.OK(t, mustOpen(t, opts).Close())
	if !maps.EqualFunc(before, filesOf(t, disk, testDir), slices.Equal) {
		t.Error("a read-only open changed the directory")
	}

	var mu sync.Mutex
	var crashes []*disktest.Disk
	stop := disk.Before(func(op disktest.Op, _ string) error {
		mu.Lock()
		defer mu.Unlock()
		if op&disktest.Changes != 0 {
			crashes = append(crashes, disk.Crash(uint64(len(crashes)), 50))
		}
		return nil
	})
	s := mustOpen(t, testOptions(disk))
	stop()
	if got := string(filesOf(t, disk.Crash(0, 0), testDir)[formatFile]); got != "streambed format 2\nstreambed format 2\n" {
		t.Errorf("before the first commit, the format file durably says %q", got)
	}
	expect.OK(t, s.Close())
	for i, crashed := range crashes {
		if n := recovered(t, crashed); n != 1 {
			t.Errorf("crash %d of the upgrade left %d steps, want 1", i, n)
		}
	}
}
