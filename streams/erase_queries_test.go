package streams_test

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/streams"
)

func keysFound(t *testing.T, app *streams.App, index streams.KIndex[string, string, string], key string) (keys []string) {
	t.Helper()
	for row, err := range index.Find(app, key) {
		expect.OK(t, err)
		keys = append(keys, row.Key)
	}
	return keys
}

func TestEraseKeepsIndexesInStep(t *testing.T) {
	runningAndStopped(t, func(t *testing.T, _ bool, stop func(...*streams.App)) {
		db, disk := onSimulatedDisk(t)
		topology := streams.New("app")
		orders, customers := streams.Table(topology, input), streams.Table(topology, lookup)
		byName := streams.Index(customers, "by-name", byValue)
		named := streams.JoinForeignKey(orders, customers, "named", func(_, id string) (string, bool) { return id, true },
			func(_, _, name string) string { return name })
		ordersByName := streams.Index(named, "orders-by-name", byValue)
		feed(t, db, lookup, withSecrets("1=VALUE 2=bob"))
		feed(t, db, input, "a=1 b=2 c=1")
		app := caughtUp(t, db, topology, nil)
		stop(app)

		expect.Equal(t, placeNames(eraseKey(t, db, lookup, "1").Stale), "")
		expectNoSecrets(t, disk)
		expect.Equal(t, keysFound(t, app, byName, secretValue), nil)
		expect.Equal(t, keysFound(t, app, ordersByName, secretValue), nil)
		expect.Equal(t, keysFound(t, app, byName, "bob"), []string{"2"})
		expect.Equal(t, keysFound(t, app, ordersByName, "bob"), []string{"b"})
	})
}

func TestAWatcherNeverKeepsAnErasedRow(t *testing.T) {
	runningAndStopped(t, func(t *testing.T, running bool, stop func(...*streams.App)) {
		db, disk := onSimulatedDisk(t)
		topology := streams.New("app")
		table := streams.Table(topology, input)
		feed(t, db, input, "a=1")
		app := caughtUp(t, db, topology, nil)
		next, end := iter.Pull2(streams.Watch(t.Context(), app, table))
		defer end()
		var last streams.Change[string, string]
		for last.Key != secretKey {
			var err error
			last, err, _ = next()
			expect.OK(t, err)
			if last.Key == "a" {
				feed(t, db, input, withSecrets("KEY=VALUE"))
			}
		}
		stop(app)

		eraseKey(t, db, input, secretKey)
		expectNoSecrets(t, disk)
		if running {
			_, err, _ := next()
			expect.Error(t, err, streambed.ErrTrimmed)
			return
		}
		for _, err := range streams.Watch(t.Context(), caughtUp(t, db, topology, nil), table, streams.Query[string]{After: last.Cursor}) {
			expect.Error(t, err, streambed.ErrTrimmed)
		}
	})
}

func storedCatalog(t *testing.T, db *streambed.DB) layout.Catalog {
	t.Helper()
	c, err := layout.LoadCatalog(access.Engine(db).Store(), "app")
	expect.OK(t, err)
	return c
}

// hasEntryWithSecret looks at all that is stored under a store's id.
func hasEntryWithSecret(t *testing.T, db *streambed.DB, id uint64) (found bool) {
	t.Helper()
	prefix := layout.StorePrefix(storedCatalog(t, db).ID, id)
	expect.OK(t, store.ScanPrefix(access.Engine(db).Store(), prefix, func(key, value []byte) error {
		found = found || bytes.Contains(append(bytes.Clone(key), value...), []byte(secretKey))
		return nil
	}))
	return found
}

func TestEraseInTheMidstOfAReplay(t *testing.T) {
	runningAndStopped(t, func(t *testing.T, running bool, stop func(...*streams.App)) {
		db, disk := onSimulatedDisk(t)
		before, after := streams.New("app"), streams.New("app")
		streams.From(before, input)
		streams.Table(before, lookup)
		feed(t, db, lookup, withSecrets("KEY=VALUE b=x"))
		for range 200 {
			feed(t, db, input, withSecrets("KEY=1 b=1"))
		}
		expect.OK(t, caughtUp(t, db, before, nil).Close())

		replaying := make(chan struct{}, 1)
		erased := make(chan struct{})
		joined := streams.JoinTable(streams.From(after, input), streams.Table(after, lookup), func(_, _, row string) string {
			select {
			case replaying <- struct{}{}:
			case <-erased:
			case <-time.After(20 * time.Millisecond): // so that the replay cannot end first
			}
			return row
		})
		counts := joined.GroupByKey().Count("counts")
		app := start(t, db, after, &streams.Options{MaxRoundRecords: 1})
		for !hasEntryWithSecret(t, db, storedCatalog(t, db).Stores["counts"].ID) {
			<-replaying
		}
		stop(app)
		if id := storedCatalog(t, db).Stores["lookup"].Copy; id == 0 || !hasEntryWithSecret(t, db, id) {
			t.Fatal("the replay has no copy of the row")
		}
		eraseKey(t, db, input, secretKey)
		eraseKey(t, db, lookup, secretKey)
		expectNoSecrets(t, disk)
		close(erased)
		if !running {
			app = start(t, db, after, nil)
		}
		expect.OK(t, app.CatchUp(t.Context()))
		expect.Equal(t, rows(t, app, counts), "b=200")
		expectNoSecrets(t, disk)
	})
}

// A store that is filled from a table notes its place, which here is among the key's windows.
func TestEraseInTheMidstOfAFill(t *testing.T) {
	db, disk := onSimulatedDisk(t)
	windowsIn := func(topology *streams.Topology) streams.KTable[streams.Windowed[string], string] {
		return streams.Window(streams.From(topology, input).GroupByKey(), streams.Tumbling(time.Millisecond, time.Hour)).
			Reduce("windows", func(_, next string) string { return next })
	}
	before := streams.New("app")
	windowsIn(before)
	feed(t, db, input, withSecrets("A=x@1 KEY=x@1 KEY=x@2 KEY=x@3 KEY=x@4 KEY=stop@5 b=x@1 c=x@1"))
	expect.OK(t, caughtUp(t, db, before, nil).Close())

	refused := errors.New("refused")
	after := streams.New("app")
	counts := streams.GroupTableBy(windowsIn(after), func(_ streams.Windowed[string], value string) string {
		if value == "stop" {
			panic(refused)
		}
		return value
	}).Count("counts")
	expect.Error(t, start(t, db, after, &streams.Options{MaxRoundRecords: 1}).CatchUp(t.Context()), refused)
	if !hasEntryWithSecret(t, db, 0) {
		t.Fatal("the fill's place does not have the key")
	}
	expect.Equal(t, placeNames(eraseKey(t, db, input, secretKey).Stale), "counts")
	expectNoSecrets(t, disk)
	expect.Equal(t, rows(t, caughtUp(t, db, after, nil), counts), "x=7", "the rows that it had, and the two after them")
}

// Rounds take snapshots and Pebble compacts all the while, which keeps old versions and deletions in the files.
func TestEraseLeavesNothingUnderLoad(t *testing.T) {
	disk := disktest.New()
	db := testdb.Healthy(t, store.Options{FS: disk, MemtableBytes: 64 << 10})
	topology := streams.New("app")
	streams.Index(streams.Table(topology, input, streams.Changelog()), "index", byValue)
	app := start(t, db, topology, nil)
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for i := 0; ; i++ {
			select {
			case <-stopping:
				return
			default:
				feed(t, db, input, fmt.Sprintf("%c%d=%s %[1]c%[4]d=-", 'A'+i%20, i%500, strings.Repeat("v", 200), (i+240)%500))
				expect.OK(t, app.CatchUp(t.Context()))
			}
		}
	}()
	for range 4 {
		feed(t, db, input, withSecrets("KEY=VALUE"))
		expect.OK(t, errors.Join(app.CatchUp(t.Context()), db.Verify(t.Context()))) // which flushes
		eraseKey(t, db, input, secretKey)
		expect.Equal(t, filesWithSecrets(t, disk.Crash(0, 100)), nil)
	}
	close(stopping)
	<-stopped
}
