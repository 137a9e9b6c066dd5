package contracttest

import (
	"context"
	"encoding/binary"
	"errors"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/streambedtest"
)

var ledger = stringTopic{Name: "ledger", Config: streambed.TopicConfig{IndexKeys: true}}

// appendAt appends to the ledger's key "k", if that is at the version.
func appendAt(ctx context.Context, db *streambed.DB, version streambed.Version, value string) error {
	return db.Update(ctx, func(tx *streambed.Tx) error {
		return errors.Join(ledger.Expect(tx, "k", version), ledger.Append(tx, "k", value))
	})
}

func historyError(t *testing.T, db *streambed.DB, topic stringTopic, key string, after streambed.Version) (last error) {
	for _, err := range topic.HistoryAfter(t.Context(), db, key, after) {
		last = err
	}
	return last
}

// commitEvents gives each event the key of its first letter.
func commitEvents(t *testing.T, db *streambed.DB, topic stringTopic, events ...string) {
	for _, event := range events {
		testdb.Write(t, db, topic, stringMessage{Key: event[:1], Value: event})
	}
}

func TestAHistoryAfterASnapshotIsWholeOrFails(t *testing.T) {
	ctx := t.Context()
	disk := disktest.New()
	db := testdb.On(t, disk)
	commitEvents(t, db, ledger, "a1", "b2", "a3", "c4", "a5", "d6", "c7")
	expect.OK(t, db.Trim(ctx, "ledger", streambed.Position{Offset: 4}))
	db = testdb.On(t, disk.Crash(0, 0))
	expect.OK(t, db.Verify(ctx))

	expect.Error(t, historyError(t, db, ledger, "a", 1), streambed.ErrTrimmed, "version 3", "snapshot")
	expect.Error(t, historyError(t, db, ledger, "a", 0), streambed.ErrTrimmed)
	expect.Error(t, historyError(t, db, ledger, "b", 0), streambed.ErrTrimmed)
	testdb.ExpectHistory(t, db, ledger, "a", 3, "a5")
	testdb.ExpectHistory(t, db, ledger, "b", 2, "")
	testdb.ExpectHistory(t, db, ledger, "c", 4, "c7")
	testdb.ExpectHistory(t, db, ledger, "d", 0, "d6")
	testdb.ExpectHistory(t, db, ledger, "e", 0, "")
	left := ""
	for r, err := range ledger.History(ctx, db, "a") {
		expect.OK(t, err)
		left += r.Value
	}
	if left != "a5" {
		t.Errorf("History gave %q, want what is left", left)
	}
}

func TestAKeyCarriesOnFromASnapshotThatCoversAllOfIt(t *testing.T) {
	ctx := t.Context()
	db := streambedtest.Open(t)
	commitEvents(t, db, ledger, "k1", "k2", "a3")
	expect.OK(t, db.Trim(ctx, "ledger", streambed.Position{Offset: 3}))
	expect.Error(t, appendAt(ctx, db, 1, "stale"), streambed.ErrConflict)
	expect.OK(t, appendAt(ctx, db, 2, "k4"))
	expect.Error(t, appendAt(ctx, db, 2, "second"), streambed.ErrConflict)
	testdb.ExpectHistory(t, db, ledger, "k", 2, "k4")

	// An erased key leaves nothing to carry on from.
	expect.OK(t, ledger.Erase(ctx, db, "a"))
	testdb.ExpectHistory(t, db, ledger, "a", 0, "")
	expect.Error(t, db.Update(ctx, func(tx *streambed.Tx) error {
		return errors.Join(ledger.Expect(tx, "a", 3), ledger.Append(tx, "a", "again"))
	}), streambed.ErrConflict)
}

func TestRetentionCutsNoHistoryInSilenceAndKeepsNothingOfKeysThatAreGone(t *testing.T) {
	clock := streambedtest.NewClock(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))
	ctx := t.Context()
	db := streambedtest.Open(t, streambedtest.WithClock(clock))
	topic := stringTopic{Name: "t", Config: streambed.TopicConfig{IndexKeys: true, RetainFor: 2 * time.Hour}}
	commitEvents(t, db, topic, "c1", "a2", "b3", "a4", "b5")
	clock.Advance(time.Hour)
	commitEvents(t, db, topic, "a6", "c7")
	clock.Advance(time.Hour)
	expect.OK(t, db.Compact(ctx, "t"))
	expect.Error(t, historyError(t, db, topic, "a", 2), streambed.ErrTrimmed)
	expect.Error(t, historyError(t, db, topic, "b", 3), streambed.ErrTrimmed, "retention")
	testdb.ExpectHistory(t, db, topic, "a", 4, "a6")
	testdb.ExpectHistory(t, db, topic, "b", 5, "")
	testdb.ExpectHistory(t, db, topic, "c", 1, "c7")

	clock.Advance(time.Hour)
	expect.OK(t, db.Compact(ctx, "t"))
	expect.OK(t, store.ScanPrefix(access.Engine(db).Store(), keyspace.KeyIndex.Key(), func(key, _ []byte) error {
		t.Errorf("the index still has %x", key)
		return nil
	}))
}

func TestAKeyThatReturnsAfterRetentionBeginsAnew(t *testing.T) {
	r := newRolesDB(t, streambed.TopicConfig{})
	r.topic.Config = streambed.TopicConfig{IndexKeys: true, RetainFor: 2 * time.Hour}
	commitEvents(t, r.db, r.topic, "a1", "a2", "a3")
	r.pass(time.Hour)
	commitEvents(t, r.db, r.topic, "b4")
	r.pass(time.Hour)
	commitEvents(t, r.db, r.topic, "a5")
	for range 2 {
		expect.Error(t, historyError(t, r.db, r.topic, "a", 1), streambed.ErrTrimmed, "version 3")
		testdb.ExpectHistory(t, r.db, r.topic, "a", 0, "a5")
		testdb.ExpectHistory(t, r.db, r.topic, "a", 3, "a5")
		testdb.ExpectHistory(t, r.db, r.topic, "b", 0, "b4")
		r.restart()
	}
}

func TestATrimOfFormat1CutsNoHistoryInSilence(t *testing.T) {
	ctx := t.Context()
	disk := disktest.New()
	db := testdb.On(t, disk)
	commitEvents(t, db, ledger, "a1", "a2", "a3")
	expect.OK(t, db.Trim(ctx, "ledger", streambed.Position{Offset: 2}))
	// Format 1 has no trim marks, and five numbers for a partition.
	s := access.Engine(db).Store()
	expect.OK(t, s.Commit(ctx, store.Funcs{OnApply: func(w *store.Writer) {
		expect.OK(t, store.ScanPrefix(s, keyspace.KeyIndex.Key(), func(key, value []byte) error {
			if len(value) > 0 {
				w.Delete(key)
			}
			return nil
		}))
		expect.OK(t, store.ScanPrefix(s, keyspace.Partitions.Key(), func(key, value []byte) error {
			var format1 []byte
			for value = value[1:]; len(format1) < 5*8; { // after a mark, format 2 has them as varints
				number, size := binary.Varint(value)
				format1 = binary.BigEndian.AppendUint64(format1, uint64(number))
				value = value[size:]
			}
			w.Set(key, format1)
			return nil
		}))
	}}))
	for range 2 {
		disk = disk.Crash(0, 0)
		db = testdb.On(t, disk)
		expect.Error(t, historyError(t, db, ledger, "a", 1), streambed.ErrTrimmed, "version 2")
		testdb.ExpectHistory(t, db, ledger, "a", 2, "a3")
		expect.OK(t, historyError(t, db, ledger, "n", 0)) // a new key
		commitEvents(t, db, ledger, "b")
	}
}
