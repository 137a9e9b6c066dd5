package streams_test

import (
	"testing"
	"time"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

// tumbling counts the input in windows of 10 ms with 5 ms of grace.
func tumbling(opts ...streams.Option) (*streams.Topology, streams.KTable[streams.Windowed[string], int64]) {
	topology := streams.New("app")
	windows := streams.Tumbling(10*time.Millisecond, 5*time.Millisecond)
	counts := streams.Window(streams.From(topology, input).GroupByKey(), windows).Count("counts", opts...)
	streams.SelectKey(counts.ToStream(), func(w streams.Windowed[string], _ int64) string { return windowName(w) }).To(totals)
	return topology, counts
}

func TestTumblingWindows(t *testing.T) {
	db := streambedtest.Open(t)
	topology, counts := tumbling()
	// Neither the tombstone nor the keyless record moves the clock; another key does.
	feed(t, db, input, "a=x@9 a=x@10 a=-@99 -=x@99 b=x@14 a=x@1 b=x@15 a=x@2 c=x@3")
	app := caughtUp(t, db, topology, nil)
	expect.Equal(t, written(t, db, totals), "a[0,10)=1@9 a[10,20)=1@10 b[10,20)=1@14 a[0,10)=2@9 b[10,20)=2@15", "updates")
	expect.Equal(t, rows(t, app, counts), "a[0,10)=2 a[10,20)=1 b[10,20)=2", "rows")
	n, _, err := counts.Get(app, streams.Windowed[string]{Key: "a", Start: time.UnixMilli(0), End: time.UnixMilli(10)})
	expect.OK(t, err)
	expect.Equal(t, n, 2, "count")
}

func TestWindowsCloseAndExpireAcrossRestarts(t *testing.T) {
	db := streambedtest.Open(t)
	topology, counts := tumbling(streams.RetainFor(20 * time.Millisecond))
	for _, step := range [][2]string{
		{"a=x@1", "a[0,10)=1"},
		{"b=x@15", "a[0,10)=1 b[10,20)=1"},
		{"a=x@2", "a[0,10)=1 b[10,20)=1"},
		{"b=x@34", "a[0,10)=1 b[10,20)=1 b[30,40)=1"},
		{"b=x@35", "b[10,20)=1 b[30,40)=2"},
		{"a=x@3 c=x@40 c=x@200", "c[200,210)=1"},
	} {
		feed(t, db, input, step[0])
		app := caughtUp(t, db, topology, nil)
		expect.Equal(t, rows(t, app, counts), step[1], "after "+step[0])
		expect.OK(t, app.Close())
	}
	expect.Equal(t, len(scan(t, db, totals)), 6, "updates")
}

func TestWindowedKeysCanBeWritten(t *testing.T) {
	db := streambedtest.Open(t)
	topology, counts := tumbling()
	windows := topic[streams.Windowed[string], int64]("windows", 1)
	counts.ToStream().To(windows)
	feed(t, db, input, "a=x@12")
	caughtUp(t, db, topology, nil)
	want := streams.Windowed[string]{Key: "a", Start: time.UnixMilli(10).UTC(), End: time.UnixMilli(20).UTC()}
	expect.Equal(t, scan(t, db, windows)[0].Key, want, "key")
}
