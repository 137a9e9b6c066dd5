package streams_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

var (
	togetherInput  = topic[string, string]("input", 3)
	togetherFinals = topic[string, int64]("finals", 1)
)

// A tumbling count takes runs of records together, and leaves their keys encoded. Behind a filter, with one task, it does neither.
func TestCountingTogetherIsCountingInTurn(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			expect.Equal(t, countWindows(t, seed, false), countWindows(t, seed, true), "all that the application shows")
		})
	}
}

// countWindows describes the table and the steps after each backlog, and then the outputs.
func countWindows(t *testing.T, seed uint64, inTurn bool) (shown string) {
	const began = 1_000_000
	clock := streambedtest.NewClock(time.UnixMilli(began))
	db := streambedtest.Open(t, streambedtest.WithClock(clock))
	topology := streams.New("app")
	in := streams.From(topology, togetherInput)
	if inTurn {
		in = in.Filter(func(_, _ string) bool { return true })
	}
	grace := time.Duration(seed%2) * 300 * time.Millisecond
	counts := streams.Window(in.GroupByKey(), streams.Tumbling(time.Second, grace)).Count("counts", streams.RetainFor(2*time.Second))
	name := func(w streams.Windowed[string], _ int64) string { return windowName(w) }
	streams.SelectKey(counts.Coalesce().ToStream(), name).To(totals)
	if seed%4 < 2 {
		streams.SelectKey(counts.Final(), name).To(togetherFinals)
	}
	opts := &streams.Options{IdleAfter: []time.Duration{streams.AtOnce, 300 * time.Millisecond, time.Hour}[seed%3], MaxFuture: time.Minute, Tasks: 1}

	random := rand.New(rand.NewPCG(seed, 0))
	for range 4 {
		for range 6 {
			clock.Advance(time.Duration(random.IntN(500)) * time.Millisecond)
			send(t, db, togetherInput, drawCommit(random, clock.Now())...)
		}
		app := caughtUp(t, db, topology, opts)
		shown += rows(t, app, counts) + "\n"
		var late, overtaken, dropped int64
		steps := app.Stats().Steps
		for _, step := range steps {
			late, overtaken, dropped = late+step.Late, overtaken+step.Overtaken, dropped+step.Dropped
		}
		shown += fmt.Sprintln(late, overtaken, dropped, steps[0].Out, steps[0].Watermark, steps[len(steps)-1].Watermark)
		expect.OK(t, app.Close())
	}
	if seed%4 < 2 {
		shown += written(t, db, togetherFinals)
	}
	latest := map[string]string{}
	for _, r := range scan(t, db, totals) {
		latest[r.Key] = fmt.Sprintln(r.Key, r.Value, r.Time.UnixMilli(), r.Headers)
	}
	return shown + fmt.Sprint(slices.Sorted(maps.Values(latest)))
}

// drawCommit returns records for some of the partitions. They are nearly in order, and a few are odd.
func drawCommit(random *rand.Rand, now time.Time) []message {
	messages := make([]message, 1+random.IntN(400))
	partitions, lag := 1+random.IntN(3), random.IntN(2)*random.IntN(1500)
	for i := range messages {
		m := &messages[i]
		m.Key, m.To = strconv.Itoa(random.IntN(20)), partition.At(random.IntN(partitions))
		m.Time = now.Add(-time.Duration(lag+len(messages)-i+random.IntN(20)) * time.Millisecond)
		m.Headers = []streambed.Header{{Key: strconv.Itoa(i)}}[:random.IntN(2)]
		switch random.IntN(1000) {
		case 0:
			m.Key, m.NoKey = "", true
		case 1:
			m.Tombstone = true
		case 2:
			m.Time = now.Add(time.Hour)
		case 3:
			m.Time = now.Add(-4 * time.Second)
		}
	}
	return messages
}
