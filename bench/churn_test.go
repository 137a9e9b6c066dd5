package bench_test

import (
	"runtime"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/producer"
	"github.com/streambed/streambed/streams"
)

// staysFlat runs ten equal stretches of work that deletes as much as it writes. The
// quickest of the last three may take at most twice as long as the quickest of the
// first three, and the live heap may grow by at most the store's own buffers.
func staysFlat(b *testing.B, stretch func(i int)) {
	const heapSlackBytes = 128 * mebibyte
	var times [10]time.Duration
	var heaps [10]uint64
	for i := range times {
		began := time.Now()
		stretch(i)
		times[i] = time.Since(began)
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		heaps[i] = stats.HeapAlloc
	}
	ratio := min(times[7], times[8], times[9]).Seconds() / min(times[0], times[1], times[2]).Seconds()
	grown := int64(heaps[9] - heaps[0])
	b.ReportMetric(ratio, "late/early")
	b.ReportMetric(float64(grown)/mebibyte, "heap-growth-MiB")
	// A short run's stretches are too brief to time.
	if ratio > 2 && !testing.Short() || grown > heapSlackBytes {
		b.Errorf("the stretches took %v, and left heaps of %v bytes", times, heaps)
	}
}

// BenchmarkQueue appends a record, trims the one before and reads the topic, 100,000
// times. It does not sync, which would hide the cost of the deletions.
func BenchmarkQueue(b *testing.B) {
	each := 10_000
	if testing.Short() {
		each = 200
	}
	queue := streambed.Topic[string, string]{Name: "queue", Config: streambed.TopicConfig{IndexKeys: true}}
	for range b.N {
		db, err := streambed.Open(b.TempDir(), &streambed.Options{Durability: streambed.Buffered})
		expect.OK(b, err)
		p, err := producer.New(db, queue, nil)
		expect.OK(b, err)
		staysFlat(b, func(int) {
			for range each {
				position, err := p.Send(b.Context(), "key", "value")
				expect.OK(b, err)
				expect.OK(b, db.Trim(b.Context(), queue.Name, position))
				for r, err := range queue.Scan(b.Context(), db, streambed.Position{}) {
					if err != nil || r.Position != position {
						b.Fatalf("read %+v and error %v, want only %+v", r.Position, err, position)
					}
				}
			}
		})
		expect.OK(b, db.Close())
	}
}

// BenchmarkWindowExpiry opens, stores and expires a million windows.
func BenchmarkWindowExpiry(b *testing.B) {
	const keys, retained = 1000, 20
	seconds := 100
	if testing.Short() {
		seconds = 3
	}
	ticks := streambed.Topic[int64, int64]{Name: "ticks"}
	t := streams.New("expiry")
	counts := streams.Window(streams.From(t, ticks).GroupByKey(), streams.Tumbling(time.Second, 0)).
		Count("counts", streams.RetainFor(retained*time.Second))
	for range b.N {
		db := open(b, b.TempDir())
		p, err := producer.New(db, ticks, nil)
		expect.OK(b, err)
		app, err := streams.Start(b.Context(), db, t, nil)
		expect.OK(b, err)
		staysFlat(b, func(stretch int) {
			for second := stretch * seconds; second < (stretch+1)*seconds; second++ {
				for key := range int64(keys) {
					_, err := p.Enqueue(b.Context(), streambed.Message[int64, int64]{Key: key, Time: time.Unix(int64(second), 0)})
					expect.OK(b, err)
				}
				expect.OK(b, p.Flush(b.Context()))
				expect.OK(b, app.CatchUp(b.Context())) // so that each window reaches the store before it expires
			}
		})
		rows := 0
		for _, err := range counts.All(app) {
			expect.OK(b, err)
			rows++
		}
		if want := keys * (retained + 1); rows != want {
			b.Fatalf("%d windows are left, want %d", rows, want)
		}
		expect.OK(b, db.Close())
	}
}
