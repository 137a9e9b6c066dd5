package streams_test

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

func tableOver[K any](t *testing.T, keys ...K) (*streams.App, streams.KTable[K, int64]) {
	t.Helper()
	db := streambedtest.Open(t)
	topology := streams.New("app")
	source := topic[K, int64]("numbers", 2)
	table := streams.Table(topology, source)
	for i, key := range keys {
		send(t, db, source, streambed.Message[K, int64]{Key: key, Value: int64(i)})
	}
	return caughtUp(t, db, topology, nil), table
}

func TestRangeOrdersNumbersByValue(t *testing.T) {
	app, ints := tableOver(t, 3, -1, math.MinInt, 0, -300, 256)
	expect.Equal(t, listed(ints.Range(app, -300, 256)), "-300=4 -1=1 0=3 3=0", "ints")
	expect.Equal(t, listed(ints.Range(app, 3, -1)), "", "reversed")
	app, floats := tableOver(t, 0.5, -2.5, math.Inf(-1), 0, -0.25, 7)
	expect.Equal(t, listed(floats.Range(app, math.Inf(-1), 7)), "-Inf=2 -2.5=1 -0.25=4 0=3 0.5=0", "floats")
	app, small := tableOver[int8](t, 1, -128, -1)
	expect.Equal(t, listed(small.Range(app, -128, 1)), "-128=1 -1=2", "int8")
	app, texts := tableOver(t, "", "a")
	expect.Equal(t, listed(texts.Range(app, "", "")), "", "below the empty key")
}

func TestWindowsOfOneKey(t *testing.T) {
	db := streambedtest.Open(t)
	topology, counts := finalCounts()
	feed(t, db, input, "a=x@1 ab=x@2 a=x@11 a=x@12 a=x@21 b=x@22")
	app := caughtUp(t, db, topology, nil)
	expect.Equal(t, listed(streams.WindowsOf(counts, app, "a", time.Time{}, time.Time{})), "a[0,10)=1 a[10,20)=2 a[20,30)=1", "all")
	expect.Equal(t, listed(streams.WindowsOf(counts, app, "a", time.UnixMilli(10), time.UnixMilli(20))), "a[10,20)=2 a[20,30)=1", "bounded")
	several := counts.Filter(func(_ streams.Windowed[string], n int64) bool { return n > 1 })
	expect.OK(t, app.Close())
	expect.Equal(t, listed(streams.WindowsOf(several, caughtUp(t, db, topology, nil), "a", time.Time{}, time.Time{})), "a[10,20)=2", "filtered")
}

func TestWaitForReadsItsWrites(t *testing.T) {
	db := streambedtest.Open(t)
	topology, counts := loggedCounts()
	app := start(t, db, topology, nil)
	for offset := range int64(50) {
		feed(t, db, input, "a=x")
		expect.OK(t, app.WaitFor(t.Context(), "input", streambed.Position{Offset: offset}))
		expect.Equal(t, rows(t, app, counts), fmt.Sprint("a=", offset+1), "rows")
	}
	expect.Error(t, app.WaitFor(t.Context(), "input", streambed.Position{Offset: 50}), streambed.ErrInvalid, "no offset 50")
	expect.Error(t, app.WaitFor(t.Context(), "output", streambed.Position{}), streambed.ErrInvalid, "does not read")
	expect.OK(t, app.Close())
	expect.Error(t, app.WaitFor(t.Context(), "input", streambed.Position{}), streambed.ErrClosed)
}

func TestStatsCountEachStep(t *testing.T) {
	db, clock := onManualClock(t, 1000)
	topology, _ := loggedCounts()
	feed(t, db, input, "a=x -=x b=- a=x")
	app := caughtUp(t, db, topology, nil)
	expect.OK(t, app.Close())
	feed(t, db, input, "a=x a=x a=x")
	clock.Advance(2 * time.Second)
	stats := app.Stats()
	for i := range stats.Steps {
		stats.Steps[i].Name, _, _ = strings.Cut(stats.Steps[i].Name, " (")
	}
	watermark := time.UnixMilli(0).UTC()
	expect.Equal(t, stats, streams.Stats{Lag: 3, Steps: []streams.StepStats{
		{Name: "from input", In: 4, Out: 4, InPerSecond: 2, Lag: 3, Watermark: watermark, HeldByTopic: "input"},
		{Name: "count counts", In: 4, Out: 2, InPerSecond: 2, Dropped: 2, Watermark: watermark, HeldByTopic: "input"},
	}}, "stats")
}

func TestTopologyAsTextAndMermaid(t *testing.T) {
	topology := alarms(streams.WallTime)
	places := regexp.MustCompile(` \(\w+\.go:\d+\)`)
	expect.Equal(t, places.ReplaceAllString(topology.String(), ""), `application app
0: timers timers [set of wall-time timers of string]
1: from input
2: process alarms <- 1 uses 0 [processor]
3: to output <- 2
`, "text")
	expect.Equal(t, places.ReplaceAllString(topology.Mermaid(), ""), `flowchart TD
  s0[("timers timers")]
  s1[/"from input"/]
  s2[("process alarms")]
  s1 --> s2
  s2 -.- s0
  s3[/"to output"/]
  s2 --> s3
`, "Mermaid")
}
