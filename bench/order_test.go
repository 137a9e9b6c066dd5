package bench_test

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
)

// BenchmarkReadAll reads the same interleaved records in the one order from 8, 1,000 and 10,000
// partitions, whose batches have been repacked. It reports the time as a multiple of that for 8,
// and the heap that the loop holds halfway through.
func BenchmarkReadAll(b *testing.B) {
	w := standard()
	times := 2
	counts := []int{partitions, 1000, 10_000}
	if testing.Short() {
		times = 1
		counts = counts[:2]
	}
	db := open(b, b.TempDir())
	for _, count := range counts {
		topic := streambed.Topic[string, string]{Name: fmt.Sprint("events-", count), Config: streambed.TopicConfig{Partitions: count}}
		w.loadInto(b, db, topic, times)
		expect.OK(b, db.Compact(b.Context(), topic.Name))
	}
	took := map[int]time.Duration{}
	for range b.N {
		for _, count := range counts {
			began := time.Now()
			held := readInOrder(b, db, fmt.Sprint("events-", count), w, times)
			took[count] += time.Since(began)
			b.ReportMetric(float64(held)/(1<<20), fmt.Sprint("MiB-", count))
		}
	}
	b.ReportMetric(float64(b.N*times*w.len())/took[partitions].Seconds(), "records/s")
	for _, count := range counts[1:] {
		b.ReportMetric(float64(took[count])/float64(took[partitions]), fmt.Sprint("x-", count))
	}
}

func readInOrder(b *testing.B, db *streambed.DB, topic string, w workload, times int) (heldBytes int64) {
	before := liveHeapBytes()
	n := 0
	for r, err := range db.ReadAll(b.Context(), streambed.Seq{}, topic) {
		if err != nil || string(r.Value) != w.value(n%w.len()) {
			b.Fatalf("record %d of %s is not the one that was sent then: %v", n, topic, err)
		}
		n++
		if n == times*w.len()/2 {
			heldBytes = liveHeapBytes() - before
		}
	}
	expect.Equal(b, n, times*w.len())
	return heldBytes
}

func liveHeapBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
