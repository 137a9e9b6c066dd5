// Under the race detector a sync.Pool drops a quarter of its items, and each encoder that is made anew would count here.
//go:build !race

package streams_test

import (
	"math"
	"runtime"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

func TestSummariesDoNotAllocateForEachRecord(t *testing.T) {
	const records, most = 10_000, 0.5
	db, topology := streambedtest.Open(t), streams.New("app")
	numbers := topic[int64, int64]("numbers", 1)
	messages := make([]streambed.Message[int64, int64], records)
	for i := range messages {
		messages[i] = streambed.Message[int64, int64]{Key: int64(i % 5), Value: int64(i)}
	}
	send(t, db, numbers, messages...)
	g := streams.From(topology, numbers).GroupByKey()
	streams.Sum(g, "sum", func(n int64) int64 { return n })
	streams.Mean(g, "mean", func(n int64) float64 { return math.Sqrt(float64(n)) })
	streams.TopN(g, "top", 10, func(n int64) int64 { return n })
	streams.CountDistinct(g, "distinct", func(n int64) int64 { return n % 100 })

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	caughtUp(t, db, topology, nil)
	runtime.ReadMemStats(&after)
	expect.Equal(t, committed(t, db, "app", numbers.Name), records, "records processed")
	if each := float64(after.Mallocs-before.Mallocs) / records; each > most {
		t.Errorf("a record takes %.2f allocations, want at most %v", each, most)
	}
}
