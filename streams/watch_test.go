package streams_test

import (
	"context"
	"fmt"
	"iter"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

// A tap is a watcher that takes changes only when a test asks.
type tap struct {
	t      *testing.T
	next   func() (streams.Change[string, string], error, bool)
	stop   func()
	cursor string
}

func tapOf(t *testing.T, app *streams.App, table textTable, query ...textQuery) *tap {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	w := &tap{t: t}
	w.next, w.stop = iter.Pull2(streams.Watch(ctx, app, table, query...))
	t.Cleanup(w.stop)
	t.Cleanup(cancel)
	return w
}

// expect takes the changes of a script.
func (w *tap) expect(want string) *tap {
	w.t.Helper()
	for field := range strings.FieldsSeq(want) {
		change, err, _ := w.next()
		expect.OK(w.t, err)
		if change.Deleted {
			change.Value += "-"
		}
		got := change.Key + "=" + change.Value
		if change.Bookmark {
			got = "bookmark" + strings.TrimPrefix(got, "=")
		}
		expect.Equal(w.t, got, field)
		w.cursor = change.Cursor
	}
	return w
}

func (w *tap) expectError(kind error, phrases ...string) {
	w.t.Helper()
	_, err, _ := w.next()
	expect.Error(w.t, err, kind, phrases...)
}

// A watchRig is a running application with a table of the input.
type watchRig struct {
	t        *testing.T
	db       *streambed.DB
	topology *streams.Topology
	table    textTable
	app      *streams.App
}

func newWatchRig(t *testing.T, opts *streams.Options, records string) *watchRig {
	r := &watchRig{t: t, db: streambedtest.Open(t)}
	r.topology, r.table, _ = indexedInput(byValue)
	r.app = start(t, r.db, r.topology, opts)
	r.apply(records)
	return r
}

func (r *watchRig) apply(records string) {
	r.t.Helper()
	feed(r.t, r.db, input, records)
	expect.OK(r.t, r.app.CatchUp(r.t.Context()))
}

func (r *watchRig) restart() {
	r.t.Helper()
	expect.OK(r.t, r.app.Close())
	r.app = caughtUp(r.t, r.db, r.topology, nil)
}

func (r *watchRig) tap(after string) *tap { return tapOf(r.t, r.app, r.table, textQuery{After: after}) }

func (r *watchRig) changedKeys() []string {
	return entriesUnder(r.t, r.db, append(prefixOfStore(r.t, r.db, "input"), layout.PartChanges))
}

func TestASlowWatcherSkipsToTheLatestValues(t *testing.T) {
	r := newWatchRig(t, &streams.Options{MaxChangedKeys: 3}, "b=1 a=1")
	w := r.tap("").expect("a=1 b=1")
	for i := range 20 {
		r.apply(fmt.Sprintf("a=%d c=%[1]d", i))
	}
	r.apply("b=-")
	w.expect("a=19 c=19 b=-")
	feed(t, r.db, input, "d=1")
	w.expect("d=1")
	expect.OK(t, r.app.Close())
	w.expectError(streambed.ErrClosed)
}

func TestAWatcherResumesWithinTheFirstRowsAfterARestart(t *testing.T) {
	r := newWatchRig(t, nil, "a=1 b=1 c=1 d=1")
	w := r.tap("").expect("a=1 b=1")
	w.stop()
	r.apply("a=-")
	r.restart()
	r.apply("b=2 c=-")
	r.tap(w.cursor).expect("d=1 a=- b=2 c=-")
}

func TestAWatcherBehindTheBoundIsTold(t *testing.T) {
	r := newWatchRig(t, &streams.Options{MaxChangedKeys: 2}, "a=1")
	slow, quick := r.tap("").expect("a=1"), r.tap("").expect("a=1")
	r.apply("a=- b=1 c=1") // one round is kept whole
	quick.expect("a=- b=1 c=1")
	r.apply("d=1")
	quick.expect("d=1")
	slow.expectError(streambed.ErrTrimmed, "MaxChangedKeys", "watch again without a cursor")
	r.tap(slow.cursor).expectError(streambed.ErrTrimmed)
	expect.Equal(t, len(r.changedKeys()), 1+2*2, "a header, and two entries for each key")
}

func TestBookmarksEndTheFirstRowsAndKeepACursorFresh(t *testing.T) {
	r := newWatchRig(t, &streams.Options{MaxChangedKeys: 2}, "a=1 b=1")
	tapOf(t, r.app, r.table, textQuery{Bookmarks: true}).expect("a=1 b=1 bookmark")
	quiet := textQuery{Key: new("q"), Bookmarks: true}
	w := tapOf(t, r.app, r.table, quiet).expect("bookmark")
	for _, records := range []string{"c=1 d=1", "e=1 f=1"} {
		r.apply(records)
		w.expect("bookmark")
	}
	r.apply("q=1")
	quiet.After = w.cursor
	tapOf(t, r.app, r.table, quiet).expect("q=1 bookmark")
}

func TestOnlyAWatchedTableKeepsItsChangedKeys(t *testing.T) {
	r := newWatchRig(t, &streams.Options{MaxChangedKeys: 2}, "a=1")
	expect.Equal(t, r.changedKeys(), nil, "before any watcher")
	w := r.tap("").expect("a=1")
	w.stop()
	for i := range 5 {
		r.apply(fmt.Sprint("a=", i))
	}
	expect.Equal(t, r.changedKeys(), nil, "long after the last watcher")
	r.tap(w.cursor).expectError(streambed.ErrTrimmed)
	r.tap("").expect("a=4")
	r.tap(w.cursor).expectError(streambed.ErrTrimmed)
}

func TestTheFirstRowsOfABusyTableComeToAnEnd(t *testing.T) {
	const count, batch, changes = 5 * 256, 256, 60
	r := newWatchRig(t, &streams.Options{MaxChangedKeys: 100}, numberedRows(count, "x"))
	w, copied := r.tap(""), map[string]string{}
	for taken, last := 0, fmt.Sprintf("k%04d", count-1); copied[last] == ""; taken++ {
		change, err, _ := w.next()
		expect.OK(t, err)
		copied[change.Key] = change.Value
		if change.Value == "x" && taken%batch == 0 {
			var script strings.Builder
			for i := range changes {
				fmt.Fprintf(&script, "k%04d=y ", taken/batch*changes+i)
			}
			r.apply(script.String())
		}
	}
	expect.Equal(t, len(copied), count)
	expect.Equal(t, copied["k0000"], "y")
}

func TestAWatcherOfAFilterHearsNothingOfOtherRows(t *testing.T) {
	r := newWatchRig(t, nil, "a=public b=secret")
	public := r.table.Filter(func(_, value string) bool { return value == "public" })
	r.restart()
	w := tapOf(t, r.app, public).expect("a=public")
	r.apply("b=- c=secret")
	r.apply("a=secret")
	r.apply("c=public")
	w.expect("a=- c=public")
	r.tap(w.cursor).expectError(streams.ErrCursor)

	r.topology, r.table, _ = indexedInput(byValue)
	r.restart()
	expect.Equal(t, r.changedKeys(), nil, "without the filter")
}

func TestAWatcherSeesAWindowExpire(t *testing.T) {
	db, topology := streambedtest.Open(t), streams.New("app")
	grouped := streams.From(topology, input).GroupByKey()
	windows := streams.Window(grouped, streams.Tumbling(10*time.Millisecond, 0)).Count("windows", streams.RetainFor(0))
	feed(t, db, input, "a=x@1")
	app := caughtUp(t, db, topology, nil)
	var seen []string
	for change, err := range streams.Watch(t.Context(), app, windows, streams.Query[streams.Windowed[string]]{Limit: 2}) {
		expect.OK(t, err)
		seen = append(seen, fmt.Sprint(windowName(change.Key), change.Value, change.Deleted))
		expect.OK(t, app.AdvanceTo(t.Context(), time.UnixMilli(20)))
	}
	expect.Equal(t, seen, []string{"a[0,10)1 false", "a[0,10)0 true"})
}

func TestAChangelogLeavesTheChangedKeysOut(t *testing.T) {
	r := newWatchRig(t, nil, "a=1")
	w := r.tap("").expect("a=1")
	r.apply("b=1")
	r.topology = streams.New("app")
	r.table = streams.Table(r.topology, input, streams.Changelog())
	r.restart()
	r.apply("a=2")
	r.tap(w.cursor).expect("b=1 a=2")
	var logged []string
	for record, err := range (streambed.Topic[string, string]{Name: "app-input-changelog"}).ScanAll(t.Context(), r.db) {
		expect.OK(t, err)
		logged = append(logged, record.Key+"="+record.Value)
	}
	slices.Sort(logged)
	expect.Equal(t, logged, []string{"a=1", "a=2", "b=1"})
}

func TestACursorFromLostHistoryIsRefused(t *testing.T) {
	r := newWatchRig(t, nil, "a=1")
	w := r.tap("").expect("a=1")
	early, dir := w.cursor, filepath.Join(t.TempDir(), "backup")
	expect.OK(t, r.db.Backup(t.Context(), dir))
	r.apply("b=lost")
	w.expect("b=lost")

	expect.OK(t, r.app.Close())
	expect.OK(t, streams.Reset(t.Context(), r.db, "app"))
	r.restart()
	r.tap(w.cursor).expectError(streams.ErrCursor, "rebuilt")

	restored, err := streambed.Open(dir, nil)
	expect.OK(t, err)
	defer func() { expect.OK(t, restored.Close()) }()
	r.db = restored
	r.restart()
	r.apply("c=1 d=1")
	r.tap(w.cursor).expectError(streams.ErrCursor, "restore")
	r.tap(early).expect("c=1 d=1")
}

func TestAWatcherDoesNotHoldEraseUp(t *testing.T) {
	r := newWatchRig(t, nil, numberedRows(300, "x"))
	feed(t, r.db, lookup, "a=x")
	w := r.tap("").expect("k0000=x")
	expect.OK(t, lookup.Erase(t.Context(), r.db, "a"))
	w.expect("k0001=x")
}

func TestErasingAKeyFromTheChangesLeavesNoWatcherWithItsRow(t *testing.T) {
	r := newWatchRig(t, nil, "gone=1 secret=1 stays=1")
	w := r.tap("").expect("gone=1 secret=1 stays=1")
	before := w.cursor
	r.apply("gone=- secret=2")
	w.expect("gone=- secret=2")
	erase := func(key string) {
		expect.OK(t, r.app.Close())
		s, table, rows := access.Engine(r.db).Store(), prefixOfStore(t, r.db, "input"), layout.RowsOf([]byte(key), 0)
		deleteRow := store.Funcs{OnApply: func(w *store.Writer) { w.Delete(slices.Concat(table, []byte{layout.PartRows}, []byte(key))) }}
		expect.OK(t, s.Commit(t.Context(), deleteRow, layout.EraseChanges(s, table, rows), layout.EraseFromIndex(s, prefixOfStore(t, r.db, "index"), rows)))
		for _, entry := range append(entriesUnder(t, r.db, table), entriesUnder(t, r.db, prefixOfStore(t, r.db, "index"))...) {
			expect.Equal(t, strings.Contains(entry, key), false, entry)
		}
		r.restart()
	}
	erase("gone")
	r.apply("stays=2")
	r.tap(before).expectError(streambed.ErrTrimmed)
	w = r.tap(w.cursor).expect("stays=2")
	erase("secret")
	r.tap(w.cursor).expectError(streambed.ErrTrimmed, "Erase")
	r.tap("").expect("stays=2")
}

func TestMistakesInAWatch(t *testing.T) {
	r := newWatchRig(t, nil, "a=1 b=1")
	page, err := streams.ScanPage(r.app, r.table, textQuery{Limit: 1})
	expect.OK(t, err)
	r.tap(page.Next).expectError(streams.ErrCursor)
	tapOf(t, nil, r.table).expectError(streambed.ErrInvalid, "not started")
	tapOf(t, r.app, textTable{}).expectError(streambed.ErrInvalid, "was not started with this table")
	tapOf(t, r.app, r.table, textQuery{Reverse: true}).expectError(streambed.ErrInvalid, "reverse")
	tapOf(t, r.app, r.table, textQuery{}, textQuery{}).expectError(streambed.ErrInvalid, "2 queries")

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for change, failure := range streams.Watch(ctx, r.app, r.table) {
		if change.Key == "b" {
			go cancel()
		}
		err = failure
	}
	expect.Error(t, err, context.Canceled)
}
