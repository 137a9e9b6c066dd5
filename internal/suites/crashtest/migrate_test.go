package crashtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

// smallCommits makes the migration of most stores take several commits.
var smallCommits = &streams.Options{CacheBytes: 128}

// format1Disk returns a disk with the twins' database, as the first release left it.
func format1Disk(t *testing.T) *disktest.Disk { return diskOf(t, "testdata/format1-keys") }

func diskOf(t *testing.T, fixture string) *disktest.Disk {
	disk := disktest.New()
	expect.OK(t, disk.MkdirAll(testdb.Dir, 0o700))
	for name, data := range testdb.Files(t, fixture) {
		expect.OK(t, disk.WriteFile(path.Join(testdb.Dir, name), []byte(data)))
	}
	return disk
}

func openTwins(t *testing.T, disk *disktest.Disk) *streambed.DB {
	return openAt(t, disk, streambedtest.NewClock(twinsClock))
}

func openAt(t *testing.T, disk *disktest.Disk, clock *streambedtest.Clock) *streambed.DB {
	return testdb.Open(t, store.Options{FS: disk, Clock: clock})
}

func catalogOf(t *testing.T, db *streambed.DB, app string) layout.Catalog {
	c, err := layout.LoadCatalog(access.Engine(db).Store(), app)
	expect.OK(t, err)
	return c
}

// carryOn runs a twin on more input, and returns all its rows and results.
func carryOn(t *testing.T, db *streambed.DB, keys codec.Codec[string], input string) (lines []string) {
	a, err := startTwin(t.Context(), db, keys, nil)
	expect.OK(t, err)
	expect.OK(t, errors.Join(a.CatchUp(t.Context()), a.play(t.Context(), db, input)))
	lines = a.rows(t)
	expect.OK(t, a.Close())
	return append(lines, a.sortedResults(t, db)...)
}

func (a *twin) rows(t *testing.T) (lines []string) {
	for _, table := range a.tables {
		rows, err := table()
		expect.OK(t, err)
		lines = append(lines, rows...)
	}
	return lines
}

// sortedResults allows for format 1, in which windows that closed together came in the order of their codec's bytes.
func (a *twin) sortedResults(t *testing.T, db *streambed.DB) (results []string) {
	for r, err := range a.results().ScanAll(t.Context(), db) {
		expect.OK(t, err)
		results = append(results, fmt.Sprint(r.Key, " ", r.Value, " ", r.Tombstone))
	}
	slices.Sort(results)
	return results
}

// entries returns all that an application's stores hold, by store and key.
func entries(t *testing.T, db *streambed.DB, app string) map[[2]string]string {
	c := catalogOf(t, db, app)
	all := map[[2]string]string{}
	expect.OK(t, store.ScanPrefix(access.Engine(db).Store(), layout.AppPrefix(c.ID), func(key, value []byte) error {
		for name, s := range c.Stores {
			if rest, ok := strings.CutPrefix(string(key), string(layout.StorePrefix(c.ID, s.ID))); ok {
				all[[2]string{name, rest}] = string(value)
				return nil
			}
		}
		if bytes.HasPrefix(key, layout.StorePrefix(c.ID, 0)) { // the runtime's own
			return nil
		}
		return fmt.Errorf("the key %q belongs to no store", key)
	}))
	return all
}

// partSizes counts the entries in each part of each store.
func partSizes(t *testing.T, db *streambed.DB, app string) map[string]int {
	sizes := map[string]int{}
	for key := range entries(t, db, app) {
		sizes[fmt.Sprint(strings.TrimPrefix(key[0], app+"."), " ", key[1][0])]++
	}
	return sizes
}

// loseStores leaves an application only its offsets and changelogs, as in a copy of its topics.
func loseStores(t *testing.T, db *streambed.DB, app string) {
	id := catalogOf(t, db, app).ID
	expect.OK(t, access.Engine(db).Store().Commit(t.Context(), store.Funcs{OnApply: func(w *store.Writer) {
		w.Delete(layout.CatalogKey(app))
		w.DeletePrefix(layout.AppPrefix(id))
	}}))
}

func TestStoresOfFormat1CarryOn(t *testing.T) {
	inputs := []string{"", inputAfter, inputLast}
	// The stores are rebuilt from changelogs of the first release, of both versions, or never.
	for _, rebuildBefore := range []string{"", inputLast, "never"} {
		db := openTwins(t, format1Disk(t))
		for _, input := range inputs {
			var want []string
			for i, keys := range twinCodecs {
				if input == rebuildBefore {
					loseStores(t, db, keys.Name())
				}
				got := carryOn(t, db, keys, input)
				if i == 0 {
					want = got
				}
				expect.Equal(t, got, want, keys.Name())
				expect.Equal(t, partSizes(t, db, keys.Name()), partSizes(t, db, "string"), keys.Name())
			}
		}
		expect.OK(t, db.Verify(t.Context()))
	}
}

func TestTheFixtureHasKeysInEveryPart(t *testing.T) {
	sizes := partSizes(t, openTwins(t, format1Disk(t)), "msgpack")
	const rows, closing, expiry, left, right = layout.PartRows, layout.PartClosing, layout.PartExpiry, layout.PartLeft, layout.PartRight
	for name, parts := range map[string][]byte{
		"people": {rows}, "copy": {rows}, "homes": {rows, left}, "prices": {rows, expiry, left, right},
		"held": {rows, closing, left}, "held-windows": {rows, closing, left}, "pairs": {closing, expiry, left, right},
		"hopping": {rows, closing, expiry}, "sliding": {rows, closing, expiry, left, right}, "sessions": {rows, closing, expiry, left},
		"own-values": {rows}, "own-windows": {rows, expiry}, "timers": {closing, left},
	} {
		for _, part := range parts {
			if sizes[fmt.Sprint(name, " ", part)] == 0 {
				t.Errorf("part %d of store %s is empty", part, name)
			}
		}
	}
}

func TestOnlyKeysOfAnotherFormAreCopied(t *testing.T) {
	db := openTwins(t, format1Disk(t))
	for _, keys := range twinCodecs {
		before := catalogOf(t, db, keys.Name()).Stores["trail"].ID
		carryOn(t, db, keys, "")
		after := catalogOf(t, db, keys.Name()).Stores["trail"].ID
		expect.Equal(t, after != before, keys.Name() != "string", keys.Name())
		carryOn(t, db, keys, "")
		expect.Equal(t, catalogOf(t, db, keys.Name()).Stores["trail"].ID, after, "at the second start")
	}
}

// browse returns what package admin finds in some tables, whole and by key, sorted.
func browse(t *testing.T, db *streambed.DB, app string) (lines []string) {
	for _, table := range []string{"trail", app + ".prices", "hopping"} {
		for _, key := range []*string{nil, new(`"ada"`)} {
			page, err := admin.New(db).Rows(t.Context(), admin.RowQuery{App: app, Table: table, Key: key})
			expect.OK(t, err)
			if len(page.Rows) == 0 {
				t.Fatalf("found no rows in table %s of application %s", table, app)
			}
			for _, row := range page.Rows {
				lines = append(lines, fmt.Sprint(table, row.KeyText, row.Windows, row.TimeMillis))
			}
		}
	}
	slices.Sort(lines)
	return lines
}

// cutWork opens the database, and returns what a power cut leaves before the nth change that work
// makes to the WAL. The context of work then ends. If there are fewer, all of the work is left.
func cutWork(t *testing.T, disk *disktest.Disk, clock *streambedtest.Clock, n int, random *rand.Rand,
	work func(context.Context, *streambed.DB) error,
) (left *disktest.Disk, cut bool) {
	seed, keepPercent := random.Uint64(), pick(random, 0, 50, 100)
	db := openAt(t, disk, clock)
	ctx, hurry := context.WithCancel(t.Context())
	defer hurry()
	var mu sync.Mutex
	stop := disk.Before(func(op disktest.Op, name string) error {
		mu.Lock()
		defer mu.Unlock()
		if op&disktest.Changes == 0 || !strings.HasSuffix(name, disktest.WAL) {
			return nil
		}
		if n == 0 {
			left = disk.Crash(seed, keepPercent)
			hurry()
		}
		n--
		return nil
	})
	if err := work(ctx, db); !errors.Is(err, context.Canceled) {
		expect.OK(t, err)
	}
	stop()
	expect.OK(t, db.Close())
	if left == nil {
		return disk.Crash(0, 0), false
	}
	return left, true
}

// cutMigration is cutWork for the start of a twin.
func cutMigration(t *testing.T, disk *disktest.Disk, keys codec.Codec[string], n int, random *rand.Rand) *disktest.Disk {
	left, _ := cutWork(t, disk, streambedtest.NewClock(twinsClock), n, random, func(ctx context.Context, db *streambed.DB) error {
		_, err := startTwin(ctx, db, keys, smallCommits)
		return err
	})
	return left
}

// Each chain cuts the power in one start after another, until the migration is over.
func TestPowerCutsInAMigration(t *testing.T) {
	cuts, halfCopied := 0, 0
	for seed := *firstSeed; cuts < *crashes/2 || seed < *firstSeed+2; seed++ {
		random := rand.New(rand.NewPCG(seed, 0))
		keys := twinCodecs[1+seed%2]
		where := fmt.Sprint("seed ", seed)
		whole := openTwins(t, format1Disk(t))
		wantRows := browse(t, whole, keys.Name())
		carryOn(t, whole, keys, "")

		disk := format1Disk(t)
		for migrating := true; migrating; cuts++ {
			disk = cutMigration(t, disk, keys, random.IntN(40), random)
			db := openTwins(t, disk.Crash(0, 0))
			expect.Equal(t, browse(t, db, keys.Name()), wantRows, where)
			stores := slices.Collect(maps.Values(catalogOf(t, db, keys.Name()).Stores))
			migrating = slices.ContainsFunc(stores, func(s layout.Store) bool { return s.Format1Keys })
			if slices.ContainsFunc(stores, func(s layout.Store) bool { return s.Migration.ID != 0 }) {
				halfCopied++
			}
			expect.OK(t, db.Close())
		}
		db := openTwins(t, disk)
		carryOn(t, db, keys, "")
		expect.Equal(t, entries(t, db, keys.Name()), entries(t, whole, keys.Name()), where)
		expect.OK(t, errors.Join(db.Verify(t.Context()), db.Close(), whole.Close()))
	}
	t.Logf("%d power cuts, of which %d left a store half copied", cuts, halfCopied)
	if halfCopied == 0 {
		t.Error("no power cut came in the middle of a store")
	}
}

func TestEmptyingAStoreRemovesItsUnfinishedCopy(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	disk := format1Disk(t)
	for range 100 {
		disk = cutMigration(t, disk, twinCodecs[1], random.IntN(40), random)
		db := openTwins(t, disk.Crash(0, 0))
		for name, s := range catalogOf(t, db, "msgpack").Stores {
			if s.Migration.ID == 0 {
				continue
			}
			changed := streams.New("msgpack")
			streams.From(changed, textTopic{Name: "other"}).ToTable(name)
			app, err := streams.Start(t.Context(), db, changed, &streams.Options{OnChange: streams.StartEmpty})
			expect.OK(t, err)
			expect.OK(t, app.Close())
			expect.Equal(t, partSizes(t, db, "msgpack")[fmt.Sprint(name, " ", layout.PartRows)], 0)
			return
		}
		expect.OK(t, db.Close())
	}
	t.Fatal("no power cut came in the middle of a store")
}
