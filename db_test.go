package streambed_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
)

func everyCall(db *streambed.DB) map[string]func() error {
	ctx := context.Background()
	return map[string]func() error{
		"Sync":          db.Sync,
		"CreateTopic":   func() error { return db.CreateTopic(ctx, "u", streambed.TopicConfig{}) },
		"DeleteTopic":   func() error { return db.DeleteTopic(ctx, "u") },
		"Topics":        func() error { _, err := db.Topics(); return err },
		"DescribeTopic": func() error { _, err := db.DescribeTopic("t"); return err },
		"Scan":          func() error { _, err := testdb.ScanRaw(db, "t", 0); return err },
		"ConfigureTopic": func() error {
			return db.ConfigureTopic(ctx, "t", func(c *streambed.TopicConfig) { c.MinCompactionLag++ })
		},
	}
}

func TestCallsWithoutAnOpenDatabase(t *testing.T) {
	closed := testdb.On(t, disktest.New())
	expect.OK(t, errors.Join(testdb.WriteRaw(closed, "t", testdb.Value("a")), closed.Close(), closed.Close()))
	for db, want := range map[*streambed.DB]error{
		closed: streambed.ErrClosed, nil: streambed.ErrInvalid, new(streambed.DB): streambed.ErrInvalid,
	} {
		for name, call := range everyCall(db) {
			if err := call(); !errors.Is(err, want) {
				t.Errorf("%s returned %v, want %v", name, err, want)
			}
		}
	}
	expect.Error(t, (*streambed.DB)(nil).Close(), streambed.ErrInvalid)
}

func TestCloseRacesWithCalls(t *testing.T) {
	for round := range 8 {
		disk := disktest.New()
		db := testdb.On(t, disk)
		expect.OK(t, db.CreateTopic(t.Context(), "t", streambed.TopicConfig{}))
		var acked atomic.Int64
		calls := everyCall(db)
		calls["write"] = func() error {
			err := testdb.WriteRaw(db, "t", testdb.Value("a"))
			if err == nil {
				acked.Add(1)
			}
			return err
		}
		var warm, done sync.WaitGroup
		for name, call := range calls {
			warm.Add(1)
			done.Go(func() {
				for i := range round + 200 {
					if i == round {
						warm.Done()
					}
					err := call()
					if err != nil && !errors.Is(err, streambed.ErrClosed) &&
						!errors.Is(err, streambed.ErrTopicExists) && !errors.Is(err, streambed.ErrNotFound) {
						t.Errorf("%s: %v", name, err)
					}
				}
			})
		}
		warm.Wait()
		for range 2 {
			done.Go(func() {
				if err := db.Close(); err != nil {
					t.Error(err)
				}
			})
		}
		done.Wait()
		if records, err := testdb.ScanRaw(testdb.On(t, disk), "t", 0); err != nil || int64(len(records)) != acked.Load() {
			t.Errorf("%d records came back (%v), want %d", len(records), err, acked.Load())
		}
	}
}

func TestNothingShowsBeforeItsSync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := disktest.New()
		db := testdb.On(t, disk)
		expect.OK(t, testdb.WriteRaw(db, "t", testdb.Value("old")))
		before, err := db.DescribeTopic("t")
		expect.OK(t, err)

		hold := disk.HoldSyncs()
		defer hold.Release()
		results := make(chan error, 3)
		go func() { results <- testdb.WriteRaw(db, "t", testdb.Value("new")) }()
		go func() { results <- db.CreateTopic(t.Context(), "u", streambed.TopicConfig{}) }()
		go func() {
			results <- db.ConfigureTopic(t.Context(), "t", func(c *streambed.TopicConfig) { c.Partitions = 2 })
		}()
		synctest.Wait()
		testdb.ExpectValues(t, db, "t", "old")
		topics, err := db.Topics()
		expect.OK(t, err)
		if len(results) > 0 || len(topics) != 1 || topics[0].Config != before.Config ||
			topics[0].Partitions[0] != before.Partitions[0] {
			t.Errorf("before the sync, %d calls have returned and the topics are %+v", len(results), topics)
		}
		hold.Release()
		expect.OK(t, errors.Join(<-results, <-results, <-results))
		testdb.ExpectValues(t, db, "t", "old new")
		testdb.ExpectValues(t, db, "u", "")
	})
}

func TestAFailedSyncShowsNothingAndLeavesReadsWorking(t *testing.T) {
	disk := disktest.New()
	db := testdb.On(t, disk)
	expect.OK(t, testdb.WriteRaw(db, "t", testdb.Value("kept")))
	disk.Inject(disktest.Fault{Ops: disktest.Sync, Once: true, Err: syscall.EIO})
	for range 2 {
		expect.Error(t, testdb.WriteRaw(db, "t", testdb.Value("lost")), syscall.EIO, "opened again")
		testdb.ExpectValues(t, db, "t", "kept")
	}
	expect.Error(t, db.Close(), syscall.EIO)
	testdb.ExpectValues(t, testdb.On(t, disk.Crash(0, 0)), "t", "kept")
}

// A bubble fails if a goroutine outlives it, or if a channel or WaitGroup comes
// from another bubble, as one in a pool might.
func TestDatabasesLiveAndEndInsideBubbles(t *testing.T) {
	large := strings.Repeat("streambed", 30_000)
	for _, open := range []func() (*streambed.DB, error){
		func() (*streambed.DB, error) { return streambed.OpenMemory(nil) },
		func() (*streambed.DB, error) { return streambed.Open(t.TempDir(), nil) },
		func() (*streambed.DB, error) {
			return streambed.Open(t.TempDir(), &streambed.Options{Durability: streambed.Buffered})
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			db, err := open()
			expect.OK(t, err)
			for _, compression := range compressions {
				expect.OK(t, db.CreateTopic(t.Context(), "t", streambed.TopicConfig{Compression: compression}))
				expect.OK(t, testdb.WriteRaw(db, "t", testdb.Value(large)))
				<-time.After(time.Hour)
				testdb.ExpectValues(t, db, "t", large)
				expect.OK(t, db.DeleteTopic(t.Context(), "t"))
			}
			expect.OK(t, db.Close())
		})
	}
}
