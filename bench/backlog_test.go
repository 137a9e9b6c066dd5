package bench_test

import (
	"iter"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/producer"
	"github.com/streambed/streambed/streams"
)

// The benchmarks of applications share these topics, for each pair of types takes time to compile.
var (
	numbers = streambed.Topic[int64, int64]{Name: "numbers"}
	results = streambed.Topic[int64, int64]{Name: "results"}
)

type number = streambed.Message[int64, int64]

// longAgo is when backlogs begin. A time ahead of the database's clock would close no window.
var longAgo = time.Date(2020, time.January, 1, 0, 0, 0, 0, time.UTC)

// sized returns the size of a load, which is a hundredth under -short.
func sized(full int64) int64 {
	if testing.Short() {
		return full / 100
	}
	return full
}

// fill appends n messages to a topic, and returns once they are committed.
func fill[K, V any](b *testing.B, db *streambed.DB, topic streambed.Topic[K, V], n int64, message func(i int64) streambed.Message[K, V]) {
	p, err := producer.New(db, topic, nil)
	expect.OK(b, err)
	for i := range n {
		if _, err := p.Enqueue(b.Context(), message(i)); err != nil {
			b.Fatal(err)
		}
	}
	expect.OK(b, p.Close())
}

// catchUp starts an application, and returns it once it has processed its backlog.
func catchUp(b *testing.B, db *streambed.DB, t *streams.Topology, opts *streams.Options) *streams.App {
	app, err := streams.Start(b.Context(), db, t, opts)
	expect.OK(b, err)
	expect.OK(b, app.CatchUp(b.Context()))
	return app
}

// expectRows checks that a table has n rows, each with the value want.
func expectRows[K any](b *testing.B, rows iter.Seq2[streams.Row[K, int64], error], n, want int64) {
	var found int64
	for row, err := range rows {
		if err != nil || row.Value != want {
			b.Fatalf("row %v has value %d and error %v, want %d", row.Key, row.Value, err, want)
		}
		found++
	}
	expect.Equal(b, found, n, "the number of rows")
}
