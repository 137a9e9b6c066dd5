package bench_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/producer"
	"github.com/streambed/streambed/streams"
)

// BenchmarkLargeTable grows a table to ten times its application's cache, a tenth at a
// time, while old rows are read and rewritten at random. Memory must stay flat: the
// second half, which adds five caches' worth of rows, may not take one cache more than
// the first.
func BenchmarkLargeTable(b *testing.B) {
	const tenths, rowBytes = 10, 1024
	if runtime.GOOS != "linux" {
		b.Skip("resident memory is read from Linux's /proc")
	}
	cacheBytes := 128 * mebibyte
	if testing.Short() {
		cacheBytes = 4 * mebibyte
	}
	rowsPerTenth := cacheBytes / rowBytes
	noise := make([]byte, mebibyte+rowBytes)
	_, err := rand.NewChaCha8([32]byte{}).Read(noise)
	expect.OK(b, err)
	touches := streambed.Topic[int64, int64]{Name: "touches", Config: streambed.TopicConfig{Partitions: partitions}}
	t := streams.New("large")
	rows := streams.Aggregate(streams.From(t, touches).GroupByKey(), "rows", func(key, _ int64, row []byte) []byte {
		if row == nil {
			row = slices.Clone(noise[key*7919%mebibyte:][:rowBytes])
			row[0] = 0
		}
		row[0]++
		return row
	})

	m := newMeter(b)
	peaks := make([]int, tenths)
	for range b.N {
		debug.FreeOSMemory()
		db := open(b, b.TempDir())
		random := rand.New(rand.NewPCG(1, 0))
		app, err := streams.Start(b.Context(), db, t, &streams.Options{CacheBytes: int64(cacheBytes)})
		expect.OK(b, err)
		p, err := producer.New(db, touches, nil)
		expect.OK(b, err)
		for tenth := range tenths {
			m.measure(2*rowsPerTenth, func() {
				peaks[tenth] = peakResident(b, func() {
					for i := range rowsPerTenth {
						newest := int64(tenth*rowsPerTenth + i)
						for _, key := range []int64{newest, random.Int64N(newest + 1)} {
							_, err := p.Enqueue(b.Context(), streambed.Message[int64, int64]{Key: key})
							expect.OK(b, err)
						}
					}
					expect.OK(b, p.Flush(b.Context()))
					expect.OK(b, app.CatchUp(b.Context()))
				})
			})
		}
		count, touched := 0, 0
		for row, err := range rows.All(app) {
			expect.OK(b, err)
			count++
			touched = touched + int(row.Value[0])
		}
		if count != tenths*rowsPerTenth || touched != 2*count {
			b.Fatalf("the table has %d rows with %d updates, want %d with two each", count, touched, tenths*rowsPerTenth)
		}
		expect.OK(b, db.Close())
	}
	first := slices.Max(peaks[:tenths/2])
	second := slices.Max(peaks[tenths/2:])
	b.ReportMetric(float64(m.records)/b.Elapsed().Seconds(), "records/s")
	b.ReportMetric(float64(first)/mebibyte, "first-half-MiB")
	b.ReportMetric(float64(second)/mebibyte, "second-half-MiB")
	// A short run ends before the storage engine's own buffers have filled.
	if !testing.Short() && second >= first+cacheBytes {
		b.Errorf("resident memory grew from %d to %d MiB", first/mebibyte, second/mebibyte)
	}
}

// peakResident samples the process's resident bytes while work runs.
func peakResident(b *testing.B, work func()) int {
	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	sampled := make(chan int, 1)
	go func() {
		peak := 0
		ticks := time.NewTicker(10 * time.Millisecond)
		defer ticks.Stop()
		for done := false; !done; <-ticks.C {
			done = ctx.Err() != nil
			var size, resident int
			statm, err := os.ReadFile("/proc/self/statm")
			if err == nil {
				_, err = fmt.Sscan(string(statm), &size, &resident)
			}
			if err != nil {
				b.Error(err)
				break
			}
			peak = max(peak, resident*os.Getpagesize())
		}
		sampled <- peak
	}()
	work()
	stop()
	return <-sampled
}
