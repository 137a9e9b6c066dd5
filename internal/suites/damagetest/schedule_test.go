package damagetest

import (
	"bytes"
	"errors"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/streambedtest"
)

var scheduledAt = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// scheduleValues has them appended to the topic "later" a minute from now, each with itself as its id.
func scheduleValues(t *testing.T, db *streambed.DB, values ...string) {
	t.Helper()
	expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) (err error) {
		for _, v := range values {
			m := streambed.Message[[]byte, []byte]{Value: []byte(v)}
			err = errors.Join(err, testdb.RawTopic{Name: "later"}.Schedule(tx, v[:1], scheduledAt.Add(time.Minute), m))
		}
		return err
	}))
}

func scheduledFor(t *testing.T, db *streambed.DB) streambed.ScheduleStats {
	t.Helper()
	topic, err := access.Engine(db).Log().Topic("later")
	expect.OK(t, err)
	return streambed.ScheduleStats(access.Engine(db).Scheduler().Stats(topic))
}

// TestDamageToEachKeyOfASchedule changes or removes one key. Verify must find that, and Salvage must save the rest.
func TestDamageToEachKeyOfASchedule(t *testing.T) {
	// The keys are the count, three places in the queue, and the messages.
	for i, saved := range []string{"a b c", "a b c", "a b c", "a b c", "b c", "a c", "a b"} {
		for _, removes := range []bool{false, true} {
			disk := disktest.New()
			clock := streambedtest.NewClock(scheduledAt)
			opts := store.Options{FS: disk, Clock: clock, MemtableBytes: 256 << 10}
			db := testdb.Open(t, opts)
			scheduleValues(t, db, "a", "b", "c")
			spoilScheduleKey(t, db, i, removes)
			expect.Error(t, db.Verify(t.Context()), streambed.ErrCorrupt, "topic later", "scheduled message")
			expect.OK(t, db.Close())

			report, err := engine.Salvage(t.Context(), testdb.Dir, "/saved", opts)
			expect.OK(t, err)
			expect.Equal(t, report.ScheduledSuspect, !removes && saved != "a b c")
			db, err = testdb.Try(t, "/saved", opts)
			expect.OK(t, err)
			expect.OK(t, db.Verify(t.Context()))
			clock.Advance(time.Minute)
			testdb.ExpectValues(t, db, "later", saved)
			expect.OK(t, db.Close())
		}
	}
}

func spoilScheduleKey(t *testing.T, db *streambed.DB, index int, removes bool) {
	var keys, values [][]byte
	expect.OK(t, store.ScanPrefix(access.Engine(db).Store(), keyspace.Schedules.Key(), func(key, value []byte) error {
		keys = append(keys, bytes.Clone(key))
		values = append(values, bytes.Clone(value))
		return nil
	}))
	commitRaw(t, db, func(w *store.Writer) {
		if removes {
			w.Delete(keys[index])
		} else {
			values[index][0] ^= 4
			w.Set(keys[index], values[index])
		}
	})
}

func TestADamagedScheduledMessageHoldsUpNoOther(t *testing.T) {
	clock := streambedtest.NewClock(scheduledAt)
	db := testdb.Healthy(t, store.Options{Memory: true, Clock: clock})
	scheduleValues(t, db, "a", "b", "c")
	spoilScheduleKey(t, db, 5, false)
	clock.Advance(time.Minute)
	testdb.ExpectValues(t, db, "later", "a c")
	stats := scheduledFor(t, db)
	expect.Equal(t, stats.Blocked, 1)
	expect.Error(t, stats.Err, streambed.ErrCorrupt, `"b"`)
}

func TestScheduledMessagesWaitOutAFullDisk(t *testing.T) {
	clock := streambedtest.NewClock(scheduledAt)
	d := newSmallDisk(t, 1, smallDiskBytes, store.Options{Clock: clock, NoCleaning: true})
	large := "a" + string(testdb.Noise(1, 512<<10))
	scheduleValues(t, d.db, large, "b")
	d.fillUp()
	clock.Advance(time.Hour)
	stats := scheduledFor(t, d.db)
	expect.Equal(t, []any{stats.Waiting, stats.Overdue}, []any{int64(2), 59 * time.Minute})
	expect.Error(t, stats.Err, syscall.ENOSPC)

	expect.OK(t, d.deleteTopic())
	clock.Advance(time.Minute)
	testdb.ExpectValues(t, d.db, "later", strings.Join([]string{large, "b"}, " "))
	expect.Equal(t, scheduledFor(t, d.db), streambed.ScheduleStats{})
}
