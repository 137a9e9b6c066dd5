//go:build unix

package bench_test

import (
	"errors"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streams"
)

// A growingLoad is an application and a backlog for it in numbers, of any length.
type growingLoad struct {
	topology *streams.Topology
	options  *streams.Options
	record   func(i int64) number
	verify   func(app *streams.App, records int64)
}

// staysLinear compares the processor time for few records with that for ten times as many.
// Linear is 10 times as much, or less for the fixed cost of a start, and quadratic is 100.
func staysLinear(b *testing.B, few int64, load growingLoad) {
	const limit = 20
	few = sized(few)
	for range b.N {
		small := load.leastCost(b, few)
		large := load.leastCost(b, 10*few)
		ratio := large.Seconds() / small.Seconds()
		b.ReportMetric(ratio, "many/few")
		b.ReportMetric(large.Seconds()*1e6/float64(10*few), "CPU-µs/record")
		// A short run is too brief to time.
		if ratio > limit && !testing.Short() {
			b.Errorf("%d records took %v and %d took %v, which is %.0f times as much, over the limit of %d",
				few, small, 10*few, large, ratio, limit)
		}
	}
}

// leastCost repeats a brief run, which one collection or flush could double.
func (l growingLoad) leastCost(b *testing.B, records int64) time.Duration {
	var costs []time.Duration
	var total time.Duration
	for len(costs) < 5 && total < time.Second {
		cost := l.cost(b, records)
		costs = append(costs, cost)
		total += cost
	}
	return slices.Min(costs)
}

// cost works in memory, for the cost of syncs varies and would hide the rest.
func (l growingLoad) cost(b *testing.B, records int64) time.Duration {
	db, err := streambed.OpenMemory(nil)
	expect.OK(b, err)
	fill(b, db, numbers, records, l.record)
	runtime.GC()
	before := processorTime(b)
	app := catchUp(b, db, l.topology, l.options)
	spent := processorTime(b) - before
	l.verify(app, records)
	expect.OK(b, app.Close())
	expect.OK(b, db.Close())
	return spent
}

// ofOneKey returns the record with value i in a series that has key 0, and a minute between records.
func ofOneKey(i int64) number {
	return number{Value: i, Time: longAgo.Add(time.Duration(i) * time.Minute)}
}

// BenchmarkOpenSessions opens 1,000 and 10,000 sessions of one key. The grace outlasts them all.
func BenchmarkOpenSessions(b *testing.B) {
	t := streams.New("sessions")
	counts := streams.Sessions(streams.From(t, numbers).GroupByKey(), time.Second, 365*24*time.Hour).Count("counts")
	verify := func(app *streams.App, records int64) { expectRows(b, counts.All(app), records, 1) }
	staysLinear(b, 1000, growingLoad{topology: t, record: ofOneKey, verify: verify})
}

// BenchmarkGrowingSlice appends to one key's accumulator 2,000 and 20,000 times.
func BenchmarkGrowingSlice(b *testing.B) {
	t := streams.New("slice")
	lists := streams.Aggregate(streams.From(t, numbers).GroupByKey(), "lists", func(_, value int64, list []int64) []int64 {
		return append(list, value)
	})
	verify := func(app *streams.App, records int64) {
		list, _, err := lists.Get(app, 0)
		expect.OK(b, err)
		expect.Equal(b, int64(len(list)), records, "the length of the slice")
		for i, value := range list {
			expect.Equal(b, value, int64(i))
		}
	}
	staysLinear(b, 2000, growingLoad{topology: t, record: ofOneKey, verify: verify})
}

// BenchmarkGrowingMap adds an entry to one key's accumulator 2,000 and 20,000 times.
func BenchmarkGrowingMap(b *testing.B) {
	t := streams.New("map")
	tallies := streams.Aggregate(streams.From(t, numbers).GroupByKey(), "tallies", func(_, value int64, tally map[int64]int64) map[int64]int64 {
		if tally == nil {
			tally = map[int64]int64{}
		}
		tally[value]++
		return tally
	})
	verify := func(app *streams.App, records int64) {
		tally, _, err := tallies.Get(app, 0)
		expect.OK(b, err)
		expect.Equal(b, int64(len(tally)), records, "the size of the map")
		for value := range records {
			expect.Equal(b, tally[value], 1)
		}
	}
	staysLinear(b, 2000, growingLoad{topology: t, record: ofOneKey, verify: verify})
}

// BenchmarkManyFailures skips every second one of 2,000 and 20,000 records. Each fails only
// after it has been counted, so its count must be undone.
func BenchmarkManyFailures(b *testing.B) {
	errOdd := errors.New("the value is odd")
	t := streams.New("failures")
	in := streams.From(t, numbers)
	counts := in.GroupByKey().Count("counts")
	streams.TryMapValues(in, func(_, value int64) (int64, error) {
		if value%2 == 1 {
			return 0, errOdd
		}
		return value, nil
	}).To(results)
	verify := func(app *streams.App, records int64) {
		var failed int64
		for _, step := range app.Stats().Steps {
			failed += step.Failed
		}
		expect.Equal(b, failed, records/2, "the number of failures")
		expectRows(b, counts.All(app), 1, records/2)
	}
	staysLinear(b, 2000, growingLoad{topology: t, options: &streams.Options{OnFailure: streams.Skip}, record: ofOneKey, verify: verify})
}
