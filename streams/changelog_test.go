package streams_test

import (
	"fmt"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

func loggedCounts(opts ...streams.Option) (*streams.Topology, streams.KTable[string, int64]) {
	topology := streams.New("app")
	return topology, streams.From(topology, input).GroupByKey().Count("counts", opts...)
}

var countsLog = topic[string, int64]("app-counts-changelog", 1)

// mirror returns a new database with the input, the application's offset in it, and
// the changelogs of the stores, compacted.
func mirror(t *testing.T, from *streambed.DB, stores ...string) *streambed.DB {
	t.Helper()
	to := streambedtest.Open(t)
	feed(t, to, input, written(t, from, input))
	expect.OK(t, to.ResetGroup(t.Context(), "app", "input", streambed.AtOffset(committed(t, from, "app", "input"))))
	for _, name := range stores {
		raw := topic[[]byte, []byte]("app-"+name+"-changelog", 1)
		raw.Config.Compact = true
		for _, r := range scan(t, from, raw) {
			send(t, to, raw, r.Message)
		}
		expect.OK(t, to.Compact(t.Context(), raw.Name))
	}
	return to
}

func TestChangelogCanBeTurnedOnLater(t *testing.T) {
	db := streambedtest.Open(t)
	run := func(records string, opts ...streams.Option) {
		topology, _ := loggedCounts(opts...)
		feed(t, db, input, records)
		expect.OK(t, caughtUp(t, db, topology, nil).Close())
	}
	run("a=x@1 b=x@2")
	run("a=x@3", streams.Changelog())
	expect.Equal(t, written(t, db, countsLog), "a=1@1 b=1@2 a=2@3", "changelog")
	run("b=x@4")
	run("c=x@5", streams.Changelog())
	expect.Equal(t, written(t, db, countsLog), "a=2@3 b=2@4 c=1@5", "after a gap")
}

func TestAReplacedChangelogKeepsItsReadersSettings(t *testing.T) {
	db := streambedtest.Open(t)
	wide := topic[string, int64](countsLog.Name, 4)
	logged, _ := loggedCounts(streams.Changelog())
	streams.From(logged, wide)
	unlogged, _ := loggedCounts()
	for _, topology := range []*streams.Topology{logged, unlogged, logged} {
		feed(t, db, input, "a=x")
		expect.OK(t, caughtUp(t, db, topology, nil).Close())
	}
	expect.Equal(t, written(t, db, wide), "a=2 a=3", "changelog")
}

func TestPlainStoreIsRebuiltElsewhere(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	byNumber := streams.SelectKey(streams.From(topology, input), func(key, _ string) int64 { return millisIn(key).UnixMilli() })
	table := streams.AggregateOrDelete(byNumber.GroupByKey(), "joined",
		func(_ int64, value, all string) (string, bool) { return all + value, value != "delete" }, streams.Changelog())
	feed(t, db, input, "-2=a 3=b 0= 4=c -2=d 4=delete")
	caughtUp(t, db, topology, &streams.Options{MaxRoundRecords: 1})
	expect.Equal(t, scan(t, db, topic[int64, string]("app-joined-changelog", 1))[0].Key, -2, "typed key")

	copied := mirror(t, db, "joined")
	feed(t, copied, input, "3=e")
	expect.Equal(t, rows(t, caughtUp(t, copied, topology, nil), table), "-2=ad 0= 3=be", "rows")
}

func TestWindowedStoreIsRebuiltElsewhere(t *testing.T) {
	db := streambedtest.Open(t)
	topology, counts := finalCounts(streams.Changelog())
	feed(t, db, input, "a=x@1 a=x@11 b=x@12")
	caughtUp(t, db, topology, &streams.Options{MaxRoundRecords: 1})

	copied := mirror(t, db, "counts")
	feed(t, copied, input, "a=late@2 a=x@13 c=x@20")
	expect.Equal(t, rows(t, caughtUp(t, copied, topology, nil), counts), "a[0,10)=1 a[10,20)=2 b[10,20)=1 c[20,30)=1", "rows")
	expect.Equal(t, written(t, copied, totals), "a[10,20)=2@13 b[10,20)=1@12", "closed since")
}

func TestChangedStoreGetsANewChangelog(t *testing.T) {
	for onChange, want := range map[streams.OnChange]string{streams.Reprocess: "a=1", streams.StartEmpty: "a=0.5"} {
		db := streambedtest.Open(t)
		before, _ := loggedCounts(streams.Changelog())
		feed(t, db, input, "a=x")
		expect.OK(t, caughtUp(t, db, before, nil).Close())

		after := streams.New("app")
		table := streams.Aggregate(streams.From(after, input).GroupByKey(), "counts",
			func(_, _ string, sum float64) float64 { return sum + 0.5 }, streams.Changelog())
		feed(t, db, input, "a=y")
		_, err := streams.Start(t.Context(), db, after, nil)
		expect.Error(t, err, streambed.ErrInvalid, "OnChange")
		expect.Equal(t, written(t, db, countsLog), "a=1", "changelog after a refusal")
		expect.Equal(t, rows(t, caughtUp(t, db, after, &streams.Options{OnChange: onChange}), table), want, "rows")
		records := scan(t, db, topic[string, float64](countsLog.Name, 1))
		expect.Equal(t, fmt.Sprint("a=", records[len(records)-1].Value), want, "changelog")
	}
}
