package streams_test

import (
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

var readBack = topic[string, string]("read-back", 1)

// countingBack copies the input to a topic, and counts what that topic holds.
func countingBack() (*streams.Topology, streams.KTable[string, int64]) {
	topology := streams.New("app")
	streams.From(topology, input).To(readBack)
	return topology, streams.From(topology, readBack).GroupByKey().Count("counts")
}

func TestRecordsForAnOwnTopicAreHandedOnAtOnce(t *testing.T) {
	for _, bound := range []int{0, 1} {
		db := streambedtest.Open(t)
		topology := streams.New("app")
		// The reader comes first, since the order of declaration must not matter.
		streams.MapValues(streams.From(topology, readBack), func(_, value string) string { return value + "-back" }).To(output)
		in := streams.From(topology, input)
		in.To(readBack)
		in.To(output)
		feed(t, db, input, "a=1@5 b=2@3")
		app := caughtUp(t, db, topology, &streams.Options{MaxRoundRecords: bound})
		expect.Equal(t, written(t, db, output), "a=1-back@5 a=1@5 b=2-back@3 b=2@3", "the output")
		expect.Equal(t, written(t, db, readBack), "a=1@5 b=2@3", "the stored copies")
		expect.Equal(t, app.Stats().Lag, 0, "the lag")
	}
}

func TestAnOwnTopicStillGivesTheRecordsOfOtherWriters(t *testing.T) {
	db := streambedtest.Open(t)
	topology, counts := countingBack()
	other := streams.New("other")
	streams.From(other, lookup).To(readBack)
	for i := range 3 {
		feed(t, db, readBack, "producer=x")
		feed(t, db, input, "own=x own=x")
		feed(t, db, lookup, "application=x")
		expect.OK(t, caughtUp(t, db, other, nil).Close())
		app := caughtUp(t, db, topology, &streams.Options{MaxRoundRecords: i})
		feed(t, db, readBack, "producer=x")
		expect.OK(t, app.Close())
	}
	expect.Equal(t, rows(t, caughtUp(t, db, topology, nil), counts), "application=3 own=6 producer=6", "the counts")
}

func TestStoredCopiesAreNotCountedAgainAfterAReset(t *testing.T) {
	db := streambedtest.Open(t)
	topology, counts := countingBack()
	feed(t, db, input, "own=x own=x")
	feed(t, db, readBack, "producer=x")
	for range 3 {
		app := caughtUp(t, db, topology, nil)
		expect.Equal(t, rows(t, app, counts), "own=2 producer=1", "the counts")
		expect.OK(t, app.Close())
		expect.OK(t, streams.Reset(t.Context(), db, "app"))
	}
}

func TestAnotherApplicationReadsTheStoredCopies(t *testing.T) {
	db := streambedtest.Open(t)
	topology, _ := countingBack()
	feed(t, db, input, "own=x own=x")
	caughtUp(t, db, topology, nil)
	other := streams.New("other")
	counts := streams.From(other, readBack).GroupByKey().Count("counts")
	expect.Equal(t, rows(t, caughtUp(t, db, other, nil), counts), "own=2", "the counts")
}
