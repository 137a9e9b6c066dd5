package cleaner_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed/internal/engine/erasure"
	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/log"
)

// fill writes 6 MB under ten keys.
func (f *fixture) fill() {
	value := testdb.Noise(1, 20_000)
	for i := range 300 {
		f.append(0, log.Entry{Key: fmt.Append(nil, i%10), Value: value})
	}
}

func TestDiskSpaceComesBackOnAnIdleDatabase(t *testing.T) {
	configure := func(edit func(*log.Config)) func(*fixture) {
		return func(f *fixture) { expect.OK(f, f.db.Log().Configure(f.Context(), "t", edit)) }
	}
	for name, remove := range map[string]func(*fixture){
		"age":        configure(func(c *log.Config) { c.RetainFor = time.Second }),
		"size":       configure(func(c *log.Config) { c.RetainBytes = 100_000 }),
		"compaction": configure(func(c *log.Config) { c.Compact = true }),
		"trim":       func(f *fixture) { f.trim(0, 299) },
		"deletion":   func(f *fixture) { expect.OK(f, f.db.DeleteTopic(f.Context(), "t")) },
	} {
		inBackground(t, log.Config{IndexKeys: true}, func(f *fixture) {
			f.fill()
			f.settle()
			before := f.tableBytes()
			remove(f)
			f.advance(time.Minute)
			f.advance(time.Minute)
			if after := f.tableBytes(); before < 4e6 || after > 300_000 {
				t.Errorf("%s took the tables from %d bytes to %d", name, before, after)
			}
		})
	}
}

func TestAQueueStaysTheSameSize(t *testing.T) {
	inBackground(t, log.Config{IndexKeys: true}, func(f *fixture) {
		const rounds, window = 4, 10
		value := testdb.Noise(1, 1000)
		var heaps [rounds]uint64
		for round := range rounds {
			for range 1500 {
				f.append(0, log.Entry{Key: []byte("k"), Value: value})
				f.trim(0, max(f.bounds(0).End-window, 0))
			}
			f.advance(time.Minute)
			const entries = window + 1 // with the key's trim mark
			b := f.stored(keyspace.Batches)
			i := f.stored(keyspace.KeyIndex)
			size := f.tableBytes()
			if b > window || i != entries || size > 1<<20 {
				t.Fatalf("round %d left %d batches, %d index entries and %d bytes of tables", round, b, i, size)
			}
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			heaps[round] = stats.HeapObjects
		}
		if grown := int64(heaps[rounds-1] - heaps[1]); grown > 1500 {
			t.Errorf("the heap's objects grow with the trims: %v", heaps)
		}
	})
}

// A watchedClock counts how often it is used.
type watchedClock struct{ uses atomic.Int64 }

func (c *watchedClock) Now() time.Time { c.uses.Add(1); return time.Now() }

func (c *watchedClock) AfterFunc(d time.Duration, f func()) func() {
	c.uses.Add(1)
	timer := time.AfterFunc(d, f)
	return func() { timer.Stop() }
}

func TestTheCleanerSleepsUntilSomethingIsDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		clock := &watchedClock{}
		db := access.Engine(testdb.Open(f, store.Options{FS: f.disk, Clock: clock}))
		f.db = db
		f.create(log.Config{Compact: true, RetainFor: 20 * time.Hour})
		for range 1000 {
			f.append(0, pair("a", "1"))
		}
		<-time.After(time.Hour)
		uses := clock.uses.Load()
		if uses > 1100 {
			t.Errorf("1000 commits had the clock used %d times", uses)
		}
		<-time.After(18 * time.Hour)
		if more := clock.uses.Load() - uses; more != 0 || len(f.read(0)) != 1 {
			t.Errorf("idle, the clock was used %d times, and %d records are left", more, len(f.read(0)))
		}
		<-time.After(2 * time.Hour)
		if p := db.Cleaner().Stats(f.topic); p.RemovedRecords != 1000 || p.RemovedBytes == 0 || time.Since(p.LastRun) != time.Hour {
			t.Errorf("after the retention the progress is %+v", p)
		}
	})
}

// errorCounter is a slog.Handler.
type errorCounter struct {
	slog.Handler
	n atomic.Int64
}

func (*errorCounter) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelError
}
func (c *errorCounter) Handle(context.Context, slog.Record) error { c.n.Add(1); return nil }

func TestADamagedBatchIsReportedAndRetriedEverMoreSlowly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		logged := &errorCounter{Handler: slog.DiscardHandler}
		f.background = true
		f.logger = slog.New(logged)
		f.open()
		f.create(log.Config{Partitions: 2, Compact: true})
		f.append(0, pair("a", "1"))
		f.append(1, pair("b", "1"), pair("b", "2"))
		f.settle()
		key := append(keyspace.Batches.Partition(f.topic.ID(), 0), make([]byte, 8)...)
		damage := make([]byte, f.bounds(0).Bytes)
		expect.OK(f, f.db.Store().Commit(t.Context(), store.Funcs{OnApply: func(w *store.Writer) { w.Set(key, damage) }}))

		for range 100 {
			f.append(0, pair("a", "2"))
			f.advance(time.Second)
		}
		if err := f.db.Cleaner().Stats(f.topic).Err; !errors.Is(err, errs.Corrupt) || logged.n.Load() != 7 {
			t.Errorf("the progress has the error %v, and %d were logged in 100 s", err, logged.n.Load())
		}
		if n := len(f.read(1)); n != 1 {
			t.Errorf("the sound partition has %d records, want 1", n)
		}

		f.trim(0, 1)
		f.advance(5 * time.Minute)
		if err := f.db.Cleaner().Stats(f.topic).Err; err != nil || len(f.read(0)) != 1 {
			t.Errorf("with the damage trimmed, the error is %v and %d records are left", err, len(f.read(0)))
		}
		expect.OK(f, f.db.Verify(t.Context()))
	})
}

func TestCloseDoesNotWaitForACompactionToFinish(t *testing.T) {
	inBackground(t, log.Config{Compact: true}, func(f *fixture) {
		f.fill()
		f.settle()
		hold := f.disk.HoldSyncs()
		f.clock.Advance(time.Minute)
		<-hold.Waiting()
		closed := make(chan error)
		go func() { closed <- f.db.Close() }()
		synctest.Wait()
		hold.Release()
		expect.OK(f, <-closed)

		f.background = false
		f.open()
		if n := len(f.read(0)); n <= 10 || n >= 300 {
			t.Errorf("%d records are left, want some of the work done and some not", n)
		}
	})
}

func TestAReadOnlyDatabaseIsLeftAlone(t *testing.T) {
	inBackground(t, log.Config{Compact: true, RetainFor: time.Hour}, func(f *fixture) {
		f.append(0, pair("a", "1"), pair("a", "2"))
		expect.OK(f, f.db.Close())
		db := access.Engine(testdb.Open(f, store.Options{FS: f.disk, Clock: f.clock, ReadOnly: true}))
		f.db = db
		f.topic = db.Log().Topics()[0]

		changes := f.disk.Count(disktest.Changes, "")
		f.advance(48 * time.Hour)
		c := db.Cleaner()
		_, eraseErr := db.Eraser().Erase(f.Context(), f.topic, erasure.Request{Keys: [][]byte{[]byte("a")}})
		for _, err := range []error{c.Compact(f.Context(), f.topic), c.Trim(f.Context(), f.topic, nil), eraseErr} {
			if !errors.Is(err, errs.ReadOnly) {
				t.Errorf("got %v, want %v", err, errs.ReadOnly)
			}
		}
		if p := c.Stats(f.topic); p.Err != nil || p.DirtyOffsets != 2 || f.disk.Count(disktest.Changes, "") != changes {
			t.Errorf("the disk was changed, or the progress is wrong: %+v", p)
		}
	})
}

func TestADeletedValueGoesWellBeforeItsTombstone(t *testing.T) {
	inBackground(t, log.Config{Compact: true}, func(f *fixture) {
		for _, key := range []string{"a", "b", "c", "d", "e", "f"} {
			f.append(0, pair(key, "1"))
		}
		f.advance(time.Hour)
		f.append(0, log.Entry{Key: []byte("a")}) // too little for the dirty ratio
		for _, step := range []struct {
			wait    time.Duration
			records int
		}{{11 * time.Hour, 7}, {2 * time.Hour, 6}, {10 * time.Hour, 6}, {2 * time.Hour, 5}} {
			f.advance(step.wait)
			if got := len(f.read(0)); got != step.records {
				t.Fatalf("%d records are left, want %d", got, step.records)
			}
		}
	})
}
