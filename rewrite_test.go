package streambed_test

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/streambedtest"
)

func TestNilAndEmptyStayDistinctThroughARewrite(t *testing.T) {
	when := time.UnixMilli(1).UTC()
	headers := []streambed.Header{{}, {Key: "h"}, {Key: "h", Value: []byte{}}}
	kept := []stringMessage{
		{NoKey: true, Tombstone: true, Time: when},
		{NoKey: true, Time: when, Headers: headers},
		{Key: "", Value: "", Time: when},
		{Key: "empty", Value: "", Time: when, Headers: headers},
		{Key: "deleted", Tombstone: true, Time: when, Headers: headers},
	}
	for _, c := range compressions {
		ctx := t.Context()
		db := streambedtest.Open(t)
		topic := stringTopic{Name: "t"}
		expect.OK(t, db.CreateTopic(ctx, "t", streambed.TopicConfig{Compression: c}))
		// The records that are superseded share a batch with the rest, so it is written again.
		testdb.Write(t, db, topic, append([]stringMessage{{Key: "", Value: "old"}, {Key: "empty", Value: "old"}}, kept...)...)
		expect.OK(t, db.ConfigureTopic(ctx, "t", func(c *streambed.TopicConfig) { c.Compact = true }))
		expect.OK(t, db.Compact(ctx, "t"))
		var got []stringMessage
		for r, err := range topic.Scan(ctx, db, streambed.Position{}) {
			expect.OK(t, err)
			got = append(got, r.Message)
		}
		if !reflect.DeepEqual(got, kept) {
			t.Errorf("%s: got %+v\nwant %+v", c, got, kept)
		}
	}
}

func TestARecordFromTheFarFutureDoesNotHoldUpCleaning(t *testing.T) {
	for name, test := range map[string]struct {
		config streambed.TopicConfig
		left   []int64
	}{
		"retention":  {streambed.TopicConfig{RetainFor: time.Hour}, []int64{3}},
		"compaction": {streambed.TopicConfig{Compact: true, MinCompactionLag: time.Hour, RetainTombstonesFor: time.Hour}, []int64{1, 3}},
	} {
		clock := streambedtest.NewClock(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))
		db := streambedtest.Open(t, streambedtest.WithClock(clock))
		topic := stringTopic{Name: "t", Config: test.config}
		future := time.Date(2099, 1, 1, 0, 0, 0, 0, time.UTC)
		testdb.Write(t, db, topic,
			stringMessage{Key: "a", Time: future}, stringMessage{Key: "a"}, stringMessage{Key: "b", Tombstone: true, Time: future})
		wantLeft := func(after time.Duration, want ...int64) {
			clock.Advance(after)
			expect.OK(t, db.Compact(t.Context(), "t"))
			if records, err := testdb.ScanRaw(db, "t", 0); err != nil || !slices.Equal(offsetsOf(records), want) {
				t.Errorf("%s left the offsets %v, %v; want %v", name, offsetsOf(records), err, want)
			}
		}
		wantLeft(time.Hour-time.Second, 0, 1, 2)
		testdb.Write(t, db, topic, stringMessage{Key: "c"})
		wantLeft(time.Second, test.left...)
	}
}
