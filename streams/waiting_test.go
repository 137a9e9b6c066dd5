package streams_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

func TestWaitingRecordsDoNotGoToAnotherJoin(t *testing.T) {
	versions := topic[string, string]("versions", 1)
	joinsTo := func(sinks ...string) *streams.Topology {
		topology := streams.New("app")
		table := streams.VersionedTable(topology, versions, time.Hour)
		for _, sink := range sinks {
			streams.JoinTable(streams.From(topology, input), table, pair, streams.Grace(time.Second)).To(topic[string, string](sink, 1))
		}
		return topology
	}
	db := streambedtest.Open(t)
	feed(t, db, versions, "a=row@1")
	feed(t, db, input, "a=x@2")
	expect.OK(t, caughtUp(t, db, joinsTo("first", "second"), nil).Close())

	for _, sinks := range [][]string{{"second"}, {"new", "first", "second"}} {
		_, err := streams.Start(t.Context(), db, joinsTo(sinks...), nil)
		expect.Error(t, err, streams.ErrChanged, "store versions-waiting", "wrong join")
	}

	app := start(t, db, joinsTo("first", "second", "new"), &streams.Options{OnChange: streams.KeepRows})
	expect.OK(t, app.AdvanceTo(t.Context(), time.UnixMilli(2000)))
	expect.OK(t, app.Close())
	expect.Equal(t, written(t, db, topic[string, string]("second", 1)), "a=x+row@2")

	caughtUp(t, db, joinsTo("second"), nil) // nothing waits now
}

func TestEachIdleStepRunsOnWhenItsTimeIsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const idle, grace = 100 * time.Millisecond, 10 * time.Millisecond
		db := streambedtest.Open(t)
		topology := streams.New("app")
		sorted := streams.From(topology, input)
		for _, name := range []string{"first", "second", "third"} {
			sorted = streams.SortByTime(sorted, name, grace)
		}
		emitted := make(chan time.Time, 1)
		sorted.Peek(func(_, _ string) { emitted <- time.Now() })
		start(t, db, topology, &streams.Options{AdvanceIdleAfter: idle})

		sent := time.Now()
		send(t, db, input, message{Key: "a", Value: "x"})
		expect.Equal(t, (<-emitted).Sub(sent), 3*idle)
	})
}

func TestRemovingAStepLosesNoWaitingRecordInSilence(t *testing.T) {
	unsorted, sorted := streams.New("app"), streams.New("app")
	streams.From(unsorted, input).To(output)
	streams.SortByTime(streams.From(sorted, input), "sorted", time.Second).To(output)
	db := streambedtest.Open(t)
	feed(t, db, input, "a=x@2")
	expect.OK(t, caughtUp(t, db, sorted, nil).Close())

	_, err := streams.Start(t.Context(), db, unsorted, nil)
	expect.Error(t, err, streams.ErrChanged, "store sorted", "AdvanceTo")

	app := start(t, db, sorted, nil)
	expect.OK(t, app.AdvanceTo(t.Context(), time.UnixMilli(2000)))
	expect.OK(t, app.Close())
	caughtUp(t, db, unsorted, nil)
	expect.Equal(t, written(t, db, output), "a=x@2")
}

func TestShortRunsAddUpToTheWaitForASilentPartition(t *testing.T) {
	halves := topic[string, string]("halves", 2)
	topology := streams.New("app")
	streams.SortByTime(streams.From(topology, halves), "sorted", 0).To(output)
	disk, clock := disktest.New(), streambedtest.NewClock(time.UnixMilli(1000))
	for run, want := range []string{"", "a=x@2"} {
		db := testdb.Open(t, store.Options{FS: disk, Clock: clock})
		if run == 0 {
			feed(t, db, halves, "a=x@2")
		}
		app := caughtUp(t, db, topology, nil)
		clock.Advance(40 * time.Second)
		expect.OK(t, app.CatchUp(t.Context()))
		expect.Equal(t, written(t, db, output), want)
		expect.OK(t, db.Close())
		clock.Advance(time.Hour)
	}
}
