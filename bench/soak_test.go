package bench_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/metrics"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed/internal/ground/expect"
)

var soakFor = flag.Duration("soak", 0, "how long BenchmarkSoak runs; zero means 20s, or 3s under -short")

const (
	// soakRetention is how long the load keeps anything. A short run keeps less.
	soakRetention = time.Minute
	soakWarmUp    = 3 * soakRetention
	// A shorter run has too little after its warm-up to be judged.
	shortestJudgedSoak = 2 * soakWarmUp
)

// The columns of a sample.
const (
	resident = iota
	liveHeap
	diskSize
	fileCount
	descriptors
	goroutines
	sendP99
	columnCount
)

type sample [columnCount]float64

// columns gives each a name, and the most that it may grow by. Files come and go in
// bursts, and latency depends on what else the disk is doing.
var columns = [columnCount]struct {
	name  string
	limit float64
}{
	resident: {"rss-MiB", 1.25}, liveHeap: {"heap-MiB", 1.25}, diskSize: {"disk-MiB", 1.25}, fileCount: {"files", 1.5},
	descriptors: {"fds", 1.5}, goroutines: {"goroutines", 1.25}, sendP99: {"p99-ms", 2},
}

// BenchmarkSoak runs a paced, mixed load that removes as much as it writes, and prints
// what the process holds. A long run fails if any of that grows.
func BenchmarkSoak(b *testing.B) {
	length := *soakFor
	if length <= 0 {
		length = 20 * time.Second
		if testing.Short() {
			length = 3 * time.Second
		}
	}
	interval := max(length/40, time.Second)
	for range b.N {
		samples := soak(b, length, interval)
		if length < shortestJudgedSoak {
			continue
		}
		for i, ratio := range growth(samples[soakWarmUp/interval:]) {
			b.ReportMetric(ratio, columns[i].name+"-late/early")
			if ratio > columns[i].limit {
				b.Errorf("%s grew %.2f times, over the limit of %.2f", columns[i].name, ratio, columns[i].limit)
			}
		}
	}
}

func soak(b *testing.B, length, interval time.Duration) (samples []sample) {
	dir := b.TempDir()
	db := open(b, dir)
	load := newMixedLoad(b, db, min(max(length/6, 10*time.Second), soakRetention))
	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	workers, ctx := errgroup.WithContext(ctx)
	load.start(ctx, workers)

	fmt.Printf("\n%8s %11s", "time", "moved-MiB")
	for _, column := range columns {
		fmt.Printf(" %10s", column.name)
	}
	fmt.Println()
	for elapsed := interval; elapsed <= length; elapsed += interval {
		s, ok := watchProcess(ctx, dir, interval)
		if !ok {
			break
		}
		s[sendP99] = load.sends.takeP99().Seconds() * 1000
		samples = append(samples, s)
		fmt.Printf("%8v %11d", elapsed.Round(time.Second), load.movedBytes.Load()/mebibyte)
		for _, figure := range s {
			fmt.Printf(" %10.1f", figure)
		}
		fmt.Println()
	}
	stop()
	expect.OK(b, workers.Wait())
	load.verify(b)
	expect.OK(b, db.Close())
	b.ReportMetric(float64(load.movedBytes.Load())/mebibyte, "moved-MiB")
	return samples
}

func awaitTick(ctx context.Context, ticks <-chan time.Time) bool {
	select {
	case <-ticks:
		return true
	case <-ctx.Done():
		return false
	}
}

// watchProcess returns the medians over an interval, for any one instant may fall in
// a flush or a compaction. It fails if ctx ends first.
func watchProcess(ctx context.Context, dir string, interval time.Duration) (sample, bool) {
	instants := make([]sample, 25)
	ticks := time.Tick(interval / time.Duration(len(instants)))
	for i := range instants {
		if !awaitTick(ctx, ticks) {
			return sample{}, false
		}
		instants[i] = measureProcess(dir)
	}
	return medians(instants), true
}

// measureProcess leaves at zero what only Linux's /proc tells.
func measureProcess(dir string) (s sample) {
	var total, pages int
	if statm, err := os.ReadFile("/proc/self/statm"); err == nil {
		_, _ = fmt.Sscan(string(statm), &total, &pages)
	}
	s[resident] = float64(pages) * float64(os.Getpagesize()) / mebibyte
	open, _ := os.ReadDir("/proc/self/fd")
	s[descriptors] = float64(len(open))

	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(heap)
	s[liveHeap] = float64(heap[0].Value.Uint64()) / mebibyte
	s[goroutines] = float64(runtime.NumGoroutine())

	size, files := dirSize(dir)
	s[diskSize], s[fileCount] = float64(size)/mebibyte, float64(files)
	return s
}

// growth returns, for each column, the median of the last third of the samples over
// that of the first third. It is zero for a column that was not measured.
func growth(samples []sample) (ratios sample) {
	third := len(samples) / 3
	early := medians(samples[:third])
	late := medians(samples[len(samples)-third:])
	for column := range ratios {
		if early[column] > 0 {
			ratios[column] = late[column] / early[column]
		}
	}
	return ratios
}

func medians(samples []sample) (middle sample) {
	for column := range middle {
		var figures []float64
		for _, s := range samples {
			figures = append(figures, s[column])
		}
		slices.Sort(figures)
		middle[column] = figures[len(figures)/2]
	}
	return middle
}

func TestGrowthSeesALeakButNotASpike(t *testing.T) {
	samples := make([]sample, 9)
	for i := range samples {
		samples[i] = sample{liveHeap: float64(9 + i), diskSize: 100}
	}
	samples[8][diskSize] = 1000
	if got, want := growth(samples), (sample{liveHeap: 1.6, diskSize: 1}); got != want {
		t.Errorf("got the ratios %v, want %v", got, want)
	}
}

// latencies is safe for concurrent use.
type latencies struct {
	mu    sync.Mutex
	times []time.Duration
}

func (l *latencies) add(d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.times = append(l.times, d)
}

// takeP99 covers what was added since it was last called. If nothing was, the calls
// have stalled, and it returns an hour.
func (l *latencies) takeP99() time.Duration {
	l.mu.Lock()
	times := l.times
	l.times = nil
	l.mu.Unlock()
	if len(times) == 0 {
		return time.Hour
	}
	slices.Sort(times)
	return times[len(times)*99/100]
}
