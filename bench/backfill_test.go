package bench_test

import (
	"slices"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/producer"
	"github.com/streambed/streambed/streams"
)

// BenchmarkBackfill adds a store to an application that has read 5 million records, each with a key of its own. Until that
// has caught up, live records are sent one after another, and each must reach the old table within a second.
func BenchmarkBackfill(b *testing.B) {
	history := int64(5_000_000)
	if testing.Short() {
		history = 20_000
	}
	type table = streams.KTable[int64, int64]
	events := streambed.Topic[int64, int64]{Name: "events", Config: streambed.TopicConfig{Partitions: partitions}}
	scatter := func(_, n int64) int64 { return n * 7919 % 1_000_003 }
	for _, added := range []struct {
		name    string
		declare func(t *streams.Topology, latest table)
	}{
		{"replay", func(t *streams.Topology, _ table) { streams.GroupBy(streams.From(t, events), scatter).Count("added") }},
		{"index", func(_ *streams.Topology, latest table) { streams.Index(latest, "added", scatter) }},
	} {
		b.Run(added.name, func(b *testing.B) {
			m := newMeter(b)
			var waits []time.Duration
			for range b.N {
				db, t := open(b, b.TempDir()), streams.New("app")
				latest := streams.Table(t, events)
				p, err := producer.New(db, events, nil)
				expect.OK(b, err)
				for n := range history {
					_, err := p.Enqueue(b.Context(), streambed.Message[int64, int64]{Key: n, Value: n})
					expect.OK(b, err)
				}
				expect.OK(b, p.Flush(b.Context()))
				app, err := streams.Start(b.Context(), db, t, nil)
				expect.OK(b, err)
				expect.OK(b, app.CatchUp(b.Context()))
				expect.OK(b, app.Close())

				added.declare(t, latest)
				m.measure(int(history), func() {
					app, err = streams.Start(b.Context(), db, t, nil)
					expect.OK(b, err)
					for n := history; n == history || len(app.Stats().Backfills) > 0; n++ {
						sent := time.Now()
						position, err := p.Send(b.Context(), n, n)
						expect.OK(b, err)
						expect.OK(b, app.WaitFor(b.Context(), events.Name, position))
						value, _, err := latest.Get(app, n)
						expect.OK(b, err)
						expect.Equal(b, value, n)
						waits = append(waits, time.Since(sent))
					}
				})
				expect.OK(b, db.Close())
			}
			slices.Sort(waits)
			longest := waits[len(waits)-1]
			b.ReportMetric(float64(m.records)/b.Elapsed().Seconds(), "records/s")
			b.ReportMetric(waits[len(waits)/2].Seconds()*1000, "median-ms")
			b.ReportMetric(longest.Seconds()*1000, "longest-ms")
			if longest > time.Second && !testing.Short() {
				b.Errorf("a live record took %v", longest)
			}
		})
	}
}
