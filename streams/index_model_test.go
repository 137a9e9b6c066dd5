package streams_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

type (
	textTable = streams.KTable[string, string]
	textIndex = streams.KIndex[string, string, string]
	textQuery = streams.Query[string]
	textRow   = streams.Row[string, string]
)

// A modelled is a table with an index by its values, and what its rows should be, given those of the input.
type modelled struct {
	name  string
	table textTable
	index textIndex
	of    func(rows map[string]string) map[string]string
}

func mapRows(f func(key, value string) (string, bool)) func(map[string]string) map[string]string {
	return func(in map[string]string) map[string]string {
		out := map[string]string{}
		for key, value := range in {
			if mapped, ok := f(key, value); ok {
				out[key] = mapped
			}
		}
		return out
	}
}

func modelledTables() (*streams.Topology, []modelled) {
	t := streams.New("app")
	plain := streams.Table(t, input)
	isLong := func(_, value string) bool { return len(value) > 1 }
	long := plain.Filter(isLong)
	groups := streams.AggregateTable(streams.GroupTableBy(plain, byValue), "groups",
		func(_, _, tally string) string { return tally + "i" }, func(_, _, tally string) string { return tally[1:] })
	same := mapRows(func(_, value string) (string, bool) { return value, true })
	all := []modelled{
		{name: "plain", table: plain, of: same},
		{name: "coalesced", table: plain.Coalesce(), of: same},
		{name: "versioned", table: streams.VersionedTable(t, lookup, time.Hour), of: same},
		{name: "global", table: streams.GlobalTable(t, output), of: same},
		{name: "filtered", table: long, of: mapRows(func(key, value string) (string, bool) { return value, isLong(key, value) })},
		{name: "mapped", table: streams.MapTableValues(long, func(key, value string) string { return value + key }),
			of: mapRows(func(key, value string) (string, bool) { return value + key, isLong(key, value) })},
		{name: "joined", table: streams.JoinTables(plain, long, "joined", pair),
			of: mapRows(func(key, value string) (string, bool) { return value + "+" + value, isLong(key, value) })},
		{name: "grouped", table: groups.Filter(func(_, tally string) bool { return tally != "" }), of: func(in map[string]string) map[string]string {
			tallies := map[string]string{}
			for _, value := range in {
				tallies[value] += "i"
			}
			return tallies
		}},
	}
	for i := range all {
		all[i].index = streams.Index(all[i].table, "index-"+all[i].name, byValue)
	}
	return t, all
}

// drawText favours the bytes that stored keys escape, or have nothing after.
func drawText(random *rand.Rand, maxLength int) string {
	text := make([]byte, random.IntN(maxLength+1))
	for i := range text {
		text[i] = "\x00\x01ab\xff"[random.IntN(5)]
	}
	return string(text)
}

// writeRandom makes the same changes to the three topics and to the model.
func writeRandom(t *testing.T, db *streambed.DB, random *rand.Rand, model map[string]string, count, keyLength int) {
	messages := make([]message, count)
	for i := range messages {
		m := message{Key: drawText(random, keyLength), Value: drawText(random, 2), Tombstone: random.IntN(4) == 0, Time: time.UnixMilli(0)}
		messages[i], model[m.Key] = m, m.Value
		if m.Tombstone {
			delete(model, m.Key)
		}
	}
	for _, to := range []streambed.Topic[string, string]{input, lookup, output} {
		send(t, db, to, messages...)
	}
}

func drawQuery(random *rand.Rand) textQuery {
	sometimes := func(maxLength int) *string {
		if random.IntN(4) > 0 {
			return nil
		}
		return new(drawText(random, maxLength))
	}
	return textQuery{Key: sometimes(2), From: sometimes(2), Below: sometimes(3), Prefix: sometimes(1), Reverse: random.IntN(2) == 0}
}

func asksFor(q textQuery, key string) bool {
	return (q.Key == nil || key == *q.Key) && (q.From == nil || key >= *q.From) && (q.Below == nil || key < *q.Below) &&
		(q.Prefix == nil || strings.HasPrefix(key, *q.Prefix))
}

func selectRows(model map[string]string, q textQuery, searchKey func(key, value string) string) []textRow {
	found := []textRow{}
	for key, value := range model {
		if asksFor(q, searchKey(key, value)) {
			found = append(found, textRow{Key: key, Value: value})
		}
	}
	slices.SortFunc(found, func(a, b textRow) int {
		return cmp.Or(cmp.Compare(searchKey(a.Key, a.Value), searchKey(b.Key, b.Value)), cmp.Compare(a.Key, b.Key))
	})
	if q.Reverse {
		slices.Reverse(found)
	}
	return found
}

func scanned(t *testing.T, from streams.State, in streams.Searchable[string, string, string], q textQuery) []textRow {
	t.Helper()
	found := []textRow{}
	for row, err := range streams.Scan(from, in, q) {
		expect.OK(t, err)
		found = append(found, row)
	}
	return found
}

// checkQuery holds a scan, a scan with a limit, pages, and a scan from a page's cursor to the rows that are wanted.
func checkQuery(t *testing.T, from streams.State, in streams.Searchable[string, string, string], q textQuery, limit int, want []textRow, what string) {
	t.Helper()
	expect.Equal(t, scanned(t, from, in, q), want, what)
	q.Limit = limit
	expect.Equal(t, scanned(t, from, in, q), want[:min(limit, len(want))], what, "with a limit")
	for rest := want; ; rest = rest[limit:] {
		page, err := streams.ScanPage(from, in, q)
		expect.OK(t, err)
		expect.Equal(t, page.Rows, rest[:min(limit, len(rest))], what, "page")
		expect.Equal(t, page.Next != "", len(rest) > limit, what, "has a next page")
		expect.Equal(t, url.QueryEscape(page.Next), page.Next)
		if page.Next == "" {
			return
		}
		q.After = page.Next
		if len(rest) == len(want) {
			unlimited := q
			unlimited.Limit = 0
			expect.Equal(t, scanned(t, from, in, unlimited), rest[limit:], what, "after a cursor")
		}
	}
}

func eachModelSeed(t *testing.T, test func(t *testing.T, random *rand.Rand, keyLength int)) {
	for seed := range uint64(4) {
		if testing.Short() && seed > 1 {
			return
		}
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			// Long keys make tables of several batches, and short ones rewrite their rows often.
			test(t, rand.New(rand.NewPCG(seed, 0)), 2+5*int(seed%2))
		})
	}
}

func drawRuntime(random *rand.Rand) *streams.Options {
	return &streams.Options{MaxRoundRecords: []int{0, 100}[random.IntN(2)], CacheBytes: []int64{0, 1 << 18}[random.IntN(2)]}
}

func TestIndexesScansAndPagesAgreeWithAModel(t *testing.T) {
	eachModelSeed(t, func(t *testing.T, random *rand.Rand, keyLength int) {
		db, model := streambedtest.Open(t), map[string]string{}
		topology, tables := modelledTables()
		for range 3 {
			app := start(t, db, topology, drawRuntime(random))
			writeRandom(t, db, random, model, 50*keyLength, keyLength)
			expect.OK(t, app.CatchUp(t.Context()))
			for _, m := range tables {
				rows := m.of(model)
				for _, q := range []textQuery{{Reverse: random.IntN(2) == 0}, drawQuery(random), drawQuery(random)} {
					limit := 1 + random.IntN(1+len(rows))
					checkQuery(t, app, m.table, q, limit, selectRows(rows, q, func(key, _ string) string { return key }), m.name)
					expect.OK(t, app.View(func(v *streams.View) error {
						checkQuery(t, v, m.index, q, limit, selectRows(rows, q, byValue), "the index of "+m.name)
						return nil
					}))
				}
			}
			expect.OK(t, app.Close())
		}
	})
}

// A replica is a watcher's copy of a table.
type replica struct {
	modelled
	query  textQuery
	rows   map[string]string
	afresh int
}

// follow applies changes for as long as goOn is true, and starts afresh if it is told to.
func (r *replica) follow(ctx context.Context, t *testing.T, app *streams.App, goOn func() bool) {
	for goOn() {
		for change, err := range streams.Watch(ctx, app, r.table, r.query) {
			if errors.Is(err, streambed.ErrTrimmed) {
				r.rows, r.query.After = map[string]string{}, ""
				r.afresh++
				break
			}
			if err != nil {
				t.Fatalf("%s: %v, with the copy at %q", r.name, err, r.rows)
			}
			r.rows[change.Key], r.query.After = change.Value, change.Cursor
			if change.Deleted {
				delete(r.rows, change.Key)
			}
			if !goOn() {
				return
			}
		}
	}
}

// Each replica stops at random places, also within the first rows, and goes on after more writes and restarts.
func TestWatchersAgreeWithAModel(t *testing.T) {
	eachModelSeed(t, func(t *testing.T, random *rand.Rand, keyLength int) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute) // a change that is missed would be awaited for ever
		defer cancel()
		db, model := streambedtest.Open(t), map[string]string{}
		topology, tables := modelledTables()
		var replicas []*replica
		for _, m := range tables {
			some := textQuery{From: new(drawText(random, 1))}
			replicas = append(replicas, &replica{modelled: m, rows: map[string]string{}}, &replica{modelled: m, query: some, rows: map[string]string{}})
		}
		writeRandom(t, db, random, model, 100*keyLength, keyLength)
		for life := range 6 {
			opts := drawRuntime(random)
			if life >= 4 {
				opts.MaxChangedKeys = 5
			}
			app := start(t, db, topology, opts)
			for range 2 {
				writeRandom(t, db, random, model, 1+random.IntN(40), keyLength)
				expect.OK(t, app.CatchUp(ctx))
			}
			for _, r := range replicas {
				want := r.of(model)
				maps.DeleteFunc(want, func(key, _ string) bool { return !asksFor(r.query, key) })
				budget := random.IntN(1 + len(want))
				r.follow(ctx, t, app, func() bool {
					budget--
					return (budget >= 0 || life == 3 || life == 5) && !maps.Equal(r.rows, want)
				})
				if life < 4 && r.afresh > 0 {
					t.Fatalf("%s had to start afresh, within the bound", r.name)
				}
			}
			expect.OK(t, app.Close())
		}
		if !slices.ContainsFunc(replicas, func(r *replica) bool { return r.afresh > 0 }) {
			t.Error("no watcher was left behind by the small bound")
		}
	})
}

func TestWatchersThatJoinAmidWritesMissNothing(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	db, model, random := streambedtest.Open(t), map[string]string{}, rand.New(rand.NewPCG(1, 0))
	topology, tables := modelledTables()
	app := start(t, db, topology, &streams.Options{MaxRoundRecords: 7})
	copies, failures := make([]map[string]string, len(tables)), make([]error, len(tables))
	var watchers sync.WaitGroup
	for i, m := range tables {
		for range 5 {
			writeRandom(t, db, random, model, 10, 3)
		}
		copies[i] = map[string]string{}
		watchers.Go(func() {
			for change, err := range streams.Watch(ctx, app, m.table) {
				copies[i][change.Key], failures[i] = change.Value, err
				if change.Deleted {
					delete(copies[i], change.Key)
				}
				if change.Key == lastText {
					return
				}
			}
		})
	}
	expect.OK(t, app.CatchUp(ctx))
	for _, to := range []streambed.Topic[string, string]{input, lookup, output} {
		feed(t, db, to, lastText+"="+lastText)
	}
	model[lastText] = lastText
	watchers.Wait()
	for i, m := range tables {
		expect.OK(t, failures[i])
		expect.Equal(t, copies[i], m.of(model), m.name)
	}
}

// lastText sorts after all that drawText gives, so its row is the last both of a table's rows and of its changes.
const lastText = "\xff\xff\xff\xff"
