//go:build unix

package bench_test

import (
	"testing"
	"time"

	"github.com/streambed/streambed/streams"
)

func numberItself(n int64) int64 { return n }

// BenchmarkRetractedMaximum has one group of 10,000 and of 100,000 rows. Every third update
// replaces the largest, and so calls for the next.
func BenchmarkRetractedMaximum(b *testing.B) {
	t := streams.New("maximum")
	group := streams.GroupTableBy(streams.Table(t, numbers), func(_, _ int64) int64 { return 0 })
	maxima := streams.Max(group, "maxima", numberItself)
	record := func(i int64) number {
		if i%3 == 2 {
			return number{Key: i - 1, Value: -i}
		}
		return number{Key: i, Value: i}
	}
	verify := func(app *streams.App, records int64) { expectRows(b, maxima.All(app), 1, records-3) }
	staysLinear(b, 15_000, growingLoad{topology: t, options: &streams.Options{CacheBytes: 4 << 20}, record: record, verify: verify})
}

// BenchmarkDistinctInASession counts 10,000 and 100,000 values in one session, which each of them extends.
func BenchmarkDistinctInASession(b *testing.B) {
	t := streams.New("distinct")
	counts := streams.CountDistinct(streams.Sessions(streams.From(t, numbers).GroupByKey(), time.Hour, 0), "counts", numberItself)
	verify := func(app *streams.App, records int64) { expectRows(b, counts.All(app), 1, records) }
	staysLinear(b, 10_000, growingLoad{topology: t, options: &streams.Options{CacheBytes: 4 << 20}, record: ofOneKey, verify: verify})
}
