package streambed_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/streambedtest"
)

func appendOne[K, V any](t *testing.T, db *streambed.DB, to streambed.Topic[K, V], key K, value V) error {
	return db.Update(t.Context(), func(tx *streambed.Tx) error { return to.Append(tx, key, value) })
}

func TestAWriterNeedsTheTopicsCodecs(t *testing.T) {
	db := streambedtest.Open(t)
	lists := streambed.Topic[int64, []int]{Name: "lists", Config: streambed.TopicConfig{IndexKeys: true}}
	expect.OK(t, appendOne(t, db, lists, 1, []int{1}))

	asJSON := lists
	asJSON.Value = codec.JSON[[]int]()
	expect.Error(t, appendOne(t, db, asJSON, 1, []int{2}), streambed.ErrInvalid, "values", "stored as msgpack", "declared as json")

	narrow := streambed.Topic[int32, []int]{Name: lists.Name}
	_, _, err := narrow.Latest(t.Context(), db, 1)
	for _, err := range []error{err, appendOne(t, db, narrow, 1, nil), narrow.Erase(t.Context(), db, 1)} {
		expect.Error(t, err, streambed.ErrInvalid, "keys", "stored as int64, but is declared as int32")
	}

	expect.OK(t, appendOne(t, db, testdb.RawTopic{Name: lists.Name}, []byte{7: 1}, []byte("\x91\x03")))
	latest, _, err := lists.Latest(t.Context(), db, 1)
	if err != nil || latest.Offset != 1 || fmt.Sprint(latest.Value) != "[3]" {
		t.Errorf("got %+v and %v, want what was written as raw bytes, at offset 1", latest, err)
	}
}

func TestARetentionWithoutItsUnitIsRefused(t *testing.T) {
	db := streambedtest.Open(t)
	week := streambed.Topic[string, string]{Name: "week"}
	expect.OK(t, appendOne(t, db, week, "k", "v"))
	week.Config.RetainFor = 7
	expect.Error(t, appendOne(t, db, week, "k", "w"), streambed.ErrInvalid, "RetainFor is 7ns", "time.Hour")
	testdb.ExpectValues(t, db, week.Name, "v")
}

func TestScanAll(t *testing.T) {
	db := streambedtest.Open(t)
	spread := streambed.Topic[string, string]{Name: "spread"}
	read := func(limit int) (values string, failure error) {
		for r, err := range spread.ScanAll(t.Context(), db) {
			values += r.Value
			failure = errors.Join(failure, err)
			if len(values) == limit {
				break
			}
		}
		return values, failure
	}
	_, err := read(9)
	expect.Error(t, err, streambed.ErrNotFound, "spread")

	spread.Config.Partitions = 4
	expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) error {
		for i, p := range []int{3, 0, 2, 0} {
			_, _ = spread.Write(tx, streambed.Message[string, string]{Value: fmt.Sprint(i), To: partition.At(p)})
		}
		return nil
	}))
	for limit, want := range map[int]string{9: "1320", 2: "13", 3: "132"} {
		if got, err := read(limit); got != want || err != nil {
			t.Errorf("up to %d records: got %q and %v, want %q", limit, got, err, want)
		}
	}
}
