package streambed_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
)

func TestStats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := disktest.New()
		db := testdb.On(t, disk)
		expect.OK(t, db.CreateTopic(t.Context(), "t", streambed.TopicConfig{Compact: true}))
		expect.OK(t, testdb.WriteRaw(db, "t", testdb.Value("a"), testdb.Value("b")))
		expect.OK(t, db.ResetGroup(t.Context(), "readers", "t", streambed.AtOffset(1)))

		hold := disk.HoldSyncs()
		time.AfterFunc(time.Second, hold.Release)
		expect.OK(t, testdb.WriteRaw(db, "t", testdb.Value("c")))

		stats, err := db.Stats()
		expect.OK(t, err)
		topic := stats.Topics[0]
		latency := stats.CommitLatency
		if stats.Commits != 4 || stats.DiskBytes <= 0 || stats.Err != nil || stats.Groups[0].Lag() != 2 ||
			topic.Partitions[0].End != 3 || topic.Cleaner.DirtyOffsets != 3 ||
			latency != (streambed.Latency{Mean: time.Second / 4, P99: time.Second, Max: time.Second, Total: time.Second}) {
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
