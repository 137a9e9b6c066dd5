package streams_test

import (
	"context"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

func onManualClock(t *testing.T, millis int64) (*streambed.DB, *streambedtest.Clock) {
	t.Helper()
	clock := streambedtest.NewClock(time.UnixMilli(millis))
	return streambedtest.Open(t, streambedtest.WithClock(clock)), clock
}

// awaitRecords waits until a topic has n records, without prompting the application.
func awaitRecords[K, V any](t *testing.T, db *streambed.DB, from streambed.Topic[K, V], n int) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	c, err := consumer.New(db, from, nil)
	expect.OK(t, err)
	for n > 0 {
		records, err := c.Poll(ctx)
		expect.OK(t, err)
		n -= len(records)
	}
	expect.OK(t, c.Close())
}

// finalCounts writes the result of each window of 10 ms when it closes.
func finalCounts(opts ...streams.Option) (*streams.Topology, streams.KTable[streams.Windowed[string], int64]) {
	topology := streams.New("app")
	counts := streams.Window(streams.From(topology, input).GroupByKey(), streams.Tumbling(10*time.Millisecond, 0)).
		Count("counts", opts...)
	streams.SelectKey(counts.Final(), func(w streams.Windowed[string], _ int64) string { return windowName(w) }).To(totals)
	return topology, counts
}

func TestSourcesChooseTheirTime(t *testing.T) {
	for want, option := range map[string]streams.Option{
		"a=7@7 b=-@4":       streams.EventTime(func(_, value string) time.Time { return millisIn(value) }),
		"a=7@1000 b=-@1000": streams.IngestionTime(),
		"a=7@2000 b=-@2000": streams.ProcessingTime(),
	} {
		db, clock := onManualClock(t, 1000)
		topology := streams.New("app")
		streams.From(topology, input, option).To(output)
		feed(t, db, input, "a=7@3 b=-@4")
		clock.Advance(time.Second)
		caughtUp(t, db, topology, nil)
		expect.Equal(t, written(t, db, output), want, "output")
	}
}

func TestIdleClockClosesTheLastWindowOnce(t *testing.T) {
	db, clock := onManualClock(t, 1000)
	topology, _ := finalCounts()
	opts := &streams.Options{AdvanceIdleAfter: time.Second}
	feed(t, db, input, "a=x@1 a=x@2")
	app := caughtUp(t, db, topology, opts)
	clock.Advance(999 * time.Millisecond)
	expect.OK(t, app.CatchUp(t.Context()))
	expect.Equal(t, written(t, db, totals), "", "before it is idle")
	clock.Advance(time.Millisecond)
	awaitRecords(t, db, totals, 1)
	expect.OK(t, app.Close())

	feed(t, db, input, "a=late@3 a=x@2000")
	app = caughtUp(t, db, topology, opts)
	expect.Equal(t, written(t, db, totals), "a[0,10)=2@2", "after a late record")
	expect.Equal(t, app.Stats().Steps[1].Late, 1, "late")
	expect.OK(t, app.Close())

	caughtUp(t, db, topology, opts)
	clock.Advance(time.Second)
	awaitRecords(t, db, totals, 2)
	expect.Equal(t, written(t, db, totals), "a[0,10)=2@2 a[2000,2010)=1@2000", "idle since a restart")
}

func TestIdleClockFiresStreamTimeTimers(t *testing.T) {
	db, clock := onManualClock(t, 1000)
	feed(t, db, input, "a=5000@100")
	app := caughtUp(t, db, alarms(streams.StreamTime), &streams.Options{AdvanceIdleAfter: time.Second})
	clock.Advance(4899 * time.Millisecond)
	expect.OK(t, app.CatchUp(t.Context()))
	expect.Equal(t, written(t, db, output), "", "too early")
	clock.Advance(time.Millisecond)
	awaitRecords(t, db, output, 1)
	expect.Equal(t, written(t, db, output), "a=rang@5000", "fired")
}

func TestRecordFromTheFarFutureMovesNoClock(t *testing.T) {
	db, _ := onManualClock(t, 1000)
	topology, counts := finalCounts()
	feed(t, db, input, "a=x@1 a=future@4070908800000 a=x@2 a=x@10")
	app := caughtUp(t, db, topology, &streams.Options{OnFailure: streams.DeadLetter})
	expect.Equal(t, written(t, db, totals), "a[0,10)=2@2", "results")
	expect.Equal(t, written(t, db, deadLetters), "", "set aside")
	expect.Equal(t, rows(t, app, counts), "a[0,10)=2 a[10,20)=1 a[4070908800000,4070908800010)=1", "counts")
}

func TestGlobalTableIsReadFirstOnlyAtTheStart(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	streams.JoinTable(streams.From(topology, input), streams.GlobalTable(topology, lookup), pair).To(output)
	feed(t, db, input, "a=1")
	feed(t, db, lookup, "a=old a=new")
	app := caughtUp(t, db, topology, &streams.Options{MaxRoundRecords: 1})
	feed(t, db, input, "a=2")
	feed(t, db, lookup, "a=newer")
	feed(t, db, input, "a=3")
	expect.OK(t, app.CatchUp(t.Context()))
	expect.Equal(t, written(t, db, output), "a=1+new a=2+new a=3+newer", "output")
}
