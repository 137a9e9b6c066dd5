package streams_test

import (
	"fmt"
	"iter"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

// keysOf returns the keys of some rows, or the error that ends them.
func keysOf[K, V any](found iter.Seq2[streams.Row[K, V], error]) (string, error) {
	var keys []string
	for row, err := range found {
		if err != nil {
			return "", err
		}
		key := fmt.Sprint(row.Key)
		if w, ok := any(row.Key).(streams.Windowed[string]); ok {
			key = windowName(w)
		}
		keys = append(keys, key)
	}
	return strings.Join(keys, " "), nil
}

func expectKeys[K, V any](t *testing.T, found iter.Seq2[streams.Row[K, V], error], want string) {
	t.Helper()
	got, err := keysOf(found)
	expect.OK(t, err)
	expect.Equal(t, got, want)
}

func expectScanError[K, V any](t *testing.T, found iter.Seq2[streams.Row[K, V], error], kind error, phrases ...string) {
	t.Helper()
	_, err := keysOf(found)
	expect.Error(t, err, kind, phrases...)
}

func indexedInput(indexKey func(key, value string) string) (*streams.Topology, textTable, textIndex) {
	topology := streams.New("app")
	table := streams.Table(topology, input)
	return topology, table, streams.Index(table, "index", indexKey)
}

// numberedRows returns a script of rows with one value, whose keys are in order.
func numberedRows(count int, value string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, "k%04d=%s ", i, value)
	}
	return text.String()
}

func prefixOfStore(t *testing.T, db *streambed.DB, name string) []byte {
	t.Helper()
	c, err := layout.LoadCatalog(access.Engine(db).Store(), "app")
	expect.OK(t, err)
	return layout.StorePrefix(c.ID, c.Stores[name].ID)
}

func entriesUnder(t *testing.T, db *streambed.DB, prefix []byte) (entries []string) {
	t.Helper()
	expect.OK(t, store.ScanPrefix(access.Engine(db).Store(), prefix, func(key, value []byte) error {
		entries = append(entries, string(key[len(prefix):])+string(value))
		return nil
	}))
	return entries
}

func TestAnIndexFollowsWindowsUntilTheyExpire(t *testing.T) {
	db, topology := streambedtest.Open(t), streams.New("app")
	grouped := streams.From(topology, input).GroupByKey()
	count := func(_ streams.Windowed[string], n int64) int64 { return -n }
	windows := streams.Window(grouped, streams.Tumbling(10*time.Millisecond, 0)).Count("windows", streams.RetainFor(20*time.Millisecond))
	busiest := streams.Index(windows, "busiest", count)
	longest := streams.Index(streams.Sessions(grouped, 5*time.Millisecond, 0).Count("sessions"), "longest", count)
	feed(t, db, input, "a=x@1 b=x@2 b=x@3 ab=x@4 a=x@11 a=x@12 a=x@13")
	app := caughtUp(t, db, topology, nil)
	expectKeys(t, streams.Scan(app, busiest, streams.Query[int64]{}), "a[10,20) b[0,10) a[0,10) ab[0,10)")
	expectKeys(t, streams.Scan(app, longest, streams.Query[int64]{}), "a[11,13) b[2,3) a[1,1) ab[4,4)")

	type query = streams.Query[streams.Windowed[string]]
	a := &streams.Windowed[string]{Key: "a", Start: time.UnixMilli(10)}
	expectKeys(t, streams.Scan(app, windows, query{Prefix: a}), "a[0,10) a[10,20) ab[0,10)")
	expectKeys(t, streams.Scan(app, windows, query{Prefix: a, PrefixFields: 1, Reverse: true}), "a[10,20) a[0,10)")
	expectKeys(t, streams.Scan(app, windows, query{Prefix: a, PrefixFields: 2}), "a[10,20)")
	expectScanError(t, streams.Scan(app, windows, query{Prefix: a, PrefixFields: 4}), streambed.ErrInvalid, "fewer PrefixFields")
	expectScanError(t, streams.Scan(app, busiest, streams.Query[int64]{Prefix: new(int64(1))}), streambed.ErrInvalid, "use From and Below")

	expect.OK(t, app.AdvanceTo(t.Context(), time.UnixMilli(35)))
	expectKeys(t, streams.Scan(app, busiest, streams.Query[int64]{}), "a[10,20)")
	expect.OK(t, app.AdvanceTo(t.Context(), time.UnixMilli(45)))
	expect.Equal(t, entriesUnder(t, db, prefixOfStore(t, db, "busiest")), nil, "what is left of the index")
}

func TestPrefixesOfStructsAndText(t *testing.T) {
	type place struct {
		City  string
		Floor int
	}
	db, topology := streambedtest.Open(t), streams.New("app")
	table := streams.Table(topology, input)
	placeOf := func(key, value string) place { return place{value, 1 - len(key)} }
	feed(t, db, input, "a=rome bb=rome ccc=rome d=rome\x00 e=romeo f=ro")
	places := []streams.KIndex[place, string, string]{
		streams.Index(table, "packed", placeOf), streams.Index(table, "json", placeOf, streams.KeyCodec(codec.JSON[place]())),
	}
	cities := streams.Index(table, "cities", byValue, streams.KeyCodec(codec.JSON[string]()))
	app := caughtUp(t, db, topology, nil)
	for _, index := range places {
		rome := &place{"rome", -1}
		expectKeys(t, streams.Scan(app, index, streams.Query[place]{Prefix: rome, PrefixFields: 1}), "ccc bb a")
		expectKeys(t, streams.Scan(app, index, streams.Query[place]{Prefix: rome, PrefixFields: 1, From: rome, Reverse: true}), "a bb")
		expectKeys(t, streams.Scan(app, index, streams.Query[place]{Prefix: rome, PrefixFields: 2}), "bb")
		expectScanError(t, streams.Scan(app, index, streams.Query[place]{Prefix: rome, PrefixFields: 3}), streambed.ErrInvalid, "give fewer")
		expectScanError(t, streams.Scan(app, index, streams.Query[place]{Prefix: rome}), streambed.ErrInvalid, "set PrefixFields")
	}
	expectKeys(t, streams.Scan(app, cities, textQuery{Prefix: new("rom")}), "a bb ccc d e")
	expectKeys(t, streams.Scan(app, cities, textQuery{Prefix: new("rome\x00")}), "d")
}

func TestAnIndexSeesRowsAsQueriesDo(t *testing.T) {
	db, topology := streambedtest.Open(t), streams.New("app")
	tokyo := time.Date(2026, 1, 2, 3, 0, 0, 0, time.FixedZone("", 9*60*60))
	times := streams.MapValues(streams.From(topology, input), func(_, _ string) time.Time { return tokyo }).ToTable("times")
	byDay := streams.Index(times, "by-day", func(_ string, at time.Time) string { return at.Format(time.DateOnly) })
	feed(t, db, input, "a=x")
	app := caughtUp(t, db, topology, nil)
	stored, _, err := times.Get(app, "a")
	expect.OK(t, err)
	expectKeys(t, byDay.Find(app, stored.Format(time.DateOnly)), "a")
}

func TestAFailingIndexFunctionSetsItsWholeRecordAside(t *testing.T) {
	db, topology := streambedtest.Open(t), streams.New("app")
	table := streams.Table(topology, input)
	index := streams.Index(table.Coalesce(), "index", func(_, value string) string { return value[1:2] })
	feed(t, db, input, "a=xy b=xy a=x c=x")
	app := caughtUp(t, db, topology, &streams.Options{OnFailure: streams.Skip})
	expect.Equal(t, rows(t, app, table), "a=xy b=xy")
	expectKeys(t, index.Find(app, "y"), "a b")
}

func TestAnIndexIsRebuiltOnlyIfItsFunctionHasChanged(t *testing.T) {
	db, before := streambedtest.Open(t), ""
	feed(t, db, input, numberedRows(3000, "shipped")+"k1500=disputed z=")
	for _, c := range []struct {
		hidden, renamed string
		rebuilt         bool
		find, want      string
	}{
		{"none", "none", true, "disputed", "k1500"},
		{"none", "none", false, "", "z"},
		{"none", "disputed", true, "renamed", "k1500"}, // one row among more than a sample has
		{"", "disputed", true, "", ""},
		{"none", "disputed", true, "", "z"},
	} {
		topology := streams.New("app")
		shown := streams.Table(topology, input).Filter(func(_, value string) bool { return value != c.hidden })
		index := streams.Index(shown, "index", func(_, value string) string { return strings.Replace(value, c.renamed, "renamed", 1) })
		app := caughtUp(t, db, topology, nil)
		expectKeys(t, index.Find(app, c.find), c.want)
		expect.OK(t, app.Close())
		now := string(prefixOfStore(t, db, "index"))
		expect.Equal(t, now != before, c.rebuilt, fmt.Sprint(c))
		before = now
	}
}

func TestAQueryRefusesARowThatTheIndexFunctionPutsElsewhere(t *testing.T) {
	db, suffix := streambedtest.Open(t), ""
	topology, _, index := indexedInput(func(_, value string) string { return value + suffix })
	feed(t, db, input, "a=x")
	app := caughtUp(t, db, topology, nil)
	expect.OK(t, app.Close())
	suffix = "!"
	expectScanError(t, index.Find(app, "x"), streams.ErrChanged, "give the index a new name")
}

func TestMistakesInIndexesAndQueries(t *testing.T) {
	db := streambedtest.Open(t)
	topology, table, _ := indexedInput(nil)
	streams.Index(table, "input", byValue, streams.Changelog())
	streams.Index(table, "codec", byValue, streams.KeyCodec(codec.JSON[int64]()))
	_, err := streams.Start(t.Context(), db, topology, nil)
	expect.Error(t, err, streambed.ErrInvalid, "function is nil", "already has a store named input", "option Changelog", "needs a codec.Codec[string]")

	topology, _, index := indexedInput(byValue)
	app := caughtUp(t, db, topology, nil)
	for _, in := range []streams.Searchable[string, string, string]{nil, (*textIndex)(nil), textIndex{}, textTable{}, table} {
		expectScanError(t, streams.Scan(app, in, textQuery{}), streambed.ErrInvalid, "was not started with this table")
	}
	expectScanError(t, index.Find(nil, "x"), streambed.ErrInvalid, "no application")
	expectScanError(t, streams.Scan(app, index, textQuery{Limit: -1}), streambed.ErrInvalid, "Query.Limit is -1")
	expectScanError(t, streams.Scan(app, index, textQuery{PrefixFields: 1}), streambed.ErrInvalid, "Query.PrefixFields is 1")
	expectScanError(t, index.Find(app, strings.Repeat("x", 2<<20)), streambed.ErrTooLarge)
}

func TestACursorFitsOnlyItsOwnQuery(t *testing.T) {
	topology, table, index := indexedInput(byValue)
	other := streams.Index(table, "other", byValue)
	everything := func(_, _ string) bool { return true }
	first, second := table.Filter(everything), table.Filter(everything)
	open := func() (*streambed.DB, *streams.App) {
		db := streambedtest.Open(t)
		feed(t, db, input, "a=x b=x c=x d=y")
		return db, caughtUp(t, db, topology, nil)
	}
	db, app := open()
	queries := []struct {
		in streams.Searchable[string, string, string]
		textQuery
	}{
		{table, textQuery{}}, {table, textQuery{Reverse: true}}, {table, textQuery{Below: new("z")}}, {first, textQuery{}}, {second, textQuery{}},
		{index, textQuery{}}, {index, textQuery{Key: new("x")}}, {index, textQuery{Prefix: new("x")}}, {other, textQuery{Key: new("x")}},
	}
	var cursors []string
	for _, q := range queries {
		q.Limit = 1
		page, err := streams.ScanPage(app, q.in, q.textQuery)
		expect.OK(t, err)
		cursors = append(cursors, page.Next)
	}
	expect.OK(t, app.Close())
	app = caughtUp(t, db, topology, nil)
	for i, q := range queries {
		for j, cursor := range cursors {
			q.After = cursor
			_, err := streams.ScanPage(app, q.in, q.textQuery)
			if i == j {
				expect.OK(t, err)
			} else {
				expect.Error(t, err, streams.ErrCursor, "another query's")
			}
		}
	}
	resumed := textQuery{After: cursors[0]}
	expectKeys(t, streams.Scan(app, table, resumed), "b c d")
	expectScanError(t, streams.Scan(app, table, textQuery{After: cursors[0][1:]}), streambed.ErrInvalid, "damaged")
	_, twin := open()
	expectScanError(t, streams.Scan(twin, table, resumed), streams.ErrCursor)
	expect.OK(t, app.Close())
	expect.OK(t, streams.Reset(t.Context(), db, "app"))
	expectScanError(t, streams.Scan(caughtUp(t, db, topology, nil), table, resumed), streams.ErrCursor)
}

func TestLargeRowsAreFoundAFewAtATime(t *testing.T) {
	db := streambedtest.Open(t)
	topology, _, index := indexedInput(func(_, value string) string { return value[:1] })
	feed(t, db, input, numberedRows(5, strings.Repeat("x", 600<<10)))
	expectKeys(t, index.Find(caughtUp(t, db, topology, nil), "x"), "k0000 k0001 k0002 k0003 k0004")
}

func TestALoopCanErase(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := streambedtest.Open(t)
		topology, table, index := indexedInput(byValue)
		feed(t, db, input, numberedRows(600, "x"))
		feed(t, db, lookup, "a=x")
		app := caughtUp(t, db, topology, nil)
		eraseIn := func(found iter.Seq2[textRow, error]) (count int, _ error) {
			for _, err := range found {
				if err != nil {
					return count, err
				}
				if count == 0 {
					expect.OK(t, lookup.Erase(t.Context(), db, "a"))
				}
				count++
			}
			return count, nil
		}
		count, err := eraseIn(index.Find(app, "x"))
		expect.OK(t, err)
		expect.Equal(t, count, 600)
		count, err = eraseIn(table.Range(app, "", "k0200"))
		expect.OK(t, err)
		expect.Equal(t, count, 200)
		// All promises one instant, which it cannot keep.
		_, err = eraseIn(table.All(app))
		expect.Error(t, err, streambed.ErrConflict, "use streams.Scan")
	})
}

func TestEraseWaitsForALoopOverAllThatGetsOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := streambedtest.Open(t)
		topology, table, _ := indexedInput(byValue)
		feed(t, db, input, numberedRows(300, "x"))
		feed(t, db, lookup, "a=x")
		app := caughtUp(t, db, topology, nil)
		erased, count := make(chan error), 0
		for row, err := range table.All(app) {
			expect.OK(t, err)
			expect.Equal(t, row.Value, "x", "the value at the loop's instant")
			if count == 0 {
				feed(t, db, input, "k0299=y")
				expect.OK(t, app.CatchUp(t.Context()))
				go func() { erased <- lookup.Erase(t.Context(), db, "a") }()
			}
			count++
			time.Sleep(30 * time.Millisecond) // on the bubble's clock
		}
		expect.Equal(t, count, 300)
		expect.OK(t, <-erased)
	})
}
