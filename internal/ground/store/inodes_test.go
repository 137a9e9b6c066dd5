package store

import (
	"errors"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
)

// A crowdedDisk holds a limited number of files.
type crowdedDisk struct {
	*disktest.Disk
	limit atomic.Int64
}

func newCrowdedDisk() *crowdedDisk {
	d := &crowdedDisk{Disk: disktest.New()}
	d.SetCapacity(1 << 30)
	d.limit.Store(1000)
	d.Before(func(op disktest.Op, name string) error {
		if op != disktest.Create {
			return nil
		}
		_, err := d.FS.Stat(name)
		if free, _ := d.FreeInodes(); err != nil && free == 0 {
			return syscall.ENOSPC
		}
		return nil
	})
	return d
}

func (d *crowdedDisk) files() int64 {
	names, _ := d.FS.List(testDir) // which is missing at first
	return int64(len(names))
}

func (d *crowdedDisk) FreeInodes() (uint64, bool) {
	return uint64(max(d.limit.Load()-d.files(), 0)), true
}

func TestADiskThatIsOutOfInodes(t *testing.T) {
	disk := newCrowdedDisk()
	opts := testOptions(disk.Disk)
	opts.FS = disk
	s := mustOpen(t, opts)
	expect.OK(t, errors.Join(s.Commit(t.Context(), step(0), put(rowKey(1), secret)), s.Close()))

	disk.limit.Store(disk.files())
	for range 3 {
		s = mustOpen(t, opts)
		expect.OK(t, errors.Join(s.Commit(t.Context(), remove(rowKey(1))), s.Close()))
	}

	disk.limit.Store(0) // something else takes each one that is freed
	s, err := Open(testDir, opts)
	if err == nil {
		err = errors.Join(s.Commit(t.Context(), step(1)), s.Close())
	}
	expect.Error(t, err, syscall.ENOSPC)
	if !strings.Contains(err.Error(), "out of inodes") {
		t.Errorf("the error does not name its cause: %v", err)
	}
	disk.limit.Store(1000)
	if n := recovered(t, disk.Disk); n != 1 {
		t.Errorf("%d steps are left, want 1", n)
	}
}
