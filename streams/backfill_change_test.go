package streams_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

// runToEnd starts an application, and closes it when it has caught up.
func runToEnd(t *testing.T, db *streambed.DB, topology *streams.Topology, opts *streams.Options) {
	t.Helper()
	expect.OK(t, caughtUp(t, db, topology, opts).Close())
}

// failAfterLiveInput has the backfill of a shop stop at the value "bad", once the live run has taken one more record.
func failAfterLiveInput(t *testing.T, db *streambed.DB, add func(*shop, func(_, value string) string)) {
	t.Helper()
	s, held := newShop(), newBarrier("bad")
	add(s, func(key, value string) string { return panicAt("bad")(key, held.byValue(key, value)) })
	app := start(t, db, s.Topology, nil)
	<-held.reached
	feed(t, db, input, "c=live")
	expect.OK(t, app.WaitFor(t.Context(), input.Name, streambed.Position{Offset: 2}))
	close(held.release)
	expect.ErrorText(t, app.CatchUp(t.Context()), "no good")
}

func TestABackfillBeginsAgainWhenItsStepsChange(t *testing.T) {
	db := shopWith(t, "a=test b=bad")
	failAfterLiveInput(t, db, func(s *shop, group func(_, _ string) string) {
		streams.GroupBy(s.in, group).Count("values").ToStream().To(totals)
	})
	s := newShop()
	values := streams.GroupBy(s.in.Filter(func(_, value string) bool { return value == "live" }), byValue).Count("values")
	values.ToStream().To(totals)
	expect.Equal(t, rows(t, caughtUp(t, db, s.Topology, nil), values), "live=1")
	expect.Equal(t, written(t, db, totals), "live=1", "the output for the input since the first change")
	expectNoLeftovers(t, db)
}

func TestANewOutputSkipsNoInputWithoutBeingTold(t *testing.T) {
	db := shopWith(t, "a=x b=bad")
	failAfterLiveInput(t, db, func(s *shop, group func(_, _ string) string) {
		streams.GroupBy(s.in, group).Count("values").ToStream().To(totals)
	})
	s := newShop()
	s.counts.ToStream().To(totals)
	_, err := streams.Start(t.Context(), db, s.Topology, nil)
	expect.Error(t, err, streams.ErrChanged, "would skip some input", "KeepRows")
	runToEnd(t, db, s.Topology, &streams.Options{OnChange: streams.KeepRows})
}

func TestAnEffectThatMayBeOldIsNeverLeftBehind(t *testing.T) {
	db := shopWith(t, "a=x b=bad")
	feed(t, db, input, "c=y")
	s := newShop()
	streams.DeduplicateBy(s.in, "seen", time.Hour, panicAt("bad")).ForEach(func(_, _ string) error { return nil })
	expect.ErrorText(t, start(t, db, s.Topology, nil).CatchUp(t.Context()), "no good")
	expect.Equal(t, committed(t, db, "app", input.Name), 2, "the offset from which the old topology goes on")
}

func TestABackfillForgetsATopicThatIsReplaced(t *testing.T) {
	db := shopWith(t, "a=x")
	feed(t, db, lookup, "k=wrong l=bad")
	s := newShop()
	values := streams.GroupBy(streams.From(s.Topology, lookup), panicAt("bad")).Count("values")
	expect.ErrorText(t, start(t, db, s.Topology, nil).CatchUp(t.Context()), "no good")
	expect.OK(t, db.DeleteTopic(t.Context(), lookup.Name))
	feed(t, db, lookup, "k=right")
	expect.Equal(t, rows(t, caughtUp(t, db, s.Topology, nil), values), "right=1")
}

func TestAReplayedProcessorErasesNothing(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	requests := streams.Process(streams.From(topology, input), "forget",
		func(c *streams.Context[string, string], r streambed.Record[string, string]) error {
			c.Forward(r.Key, r.Value)
			return lookup.Erase(context.Background(), db, r.Key)
		})
	feed(t, db, lookup, "ada=old bob=old")
	feed(t, db, input, "ada=forget")
	runToEnd(t, db, topology, nil)
	feed(t, db, lookup, "ada=back")
	feed(t, db, input, "bob=forget")
	counts := requests.GroupByKey().Count("requests")
	expect.Equal(t, rows(t, caughtUp(t, db, topology, nil), counts), "ada=1 bob=1")
	expect.Equal(t, written(t, db, lookup), "ada=back")
}

func TestWhatWentByTheWallClockIsNotReplayed(t *testing.T) {
	type scope = streams.Context[string, string]
	nothing := func(*scope, streambed.Record[string, string]) error { return nil }
	for name, declare := range map[string]func(*streams.Topology) streams.KStream[string, string]{
		"timers": func(topology *streams.Topology) streams.KStream[string, string] {
			timers := streams.NewTimers[string](topology, "timers", streams.WallTime)
			return streams.Process(streams.From(topology, input), "p", nothing, streams.OnTimer(timers, func(*scope, string, time.Time) error { return nil }))
		},
		"punctuated": func(topology *streams.Topology) streams.KStream[string, string] {
			return streams.Process(streams.From(topology, input), "punctuated", nothing,
				streams.Punctuate(streams.WallTime, time.Hour, func(*scope, time.Time) error { return nil }))
		},
		"sorted": func(topology *streams.Topology) streams.KStream[string, string] {
			return streams.SortByTime(streams.From(topology, input, streams.ProcessingTime()), "sorted", time.Second)
		},
	} {
		db, topology := streambedtest.Open(t), streams.New("app")
		results := declare(topology)
		feed(t, db, input, "a=x")
		runToEnd(t, db, topology, nil)
		results.GroupByKey().Count("new")
		_, err := streams.Start(t.Context(), db, topology, nil)
		expect.Error(t, err, streams.ErrChanged, "store "+name, "wall clock")
	}
}

func TestAReplayTakesArrivalsForProcessingTime(t *testing.T) {
	db, clock := onManualClock(t, 1000)
	topology := streams.New("app")
	in := streams.From(topology, input, streams.ProcessingTime())
	feed(t, db, input, "a=x")
	runToEnd(t, db, topology, nil)
	clock.Advance(time.Hour)
	windows := streams.Window(in.GroupByKey(), streams.Tumbling(time.Second, 0)).Count("windows")
	expect.Equal(t, rows(t, caughtUp(t, db, topology, nil), windows), "a[1000,2000)=1")
}

func TestANewStepWritesDeadLettersForHistory(t *testing.T) {
	db := shopWith(t, "a=x b=bad")
	s := newShop()
	streams.GroupBy(s.in, panicAt("bad")).Count("values")
	runToEnd(t, db, s.Topology, &streams.Options{OnFailure: streams.DeadLetter})
	expect.Equal(t, written(t, db, topic[string, string]("app-dead-letters", 1)), "b=bad")
}

func TestAJoinWithANewTableAnswersOnlyWhenWhole(t *testing.T) {
	db := shopWith(t, "a=x b=y")
	feed(t, db, lookup, "a=1 b=old")
	s, held := newShop(), newBarrier("old")
	right := streams.Table(s.Topology, lookup, streams.EventTime(func(key, value string) time.Time {
		held.byValue(key, value)
		return time.UnixMilli(1)
	}))
	joined := streams.JoinTables(s.counts, right, "joined", func(_ string, _ int64, value string) string { return value })
	app := start(t, db, s.Topology, nil)
	<-held.reached
	_, _, joinedErr := joined.Get(app, "b")
	_, _, rightErr := right.Get(app, "b")
	close(held.release)
	expect.Error(t, joinedErr, streams.ErrBackfilling)
	expect.Error(t, rightErr, streams.ErrBackfilling)
	expect.OK(t, app.CatchUp(t.Context()))
	expect.Equal(t, rows(t, app, joined), "a=1 b=old")
}

func TestTheFirstRecordsOfAnAwaitedTopicAreNoHistory(t *testing.T) {
	db, topology := streambedtest.Open(t), streams.New("app")
	merged := streams.From(topology, input).Merge(streams.From(topology, lookup))
	feed(t, db, lookup, "l=x")
	runToEnd(t, db, topology, nil)
	feed(t, db, input, "a=x")
	merged.GroupByKey().Count("counts").ToStream().To(totals)
	runToEnd(t, db, topology, nil)
	expect.Equal(t, written(t, db, totals), "a=1")
}

func TestNewInputMeetsNoCopyThatLacksRows(t *testing.T) {
	db, topology := streambedtest.Open(t), streams.New("app")
	joined := streams.JoinTable(streams.From(topology, input), streams.Table(topology, lookup), pair)
	feed(t, db, lookup, "a=1")
	feed(t, db, input, "a=x")
	runToEnd(t, db, topology, nil)
	expect.OK(t, db.Trim(t.Context(), lookup.Name, streambed.Position{Offset: 1}))
	feed(t, db, input, "a=y")
	pairs := streams.GroupBy(joined, byValue).Count("pairs")
	expect.Equal(t, rows(t, caughtUp(t, db, topology, &streams.Options{SkipTrimmed: true}), pairs), "y+1=1")
}

func TestAnApplicationsOwnOutputIsReplayedOnce(t *testing.T) {
	db := shopWith(t, "a=x")
	s := newShop()
	own := streams.From(s.Topology, output)
	feed(t, db, input, "b=x") // which is the first to be handed on
	runToEnd(t, db, s.Topology, nil)
	values := streams.GroupBy(own, byValue).Count("values")
	app := caughtUp(t, db, s.Topology, nil)
	expect.Equal(t, rows(t, app, values), "x=2")
	expect.OK(t, app.Close())

	reader := streams.New("app")
	keys := streams.From(reader, output).GroupByKey().Count("keys")
	expect.Equal(t, rows(t, caughtUp(t, db, reader, nil), keys), "a=1 b=1", "once it no longer writes the topic")
}

func TestARenamedWindowRepeatsNoResult(t *testing.T) {
	for partitions, opts := range map[int]*streams.Options{4: nil, 1: {AdvanceIdleAfter: time.Minute}} {
		db, clock := onManualClock(t, 1_000_000)
		feed(t, db, topic[string, string](input.Name, partitions), "a=x@5 a=x@15 a=x@25")
		for _, name := range []string{"windows", "renamed"} {
			topology := streams.New("app")
			final := streams.Window(streams.From(topology, input).GroupByKey(), streams.Tumbling(10*time.Millisecond, 0)).Count(name).Final()
			streams.SelectKey(final, func(w streams.Windowed[string], _ int64) string { return windowName(w) }).To(totals)
			app := caughtUp(t, db, topology, opts)
			clock.Advance(time.Hour)
			expect.OK(t, errors.Join(app.CatchUp(t.Context()), app.Close()))
		}
		want := "a[0,10)=1@5 a[10,20)=1@15"
		if opts != nil {
			want += " a[20,30)=1@25"
		}
		expect.Equal(t, written(t, db, totals), want)
	}
}

func TestOnlyTimersThatAreStillToComeReachANewOutput(t *testing.T) {
	type scope = streams.Context[string, string]
	db, clock := onManualClock(t, 0)
	feed(t, db, input, "old=x")
	clock.Advance(time.Hour)
	feed(t, db, input, "recent=x")
	runToEnd(t, db, newShop().Topology, nil)
	s := newShop()
	timers := streams.NewTimers[string](s.Topology, "reminders", streams.WallTime)
	remind := func(c *scope, r streambed.Record[string, string]) error {
		return timers.Set(c, r.Key, c.Now(streams.WallTime).Add(time.Minute))
	}
	streams.Process(s.in, "reminder", remind, streams.OnTimer(timers, func(c *scope, key string, _ time.Time) error {
		c.Forward(key, "due")
		return nil
	})).To(lookup)
	app := caughtUp(t, db, s.Topology, nil)
	clock.Advance(time.Hour)
	expect.OK(t, app.CatchUp(t.Context()))
	expect.Equal(t, written(t, db, lookup), "recent=due@3660000")
}

func TestHistoryMeetsANewGlobalTable(t *testing.T) {
	db := shopWith(t, "a=x")
	feed(t, db, input, "a=y")
	feed(t, db, lookup, "a=1")
	s := newShop()
	pairs := streams.GroupBy(streams.JoinTable(s.in, streams.GlobalTable(s.Topology, lookup), pair), byValue).Count("pairs")
	expect.Equal(t, rows(t, caughtUp(t, db, s.Topology, nil), pairs), "x+1=1 y+1=1")
}

func TestOldTablesAreWatchedAndRetractedWhileTheInputWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := streambedtest.Open(t)
		version := func(between func(stream) stream) (*streams.Topology, streams.KTable[string, int64]) {
			topology := streams.New("app")
			between(streams.From(topology, input)).To(output)
			return topology, streams.GroupTableBy(streams.Table(topology, lookup), byValue).Count("countries")
		}
		feed(t, db, lookup, "ada=uk bob=uk")
		for range 100 {
			feed(t, db, input, "a=x")
		}
		topology, _ := version(func(s stream) stream { return s })
		runToEnd(t, db, topology, nil)

		topology, countries := version(func(s stream) stream {
			return streams.Process(s, "slow", func(*streams.Context[string, string], streambed.Record[string, string]) error {
				time.Sleep(time.Second) // of the bubble's clock
				return nil
			})
		})
		app := start(t, db, topology, &streams.Options{MaxRoundRecords: 1})
		expect.OK(t, lookup.Erase(t.Context(), db, "ada"))
		watched, err := testdb.Collect(streams.Watch(t.Context(), app, countries, streams.Query[string]{Limit: 1}))
		expect.OK(t, err)
		expect.Equal(t, watched[0].Value, 1, "the people who are left")
		expect.Equal(t, len(app.Stats().Backfills), 1, "the backfills")
	})
}

func TestAQueryDoesNotWaitForABackfillToFinishATransaction(t *testing.T) {
	db := streambedtest.Open(t)
	feed(t, db, input, "a=old b=bad c=x")
	topology := streams.New("app")
	streams.From(topology, input).GroupByKey().Count("counts")
	streams.MapValues(streams.From(topology, input), panicAt("bad")).To(output)
	expect.ErrorText(t, start(t, db, topology, nil).CatchUp(t.Context()), "no good")

	topology, held := streams.New("app"), newBarrier("old")
	counts := streams.From(topology, input).GroupByKey().Count("counts")
	streams.DeduplicateBy(streams.From(topology, input), "seen", time.Hour, held.byValue).To(output)
	app := start(t, db, topology, nil)
	_, _, err := counts.Get(app, "a")
	close(held.release)
	expect.Error(t, err, streams.ErrBackfilling, "transaction")
	expect.OK(t, app.CatchUp(t.Context()))
	expect.Equal(t, written(t, db, output), "a=old b=bad c=x")
}

func TestAnOldOutputGetsTheFirstRecordsOfANewTopic(t *testing.T) {
	db := shopWith(t, "a=old")
	topology, held := streams.New("app"), newBarrier("old")
	streams.DeduplicateBy(streams.From(topology, input).Merge(streams.From(topology, lookup)), "seen", time.Hour, held.byValue).To(output)
	app := start(t, db, topology, nil)
	<-held.reached
	feed(t, db, lookup, "l=first")
	close(held.release)
	expect.OK(t, app.CatchUp(t.Context()))
	expect.Equal(t, written(t, db, output), "a=old l=first")
}

func TestAnOutputThatMayReplaceAnOldOneIsNeverLeftBehind(t *testing.T) {
	db := shopWith(t, "a=bad")
	feed(t, db, input, "b=x")
	topology := streams.New("app")
	streams.DeduplicateBy(streams.From(topology, input), "seen", time.Hour, panicAt("bad")).To(lookup)
	for range 2 {
		expect.ErrorText(t, start(t, db, topology, nil).CatchUp(t.Context()), "no good")
		expect.Equal(t, committed(t, db, "app", input.Name), 1, "the offset from which the old topology goes on")
	}
}
