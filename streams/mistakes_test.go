package streams_test

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

func TestMistakesThatWouldGiveWrongCounts(t *testing.T) {
	db := streambedtest.Open(t)
	in := topic[string, string]("in", 1)
	counting := func(size time.Duration) (*streams.Topology, streams.KTable[streams.Windowed[string], int64]) {
		top := streams.New("app")
		return top, streams.Window(streams.From(top, in).GroupByKey(), streams.Tumbling(size, 0)).Count("counts")
	}
	send(t, db, in, message{Key: "a", Time: time.UnixMilli(5)})
	top, counts := counting(time.Second)
	app := caughtUp(t, db, top, nil)

	_, _, err := counts.Get(app, streams.Windowed[string]{Key: "a", Start: time.UnixMilli(0)})
	expect.Error(t, err, streambed.ErrInvalid, "both Start and End")
	expect.OK(t, app.Close())

	expect.Error(t, db.DeleteGroup(t.Context(), "app"), streambed.ErrInvalid, "streams.Reset")
	_, err = access.Engine(db).Groups().ReserveRemote("app") // as for Kafka's clients
	expect.Error(t, err, streambed.ErrInUse, "offsets of a streams application")
	expect.Equal(t, committed(t, db, "app", "in"), 1, "offsets kept")

	top, _ = counting(time.Minute)
	_, err = streams.Start(t.Context(), db, top, nil)
	expect.Error(t, err, streams.ErrChanged, "store counts has changed")
	expect.Error(t, err, streambed.ErrInvalid)
}

func TestWaitingForATopicIsLoggedOnce(t *testing.T) {
	var logged bytes.Buffer
	db := streambedtest.Open(t, func(o *streambed.Options) { o.Logger = slog.New(slog.NewTextHandler(&logged, nil)) })
	misspelt := streambed.Topic[string, string]{Name: "ordres"}
	top := streams.New("app")
	streams.From(top, misspelt).To(topic[string, string]("out", 1))
	expect.OK(t, caughtUp(t, db, top, nil).CatchUp(t.Context()))
	c, err := consumer.New(db, misspelt, &consumer.Options{Group: "billing"})
	expect.OK(t, err)
	_, err = c.Assigned()
	expect.OK(t, err)
	expect.OK(t, db.Close())
	for _, who := range []string{"application=app", "group=billing"} {
		expect.Equal(t, strings.Count(logged.String(), `does not exist" `+who+" topic=ordres"), 1, who)
	}
}
