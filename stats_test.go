package streambed_test

import (
	"bytes"
	"log/slog"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
)

func TestStats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := disktest.New()
		db := testdb.On(t, disk)
		expect.OK(t, db.CreateTopic(t.Context(), "t", streambed.TopicConfig{Compact: true}))
		expect.OK(t, write(db, "t", value("a"), value("b")))
		expect.OK(t, db.ResetGroup(t.Context(), "readers", "t", streambed.AtOffset(1)))

		hold := disk.HoldSyncs()
		time.AfterFunc(time.Second, hold.Release)
		expect.OK(t, write(db, "t", value("c")))

		stats, err := db.Stats()
		expect.OK(t, err)
		topic := stats.Topics[0]
		latency := stats.CommitLatency
		if stats.Commits != 4 || stats.DiskBytes <= 0 || stats.Err != nil || stats.Groups[0].Lag() != 2 ||
			topic.Partitions[0].End != 3 || topic.Cleaner.DirtyOffsets != 3 ||
			latency != (streambed.Latency{Mean: time.Second / 4, P99: time.Second, Max: time.Second}) {
			t.Errorf("before compaction: %+v", stats)
		}

		expect.OK(t, db.Compact(t.Context(), "t"))
		stats, err = db.Stats()
		expect.OK(t, err)
		if c := stats.Topics[0].Cleaner; c.DirtyOffsets != 0 || c.RemovedRecords != 2 || c.LastRun.IsZero() {
			t.Errorf("after compaction: %+v", c)
		}
		expect.OK(t, db.Close())
		_, err = db.Stats()
		expect.Error(t, err, streambed.ErrClosed)
	})
}

func TestAFaultIsLoggedAndShownInStats(t *testing.T) {
	var logged bytes.Buffer
	disk := disktest.New()
	e, err := engine.Open("/db", store.Options{FS: disk, Logger: slog.New(slog.NewTextHandler(&logged, nil))})
	expect.OK(t, err)
	db := (*streambed.DB)(e)
	disk.Inject(disktest.Fault{Ops: disktest.Changes, Err: syscall.ENOSPC})
	expect.Error(t, write(db, "t", value("a")), syscall.ENOSPC)

	stats, err := db.Stats()
	expect.OK(t, err)
	expect.Error(t, stats.Err, syscall.ENOSPC)
	expect.Error(t, db.Close(), syscall.ENOSPC)
	if !strings.Contains(logged.String(), `level=ERROR msg="storage failed"`) {
		t.Errorf("the log has: %s", &logged)
	}
}

func TestStatsSurviveADamagedBatch(t *testing.T) {
	db := testdb.On(t, disktest.New())
	expect.OK(t, write(db, "t", value("a"), value("b")))
	expect.OK(t, db.ResetGroup(t.Context(), "readers", "t", streambed.Earliest()))
	s := access.Engine(db).Store()
	expect.OK(t, store.ScanPrefix(s, keyspace.Batches.Key(), func(key, _ []byte) error {
		return s.Commit(t.Context(), store.Funcs{OnApply: func(w *store.Writer) { w.Set(key, []byte("damaged")) }})
	}))
	stats, err := db.Stats()
	expect.OK(t, err)
	if lag := stats.Groups[0].Lag(); lag != 2 {
		t.Errorf("the lag is %d, want 2", lag)
	}
}
