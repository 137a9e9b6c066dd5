package crashtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/streams"
)

// No four bytes of it occur elsewhere, so a compressed batch has it as it is.
const erasedKey = "Qz7xW!kJ9pV"

var residents = textTopic{Name: "residents", Config: streambed.TopicConfig{IndexKeys: true}}

// A census has a table, a count that follows it, sessions, changelogs and an output.
type census struct {
	*streams.App
	homes  streams.KTable[string, string]
	counts streams.KTable[string, int64]
}

func startCensus(t *testing.T, db *streambed.DB) (c census) {
	topology := streams.New("census")
	c.homes = streams.Table(topology, residents, streams.Changelog())
	c.counts = streams.GroupTableBy(c.homes, func(_, home string) string { return home }).Count("counts")
	moves := streams.From(topology, residents)
	moves.To(textTopic{Name: "moves"})
	streams.Sessions(moves.GroupByKey(), 0, streambed.Forever).Reduce("visits", concat, streams.Changelog())
	var err error
	c.App, err = streams.Start(t.Context(), db, topology, nil)
	expect.OK(t, err)
	expect.OK(t, c.CatchUp(t.Context()))
	return c
}

// check holds the counts to the table, and returns the table.
func (c census) check(t *testing.T, where string) map[string]string {
	homes, want, got := map[string]string{}, map[string]int64{}, map[string]int64{}
	for row, err := range c.homes.All(c.App) {
		expect.OK(t, err)
		homes[row.Key] = row.Value
		want[row.Value]++
	}
	for row, err := range c.counts.All(c.App) {
		expect.OK(t, err)
		got[row.Key] = row.Value
	}
	expect.OK(t, same(where, got, want))
	return homes
}

func filesWithErasedKey(t *testing.T, disk *disktest.Disk) (names []string) {
	files, err := disk.Files(testdb.Dir)
	expect.OK(t, err)
	for name, data := range files {
		if bytes.Contains(data, []byte(erasedKey)) {
			names = append(names, name)
		}
	}
	return names
}

// cutsDuring returns what a power cut would have left before each sync and removal that work makes.
func cutsDuring(disk *disktest.Disk, random *rand.Rand, work func()) (cuts []*disktest.Disk) {
	var mu sync.Mutex
	stop := disk.Before(func(op disktest.Op, _ string) error {
		mu.Lock()
		defer mu.Unlock()
		if op&(disktest.Sync|disktest.Remove) != 0 {
			cuts = append(cuts, disk.Crash(random.Uint64(), pick(random, 0, 50, 100)))
		}
		return nil
	})
	work()
	stop()
	mu.Lock()
	defer mu.Unlock()
	return slices.Clone(cuts)
}

func TestPowerCutsInAnErasure(t *testing.T) {
	random := rand.New(rand.NewPCG(*firstSeed, 0))
	disk := disktest.New()
	db := testdb.On(t, disk)
	for i, key := range []string{erasedKey, "ada", erasedKey, "bob"} {
		testdb.Write(t, db, residents, streambed.Message[string, string]{Key: key, Value: "uk", Time: atSecond(i)})
	}
	startCensus(t, db)
	cuts := cutsDuring(disk, random, func() { expect.OK(t, residents.Erase(t.Context(), db, erasedKey)) })
	want := entries(t, db, "census")

	finishedByOpen, finishedByRetry := 0, 0
	for i, left := range cuts {
		// The first cuts fall among the commits, and the rest in the scrubbing of files.
		if i >= 24 && random.IntN(len(cuts)) >= *crashes/4 {
			continue
		}
		where := fmt.Sprint("cut ", i)
		hadKey := len(filesWithErasedKey(t, left)) > 0
		db := testdb.On(t, left)
		c := startCensus(t, db)
		c.check(t, where)
		switch hasKey := len(filesWithErasedKey(t, left)) > 0; {
		case hasKey:
			finishedByRetry++
			expect.OK(t, residents.Erase(t.Context(), db, erasedKey))
		case hadKey:
			finishedByOpen++
		}
		expect.Equal(t, filesWithErasedKey(t, left), nil, where)
		expect.Equal(t, c.check(t, where), map[string]string{"ada": "uk", "bob": "uk"}, where)
		expect.Equal(t, slices.SortedFunc(maps.Keys(entries(t, db, "census")), compareEntries), slices.SortedFunc(maps.Keys(want), compareEntries), where)
		expect.OK(t, errors.Join(db.Verify(t.Context()), db.Close()))
	}
	t.Logf("of %d power cuts, Open finished the erasure after %d, and another call after %d", len(cuts), finishedByOpen, finishedByRetry)
	if finishedByOpen == 0 || finishedByRetry == 0 {
		t.Error("the power cuts missed one half of the erasure")
	}
}

func compareEntries(a, b [2]string) int { return slices.Compare(a[:], b[:]) }

func TestAnErasureThatAFunctionAskedForSurvivesAPowerCut(t *testing.T) {
	disk := disktest.New()
	db := testdb.On(t, disk)
	testdb.Write(t, db, residents, streambed.Message[string, string]{Key: erasedKey, Value: "uk"})
	startCensus(t, db)
	left := make(chan *disktest.Disk, 1)
	requests := streams.New("requests")
	streams.Do(streams.From(requests, residents), func(ctx context.Context, key, _ string) error {
		defer func() { left <- disk.Crash(0, 0) }()
		return residents.Erase(ctx, db, key)
	})
	_, err := streams.Start(t.Context(), db, requests, nil)
	expect.OK(t, err)
	crashed := <-left
	if len(filesWithErasedKey(t, crashed)) == 0 {
		t.Fatal("the power cut came too late")
	}
	testdb.On(t, crashed)
	expect.Equal(t, filesWithErasedKey(t, crashed), nil)
}

// halfMigrated returns a disk on which a power cut has left one of a twin's stores half copied.
func halfMigrated(t *testing.T, keys codec.Codec[string]) *disktest.Disk {
	random := rand.New(rand.NewPCG(1, 0))
	disk := format1Disk(t)
	for range 100 {
		disk = cutMigration(t, disk, keys, random.IntN(40), random)
		db := openTwins(t, disk.Crash(0, 0))
		stores := slices.Collect(maps.Values(catalogOf(t, db, keys.Name()).Stores))
		expect.OK(t, db.Close())
		if slices.ContainsFunc(stores, func(s layout.Store) bool { return s.Migration.ID != 0 }) {
			return disk
		}
	}
	t.Fatal("no power cut came in the middle of a store")
	return nil
}

func TestARunningApplicationForgetsTheMigrationThatAnErasureDrops(t *testing.T) {
	a := &twin{keys: twinCodecs[1]}
	db := openTwins(t, halfMigrated(t, a.keys))
	without := streams.New("msgpack")
	streams.From(without, textTopic{Name: "other"}).ToTable("other")
	app, err := streams.Start(t.Context(), db, without, &streams.Options{OnChange: streams.KeepRows})
	expect.OK(t, err)
	for _, name := range []string{"people", "regions", "prices", "clicks"} {
		expect.OK(t, a.topic(name).Erase(t.Context(), db, "ada", streambed.EvenIfShared()))
	}
	testdb.Write(t, db, textTopic{Name: "other"}, streambed.Message[string, string]{Key: "k", Value: "v"}) // which has the catalog saved
	expect.OK(t, app.CatchUp(t.Context()))
	for name, s := range catalogOf(t, db, "msgpack").Stores {
		expect.Equal(t, s.Migration, layout.Migration{}, name)
	}
	for key := range entries(t, db, "msgpack") {
		if strings.Contains(key[1], "ada") && key[0] != "pairs" { // whose other side is of the views
			t.Errorf("store %s still has the entry %q", key[0], key[1])
		}
	}
}

// The twins' stores are in format 1, or in the midst of their migration.
func TestEraseFromStoresOfFormat1(t *testing.T) {
	for _, keys := range twinCodecs {
		app := keys.Name()
		disk := format1Disk(t)
		if app == "msgpack" {
			disk = halfMigrated(t, keys)
		}
		db := openTwins(t, disk)
		erase := func(opts ...streambed.EraseOption) (unreached []streambed.Place) {
			for _, name := range []string{"people", "prices", "clicks", "views"} {
				var report streambed.ErasureReport
				expect.OK(t, (&twin{keys: keys}).topic(name).Erase(t.Context(), db, "ada", append(opts, streambed.ReportTo(&report))...))
				unreached = append(unreached, report.Unreached...)
			}
			return unreached
		}
		if !slices.ContainsFunc(erase(), func(p streambed.Place) bool { return p.Application == app && p.Store == "own-values" }) {
			t.Error("the report leaves out a processor's store, whose keys format 1 did not watch")
		}
		erase(streambed.EvenIfShared())
		whole := openTwins(t, format1Disk(t))
		for _, db := range []*streambed.DB{db, whole} {
			a, err := startTwin(t.Context(), db, keys, nil)
			expect.OK(t, err)
			expect.OK(t, errors.Join(a.CatchUp(t.Context()), a.Close()))
		}
		got, want := entries(t, db, app), entries(t, whole, app)
		for key := range want {
			if key[1][0] == layout.PartClock { // an update that waits holds it back
				delete(got, key)
			}
			if key[1][0] == layout.PartClock || strings.Contains(key[1], "ada") {
				delete(want, key)
			}
		}
		expect.OK(t, same(app, got, want))
		for r, err := range db.ReadAll(t.Context(), streambed.Seq{}) {
			expect.OK(t, err)
			if strings.HasPrefix(r.Topic, app+"-") && bytes.Contains(r.Key, []byte("ada")) {
				t.Errorf("%s still has the key %q", r.Topic, r.Key)
			}
		}
		carryOn(t, db, keys, inputAfter)
		expect.OK(t, errors.Join(db.Close(), whole.Close()))
	}
}
