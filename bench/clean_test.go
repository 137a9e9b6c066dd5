package bench_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/producer"
)

const mebibyte = 1 << 20

// profiles has one partition, which is the worst case for compaction's table.
var profiles = streambed.Topic[string, string]{Name: "profiles"}

// BenchmarkCompactMemory compacts distinct keys, of which every tenth was written
// twice, so that every batch is rewritten. A process of its own does that, so that
// its peak owes nothing to the loading.
func BenchmarkCompactMemory(b *testing.B) {
	const limitBytes = 512 * mebibyte
	if runtime.GOOS != "linux" {
		b.Skip("the peak is read from Linux's /proc")
	}
	if dir := os.Getenv(childDirVariable); dir != "" {
		compactAndPrintStatus(b, dir)
		return
	}
	keys := 10_000_000
	if testing.Short() {
		keys = 300_000
	}
	m := newMeter(b)
	peak := 0
	for range b.N {
		dir := b.TempDir()
		loadProfiles(b, dir, keys)
		m.measure(keys, func() { peak = max(peak, residentInChild(b, dir, "VmHWM")) })

		db := open(b, dir)
		left := 0
		for _, err := range profiles.Scan(b.Context(), db, streambed.Position{}) {
			expect.OK(b, err)
			left++
		}
		expect.OK(b, db.Close())
		if left != keys {
			b.Fatalf("%d records are left of %d keys", left, keys)
		}
	}
	b.ReportMetric(float64(m.records)/b.Elapsed().Seconds(), "keys/s")
	b.ReportMetric(float64(peak)/mebibyte, "peak-MiB")
	if peak >= limitBytes {
		b.Errorf("compaction took %d MiB, over the limit of %d", peak/mebibyte, limitBytes/mebibyte)
	}
}

// loadProfiles leaves Compact off, so that the background does none of the work.
func loadProfiles(b *testing.B, dir string, keys int) {
	db := open(b, dir)
	w := standard()
	p, err := producer.New(db, profiles, nil)
	expect.OK(b, err)
	for _, step := range []int{1, 10} {
		for i := 0; i < keys; i += step {
			m := streambed.Message[string, string]{Key: fmt.Sprintf("user-%011d", i), Value: w.value(i % w.len())}
			if _, err := p.Enqueue(b.Context(), m); err != nil {
				b.Fatal(err)
			}
		}
	}
	expect.OK(b, p.Close())
	expect.OK(b, db.Close())
}

func compactAndPrintStatus(b *testing.B, dir string) {
	db := open(b, dir)
	expect.OK(b, db.ConfigureTopic(b.Context(), profiles.Name, func(c *streambed.TopicConfig) { c.Compact = true }))
	expect.OK(b, db.Compact(b.Context(), profiles.Name))
	expect.OK(b, db.Close())
	printStatus(b)
}

// BenchmarkRetentionDisk writes ten times a topic's RetainBytes as fast as it can,
// and watches the size of the directory.
func BenchmarkRetentionDisk(b *testing.B) {
	// What the directory may hold beyond the topic does not shrink with the topic.
	const overheadBytes = 512 * mebibyte
	retain := int64(1 << 30)
	if testing.Short() {
		retain = 80 * mebibyte
	}
	var peak int64
	for range b.N {
		dir := b.TempDir()
		db := open(b, dir)
		ctx, stop := context.WithCancel(b.Context())
		sampled := make(chan int64, 1)
		go func() { sampled <- peakDirSize(ctx, dir) }()
		passThrough(b, db, retain, 10*retain)
		expect.OK(b, db.Close())
		stop()
		peak = max(peak, <-sampled)
		expect.OK(b, os.RemoveAll(dir))
	}
	b.ReportMetric(float64(10*retain)*float64(b.N)/1e6/b.Elapsed().Seconds(), "MB/s")
	b.ReportMetric(float64(peak)/mebibyte, "peak-MiB")
	if limit := retain + overheadBytes; peak >= limit || peak < retain {
		b.Errorf("the directory reached %d MiB, want from %d to %d", peak/mebibyte, retain/mebibyte, limit/mebibyte)
	}
}

// passThrough writes values that do not compress, so they take at least total bytes as stored.
func passThrough(b *testing.B, db *streambed.DB, retain, total int64) {
	const size = 1024
	topic := streambed.Topic[int64, []byte]{
		Name: "firehose", Config: streambed.TopicConfig{Partitions: partitions, RetainBytes: retain},
	}
	noise := make([]byte, 16*mebibyte)
	_, err := rand.NewChaCha8([32]byte{}).Read(noise)
	expect.OK(b, err)
	p, err := producer.New(db, topic, nil)
	expect.OK(b, err)
	for at := int64(0); at < total; at += size {
		m := streambed.Message[int64, []byte]{Key: at, Value: noise[at%int64(len(noise)):][:size]}
		if _, err := p.Enqueue(b.Context(), m); err != nil {
			b.Fatal(err)
		}
	}
	expect.OK(b, p.Close())

	info, err := db.DescribeTopic(topic.Name)
	expect.OK(b, err)
	var written, kept int64
	for _, partition := range info.Partitions {
		written = written + partition.End*size
		kept += partition.Bytes
	}
	if written != total || kept < retain-mebibyte {
		b.Fatalf("%d bytes were written and %d kept, want %d and %d", written, kept, total, retain)
	}
}

// peakDirSize samples the size of dir's files until ctx ends.
func peakDirSize(ctx context.Context, dir string) (peak int64) {
	for tick := time.Tick(10 * time.Millisecond); ctx.Err() == nil; <-tick {
		size, _ := dirSize(dir)
		peak = max(peak, size)
	}
	return peak
}

func dirSize(dir string) (size int64, files int) {
	entries, _ := os.ReadDir(dir) // a peak that is too low fails the benchmark
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil { // else it has just been removed
			size += info.Size()
		}
	}
	return size, len(entries)
}
