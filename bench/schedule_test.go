package bench_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
)

var (
	reminders     = streambed.Topic[string, string]{Name: "reminders"}
	scheduleStart = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
)

const scheduleSpan = 30 * 24 * time.Hour

func scheduledCount() int {
	if testing.Short() {
		return 10_000
	}
	return 1_000_000
}

// BenchmarkScheduledMemory weighs a process that schedules a million messages at random times. It takes that
// peak against the peak of one that schedules a thousand. It also reports, with no bound, the peak of one
// that goes on to append the whole million at once, which fills the storage engine's cache.
func BenchmarkScheduledMemory(b *testing.B) {
	const boundBytes = 100 * mebibyte
	if runtime.GOOS != "linux" {
		b.Skip("the size is read from Linux's /proc")
	}
	if dir := os.Getenv(childDirVariable); dir != "" {
		count := scheduledCount()
		if filepath.Base(dir) == "few" {
			count = 1000
		}
		db, clock := openWithClock(b, dir)
		scheduleAtRandom(b, db, count)
		if filepath.Base(dir) == "appended" {
			appendScheduled(b, db, clock, count)
		}
		printStatus(b)
		return
	}
	peak := func(work string) int { return residentInChild(b, filepath.Join(b.TempDir(), work), "VmHWM") }
	var scheduled, appended int
	for b.Loop() {
		few := peak("few")
		scheduled = max(scheduled, peak("scheduled")-few)
		appended = max(appended, peak("appended")-few)
	}
	b.ReportMetric(float64(scheduled)/mebibyte, "added-MiB")
	b.ReportMetric(float64(appended)/mebibyte, "added-by-appending-MiB")
	if scheduled > boundBytes {
		b.Errorf("%d scheduled messages added %d MiB, over the bound of %d", scheduledCount(), scheduled/mebibyte, boundBytes/mebibyte)
	}
}

// BenchmarkSchedule times the two halves of that work.
func BenchmarkSchedule(b *testing.B) {
	var scheduling, appending time.Duration
	for b.Loop() {
		db, clock := openWithClock(b, b.TempDir())
		began := time.Now()
		scheduleAtRandom(b, db, scheduledCount())
		scheduled := time.Now()
		appendScheduled(b, db, clock, scheduledCount())
		scheduling += scheduled.Sub(began)
		appending += time.Since(scheduled)
		expect.OK(b, db.Close())
	}
	b.ReportMetric(float64(b.N*scheduledCount())/scheduling.Seconds(), "scheduled/s")
	b.ReportMetric(float64(b.N*scheduledCount())/appending.Seconds(), "appended/s")
}

func openWithClock(b *testing.B, dir string) (*streambed.DB, *streambedtest.Clock) {
	clock := streambedtest.NewClock(scheduleStart)
	db, err := streambed.Open(dir, &streambed.Options{Clock: clock})
	expect.OK(b, err)
	b.Cleanup(func() { expect.OK(b, db.Close()) })
	return db, clock
}

// scheduleAtRandom schedules messages of 100 bytes, a thousand to a transaction.
func scheduleAtRandom(b *testing.B, db *streambed.DB, count int) {
	const perTransaction = 1000
	w := generate(1, perTransaction)
	random := rand.New(rand.NewPCG(1, 0))
	for range count / perTransaction {
		expect.OK(b, db.Update(b.Context(), func(tx *streambed.Tx) error {
			for i := range perTransaction {
				id := fmt.Sprintf("remind-%016x", random.Uint64())
				due := scheduleStart.Add(time.Second + time.Duration(random.Int64N(int64(scheduleSpan))))
				if err := reminders.Schedule(tx, id, due, streambed.Message[string, string]{Key: w.key(i), Value: w.value(i)}); err != nil {
					return err
				}
			}
			return nil
		}))
	}
}

func appendScheduled(b *testing.B, db *streambed.DB, clock *streambedtest.Clock, count int) {
	clock.Advance(scheduleSpan + time.Second)
	info, err := db.DescribeTopic(reminders.Name)
	expect.OK(b, err)
	expect.Equal(b, info.Partitions[0].End, int64(count), "the records that were appended")
}
