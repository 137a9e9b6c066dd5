package topiclog

import (
	"slices"
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/log"
)

// appendBatches adds n records that each fill a batch.
func appendBatches(t *testing.T, topic *Topic, n int) {
	t.Helper()
	a := topic.NewAppend()
	for range n {
		a.Add(0, &log.Entry{Value: make([]byte, batchBytes)})
	}
	a.Seal()
	expect.OK(t, topic.log.store.Commit(t.Context(), a))
}

// prefetching returns a reader that has passed two records, and whose prefetch has ended.
func prefetching(t *testing.T, topic *Topic, end int64) *Reader {
	t.Helper()
	r, err := topic.NewReader(0, 0)
	expect.OK(t, err)
	for range 2 {
		_, err := r.Next(end)
		expect.OK(t, err)
	}
	if r.prefetched == nil {
		t.Fatal("nothing is prefetched")
	}
	r.prefetched <- <-r.prefetched
	return r
}

func wantOffsets(t *testing.T, r *Reader, end int64, want ...int64) {
	t.Helper()
	var got []int64
	for {
		record, err := r.Next(end)
		expect.OK(t, err)
		if record == nil {
			break
		}
		got = append(got, record.Offset)
	}
	if !slices.Equal(got, want) {
		t.Errorf("read the offsets %v, want %v", got, want)
	}
}

func TestAPrefetchDoesNotOutliveARemoval(t *testing.T) {
	topic := declare(t, newLog(t), "t", log.Config{})
	appendBatches(t, topic, 12)
	r := prefetching(t, topic, 12)
	_, err := topic.Rewrite(t.Context(), Rewrite{To: 12, Keep: func(r *log.Record) bool { return r.Offset != 3 }})
	expect.OK(t, err)
	wantOffsets(t, r, 12, 2, 4, 5, 6, 7, 8, 9, 10, 11)
}

func TestAnEmptyPrefetchHidesNoLaterRecord(t *testing.T) {
	topic := declare(t, newLog(t), "t", log.Config{})
	appendBatches(t, topic, 4)
	_, err := topic.Rewrite(t.Context(), Rewrite{To: 4, Keep: func(r *log.Record) bool { return r.Offset < 2 }})
	expect.OK(t, err)
	r := prefetching(t, topic, 4)
	appendBatches(t, topic, 1)
	wantOffsets(t, r, 5, 4)
}
