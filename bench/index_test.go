package bench_test

import (
	"encoding/binary"
	"math/rand/v2"
	"os"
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

// indexedOrders is a table of orders whose values begin with their customers, and the index by those.
type indexedOrders struct {
	app       *streams.App
	index     streams.KIndex[int64, int64, []byte]
	customers int64
	dir       string
}

func customerOf(_ int64, order []byte) int64 { return int64(binary.BigEndian.Uint64(order)) }

// loadOrders spreads each customer's orders over the whole table, as they are if they come one at a time.
func loadOrders(b *testing.B, rows int64, valueBytes int) *indexedOrders {
	const prime = 2_654_435_761
	o := &indexedOrders{customers: rows / ordersEach, dir: b.TempDir()}
	db, t := open(b, o.dir), streams.New("shop")
	topic := streambed.Topic[int64, []byte]{Name: "orders", Config: streambed.TopicConfig{Partitions: partitions}}
	o.index = streams.Index(streams.Table(t, topic), "by-customer", customerOf)
	p, err := producer.New(db, topic, nil)
	expect.OK(b, err)
	order := make([]byte, valueBytes)
	for id := range rows {
		binary.BigEndian.PutUint64(order, uint64(id*prime%o.customers))
		_, err := p.Enqueue(b.Context(), streambed.Message[int64, []byte]{Key: id, Value: order})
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
			if err != nil || customerOf(row.Key, row.Value) != customer {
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

// awaitRest returns once the storage engine has stopped rewriting the files of a load. No event tells of that.
func (o *indexedOrders) awaitRest(b *testing.B, quiet time.Duration) {
	var before, now []string
	for ticks := time.Tick(quiet); now == nil || !slices.Equal(before, now); <-ticks {
		entries, err := os.ReadDir(o.dir)
		expect.OK(b, err)
		before, now = now, nil
		for _, entry := range entries {
			now = append(now, entry.Name())
		}
	}
}

// medianTurns has two tables take short turns, so that other work on the machine counts little.
func medianTurns(b *testing.B, tables [2]*indexedOrders, random *rand.Rand, turns int) (medians [2]time.Duration) {
	const lookUps = 20 // in a turn
	var times [2][]time.Duration
	for range turns {
		for i, table := range tables {
			times[i] = append(times[i], table.lookUp(b, random, lookUps))
		}
	}
	for i := range times {
		medians[i] = slices.Sorted(slices.Values(times[i]))[turns/2]
	}
	return medians
}

// BenchmarkIndexLookUp finds random customers' orders among 1 million rows, and among 10 million, which may take at most twice
// as long when both are at rest and warm. It also reports the ratio straight after the load, while only the larger is still being compacted.
//
// Rows of 8 bytes are the worst case, and have no bound: a million of them fit in the read cache, so they compare that with the files.
func BenchmarkIndexLookUp(b *testing.B) {
	b.Run("100 bytes", func(b *testing.B) {
		if small, large := compareLookUps(b, 100); !testing.Short() && large > 2*small {
			b.Errorf("a look-up takes %v among a million rows, and %v among ten times as many", small, large)
		}
	})
	b.Run("8 bytes", func(b *testing.B) { compareLookUps(b, 8) })
}

func compareLookUps(b *testing.B, valueBytes int) (small, large time.Duration) {
	rows, turns, quiet := int64(1_000_000), 5000, 2*time.Second
	if testing.Short() {
		rows, turns, quiet = 2000, 20, 10*time.Millisecond
	}
	tables := [2]*indexedOrders{loadOrders(b, rows, valueBytes), loadOrders(b, 10*rows, valueBytes)}
	random := rand.New(rand.NewPCG(1, 0))
	loaded := medianTurns(b, tables, random, turns/5)
	tables[1].awaitRest(b, quiet)
	medianTurns(b, tables, random, turns) // after which the read cache has the blocks that find the others
	var medians [2]time.Duration
	for b.Loop() {
		medians = medianTurns(b, tables, random, turns)
	}
	small, large = medians[0], medians[1]
	b.ReportMetric(float64(small)/1000, "small-µs")
	b.ReportMetric(float64(large)/1000, "large-µs")
	b.ReportMetric(float64(large)/float64(small), "ratio")
	b.ReportMetric(float64(loaded[1])/float64(loaded[0]), "ratio-after-load")
	return small, large
}
