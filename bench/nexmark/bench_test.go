package nexmark

import (
	"flag"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streams"
)

var events = flag.Int("events", 1_000_000, "how many events BenchmarkQueries runs on, unless the run is short")

// BenchmarkQueries times each query on disk, from its start until its last results are committed.
// As in NEXMark, the rate counts all events, even those of topics that the query does not read.
func BenchmarkQueries(b *testing.B) {
	workload := Workload{Events: *events}
	if testing.Short() {
		workload.Events = 2000
	}
	db, err := streambed.Open(b.TempDir(), nil)
	expect.OK(b, err)
	b.Cleanup(func() { expect.OK(b, db.Close()) })
	expect.OK(b, workload.Load(b.Context(), db))
	for _, query := range Queries() {
		b.Run(query.Name, func(b *testing.B) {
			for b.Loop() {
				expect.OK(b, query.Run(b.Context(), db, workload, b.TempDir()))
				b.StopTimer()
				expect.OK(b, streams.Reset(b.Context(), db, query.Name))
				b.StartTimer()
			}
			b.ReportMetric(float64(b.N*workload.Events)/b.Elapsed().Seconds(), "events/s")
		})
	}
}
