package cleaner_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed/internal/engine/erasure"
	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/log"
)

// table returns what a reader of the whole partition ends up with.
func (f *fixture) table() map[string]int64 {
	table := map[string]int64{}
	for _, r := range f.read(0) {
		table[string(r.Key)] = r.Offset
		if r.Value == nil {
			delete(table, string(r.Key))
		}
	}
	return table
}

// afterEachCrash runs work, and then check on what a power cut would have left
// before each of its changes to the disk.
func (f *fixture) afterEachCrash(work func(), check func(*fixture)) {
	var (
		mu    sync.Mutex
		disks []*disktest.Disk
	)
	stop := f.disk.Before(func(op disktest.Op, _ string) error {
		if op&(disktest.Sync|disktest.Rename|disktest.Remove) != 0 {
			mu.Lock()
			defer mu.Unlock()
			// Keeping only what was synced is what reaches every commit for certain.
			disks = append(disks, f.disk.Crash(0, 0))
			if len(disks)%3 == 1 {
				disks = append(disks, f.disk.Crash(uint64(len(disks)), 50))
			}
		}
		return nil
	})
	work()
	stop()
	expect.OK(f, f.db.Close())
	for _, disk := range append(disks, f.disk) {
		crashed := &fixture{T: f.T, disk: disk, clock: f.clock}
		crashed.open()
		expect.OK(f, crashed.db.Verify(f.Context()))
		check(crashed)
		expect.OK(f, crashed.db.Close())
	}
}

// churn writes few keys over more bytes than one commit of a rewrite takes, and
// ends by deleting every other one.
func (f *fixture) churn() {
	random := rand.New(rand.NewPCG(1, 0))
	for range 30 {
		var records []log.Entry
		for range 5 {
			records = append(records, pair(fmt.Sprint(random.IntN(12)), strings.Repeat("v", 40_000)))
		}
		f.append(0, records...)
	}
	for key := 0; key < 12; key += 2 {
		f.append(0, log.Entry{Key: fmt.Append(nil, key)})
	}
	f.clock.Advance(48 * time.Hour)
}

func TestACrashAtAnyStepOfCompactionBringsNoKeyBack(t *testing.T) {
	for _, tableKeys := range []int{11, 100} {
		f := onDemand(t, log.Config{Compact: true, IndexKeys: true})
		f.churn()
		f.db.Cleaner().LimitKeyTable(tableKeys)
		want := f.table()
		states := map[int]bool{}
		f.afterEachCrash(f.compact, func(f *fixture) {
			states[len(f.read(0))] = true
			if got := f.table(); !maps.Equal(got, want) {
				t.Fatalf("after a crash the keys are at %v, want %v", got, want)
			}
			f.compact()
			if !maps.Equal(f.table(), want) || len(f.read(0)) != len(want) {
				t.Fatalf("resumed, compaction left %d records of %v, want only %v", len(f.read(0)), f.table(), want)
			}
		})
		if len(states) < 4 {
			t.Errorf("the crashes left only %d different states", len(states))
		}
	}
}

func TestACrashDuringEraseLeavesTheKeysNewestRecords(t *testing.T) {
	f := onDemand(t, log.Config{IndexKeys: true})
	f.churn()
	want := f.table()
	key := []byte("2")
	erase := func() {
		_, err := f.db.Eraser().Erase(t.Context(), f.topic, erasure.Request{Keys: [][]byte{key}})
		expect.OK(f, err)
	}
	f.afterEachCrash(erase, func(f *fixture) {
		if got := f.table(); !maps.Equal(got, want) {
			t.Fatalf("after a crash the keys are at %v, want %v", got, want)
		}
	})
}

func TestACrashDuringATrimLeavesAllFromTheStart(t *testing.T) {
	const n, before = 10_000, 9_950
	f := onDemand(t, log.Config{IndexKeys: true})
	for i := range n / 100 {
		records := make([]log.Entry, 100)
		for j := range records {
			records[j] = pair(fmt.Sprint(i, j), "v")
		}
		f.append(0, records...)
	}
	all := f.read(0)
	starts := map[int64]bool{}
	f.afterEachCrash(func() { f.trim(0, before) }, func(f *fixture) {
		start := f.bounds(0).Start
		starts[start] = true
		if !reflect.DeepEqual(f.read(0), all[start:]) {
			t.Fatalf("the records from %d on have changed", start)
		}
	})
	if len(starts) < 3 || !starts[before] {
		t.Errorf("the crashes left the starts %v, want several and %d", starts, before)
	}
}

// interrupt has change commit between the reads and the commit of a compaction's
// first edit, and returns what Compact does.
func (f *fixture) interrupt(change func()) error {
	entered := make(chan struct{})
	leave := make(chan struct{})
	compacted := make(chan error)
	go func() {
		_ = f.db.Store().Commit(f.Context(), store.Funcs{OnCheck: func(*store.Writer) error {
			close(entered)
			<-leave
			return nil
		}})
	}()
	<-entered
	var changing sync.WaitGroup
	changing.Go(change)
	synctest.Wait()
	go func() { compacted <- f.db.Cleaner().Compact(f.Context(), f.topic) }()
	synctest.Wait()
	close(leave)
	changing.Wait()
	return <-compacted
}

func TestWorkThatWasDecidedOnOldSettingsIsRefused(t *testing.T) {
	for name, config := range map[string]log.Config{
		"compaction": {Compact: true}, "age": {RetainFor: time.Minute}, "size": {RetainBytes: 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := onDemand(t, config)
			f.append(0, pair("a", "1"), pair("a", "2"))
			f.clock.Advance(time.Hour)
			expect.OK(f, f.interrupt(func() {
				if err := f.db.Log().Configure(t.Context(), "t", func(c *log.Config) { *c = log.Config{} }); err != nil {
					t.Error(err)
				}
			}))
			if n := len(f.read(0)); n != 2 {
				t.Errorf("%s was turned off, yet %d records are left of 2", name, n)
			}
		})
	}
}

func TestAnEditDoesNotOutliveItsTopic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := onDemand(t, log.Config{Compact: true})
		f.append(0, pair("a", "1"), pair("a", "2"))
		err := f.interrupt(func() {
			if err := f.db.DeleteTopic(t.Context(), "t"); err != nil {
				t.Error(err)
			}
		})
		left := f.stored(keyspace.Batches) + f.stored(keyspace.Partitions) + f.stored(keyspace.Cleaner)
		if !errors.Is(err, errs.NotFound) || left != 0 {
			t.Errorf("Compact returned %v, and left %d keys", err, left)
		}
	})
}

func TestBatchesThatLoseNothingAreNotWrittenAgain(t *testing.T) {
	f := onDemand(t, log.Config{Compact: true, Compression: "none"})
	for _, key := range []string{"a", "b", "c"} {
		f.append(0, log.Entry{Key: []byte(key), Value: bytes.Repeat([]byte(key), 30_000)}, pair("small "+key, "1"))
	}
	f.append(0, pair("small b", "2"))
	// A batch that is written now shrinks to next to nothing.
	expect.OK(f, f.db.Log().Configure(t.Context(), "t", func(c *log.Config) { c.Compression = "zstd" }))
	f.compact()
	if size := f.bounds(0).Bytes; size/30_000 != 2 || len(f.read(0)) != 6 {
		t.Errorf("%d records take %d bytes, want 6 with two batches as they were", len(f.read(0)), size)
	}
}

func TestADamagedMarkIsDisregarded(t *testing.T) {
	for _, progress := range [][]byte{{1}, bytes.Repeat([]byte{1}, 40), bytes.Repeat([]byte{0xff}, 40)} {
		f := onDemand(t, log.Config{Compact: true})
		f.append(0, pair("a", "1"), pair("a", "2"))
		key := keyspace.Cleaner.Partition(f.topic.ID(), 0)
		expect.OK(f, f.db.Store().Commit(t.Context(), store.Funcs{OnApply: func(w *store.Writer) { w.Set(key, progress) }}))
		f.crash()
		f.compact()
		if len(f.read(0)) != 1 {
			t.Errorf("with the progress %x, %d records are left", progress, len(f.read(0)))
		}
	}
}
