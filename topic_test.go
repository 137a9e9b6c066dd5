package streambed_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/log"
)

var compressions = []streambed.Compression{
	streambed.Uncompressed, streambed.Snappy, streambed.LZ4, streambed.Zstd, streambed.Gzip,
}

func TestNilAndEmptyStayDistinctInEveryCompression(t *testing.T) {
	var stored []log.Entry
	var want []streambed.Message[[]byte, []byte]
	forms := [][]byte{nil, {}, []byte("x")}
	for _, key := range forms {
		for _, value := range forms {
			for _, headers := range [][]streambed.Header{nil, {{}, {Key: "h", Value: []byte{}}, {Key: "h", Value: []byte("v")}}} {
				when := int64(5-len(stored)) * 1000
				stored = append(stored, log.Entry{Key: key, Value: value, Headers: headers, Time: when})
				want = append(want, streambed.Message[[]byte, []byte]{
					Key: key, Value: value, NoKey: key == nil, Tombstone: value == nil,
					Headers: headers, Time: time.UnixMilli(when).UTC(),
				})
			}
		}
	}
	disk := disktest.New()
	db := testdb.On(t, disk)
	for _, c := range compressions {
		expect.OK(t, db.CreateTopic(t.Context(), string(c), config{Compression: c}))
		expect.OK(t, testdb.WriteRaw(db, string(c), stored...))
	}
	crashed := disk.Crash(0, 0)
	expect.OK(t, db.Close())
	for _, db := range []*streambed.DB{testdb.On(t, disk), testdb.On(t, crashed)} {
		for _, c := range compressions {
			records, err := testdb.ScanRaw(db, string(c), 0)
			expect.OK(t, err)
			if !slices.EqualFunc(records, want, func(r streambed.Record[[]byte, []byte], m streambed.Message[[]byte, []byte]) bool {
				return reflect.DeepEqual(r.Message, m)
			}) {
				t.Errorf("%s: got %+v\nwant %+v", c, records, want)
			}
		}
	}
}

func TestArrivalTimeReplacesTheWritersTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := testdb.On(t, disktest.New())
		expect.OK(t, db.CreateTopic(t.Context(), "t", config{ArrivalTime: true}))
		expect.OK(t, testdb.WriteRaw(db, "t", log.Entry{Time: 5}, log.Entry{Time: 1 << 44}))
		records, err := testdb.ScanRaw(db, "t", 0)
		if now := time.Now(); err != nil || len(records) != 2 || !records[0].Time.Equal(now) || !records[1].Time.Equal(now) {
			t.Errorf("got %+v (%v), want two records at %v", records, err, now)
		}
	})
}

func TestScanFromEveryOffset(t *testing.T) {
	db := testdb.On(t, disktest.New())
	text := func(offset int64) string { return fmt.Sprintf("%4000d", offset) }
	var end int64
	for _, size := range []int{1, 3, 40, 1, 1, 17} { // 17 records fill a batch
		var records []log.Entry
		for range size {
			records = append(records, testdb.Value(text(end)))
			end++
		}
		expect.OK(t, testdb.WriteRaw(db, "t", records...))
	}
	for from := range end + 2 {
		records, err := testdb.ScanRaw(db, "t", from)
		if err != nil || int64(len(records)) != max(end-from, 0) {
			t.Fatalf("from %d: %d records (%v)", from, len(records), err)
		}
		for i, r := range records {
			if want := from + int64(i); r.Offset != want || string(r.Value) != text(want) || r.Topic != "t" {
				t.Fatalf("from %d: record %d is wrong; its offset is %d", from, i, r.Offset)
			}
		}
	}
}

func TestScanMeetsChangesMadeInItsLoop(t *testing.T) {
	for name, c := range map[string]struct {
		change  func(db *streambed.DB, cancel func()) error
		records int
		err     error
	}{
		"append": {func(db *streambed.DB, _ func()) error { return testdb.WriteRaw(db, "t", testdb.Value("c")) }, 2, nil},
		"cancel": {func(_ *streambed.DB, cancel func()) error { cancel(); return nil }, 1, context.Canceled},
		"close":  {func(db *streambed.DB, _ func()) error { return db.Close() }, 1, streambed.ErrClosed},
		"recreate": {func(db *streambed.DB, _ func()) error {
			return errors.Join(db.DeleteTopic(t.Context(), "t"), testdb.WriteRaw(db, "t", testdb.Value("x"), testdb.Value("y")))
		}, 1, streambed.ErrNotFound},
	} {
		db := testdb.On(t, disktest.New())
		expect.OK(t, testdb.WriteRaw(db, "t", testdb.Value("a"), testdb.Value("b")))
		ctx, cancel := context.WithCancel(t.Context())
		var records int
		var last error
		for _, err := range (testdb.RawTopic{Name: "t"}).Scan(ctx, db, streambed.Position{}) {
			last = err
			if err == nil {
				records++
				expect.OK(t, c.change(db, cancel))
			}
		}
		cancel()
		if records != c.records || !errors.Is(last, c.err) {
			t.Errorf("%s: %d records and %v, want %d and %v", name, records, last, c.records, c.err)
		}
	}
}

func TestScanReportsBadPositionsAndGoesPastBadRecords(t *testing.T) {
	db := testdb.On(t, disktest.New())
	expect.OK(t, testdb.WriteRaw(db, "t", testdb.Value("bad"), testdb.Value("\x00\x00\x00\x07")))
	topic := streambed.Topic[string, int32]{Name: "t"}
	outcomes := func(from streambed.Position) (values []int32, failures []error) {
		for r, err := range topic.Scan(t.Context(), db, from) {
			values = append(values, r.Value)
			failures = append(failures, err)
		}
		return values, failures
	}
	for _, from := range []streambed.Position{{Partition: 1}, {Partition: -1}, {Offset: -1}} {
		_, failures := outcomes(from)
		expect.Error(t, errors.Join(failures...), streambed.ErrInvalid)
	}
	values, failures := outcomes(streambed.Position{})
	var bad *streambed.DecodeError
	if !slices.Equal(values, []int32{0, 7}) || !errors.As(failures[0], &bad) || string(bad.Value) != "bad" || failures[1] != nil {
		t.Errorf("got %v and %v, want a DecodeError and then 7", values, failures)
	}
	_, err := testdb.ScanRaw(db, "missing", 0)
	expect.Error(t, err, streambed.ErrNotFound)
}
