package topiclog

import (
	"context"
	"encoding/binary"
	"iter"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/streambed/streambed/internal/ground/batch"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/log"
)

// appendNumbered commits records that carry their numbers, each in a random partition.
func appendNumbered(t *testing.T, topic *Topic, random *rand.Rand, from, to, size int) {
	t.Helper()
	a := topic.NewAppend()
	for n := from; n < to; n++ {
		value := binary.BigEndian.AppendUint64(nil, uint64(n))
		headers := []log.Header{{Key: "again", Value: value}}
		a.Add(random.IntN(topic.Partitions()), &log.Entry{Value: append(value, make([]byte, size)...), Headers: headers})
	}
	a.Seal()
	expect.OK(t, topic.log.store.Commit(t.Context(), a))
}

func wholeOf(topic *Topic) (ranges []Range) {
	for partition, bounds := range topic.log.AllBounds(topic)[0] {
		ranges = append(ranges, Range{Topic: topic, Partition: partition, From: bounds.Start, To: bounds.End})
	}
	return ranges
}

func numberOf(t *testing.T, r *log.Record) int {
	t.Helper()
	if len(r.Headers) != 1 || !slices.Equal(r.Headers[0].Value, r.Value[:8]) {
		t.Fatalf("the record at offset %d has another's headers", r.Offset)
	}
	return int(binary.BigEndian.Uint64(r.Value))
}

func heapBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestAMergeOfFullBatchesHoldsFewOfThem(t *testing.T) {
	const partitions, records, size = 2000, 120_000, 1000 // 120 MB, in a batch for each partition
	topic := declare(t, newLog(t), "t", log.Config{Partitions: partitions})
	appendNumbered(t, topic, rand.New(rand.NewPCG(1, 2)), 0, records, size)
	for direction, read := range map[int]func(context.Context, []Range) iter.Seq2[*log.Record, error]{1: Read, -1: ReadBackward} {
		before := heapBytes()
		count := 0
		for r, err := range read(t.Context(), wholeOf(topic)) {
			expect.OK(t, err)
			if want := min(direction, 0) + direction*count; numberOf(t, r) != (want+records)%records {
				t.Fatalf("record %d came in place %d", numberOf(t, r), count)
			}
			count++
			if count%(records/3) == 1 {
				if held := heapBytes() - before; held > 48<<20 {
					t.Fatalf("after %d records the merge holds %d MiB", count, held>>20)
				}
			}
		}
		expect.Equal(t, count, records)
	}
}

// stingy has a reader give up what it holds after every record.
type stingy struct {
	log.Reader
	random *rand.Rand
}

func (s stingy) Pass() {
	s.Reader.Pass()
	s.Shrink(s.random.IntN(3000))
}

func TestAReaderThatShrinksLosesNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	topic := declare(t, newLog(t), "t", log.Config{Partitions: 3})
	var want []int
	for n := 0; n < 3000; n += 100 {
		appendNumbered(t, topic, random, n, n+100, []int{0, 50, 4000}[random.IntN(3)])
	}
	kept := func(n int) bool { return n%7 != 0 && n/200 != 5 }
	for _, r := range wholeOf(topic) {
		keep := func(r *log.Record) bool { return kept(numberOf(t, r)) }
		_, err := topic.Rewrite(t.Context(), Rewrite{Partition: r.Partition, To: r.To, Keep: keep})
		expect.OK(t, err)
	}
	for n := range 3000 {
		if kept(n) {
			want = append(want, n)
		}
	}

	forward := log.Cursor[stingy]{}
	backward := log.Cursor[stingy]{Backward: true}
	for _, r := range wholeOf(topic) {
		reader, err := r.Reader()
		expect.OK(t, err)
		forward.Add(stingy{reader, random})
		backward.Add(stingy{newBackwardReader(reader.partition, r), random})
	}
	for _, cursor := range []*log.Cursor[stingy]{&forward, &backward} {
		var got []int
		for r, err := range cursor.All(t.Context()) {
			expect.OK(t, err)
			got = append(got, numberOf(t, r))
		}
		expect.Equal(t, got, want)
		slices.Reverse(want)
	}
}

func TestTheAppendsOfOneCommitFollowOneAnother(t *testing.T) {
	l := newLog(t)
	a := declare(t, l, "a", log.Config{})
	b := declare(t, l, "b", log.Config{})
	expect.OK(t, l.store.Commit(t.Context(), keyless(b, 2), keyless(a, 1), keyless(b, 1)))
	var got []string
	for r, err := range Read(t.Context(), append(wholeOf(a), wholeOf(b)...)) {
		expect.OK(t, err)
		expect.Equal(t, r.Seq.Index, uint64(len(got)))
		got = append(got, r.Topic)
	}
	expect.Equal(t, got, []string{"b", "b", "a", "b"})
}

func TestReadingBackwardEndsAtATrimAndShowsNothingThatWasRemoved(t *testing.T) {
	topic := declare(t, newLog(t), "t", log.Config{})
	appendNumbered(t, topic, rand.New(rand.NewPCG(5, 6)), 0, 20, 0)
	var got []int
	for r, err := range ReadBackward(t.Context(), wholeOf(topic)) {
		expect.OK(t, err)
		got = append(got, numberOf(t, r))
		if r.Offset == 16 {
			_, err := topic.Trim(t.Context(), 0, 12, nil)
			expect.OK(t, err)
			_, err = topic.Rewrite(t.Context(), Rewrite{To: 20, Keep: func(r *log.Record) bool { return r.Offset != 15 }})
			expect.OK(t, err)
		}
	}
	expect.Equal(t, got, []int{19, 18, 17, 16, 14, 13, 12})
}

func TestRepackedBatchesOfManyPartitionsFitInACursorTogether(t *testing.T) {
	for partitions, want := range map[int]int{8: 2, 1024: 7} {
		topic := declare(t, newLog(t), "t", log.Config{Partitions: partitions})
		for range 100 {
			a := topic.NewAppend()
			a.Add(0, &log.Entry{Value: make([]byte, 1000)})
			a.Seal()
			expect.OK(t, topic.log.store.Commit(t.Context(), a))
		}
		_, err := topic.Rewrite(t.Context(), Rewrite{To: 100})
		expect.OK(t, err)
		batches := 0
		expect.OK(t, topic.Batches(0, 0, 100, func(batch.Batch) bool {
			batches++
			return true
		}))
		expect.Equal(t, batches, want)
	}
}
