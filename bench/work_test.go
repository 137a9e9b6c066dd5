package bench_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/producer"
)

type job = streambed.Record[string, string]

var jobs = streambed.Topic[string, string]{Name: "jobs"}

// BenchmarkStuckKey compares the peak memory of two processes, each of which works until it has
// come to a record of another key. Before that, one has a single stuck record, and the other a million.
func BenchmarkStuckKey(b *testing.B) {
	if runtime.GOOS != "linux" {
		b.Skip("the size is read from Linux's /proc")
	}
	if dir := os.Getenv(childDirVariable); dir != "" {
		workPastStuckKey(b, open(b, dir))
		printStatus(b)
		return
	}
	added := 0
	for b.Loop() {
		few := residentInChild(b, loadStuckKey(b, standard().first(1)), "VmHWM")
		many := residentInChild(b, loadStuckKey(b, standard()), "VmHWM")
		added = max(added, many-few)
	}
	b.ReportMetric(float64(added)/mebibyte, "added-MiB")
	if added >= 100*mebibyte {
		b.Errorf("%d records behind a stuck key added %d MiB, want under 100", standard().len(), added/mebibyte)
	}
}

func loadStuckKey(b *testing.B, w workload) (dir string) {
	dir = b.TempDir()
	db := open(b, dir)
	p, err := producer.New(db, jobs, nil)
	expect.OK(b, err)
	for i := range w.len() {
		if _, err := p.Enqueue(b.Context(), streambed.Message[string, string]{Key: "stuck", Value: w.value(i)}); err != nil {
			b.Fatal(err)
		}
	}
	_, err = p.Send(b.Context(), "free", "")
	expect.OK(b, errors.Join(err, db.Close()))
	return dir
}

func workPastStuckKey(b *testing.B, db *streambed.DB) {
	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	uncounted := int64(-1)
	err := consumer.Work(ctx, db, jobs, "workers", func(_ context.Context, _ *streambed.Tx, r job) error {
		if r.Key == "stuck" {
			return consumer.RetryAt(time.Now().Add(time.Hour), nil)
		}
		defer stop()
		info, err := db.DescribeGroup("workers")
		if err == nil {
			uncounted = info.Partitions[0].End - info.Work.Waiting - info.Work.Retrying - info.Work.Running
		}
		return err
	}, nil)
	expect.Error(b, err, context.Canceled)
	expect.Equal(b, uncounted, 0, "the records that the group does not count")
}

// BenchmarkWork acknowledges records durably, with handlers that do nothing or take 10 ms.
func BenchmarkWork(b *testing.B) {
	for _, c := range []struct {
		concurrency int
		takes       time.Duration
	}{{64, 0}, {1000, 0}, {1000, 10 * time.Millisecond}} {
		b.Run(fmt.Sprintf("%d workers of %v", c.concurrency, c.takes), func(b *testing.B) {
			w := standard().first(standard().len() / 5)
			m := newMeter(b)
			for range b.N {
				db := open(b, b.TempDir())
				w.load(b, db, 1)
				m.measure(w.len(), func() { workAll(b, db, w.len(), c.concurrency, c.takes) })
				expect.OK(b, db.Close())
			}
			m.report()
		})
	}
}

func workAll(b *testing.B, db *streambed.DB, records, concurrency int, takes time.Duration) {
	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	var handled atomic.Int64
	err := consumer.Work(ctx, db, events, "workers", func(context.Context, *streambed.Tx, job) error {
		time.Sleep(takes)
		if handled.Add(1) == int64(records) {
			stop()
		}
		return nil
	}, &consumer.WorkOptions{Concurrency: concurrency})
	expect.Error(b, err, context.Canceled)
	info, err := db.DescribeGroup("workers")
	expect.OK(b, err)
	expect.Equal(b, info.Lag(), 0, "the lag")
}
