package streams_test

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

// A shop is an application that copies and counts its input, and that tests add steps to.
type shop struct {
	*streams.Topology
	in     streams.KStream[string, string]
	counts streams.KTable[string, int64]
	calls  []string
}

func newShop() *shop {
	s := &shop{Topology: streams.New("app")}
	s.in = streams.From(s.Topology, input)
	s.in.To(output)
	s.in.ForEach(func(key, _ string) error {
		s.calls = append(s.calls, key)
		return nil
	})
	s.counts = s.in.GroupByKey().Count("counts")
	return s
}

// shopWith returns a database whose shop has read some records.
func shopWith(t *testing.T, records string) *streambed.DB {
	db := streambedtest.Open(t)
	feed(t, db, input, records)
	expect.OK(t, caughtUp(t, db, newShop().Topology, nil).Close())
	return db
}

// A barrier holds a backfill at one value.
type barrier struct {
	value            string
	reached, release chan struct{}
	once             sync.Once
}

func newBarrier(value string) *barrier {
	return &barrier{value: value, reached: make(chan struct{}), release: make(chan struct{})}
}

func (b *barrier) byValue(_, value string) string {
	if value == b.value {
		b.once.Do(func() { close(b.reached) })
		<-b.release
	}
	return value
}

// expectNoLeftovers checks that all of the application's state belongs to its stores.
func expectNoLeftovers(t *testing.T, db *streambed.DB) {
	t.Helper()
	src := access.Engine(db).Store()
	c, err := layout.LoadCatalog(src, "app")
	expect.OK(t, err)
	expect.Equal(t, c.Replay.ID, 0, "the replay")
	used := map[uint64]bool{}
	for name, s := range c.Stores {
		expect.Equal(t, s.Backfilling || s.Copy != 0, false, "whether a backfill has left its mark on", name)
		used[s.ID] = true
	}
	unused := [][]byte{append(layout.StorePrefix(c.ID, 0), layout.PartFilled)}
	for id := uint64(1); id <= c.LastStore; id++ {
		if !used[id] {
			unused = append(unused, layout.StorePrefix(c.ID, id))
		}
	}
	for _, prefix := range unused {
		expect.OK(t, store.ScanPrefix(src, prefix, func(key, _ []byte) error { return errors.New("a key is left: " + string(key)) }))
	}
	expect.OK(t, db.Verify(t.Context()))
}

func TestANewStoreIsBackfilledWhileTheRestRunsOn(t *testing.T) {
	db := shopWith(t, "a=x b=old a=y")
	s, held := newShop(), newBarrier("old")
	values := streams.GroupBy(s.in, held.byValue).Count("values")
	values.ToStream().To(totals)
	app := start(t, db, s.Topology, nil)
	<-held.reached

	feed(t, db, input, "c=x")
	expect.OK(t, app.WaitFor(t.Context(), input.Name, streambed.Position{Offset: 3}))
	expect.Equal(t, rows(t, app, s.counts), "a=2 b=1 c=1", "the old table")
	_, _, err := values.Get(app, "x")
	expect.Error(t, err, streams.ErrBackfilling, "store values", "CatchUp")
	expect.Equal(t, len(app.Stats().Backfills), 1)
	expect.Equal(t, app.Stats().Backfills[0].Store, "values")

	close(held.release)
	expect.OK(t, app.CatchUp(t.Context()))
	expect.Equal(t, len(app.Stats().Backfills), 0)
	feed(t, db, input, "d=y")
	expect.OK(t, app.CatchUp(t.Context()))
	expect.Equal(t, rows(t, app, values), "old=1 x=2 y=2", "the new table")
	expect.Equal(t, written(t, db, output), "a=x b=old a=y c=x d=y", "the old output")
	expect.Equal(t, written(t, db, totals), "x=2 y=2", "the new output")
	expect.Equal(t, s.calls, []string{"c", "d"}, "the calls")
	expect.Equal(t, app.Stats().Steps[0].In, 2, "the records that the source has counted")
	expectNoLeftovers(t, db)
}

func TestProgressCountsOffsetsOrRows(t *testing.T) {
	for name, add := range map[string]func(*shop, *barrier){
		"replayed": func(s *shop, b *barrier) {
			streams.Aggregate(s.in.GroupByKey(), "replayed", func(key, _, _ string) string { return b.byValue("", key) })
		},
		"filled": func(s *shop, b *barrier) {
			streams.Index(s.counts, "filled", func(key string, _ int64) string { return b.byValue("", key) })
		},
	} {
		db := shopWith(t, "ada=1 bob=2 cy=3 dee=4")
		s, held := newShop(), newBarrier("dee")
		add(s, held)
		app := start(t, db, s.Topology, &streams.Options{MaxRoundRecords: 1, Tasks: 1})
		<-held.reached
		got := app.Stats().Backfills
		if name == "filled" && got[0].Total == 0 { // the rows are counted meanwhile
			got[0].Total = 4
		}
		expect.Equal(t, got, []streams.BackfillStats{{Store: name, Done: 3, Total: 4}})
		close(held.release)
		expect.OK(t, errors.Join(app.CatchUp(t.Context()), app.Close()))
	}
}

func TestABackfillKeepsProcessorsApartAndInPhase(t *testing.T) {
	db, clock := onManualClock(t, 1000)
	var calls, ticks int // the race detector watches these
	type scope = streams.Context[string, string]
	count := func(c *scope, r streambed.Record[string, string]) error {
		calls++
		c.Forward(r.Key, r.Value)
		return nil
	}
	topology := streams.New("app")
	processed := streams.Process(streams.From(topology, input), "replayed", count)
	streams.Process(streams.From(topology, input), "live", count, streams.Punctuate(streams.WallTime, time.Minute, func(*scope, time.Time) error {
		ticks++
		return nil
	}))
	feed(t, db, input, strings.Repeat("a=x ", 200))
	runToEnd(t, db, topology, nil)
	feed(t, db, input, strings.Repeat("a=x ", 200))
	counts := processed.GroupByKey().Count("counts")
	app := start(t, db, topology, nil)
	clock.Advance(40 * time.Second)
	expect.OK(t, app.CatchUp(t.Context()))
	expect.Equal(t, rows(t, app, counts), "a=400")
	expect.Equal(t, [2]int{calls, ticks}, [2]int{1200, 0}, "the calls for records, live and replayed, and the ticks")
	clock.Advance(20 * time.Second)
	expect.OK(t, app.CatchUp(t.Context()))
	expect.Equal(t, ticks, 1, "the ticks a minute after the start")
}

func TestAnIndexIsBuiltAgainWhenItsFunctionChanges(t *testing.T) {
	db := shopWith(t, "a=x b=x b=x")
	for factor, key := range map[int64]string{1: "b", 2: "a"} {
		s := newShop()
		index := streams.Index(s.counts, "index", func(_ string, n int64) int64 { return n * factor })
		app := caughtUp(t, db, s.Topology, nil)
		found, err := testdb.Collect(index.Find(app, 2))
		expect.OK(t, errors.Join(err, app.Close()))
		expect.Equal(t, found, []streams.Row[string, int64]{{Key: key, Value: 2 / factor}})
	}
	expectNoLeftovers(t, db)
}

func TestAStoreAboveAnOldOutputCatchesUpBeforeNewInput(t *testing.T) {
	db := shopWith(t, "a=x b=y")
	feed(t, db, input, "a=z c=z")
	topology := streams.New("app")
	in := streams.From(topology, input)
	streams.Aggregate(in.GroupByKey(), "all", func(_, value, all string) string { return all + value }).ToStream().To(output)
	caughtUp(t, db, topology, nil)
	expect.Equal(t, written(t, db, output), "a=x b=y a=xz c=z")
	expectNoLeftovers(t, db)
}

func TestATableMadeFromTablesNeedsNoHistory(t *testing.T) {
	db := shopWith(t, "a=x b=x a=x c=x")
	expect.OK(t, db.Trim(t.Context(), input.Name, streambed.Position{Offset: 4}))
	feed(t, db, input, "c=x")
	s := newShop()
	slow := s.counts.Suppress("slow", time.Hour)
	sizes := streams.GroupTableBy(s.counts, func(_ string, n int64) string { return strings.Repeat("*", int(n)) }).Count("sizes")
	sizes.ToStream().To(totals)
	app := caughtUp(t, db, s.Topology, &streams.Options{MaxRoundRecords: 1})
	expect.Equal(t, rows(t, app, sizes), "*=1 **=2")
	expect.Equal(t, written(t, db, totals), "*=1 **=2", "the updates that the new record caused")
	expect.Equal(t, rows(t, app, slow), "a=2 b=1 c=1", "the rows that have been let through")
	expectNoLeftovers(t, db)
}

func TestABackfillWhoseHistoryIsGoneIsRefused(t *testing.T) {
	compacted := streambed.Topic[string, string]{Name: input.Name, Config: streambed.TopicConfig{Partitions: 1, Compact: true}}
	for cause, lose := range map[string]func(*streambed.DB) error{
		"trimmed":    func(db *streambed.DB) error { return db.Trim(t.Context(), input.Name, streambed.Position{Offset: 1}) },
		"compaction": func(db *streambed.DB) error { return db.Compact(t.Context(), input.Name) },
	} {
		db := streambedtest.Open(t)
		feed(t, db, compacted, "a=x a=y b=y")
		expect.OK(t, caughtUp(t, db, newShop().Topology, nil).Close())
		expect.OK(t, lose(db))
		s := newShop()
		values := streams.GroupBy(s.in, byValue).Count("values")
		_, err := streams.Start(t.Context(), db, s.Topology, nil)
		expect.Error(t, err, streams.ErrChanged, "store values", cause, "SkipTrimmed", "StartEmpty")
		expect.Error(t, err, streambed.ErrTrimmed)
		expect.Equal(t, rows(t, caughtUp(t, db, s.Topology, &streams.Options{SkipTrimmed: true}), values), "y=2", cause)
	}
}

func TestCompactionWaitsForABackfill(t *testing.T) {
	db := streambedtest.Open(t)
	compacted := streambed.Topic[string, string]{Name: input.Name, Config: streambed.TopicConfig{Partitions: 1, Compact: true}}
	feed(t, db, compacted, "a=bad a=x a=y")
	expect.OK(t, caughtUp(t, db, newShop().Topology, nil).Close())
	upgraded := func(bad string) (*streams.App, streams.KTable[string, int64]) {
		s := newShop()
		values := streams.GroupBy(s.in, panicAt(bad)).Count("values")
		return start(t, db, s.Topology, nil), values
	}
	app, _ := upgraded("bad")
	expect.ErrorText(t, app.CatchUp(t.Context()), "offset 0", "no good")
	expect.OK(t, db.Compact(t.Context(), input.Name))

	app, values := upgraded("")
	expect.OK(t, app.CatchUp(t.Context()))
	expect.Equal(t, rows(t, app, values), "bad=1 x=1 y=1")
	expect.OK(t, db.Compact(t.Context(), input.Name))
	expect.Equal(t, written(t, db, input), "a=y", "the topic afterwards")
}

func panicAt(bad string) func(_, value string) string {
	return func(_, value string) string {
		if value == bad {
			panic("no good")
		}
		return value
	}
}

func TestABackfillThatIsGivenUpLeavesNothing(t *testing.T) {
	db := shopWith(t, "a=x a=bad")
	s := newShop()
	streams.GroupBy(streams.JoinTable(s.in, s.counts, func(_, value string, _ int64) string { return value }), panicAt("bad")).
		Count("values", streams.Changelog())
	expect.ErrorText(t, start(t, db, s.Topology, nil).CatchUp(t.Context()), "no good")
	caughtUp(t, db, newShop().Topology, nil)
	expectNoLeftovers(t, db)
	_, err := db.DescribeTopic("app-values-changelog")
	expect.Error(t, err, streambed.ErrNotFound)
}

func TestAStoreThatWasLeftOutIsBuiltAgain(t *testing.T) {
	db := shopWith(t, "a=x")
	without := streams.New("app")
	streams.From(without, input)
	feed(t, db, input, "a=y b=y")
	expect.OK(t, caughtUp(t, db, without, nil).Close())
	s := newShop()
	expect.Equal(t, rows(t, caughtUp(t, db, s.Topology, nil), s.counts), "a=2 b=1")
	expectNoLeftovers(t, db)
}

func TestATableOfANewTopicHoldsNoInputUp(t *testing.T) {
	db := shopWith(t, "a=x")
	feed(t, db, lookup, "k=old l=new")
	s, held := newShop(), newBarrier("old")
	values := streams.GroupBy(streams.From(s.Topology, lookup), held.byValue).Count("values")
	app := start(t, db, s.Topology, nil)
	<-held.reached
	feed(t, db, input, "a=y")
	expect.OK(t, app.WaitFor(t.Context(), input.Name, streambed.Position{Offset: 1}))
	close(held.release)
	feed(t, db, lookup, "m=new")
	expect.OK(t, app.CatchUp(t.Context()))
	expect.Equal(t, rows(t, app, values), "new=2 old=1")
	expect.Equal(t, committed(t, db, "app", lookup.Name), 3)
}

func TestOldRecordsMeetTheRowsThatANewTableHadThen(t *testing.T) {
	db := streambedtest.Open(t)
	feed(t, db, lookup, "a=1")
	feed(t, db, input, "a=x")
	feed(t, db, lookup, "a=2")
	feed(t, db, input, "a=y")
	expect.OK(t, caughtUp(t, db, newShop().Topology, nil).Close())
	feed(t, db, input, "a=z")
	feed(t, db, lookup, "a=3")
	s := newShop()
	pairs := streams.GroupBy(streams.JoinTable(s.in, streams.Table(s.Topology, lookup), pair), byValue).Count("pairs")
	expect.Equal(t, rows(t, caughtUp(t, db, s.Topology, nil), pairs), "x+1=1 y+2=1 z+2=1")
}

func TestABackfillRepeatsNoDeadLetter(t *testing.T) {
	db := streambedtest.Open(t)
	opts := &streams.Options{OnFailure: streams.DeadLetter}
	checked := func() (*streams.Topology, streams.KStream[string, string]) {
		topology := streams.New("app")
		s := streams.MapValues(streams.From(topology, input), panicAt("bad"))
		s.To(output)
		return topology, s
	}
	feed(t, db, input, "a=x b=bad c=worse")
	topology, _ := checked()
	expect.OK(t, caughtUp(t, db, topology, opts).Close())
	feed(t, db, input, "d=bad")
	topology, s := checked()
	all := streams.Aggregate(s.GroupByKey(), "all", func(key, value, _ string) string { return panicAt("worse")(key, value) })
	expect.Equal(t, rows(t, caughtUp(t, db, topology, opts), all), "a=x")
	letters := strings.Fields(written(t, db, topic[string, string]("app-dead-letters", 1)))
	expect.Equal(t, len(letters), 3, strings.Join(letters, " "))
}

func TestAnIdleBackfilledWindowClosesAsAnyOther(t *testing.T) {
	db, clock := onManualClock(t, 1_000_000)
	wide := topic[string, string](input.Name, 2)
	feed(t, db, wide, "a=x@5 a=x@25")
	expect.OK(t, caughtUp(t, db, newShop().Topology, nil).Close())
	s := newShop()
	final := streams.Window(s.in.GroupByKey(), streams.Tumbling(10*time.Millisecond, 0)).Count("windows").Final()
	streams.SelectKey(final, func(w streams.Windowed[string], _ int64) string { return windowName(w) }).To(totals)
	app := caughtUp(t, db, s.Topology, nil)
	expect.Equal(t, written(t, db, totals), "", "the results while a partition is waited for")
	clock.Advance(time.Minute)
	expect.OK(t, app.CatchUp(t.Context()))
	expect.Equal(t, written(t, db, totals), "a[0,10)=1@5")
}
