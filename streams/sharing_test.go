package streams_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

// A slow fold is worked out ahead, on several goroutines. Records that fail later make some of that wrong.
func TestASlowAggregationIsSharedAndStillExact(t *testing.T) {
	const records = 6000
	random := rand.New(rand.NewPCG(1, 2))
	messages, want, kept := make([]message, records), map[string]int64{}, int64(0)
	var updates []string
	for i := range messages {
		m := message{Key: strconv.Itoa(random.IntN(40)), Value: strconv.Itoa(i), NoKey: i%53 == 0, Time: time.UnixMilli(int64(i + 1))}
		messages[i] = m
		if m.NoKey || i%7 == 0 || i%211 == 0 {
			continue
		}
		kept++
		want[m.Key] = (want[m.Key]*31 + int64(i)) % 1_000_003
		updates = append(updates, fmt.Sprintf("%s=%d@%d", m.Key, want[m.Key], i+1))
	}

	var folds atomic.Int64
	number := func(value string) int64 {
		n, _ := strconv.ParseInt(value, 10, 64)
		return n
	}
	topology := streams.New("app")
	in := streams.From(topology, input)
	numbers := streams.MapValues(in, func(_, value string) int64 { return number(value) }).Filter(func(_ string, n int64) bool { return n%7 != 0 })
	hashes := streams.Aggregate(numbers.GroupByKey(), "hashes", func(_ string, n, hash int64) int64 {
		for began := time.Now(); time.Since(began) < 3*time.Microsecond; {
			continue
		}
		folds.Add(1)
		return (hash*31 + n) % 1_000_003
	})
	hashes.ToStream().To(totals)
	in.Filter(func(_, value string) bool { return 1/(number(value)%211) == 0 })

	db := streambedtest.Open(t)
	send(t, db, input, messages...)
	app := caughtUp(t, db, topology, &streams.Options{Tasks: 4, OnFailure: streams.Skip})
	got := map[string]int64{}
	for row, err := range hashes.All(app) {
		expect.OK(t, err)
		got[row.Key] = row.Value
	}
	expect.Equal(t, maps.Equal(got, want), true, "the rows are right")
	expect.Equal(t, written(t, db, totals), strings.Join(updates, " "), "updates")
	if failed := int64(records/211 + 1); folds.Load() <= kept+failed {
		t.Errorf("%d records took %d folds, so none was worked out ahead", kept, folds.Load())
	}
}
