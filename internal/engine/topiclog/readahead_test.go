package topiclog

import (
	"math"
	"math/rand/v2"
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
	r.prefetched.await()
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

func TestAReaderDoesItsOwnPrefetchWhileTheWorkersAreBusy(t *testing.T) {
	topic := declare(t, newLog(t), "t", log.Config{})
	appendBatches(t, topic, 30)
	queue := &topic.log.prefetches
	queue.workers = math.MaxInt // as if all were waiting for the disk
	r, err := topic.NewReader(0, 0)
	expect.OK(t, err)
	for offset := range int64(30) {
		record, err := r.Next(30)
		expect.OK(t, err)
		expect.Equal(t, record.Offset, offset)
	}
	expect.Equal(t, len(queue.waiting), 1, "the prefetches that are left in the queue")
}

// Tiny records take many windows for each batch, and the commits' runs end inside windows.
func TestPrefetchedPartitionsMergeInOrder(t *testing.T) {
	for _, partitions := range []int{2, 300} {
		topic := declare(t, newLog(t), "t", log.Config{Partitions: partitions})
		random := rand.New(rand.NewPCG(7, 8))
		const records, perCommit = 60_000, 1500
		for n := 0; n < records; n += perCommit {
			appendNumbered(t, topic, random, n, n+perCommit, n/perCommit%2*200)
		}
		_, err := topic.Rewrite(t.Context(), Rewrite{To: wholeOf(topic)[0].To})
		expect.OK(t, err)
		n := 0
		var last log.Seq
		for r, err := range Read(t.Context(), wholeOf(topic)) {
			expect.OK(t, err)
			if numberOf(t, r) != n || r.Seq.Index != uint64(n%perCommit) || r.Seq.Compare(last) <= 0 {
				t.Fatalf("record %d came in place %d, with the Seq %+v after %+v", numberOf(t, r), n, r.Seq, last)
			}
			last = r.Seq
			n++
		}
		expect.Equal(t, n, records)
	}
}
