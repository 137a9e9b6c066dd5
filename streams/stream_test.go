package streams_test

import (
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

type stream = streams.KStream[string, string]

func TestStreamSteps(t *testing.T) {
	const records = "a=x@3 b=y@1 a=-@2 -=z@4 =@5"
	for name, c := range map[string]struct {
		step func(stream) stream
		want string
	}{
		"To": {func(s stream) stream { return s }, records},
		"Filter": {func(s stream) stream {
			return s.Filter(func(k, v string) bool { return k == "" || v == "y" })
		}, "b=y@1 a=-@2 -=z@4 =@5"},
		"Map": {func(s stream) stream {
			return streams.Map(s, func(k, v string) (string, string) { return v, k })
		}, "x=a@3 y=b@1 z=@4 =@5"},
		"MapValues": {func(s stream) stream {
			return streams.MapValues(s, func(k, v string) string { return k + strings.ToUpper(v) })
		}, "a=aX@3 b=bY@1 a=-@2 -=Z@4 =@5"},
		"SelectKey": {func(s stream) stream { return streams.SelectKey(s, byValue) }, "x=x@3 y=y@1 z=z@4 =@5"},
		"ToTable":   {func(s stream) stream { return s.ToTable("latest").ToStream() }, "a=x@3 b=y@1 a=-@2 =@5"},
	} {
		t.Run(name, func(t *testing.T) {
			db := streambedtest.Open(t)
			topology := streams.New("app")
			c.step(streams.From(topology, input)).To(output)
			feed(t, db, input, records)
			caughtUp(t, db, topology, nil)
			expect.Equal(t, written(t, db, output), c.want, "output")
		})
	}
}

func TestHeadersTravel(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	streams.SelectKey(streams.From(topology, input), byValue).To(output)
	headers := []streambed.Header{{Key: "h", Value: []byte("1")}, {Key: "h"}, {Key: "e", Value: []byte{}}}
	send(t, db, input, message{Key: "a", Value: "x", Headers: headers}, message{Key: "b", Value: "y"})
	caughtUp(t, db, topology, nil)
	got := scan(t, db, output)
	expect.Equal(t, [][]streambed.Header{got[0].Headers, got[1].Headers}, [][]streambed.Header{headers, nil}, "headers")
}

func TestBranchesRunDepthFirst(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	in := streams.From(topology, input)
	first := streams.MapValues(in, func(_, v string) string { return v + "1" })
	in.To(output)
	first.To(output)
	feed(t, db, input, "a=x b=y")
	caughtUp(t, db, topology, nil)
	expect.Equal(t, written(t, db, output), "a=x1 a=x b=y1 b=y", "output")
}

func TestStreamsMergeInWrittenOrder(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	streams.From(topology, input).To(output)
	streams.From(topology, lookup).To(output)
	feed(t, db, lookup, "b=1@2 b=2@5")
	feed(t, db, input, "a=1@1 a=2@5 a=3@3")
	feed(t, db, lookup, "b=3@4")
	caughtUp(t, db, topology, nil)
	expect.Equal(t, written(t, db, output), "b=1@2 b=2@5 a=1@1 a=2@5 a=3@3 b=3@4", "output")
}

func TestTimeOptions(t *testing.T) {
	for want, option := range map[string]streams.Option{
		"a=xyz@3":    streams.EventTime(func(_, v string) time.Time { return time.UnixMilli(int64(len(v))) }),
		"a=xyz@1000": streams.IngestionTime(),
		"a=xyz@2000": streams.ProcessingTime(),
	} {
		clock := streambedtest.NewClock(time.UnixMilli(1000))
		db := streambedtest.Open(t, streambedtest.WithClock(clock))
		topology := streams.New("app")
		streams.From(topology, input, option).To(output)
		feed(t, db, input, "a=xyz@7")
		clock.Advance(time.Second)
		caughtUp(t, db, topology, nil)
		expect.Equal(t, written(t, db, output), want, "output")
	}
}

func TestCatchUpFollowsTheApplicationsOwnTopics(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	second := topic[string, string]("second", 3)
	third := streambed.Topic[string, string]{Name: "third"}
	counts := streams.From(topology, third).GroupByKey().Count("counts")
	streams.From(topology, second).To(third)
	streams.SelectKey(streams.From(topology, input), byValue).To(second)
	app := start(t, db, topology, nil)
	for _, want := range []string{"x=2 y=1", "x=4 y=2", "x=6 y=3"} {
		feed(t, db, input, "a=x b=y c=x")
		expect.OK(t, app.CatchUp(t.Context()))
		expect.Equal(t, rows(t, app, counts), want, "counts")
	}
}

func TestSourceWaitsForItsTopic(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	table := streams.Table(topology, streambed.Topic[string, string]{Name: "late"})
	app := caughtUp(t, db, topology, nil)
	_, err := db.DescribeTopic("late")
	expect.Error(t, err, streambed.ErrNotFound)
	feed(t, db, topic[string, string]("late", 3), "a=1 b=2 c=3")
	expect.OK(t, app.CatchUp(t.Context()))
	expect.Equal(t, rows(t, app, table), "a=1 b=2 c=3", "rows")
}
