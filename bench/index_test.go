package bench_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/producer"
	"github.com/streambed/streambed/streams"
)

// ordersEach is how many rows an index key has.
const ordersEach = 4

// indexedOrders is a table of orders whose values are their customers, and the index by those.
type indexedOrders struct {
	app       *streams.App
	index     streams.KIndex[int64, int64, int64]
	customers int64
}

// loadOrders spreads each customer's orders over the whole table, as they are if they come one at a time.
func loadOrders(b *testing.B, rows int64) *indexedOrders {
	const prime = 2_654_435_761
	db, t := open(b, b.TempDir()), streams.New("shop")
	topic := streambed.Topic[int64, int64]{Name: "orders", Config: streambed.TopicConfig{Partitions: partitions}}
	o := &indexedOrders{customers: rows / ordersEach}
	o.index = streams.Index(streams.Table(t, topic), "by-customer", func(_, customer int64) int64 { return customer })
	p, err := producer.New(db, topic, nil)
	expect.OK(b, err)
	for id := range rows {
		_, err := p.Enqueue(b.Context(), streambed.Message[int64, int64]{Key: id, Value: id * prime % o.customers})
		expect.OK(b, err)
	}
	expect.OK(b, p.Close())
	o.app, err = streams.Start(b.Context(), db, t, nil)
	expect.OK(b, err)
	expect.OK(b, o.app.CatchUp(b.Context()))
	return o
}

// lookUp returns the mean time that it takes to find a random customer's orders.
func (o *indexedOrders) lookUp(b *testing.B, random *rand.Rand, times int) time.Duration {
	began := time.Now()
	for range times {
		customer, found := random.Int64N(o.customers), 0
		for row, err := range o.index.Find(o.app, customer) {
			if err != nil || row.Value != customer {
				b.Fatalf("customer %d has %v: %v", customer, row, err)
			}
			found++
		}
		if found != ordersEach {
			b.Fatalf("customer %d has %d orders, want %d", customer, found, ordersEach)
		}
	}
	return time.Since(began) / time.Duration(times)
}

// BenchmarkIndexLookUp finds random customers' orders among 1 million rows, and among 10 million, which may take at most
// twice as long. The two take short turns, and their median turns are compared, so other work on the machine counts little.
func BenchmarkIndexLookUp(b *testing.B) {
	const lookUps = 20 // in a turn
	rows, turns := int64(1_000_000), 5000
	if testing.Short() {
		rows, turns = 2000, 20
	}
	tables := []*indexedOrders{loadOrders(b, rows), loadOrders(b, 10*rows)}
	random := rand.New(rand.NewPCG(1, 0))
	var times [2][]time.Duration
	for b.Loop() {
		for range turns {
			for i, table := range tables {
				times[i] = append(times[i], table.lookUp(b, random, lookUps))
			}
		}
	}
	median := func(all []time.Duration) float64 { return float64(slices.Sorted(slices.Values(all))[len(all)/2]) }
	small, large := median(times[0]), median(times[1])
	b.ReportMetric(small/1000, "small-µs")
	b.ReportMetric(large/1000, "large-µs")
	b.ReportMetric(large/small, "ratio")
	if !testing.Short() && large > 2*small {
		b.Errorf("a look-up takes %v among %d rows, and %v among ten times as many", time.Duration(small), rows, time.Duration(large))
	}
}
