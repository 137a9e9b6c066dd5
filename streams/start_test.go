package streams_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

func TestEveryMistakeIsReportedAtOnce(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("bad name")
	in := streams.From(topology, input)
	groups := in.GroupByKey()
	in.Filter(nil)
	groups.Count("twice")
	groups.Count("twice")
	groups.Count("no/slash")
	groups.Count("a", streams.RetainFor(time.Hour), streams.Option{})
	groups.Count("b", streams.ValueCodec(codec.String()))
	groups.Count("c", streams.KeyCodec(codec.String()), streams.KeyCodec(codec.String()))
	streams.Window(groups, streams.Tumbling(0, -time.Second)).Count("d", streams.RetainFor(time.Microsecond))
	hourly := streams.Tumbling(time.Hour, 0)
	streams.Window(streams.Window(groups, hourly), hourly).Count("e")
	streams.GroupBy(groups.Count("sizes").ToStream(), func(string, int64) map[string]int { return nil }).Count("f")
	streams.MapValues(in, func(_, _ string) chan int { return nil }).ToTable("g")
	streams.JoinTable(in, streams.Table(streams.New("other"), lookup), pair)
	streams.From(topology, topic[string, int64]("input", 1))
	in.To(topic[string, string]("bad topic", 1))
	in.To(output)
	streams.From(topology, output).To(input)

	_, err := streams.Start(t.Context(), db, topology, &streams.Options{Tasks: -1, CacheBytes: -1, MaxRoundRecords: -1, MaxFuture: -1})
	expect.Error(t, err, streambed.ErrInvalid,
		"not an application's name", "filter (start_test.go:", "its function is nil", "already has a store named twice",
		`"no/slash" is not a store's name`, "does not take the option RetainFor", "the option Option{}",
		"ValueCodec was given a codec.Codec[string], where it needs a codec.Codec[int64]",
		"KeyCodec twice", "size is 0s", "grace is -1s", "RetainFor is 1µs", "windowed twice", "with streams.KeyCodec",
		"streams.ValueCodec, at the step", "another topology", "input is read again", "bad topic", "has a cycle",
		"Tasks is -1", "CacheBytes is -1", "MaxRoundRecords is -1", "MaxFuture is -1ns")
	topics, err := db.Topics()
	expect.OK(t, err)
	expect.Equal(t, len(topics), 0, "topics created")
}

func TestStartRefusesBadArguments(t *testing.T) {
	db := streambedtest.Open(t)
	topology, _ := counting()
	_, err := streams.Start(t.Context(), nil, topology, nil)
	expect.Error(t, err, streambed.ErrInvalid, "database is nil")
	_, err = streams.Start(t.Context(), db, nil, nil)
	expect.Error(t, err, streambed.ErrInvalid, "topology is nil")
	none, err := streams.Start(t.Context(), db, streams.New("empty"), nil)
	expect.Error(t, err, streambed.ErrInvalid, "no steps")
	<-none.Done()
	for _, err := range []error{none.CatchUp(t.Context()), none.Err(), none.Close()} {
		expect.Error(t, err, streambed.ErrInvalid, "check the error of Start")
	}

	ctx, cancel := context.WithCancel(t.Context())
	app, err := streams.Start(ctx, db, topology, nil)
	expect.OK(t, err)
	cancel()
	expect.OK(t, app.CatchUp(t.Context())) // ctx bounded the start only
	expect.OK(t, app.Close())
	_, err = streams.Start(ctx, db, topology, nil)
	expect.Error(t, err, context.Canceled)
	expect.OK(t, start(t, db, topology, nil).Close())
}

func TestChangedStoresAreRefused(t *testing.T) {
	type groups = streams.KGroupedStream[string, string]
	db := streambedtest.Open(t)
	run := func(wire func(groups)) error {
		topology := streams.New("app")
		wire(streams.From(topology, input).GroupByKey())
		app, err := streams.Start(t.Context(), db, topology, nil)
		if err == nil {
			expect.OK(t, app.CatchUp(t.Context()))
			expect.OK(t, app.Close())
		}
		return err
	}
	windows := func(g groups, size time.Duration) { streams.Window(g, streams.Tumbling(size, 0)).Count("windows") }
	both := func(g groups) { g.Count("counts"); windows(g, time.Hour) }
	expect.OK(t, run(func(g groups) { g.Count("counts") }))
	expect.OK(t, run(both)) // nothing has been read, so nothing was missed
	feed(t, db, input, "a=x")
	expect.OK(t, run(both))

	for phrase, wire := range map[string]func(groups){
		"store counts has changed from count": func(g groups) {
			streams.Aggregate(g, "counts", func(_, _ string, n int64) int64 { return n })
		},
		"to count of string to json": func(g groups) { g.Count("counts", streams.ValueCodec(codec.JSON[int64]())) },
		"windows of 60000 ms":        func(g groups) { windows(g, time.Minute) },
	} {
		expect.Error(t, run(wire), streambed.ErrInvalid, phrase)
	}
	expect.OK(t, run(func(g groups) { windows(g, time.Hour); g.Count("counts") }))
}

func TestOneLiveApplicationForEachName(t *testing.T) {
	db := streambedtest.Open(t)
	topology, counts := counting()
	feed(t, db, input, "a=x a=y")
	app := caughtUp(t, db, topology, nil)
	_, err := streams.Start(t.Context(), db, topology, nil)
	expect.Error(t, err, streambed.ErrInUse, "app")

	other := streams.New("other")
	namesake := streams.GroupBy(streams.From(other, input), byValue).Count("counts")
	expect.Equal(t, rows(t, caughtUp(t, db, other, nil), namesake), "x=1 y=1", "the other's counts")
	expect.Equal(t, rows(t, app, counts), "a=2", "counts")
}

// A bubble does not end while a goroutine that began in it is left.
func TestClosingLeavesNothingRunning(t *testing.T) {
	for name, shut := range map[string]func(*streambed.DB, *streams.App) error{
		"App.Close": func(_ *streambed.DB, app *streams.App) error { return app.Close() },
		"DB.Close":  func(db *streambed.DB, _ *streams.App) error { return db.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				db := streambedtest.Open(t)
				topology, counts := counting()
				app := start(t, db, topology, &streams.Options{Tasks: 4})
				records, _ := cycle(90)
				feed(t, db, input, records)
				synctest.Wait() // the commit wakes it, with no CatchUp and no timer
				expect.Equal(t, rows(t, app, counts), "k0=30 k1=30 k2=30", "counts")
				expect.OK(t, app.Err())

				expect.OK(t, shut(db, app))
				<-app.Done()
				expect.Error(t, app.Err(), streambed.ErrClosed)
				expect.Error(t, app.CatchUp(t.Context()), streambed.ErrClosed)
				if name == "App.Close" {
					expect.Equal(t, rows(t, app, counts), "k0=30 k1=30 k2=30", "counts while the database is open")
				}

				expect.OK(t, db.Close())
				expect.Error(t, app.View(func(*streams.View) error { return nil }), streambed.ErrClosed)
				_, _, err := counts.Get(app, "k0")
				expect.Error(t, err, streambed.ErrClosed)
				var last error
				for _, last = range counts.All(app) {
				}
				expect.Error(t, last, streambed.ErrClosed)
				expect.OK(t, app.Close())
				_, err = streams.Start(t.Context(), db, topology, nil)
				expect.Error(t, err, streambed.ErrClosed)
			})
		})
	}
}

func TestARefusedStartChangesNoTopic(t *testing.T) {
	db := streambedtest.Open(t)
	send(t, db, input, script("a=1")...)
	send(t, db, lookup, script("a=1")...)
	shortLived, wider := input, lookup
	shortLived.Config.RetainFor = time.Second
	wider.Config.Partitions = 9

	topology := streams.New("app")
	streams.From(topology, shortLived).To(output)
	streams.Table(topology, wider)
	_, err := streams.Start(t.Context(), db, topology, nil)
	expect.Error(t, err, streambed.ErrInvalid, "declared with 9 partitions")

	topics, err := db.Topics()
	expect.OK(t, err)
	expect.Equal(t, len(topics), 2, "topics")
	expect.Equal(t, topics[0].Config.RetainFor, streambed.Forever, "retention")
}

func TestATopicIsReadInOneWay(t *testing.T) {
	db := streambedtest.Open(t)
	first := topic[string, string]("input", 2)
	for name, again := range map[string]streambed.Topic[string, string]{
		"alike":      first,
		"no opinion": {Name: first.Name, Value: codec.String()},
		"codec":      {Name: first.Name, Value: codec.JSON[string]()},
		"refused":    {Name: first.Name, Key: codec.Binary[string]()},
	} {
		streamed := streams.New("streamed")
		tabled := streams.New("tabled")
		for _, source := range []streambed.Topic[string, string]{first, again} {
			streams.From(streamed, source)
			streams.Table(tabled, source)
		}
		for _, topology := range []*streams.Topology{streamed, tabled} {
			app, err := streams.Start(t.Context(), db, topology, nil)
			if name == "alike" || name == "no opinion" {
				expect.OK(t, err)
				expect.OK(t, app.Close())
			} else {
				expect.Error(t, err, streambed.ErrInvalid, "input is read again")
			}
		}
	}
}

// uncomparable is a codec on which == panics.
type uncomparable struct {
	codec.Codec[string]
	Salt []byte
}

func TestCodecsOfOneNameAreToldApart(t *testing.T) {
	union := func(example any) codec.Codec[any] { return codec.Union(codec.CaseOf("x", example)) }
	numbers := streambed.Topic[string, any]{Name: "input", Value: union(1)}
	own := uncomparable{Codec: codec.String()}
	db := streambedtest.Open(t)
	topology := streams.New("app")
	for range 2 {
		streams.From(topology, numbers)
		streams.From(topology, streambed.Topic[string, string]{Name: "own", Value: &own})
	}
	app, err := streams.Start(t.Context(), db, topology, nil)
	expect.OK(t, err)
	expect.OK(t, app.Close())
	streams.From(topology, streambed.Topic[string, any]{Name: "input", Value: union("text")})
	for _, salt := range []string{"a", "b"} {
		streams.From(topology, streambed.Topic[string, string]{Name: "unequal", Value: uncomparable{codec.String(), []byte(salt)}})
	}
	_, err = streams.Start(t.Context(), db, topology, nil)
	expect.Error(t, err, streambed.ErrInvalid, "input is read again", "unequal is read again")
}

func TestSettingsOfOneTopicAreMergedOrRefused(t *testing.T) {
	type (
		config   = streambed.TopicConfig
		declared = streambed.Topic[string, string]
	)
	uses := map[string]func(*streams.Topology, declared){
		"stream": func(top *streams.Topology, topic declared) { streams.From(top, topic) },
		"table":  func(top *streams.Topology, topic declared) { streams.Table(top, topic) },
		"sink":   func(top *streams.Topology, topic declared) { streams.From(top, declared{Name: "other"}).To(topic) },
	}
	for firstName, first := range uses {
		for secondName, second := range uses {
			t.Run(firstName+", then "+secondName, func(t *testing.T) {
				db := streambedtest.Open(t)
				start := func(a, b config) (*streams.App, error) {
					topology := streams.New("app")
					first(topology, declared{Name: "t", Config: a})
					second(topology, declared{Name: "t", Config: b})
					return streams.Start(t.Context(), db, topology, nil)
				}
				_, err := start(config{RetainFor: 100 * time.Hour}, config{RetainFor: time.Hour})
				expect.Error(t, err, streambed.ErrInvalid, "RetainFor 100h0m0s and 1h0m0s")
				_, err = start(config{}, config{Partitions: -1})
				expect.Error(t, err, streambed.ErrInvalid, "Partitions is -1")
				_, err = db.DescribeTopic("t")
				expect.Error(t, err, streambed.ErrNotFound)

				app, err := start(config{Partitions: 2, RetainFor: time.Hour}, config{Partitions: 3, Compact: true})
				expect.OK(t, err)
				expect.OK(t, app.Close())
				info, err := db.DescribeTopic("t")
				expect.OK(t, err)
				if c := info.Config; c.Partitions != 3 || c.RetainFor != time.Hour || !c.Compact {
					t.Errorf("the topic has %+v", c)
				}
			})
		}
	}
}
