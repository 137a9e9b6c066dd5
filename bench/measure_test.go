package bench_test

import (
	"runtime"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
)

// open opens dir with the default options. Closing the database early is fine.
func open(b *testing.B, dir string) *streambed.DB {
	db, err := streambed.Open(dir, nil)
	expect.OK(b, err)
	b.Cleanup(func() { expect.OK(b, db.Close()) })
	return db
}

// A meter times the parts of a benchmark that are passed to measure, and no others.
type meter struct {
	b       *testing.B
	records int
	allocs  uint64
}

func newMeter(b *testing.B) *meter {
	b.StopTimer()
	b.ResetTimer()
	return &meter{b: b}
}

// measure times f, which handles so many records. It counts the allocations of
// every goroutine, so background work is included.
func (m *meter) measure(records int, f func()) {
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	m.b.StartTimer()
	f()
	m.b.StopTimer()
	runtime.ReadMemStats(&after)
	m.records += records
	m.allocs += after.Mallocs - before.Mallocs
}

func (m *meter) report() {
	perSecond := float64(m.records) / m.b.Elapsed().Seconds()
	m.b.ReportMetric(perSecond, "records/s")
	m.b.ReportMetric(perSecond*recordBytes/1e6, "MB/s")
	m.b.ReportMetric(float64(m.allocs)/float64(m.records), "allocs/record")
}
