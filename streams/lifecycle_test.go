package streams_test

import (
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

func TestResetReprocesses(t *testing.T) {
	db := streambedtest.Open(t)
	topology, counts := loggedCounts(streams.Changelog())
	counts.ToStream().To(totals)
	expect.Error(t, streams.Reset(t.Context(), db, "app"), streambed.ErrNotFound)
	feed(t, db, input, "a=x a=x")
	app := caughtUp(t, db, topology, nil)
	expect.Error(t, streams.Reset(t.Context(), db, "app"), streambed.ErrInUse)
	expect.OK(t, app.Close())
	expect.OK(t, streams.Reset(t.Context(), db, "app"))
	_, err := db.DescribeTopic(countsLog.Name)
	expect.Error(t, err, streambed.ErrNotFound)
	expect.Equal(t, rows(t, caughtUp(t, db, topology, nil), counts), "a=2", "rows")
	expect.Equal(t, written(t, db, totals), "a=1 a=2 a=1 a=2", "output")
}

func TestOnChangeWithANewStore(t *testing.T) {
	for onChange, want := range map[streams.OnChange]string{streams.Reprocess: "a=2; a=2", streams.StartEmpty: "a=2; a=1"} {
		db := streambedtest.Open(t)
		topology, counts := loggedCounts()
		feed(t, db, input, "a=x")
		expect.OK(t, caughtUp(t, db, topology, nil).Close())
		added := streams.From(topology, input).GroupByKey().Count("added")
		feed(t, db, input, "a=x")
		for range 2 {
			app := caughtUp(t, db, topology, &streams.Options{OnChange: onChange})
			expect.Equal(t, rows(t, app, counts)+"; "+rows(t, app, added), want, "rows")
			expect.OK(t, app.Close())
		}
	}
}

func TestTrimmedInput(t *testing.T) {
	db := streambedtest.Open(t)
	feed(t, db, input, "a=1")
	expect.OK(t, caughtUp(t, db, rejecting(), nil).Close())
	feed(t, db, input, "b=2 c=3")
	expect.OK(t, db.Trim(t.Context(), "input", streambed.Position{Offset: 2}))
	expect.Error(t, start(t, db, rejecting(), nil).CatchUp(t.Context()), streambed.ErrTrimmed)
	caughtUp(t, db, rejecting(), &streams.Options{SkipTrimmed: true})
	expect.Equal(t, written(t, db, output), "a=1 c=3", "output")
}

func TestCompactionKeepsTombstonesForAStoppedApplication(t *testing.T) {
	compacted := input
	compacted.Config.Compact = true
	topology := streams.New("app")
	table := streams.Table(topology, compacted, streams.Changelog())

	for name, prepare := range map[string]func(*streambed.DB){
		"it read the input": func(*streambed.DB) {},
		"it was rebuilt, and read nothing": func(db *streambed.DB) {
			changes := topic[string, string]("app-input-changelog", 1)
			changes.Config.Compact = true
			feed(t, db, changes, "a=1 b=2")
			expect.OK(t, db.ResetGroup(t.Context(), "app", "input", streambed.Latest()))
		},
	} {
		db, clock := onManualClock(t, 1000)
		feed(t, db, compacted, "a=1 b=2")
		prepare(db)
		expect.OK(t, caughtUp(t, db, topology, nil).Close())
		feed(t, db, compacted, "a=- c=3")
		for range 2 {
			clock.Advance(48 * time.Hour)
			expect.OK(t, db.Compact(t.Context(), "input"))
		}
		expect.Equal(t, rows(t, caughtUp(t, db, topology, nil), table), "b=2 c=3", name)
		expect.OK(t, db.Compact(t.Context(), "input"))
		expect.Equal(t, written(t, db, compacted), "b=2 c=3", "once it has passed")
	}
}

func TestConsumerCannotTakeAStoppedApplicationsGroup(t *testing.T) {
	db := streambedtest.Open(t)
	feed(t, db, input, "a=1")
	expect.OK(t, caughtUp(t, db, rejecting(), nil).Close())
	_, err := consumer.New(db, input, &consumer.Options{Group: "app"})
	expect.Error(t, err, streambed.ErrInUse, "streams application")
	expect.OK(t, streams.Reset(t.Context(), db, "app"))
	c, err := consumer.New(db, input, &consumer.Options{Group: "app"})
	expect.OK(t, err)
	expect.OK(t, c.Close())
}

func TestWiringMistakesAreNamed(t *testing.T) {
	type kv = streams.KeyValueStore[string, string]
	db := streambedtest.Open(t)
	with := func(in stream, opts ...streams.Option) { streams.Process(in, "p", ignoreRecord, opts...) }
	ring := func(*textContext, string, time.Time) error { return nil }
	for _, c := range []struct {
		want string
		wire func(*streams.Topology, stream)
	}{
		{"function is nil", func(_ *streams.Topology, in stream) { streams.Process[string, string, string, int](in, "p", nil) }},
		{"function is nil", func(_ *streams.Topology, in stream) { in.ForEach(nil) }},
		{"function is nil", func(_ *streams.Topology, in stream) { in.Peek(nil) }},
		{"function is nil", func(_ *streams.Topology, in stream) { in.ToChosen(nil) }},
		{"function is nil", func(_ *streams.Topology, in stream) { in.Branch(nil) }},
		{"function is nil", func(_ *streams.Topology, in stream) { streams.TryMap[string, string, string, int](in, nil) }},
		{"function is nil", func(g *streams.Topology, _ stream) { streams.From(g, lookup, streams.EventTime[string, string](nil)) }},
		{"function is nil", func(_ *streams.Topology, in stream) {
			with(in, streams.Punctuate[string, string](streams.WallTime, time.Second, nil))
		}},
		{"kind of time", func(_ *streams.Topology, in stream) { with(in, streams.Punctuate(0, time.Second, announce)) }},
		{"the interval", func(_ *streams.Topology, in stream) { with(in, streams.Punctuate(streams.WallTime, 0, announce)) }},
		{"another Context", func(_ *streams.Topology, in stream) {
			with(in, streams.Punctuate[string, int](streams.WallTime, time.Second, nil))
		}},
		{"zero handle", func(_ *streams.Topology, in stream) { with(in, streams.Uses(nil)) }},
		{"zero handle", func(_ *streams.Topology, in stream) { with(in, streams.Uses(kv{})) }},
		{"zero handle", func(_ *streams.Topology, in stream) { with(in, streams.Uses((*kv)(nil))) }},
		{"zero handle", func(_ *streams.Topology, in stream) { with(in, streams.OnTimer(streams.Timers[string]{}, ring)) }},
		{"zero handle", func(_ *streams.Topology, in stream) { in.Merge(stream{}.Branch()[0].LateIn(nil)) }},
		{"zero handle", func(_ *streams.Topology, in stream) { in.LateIn((*stream)(nil)) }},
		{"another topology", func(_ *streams.Topology, in stream) {
			with(in, streams.Uses(streams.NewSessionStore[string, int](nil, "s"), streams.NewWindowStore[string, int](streams.New("b"), "w")))
		}},
		{"already in use", func(g *streams.Topology, in stream) {
			s := streams.NewKeyValueStore[string, int](g, "s")
			with(in, streams.Uses(s, s))
		}},
		{"does not take", func(g *streams.Topology, _ stream) {
			streams.NewKeyValueStore[string, int](g, "s", streams.RetainFor(0))
		}},
		{"does not take", func(_ *streams.Topology, in stream) { with(in, streams.Option{}) }},
		{"twice", func(g *streams.Topology, _ stream) {
			streams.From(g, lookup, streams.IngestionTime(), streams.ProcessingTime())
		}},
	} {
		topology := streams.New("app")
		c.wire(topology, streams.From(topology, input))
		_, err := streams.Start(t.Context(), db, topology, nil)
		expect.Error(t, err, streambed.ErrInvalid, c.want)
	}
}
