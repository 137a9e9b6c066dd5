package bench_test

import (
	"strconv"
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streams"
)

// BenchmarkCountByKey times a new application from its start until all of its
// counts are durable.
func BenchmarkCountByKey(b *testing.B) {
	w := standard()
	m := newMeter(b)
	db := open(b, b.TempDir())
	w.load(b, db, 1)
	want := map[string]int64{}
	for i := range w.len() {
		want[w.key(i)]++
	}
	for i := range b.N {
		t := streams.New("count-" + strconv.Itoa(i))
		counts := streams.From(t, events).GroupByKey().Count("counts")
		var app *streams.App
		m.measure(w.len(), func() {
			var err error
			app, err = streams.Start(b.Context(), db, t, nil)
			expect.OK(b, err)
			expect.OK(b, app.CatchUp(b.Context()))
		})
		rows := 0
		for row, err := range counts.All(app) {
			rows++
			if err != nil || row.Value != want[row.Key] {
				b.Fatalf("%s has count %d and error %v, want %d", row.Key, row.Value, err, want[row.Key])
			}
		}
		if rows != len(want) {
			b.Fatalf("the table has %d rows, want %d", rows, len(want))
		}
		expect.OK(b, app.Close())
	}
	m.report()
}
