//go:build unix

package bench_test

import (
	"fmt"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
)

// processorTime returns what all of the process's threads have used.
func processorTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	expect.OK(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// openBuffered leaves out the syncs, whose cost varies and would hide the rest.
func openBuffered(b *testing.B, dir string) *streambed.DB {
	db, err := streambed.Open(dir, &streambed.Options{Durability: streambed.Buffered})
	expect.OK(b, err)
	return db
}

var topicPhases = []string{"create", "write", "stats", "open", "delete"}

// BenchmarkManyTopics takes 500 topics through their lives, and then 5,000, each with a
// record and a group. For each phase it reports how many times the processor time the
// larger number took, background work included. Linear is 10.
func BenchmarkManyTopics(b *testing.B) {
	few := 500
	if testing.Short() {
		few = 50
	}
	small := map[string]time.Duration{}
	large := map[string]time.Duration{}
	for range b.N {
		liveTopics(b, few, small)
		liveTopics(b, 10*few, large)
	}
	for _, phase := range topicPhases {
		b.ReportMetric(float64(large[phase])/float64(max(small[phase], 1)), "x-"+phase)
	}
	b.Log("the fewer took", small, "and the more", large)
}

// liveTopics adds the cost of each phase to spent.
func liveTopics(b *testing.B, topics int, spent map[string]time.Duration) {
	ctx := b.Context()
	dir := b.TempDir()
	db := openBuffered(b, dir)
	measure := func(phase string, work func()) {
		runtime.GC()
		before := processorTime(b)
		work()
		<-time.After(250 * time.Millisecond) // the cleaner lets changes gather before it looks
		spent[phase] += processorTime(b) - before
	}
	each := func(do func(name string) error) {
		for i := range topics {
			expect.OK(b, do(fmt.Sprint("topic-", i)))
		}
	}

	measure("create", func() {
		each(func(name string) error {
			return db.CreateTopic(ctx, name, streambed.TopicConfig{Compact: true, MinCompactionLag: time.Hour, RetainFor: time.Hour})
		})
	})
	measure("write", func() {
		each(func(name string) error {
			return db.Update(ctx, func(tx *streambed.Tx) error {
				return streambed.Topic[string, string]{Name: name}.Append(tx, "k", "v")
			})
		})
		each(func(name string) error { return db.ResetGroup(ctx, name, name, streambed.Earliest()) })
	})
	measure("stats", func() {
		stats, err := db.Stats()
		expect.OK(b, err)
		if len(stats.Topics) != topics || len(stats.Groups) != topics {
			b.Fatalf("there are %d topics and %d groups, want %d", len(stats.Topics), len(stats.Groups), topics)
		}
	})
	expect.OK(b, db.Close())
	measure("open", func() { db = openBuffered(b, dir) })
	measure("delete", func() {
		each(func(name string) error { return db.DeleteTopic(ctx, name) })
		expect.OK(b, db.Close())
	})
}
