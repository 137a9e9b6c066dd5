package bench_test

import (
	"os"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/streams"
)

// staysSmall has a process of its own run t over the backlog that load writes, with the
// default options. That process's peak is read before verify runs, so it owes nothing to
// the loading or the checking.
func staysSmall(b *testing.B, t *streams.Topology, load func(db *streambed.DB), verify func(db *streambed.DB, app *streams.App)) {
	const limitBytes = 600 * mebibyte
	if runtime.GOOS != "linux" {
		b.Skip("the peak is read from Linux's /proc")
	}
	if dir := os.Getenv(childDirVariable); dir != "" {
		db := open(b, dir)
		app := catchUp(b, db, t, nil)
		printStatus(b)
		verify(db, app)
		expect.OK(b, app.Close())
		return
	}
	peak := 0
	for range b.N {
		b.StopTimer()
		dir := b.TempDir()
		db := open(b, dir)
		load(db)
		expect.OK(b, db.Close())
		b.StartTimer()
		peak = max(peak, residentInChild(b, dir, "VmHWM"))
	}
	b.ReportMetric(float64(peak)/mebibyte, "peak-MiB")
	if peak >= limitBytes {
		b.Errorf("the application took %d MiB, over the limit of %d", peak/mebibyte, limitBytes/mebibyte)
	}
}

// expectResults checks that the results have, for each key below keys, the values from 1 to last in order.
func expectResults(b *testing.B, db *streambed.DB, keys, last int64) {
	latest := make([]int64, keys)
	var found int64
	for r, err := range results.Scan(b.Context(), db, streambed.Position{}) {
		if err != nil || r.Key < 0 || r.Key >= keys || r.Value != latest[r.Key]+1 || r.Value > last {
			b.Fatalf("result %d is %d=%d with error %v, which is out of place", found, r.Key, r.Value, err)
		}
		latest[r.Key] = r.Value
		found++
	}
	expect.Equal(b, found, keys*last, "the number of results")
}

// BenchmarkClosingMemory has one record close a million windows, whose final counts go to a topic.
func BenchmarkClosingMemory(b *testing.B) {
	windows := sized(1_000_000)
	t := streams.New("closing")
	counts := streams.Window(streams.From(t, numbers).GroupByKey(), streams.Tumbling(time.Minute, 0)).Count("counts")
	streams.SelectKey(counts.Final(), func(window streams.Windowed[int64], _ int64) int64 { return window.Key }).To(results)
	load := func(db *streambed.DB) {
		fill(b, db, numbers, windows, func(i int64) number { return number{Key: i, Time: longAgo} })
		fill(b, db, numbers, 1, func(int64) number { return number{Time: longAgo.Add(time.Hour)} })
	}
	staysSmall(b, t, load, func(db *streambed.DB, _ *streams.App) { expectResults(b, db, windows, 1) })
}

// BenchmarkFlatMapMemory turns one record into two million, which go to a topic.
func BenchmarkFlatMapMemory(b *testing.B) {
	records := sized(2_000_000)
	t := streams.New("flatmap")
	streams.FlatMap(streams.From(t, numbers), func(_, n int64, emit func(key, value int64)) {
		for key := range n {
			emit(key, 1)
		}
	}).To(results)
	load := func(db *streambed.DB) {
		fill(b, db, numbers, 1, func(int64) number { return number{Value: records, Time: longAgo} })
	}
	staysSmall(b, t, load, func(db *streambed.DB, _ *streams.App) { expectResults(b, db, records, 1) })
}

// BenchmarkForeignKeyMemory updates a row that 100,000 rows refer to, 100 times. Every change
// of the join goes to a topic.
func BenchmarkForeignKeyMemory(b *testing.B) {
	const updates = 100
	const versions = updates + 1
	rows := sized(100_000)
	referred := streambed.Topic[int64, int64]{Name: "referred"}
	t := streams.New("foreign")
	joined := streams.JoinForeignKey(streams.Table(t, numbers), streams.Table(t, referred), "joined",
		func(_, foreignKey int64) (int64, bool) { return foreignKey, true },
		func(_, _, version int64) int64 { return version })
	joined.ToStream().To(results)
	load := func(db *streambed.DB) {
		fill(b, db, referred, 1, func(int64) number { return number{Value: 1, Time: longAgo} })
		fill(b, db, numbers, rows, func(i int64) number { return number{Key: i, Time: longAgo.Add(time.Second)} })
		fill(b, db, referred, updates, func(i int64) number { return number{Value: 2 + i, Time: longAgo.Add(time.Minute)} })
	}
	staysSmall(b, t, load, func(db *streambed.DB, app *streams.App) {
		expectRows(b, joined.All(app), rows, versions)
		expectResults(b, db, rows, versions)
	})
}

// BenchmarkPartitionsMemory counts a backlog of 120 KiB in each of 10,000 partitions. They
// were written in turns, so that the application needs all of them at once.
func BenchmarkPartitionsMemory(b *testing.B) {
	const recordsEach, valueBytes = 120, 1024
	count := sized(10_000)
	wide := streambed.Topic[string, string]{Name: "wide", Config: streambed.TopicConfig{Partitions: int(count)}}
	t := streams.New("partitions")
	counts := streams.From(t, wide).GroupByKey().Count("counts")
	load := func(db *streambed.DB) {
		text := string(standard())
		fill(b, db, wide, count*recordsEach, func(i int64) streambed.Message[string, string] {
			turn := int(i % count)
			start := i * valueBytes % int64(len(text)-valueBytes)
			return streambed.Message[string, string]{
				Key:   strconv.Itoa(turn),
				Value: text[start:][:valueBytes],
				Time:  longAgo.Add(time.Duration(i) * time.Millisecond),
				To:    partition.At(turn),
			}
		})
	}
	staysSmall(b, t, load, func(_ *streambed.DB, app *streams.App) { expectRows(b, counts.All(app), count, recordsEach) })
}
