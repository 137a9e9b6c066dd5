package store

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/ground/wake"
)

// A workload creates a store, fills it enough to flush and compact, closes it,
// and opens it again for more, with a reader beside it. It runs in a bubble, so
// a hang is reported as a deadlock, and so is a goroutine that outlives Close.
type workload struct {
	opts Options
	// acked counts the steps that were acknowledged, and safe those of them
	// that the store promised to keep.
	acked, safe atomic.Int64
	compactions int64
}

func (w *workload) run(t *testing.T) error {
	for _, count := range []int{24, 2} {
		s, err := Open(testDir, w.opts)
		if err != nil {
			return err
		}
		err = w.write(t, s, count)
		synctest.Wait() // never returns if something spins
		w.compactions += dbOf(s).Metrics().Compact.Count
		if err != nil {
			if again := s.Commit(t.Context(), step(999)); !errors.Is(again, err) {
				t.Errorf("after %v, the next commit returned %v", err, again)
			}
		}
		if err = errors.Join(err, s.Close()); err != nil {
			return err
		}
		w.safe.Store(w.acked.Load())
	}
	return nil
}

func (w *workload) write(t *testing.T, s *Store, count int) error {
	written := wake.New()
	var reader sync.WaitGroup
	defer reader.Wait()
	defer close(written)
	reader.Go(func() {
		for range written {
			last := int(w.acked.Load()) - 1
			for _, i := range []int{0, last / 2, last} {
				if value, _, err := s.Get(rowKey(i)); last >= 0 && !bytes.Equal(value, rowValue(i)) {
					t.Errorf("row %d cannot be read: %v", i, err)
				}
			}
		}
	})
	defer written.Notify()
	for i := range count {
		if err := s.Commit(t.Context(), step(int(w.acked.Load()))); err != nil {
			return err
		}
		w.acked.Add(1)
		written.Notify()
		if w.opts.SyncEvery == 0 || i%5 == 4 {
			if err := s.Sync(); err != nil {
				return err
			}
			w.safe.Store(w.acked.Load())
		}
	}
	return nil
}

func inBothModes(t *testing.T, test func(t *testing.T, syncEvery time.Duration)) {
	t.Run("durable", func(t *testing.T) { t.Parallel(); test(t, 0) })
	t.Run("buffered", func(t *testing.T) { t.Parallel(); test(t, time.Hour) })
}

func TestEveryChangeToTheDiskMayFail(t *testing.T) {
	inBothModes(t, func(t *testing.T, syncEvery time.Duration) {
		for n, hit := 0, true; hit && !t.Failed(); n++ {
			// A full disk stays so; a bad one may fail once and work again.
			fault := disktest.Fault{Ops: disktest.Changes, After: n, Err: syscall.ENOSPC}
			if (n%2 == 0) == (syncEvery == 0) {
				fault.Err = syscall.EIO
				fault.Once = true
			}
			synctest.Test(t, func(t *testing.T) { hit = survivesFault(t, fault, syncEvery) })
		}
	})
}

func survivesFault(t *testing.T, fault disktest.Fault, syncEvery time.Duration) (hit bool) {
	defer func() {
		if t.Failed() {
			t.Logf("with %+v", fault)
		}
	}()
	disk := disktest.New()
	w := &workload{opts: testOptions(disk)}
	w.opts.SyncEvery = syncEvery
	injection := disk.Inject(fault)
	err := w.run(t)
	injection.Stop()
	if err != nil && (!errors.Is(err, fault.Err) || errors.Is(err, errs.Corrupt) || errors.Is(err, errs.InUse)) {
		t.Errorf("the error does not name its cause: %v", err)
	}
	if injection.Hits() == 0 && w.compactions == 0 {
		t.Error("the workload is too small to compact")
	}
	if fault.After%3 == 0 {
		disk = disk.Crash(0, 0)
	}
	if n := int64(recovered(t, disk)); n < w.safe.Load() || n > w.acked.Load()+1 {
		t.Errorf("%d steps came back; %d were safe, %d acknowledged", n, w.safe.Load(), w.acked.Load())
	}
	return injection.Hits() > 0
}

func TestACrashAtAnyChangeKeepsWhatWasPromised(t *testing.T) {
	inBothModes(t, func(t *testing.T, syncEvery time.Duration) {
		synctest.Test(t, func(t *testing.T) {
			type crash struct {
				disk *disktest.Disk
				safe int64
				at   string
			}
			var mu sync.Mutex
			var crashes []crash
			disk := disktest.New()
			w := &workload{opts: testOptions(disk)}
			w.opts.SyncEvery = syncEvery
			disk.Before(func(op disktest.Op, name string) error {
				if op&disktest.Changes != 0 {
					mu.Lock()
					defer mu.Unlock()
					n := len(crashes)
					safe := w.safe.Load()
					keep := n % 3 * 50
					at := fmt.Sprintf("change %d, to %s, keeping %d%%", n, name, keep)
					crashes = append(crashes, crash{disk.Crash(uint64(n), keep), safe, at})
				}
				return nil
			})
			expect.OK(t, w.run(t))
			for _, c := range crashes {
				s, err := Open(testDir, testOptions(c.disk))
				if err != nil {
					t.Errorf("a crash at %s: %v", c.at, err)
					continue
				}
				n, err := steps(s)
				err = errors.Join(err, s.Close())
				if err != nil || int64(n) < c.safe {
					t.Errorf("a crash at %s left %d of %d steps: %v", c.at, n, c.safe, err)
				}
			}
		})
	})
}

func TestRecoveryMayFailAtEveryOperation(t *testing.T) {
	disk := disktest.New()
	s := mustOpen(t, testOptions(disk))
	for i := range 3 {
		expect.OK(t, s.Commit(t.Context(), step(i)))
	}
	crashed := disk.Crash(0, 0)
	expect.OK(t, s.Close())
	for n, hit := 0, true; hit; n++ {
		synctest.Test(t, func(t *testing.T) {
			disk := crashed.Crash(0, 0)
			injection := disk.Inject(disktest.Fault{Ops: disktest.Changes | disktest.Read, After: n, Once: true, Err: syscall.EIO})
			s, err := Open(testDir, testOptions(disk))
			if err == nil {
				err = s.Close()
			}
			injection.Stop()
			hit = injection.Hits() > 0
			if err != nil && (!errors.Is(err, syscall.EIO) || errors.Is(err, errs.Corrupt)) {
				t.Errorf("operation %d: the error does not name its cause: %v", n, err)
			}
			if got := recovered(t, disk); got != 3 {
				t.Errorf("operation %d: %d steps came back, want 3", n, got)
			}
		})
	}
}

func TestADamagedTableIsCorrupt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := disktest.New()
		recovered(t, disk)
		files, err := disk.Files(testDir)
		expect.OK(t, err)
		for name, data := range files {
			if strings.HasSuffix(name, disktest.Table) {
				expect.OK(t, disk.WriteFile(testDir+"/"+name, make([]byte, len(data))))
			}
		}
		_, err = Open(testDir, testOptions(disk))
		expect.Error(t, err, errs.Corrupt)
	})
}

func TestAnUnreadableTableCausesNoSpin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := disktest.New()
		s := mustOpen(t, testOptions(disk))
		// A table without the commit number, so that Open does not read it.
		expect.OK(t, errors.Join(dbOf(s).Set(rowKey(0), nil, nil), s.Close()))
		injection := disk.Inject(disktest.Fault{Ops: disktest.Read, Suffix: disktest.Table, Err: syscall.EIO})
		s, err := Open(testDir, testOptions(disk))
		if err == nil {
			synctest.Wait()
			_, _, err = s.Get(rowKey(0))
			expect.Error(t, s.Close(), syscall.EIO)
		}
		expect.Error(t, err, syscall.EIO)
		if injection.Hits() > 1000 {
			t.Errorf("the table was tried %d times", injection.Hits())
		}
	})
}
