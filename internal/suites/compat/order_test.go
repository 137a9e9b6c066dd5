package compat_test

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/suites/testdb"
)

// Format 1 stored no order within a commit, so its records get one that must never change.
func TestTheRecordsOfFormat1KeepTheirSeqs(t *testing.T) {
	dir := t.TempDir()
	copyDatabase(t, dir, filepath.Join(fixtures, "format1", databaseDir))
	db := open(t, dir, copiedAt, true)
	before := db.inOrder(streambed.Seq{})
	stored := 0
	topics, err := db.Topics()
	expect.OK(t, err)
	for _, topic := range topics {
		records, err := testdb.Collect(testdb.RawTopic{Name: topic.Name}.ScanAll(t.Context(), db.DB))
		expect.OK(t, err)
		stored += len(records)
	}
	expect.Equal(t, len(before), stored)
	expect.OK(t, db.Close())

	db = open(t, dir, copiedAt, false)
	testdb.Write(t, db.DB, streambed.Topic[string, string]{Name: "new"}, streambed.Message[string, string]{Value: "last"})
	for _, topic := range topics {
		expect.OK(t, db.Compact(t.Context(), topic.Name)) // which writes small batches anew, as one
	}
	expect.OK(t, db.Close())

	db = open(t, dir, copiedAt.Add(time.Second), true)
	expect.OK(t, db.Verify(t.Context()))
	after := db.inOrder(streambed.Seq{})
	left := slices.DeleteFunc(slices.Clone(before), func(p place) bool { return !slices.Contains(after, p) })
	if len(left) < len(before)/2 {
		t.Fatalf("only %d of %d records are where they were", len(left), len(before))
	}
	expect.Equal(t, after[:len(after)-1], left)
	expect.Equal(t, after[len(after)-1].topic, "new")
	for i, p := range after {
		expect.Equal(t, append([]place{}, db.inOrder(p.seq)...), after[i+1:])
	}
}

func TestASeqOfFormat1IsKnownOnlyToItsOwnDatabase(t *testing.T) {
	var dirs [2]string
	for i, fixture := range []string{"format1", "format1-kafka"} {
		dirs[i] = t.TempDir()
		copyDatabase(t, dirs[i], filepath.Join(fixtures, fixture, databaseDir))
	}
	other := open(t, dirs[1], copiedAt, true).inOrder(streambed.Seq{})[0].seq
	var latest streambed.Seq
	var want []place
	for _, readOnly := range []bool{true, false, true} {
		db := open(t, dirs[0], copiedAt, readOnly)
		_, err := testdb.Collect(db.ReadAll(t.Context(), other))
		expect.Error(t, err, streambed.ErrConflict)
		if latest.IsZero() {
			latest, err = db.LatestSeq()
			expect.OK(t, err)
		}
		if !readOnly {
			testdb.Write(t, db.DB, streambed.Topic[string, string]{Name: "new"}, streambed.Message[string, string]{})
			all := db.inOrder(streambed.Seq{})
			want = all[len(all)-1:]
		}
		expect.Equal(t, db.inOrder(latest), want)
		expect.OK(t, db.Close())
	}
}

type place struct {
	topic    string
	position streambed.Position
	seq      streambed.Seq
}

// inOrder returns the places of the records that are left after a Seq.
func (db database) inOrder(after streambed.Seq) (places []place) {
	for r, err := range db.ReadAll(db.t.Context(), after) {
		if err != nil {
			expect.Error(db.t, err, streambed.ErrTrimmed)
			continue
		}
		expect.Equal(db.t, r.Seq.Compare(after), 1)
		after = r.Seq
		places = append(places, place{r.Topic, r.Position, r.Seq})
	}
	return places
}
