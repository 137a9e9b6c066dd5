package streams_test

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/streams"
)

// everyStore has a store of every kind that can go by the keys of a topic, and some output topics.
func everyStore(from streambed.Topic[string, string]) *streams.Topology {
	topology := streams.New("app")
	logged := streams.Changelog()
	const size, grace = 10 * time.Millisecond, 5 * time.Millisecond
	retained := streams.RetainFor(time.Hour)
	concat := func(all, next string) string { return all + next }
	self := func(value string) string { return value }
	either := func(_, left string, _ bool, right string, _ bool) string { return left + right }

	in := streams.From(topology, from)
	in.To(output)
	versions := streams.VersionedTable(topology, from, time.Hour, logged)
	streams.JoinTable(in, versions, pair, streams.Grace(time.Hour), logged)
	table := in.ToTable("table", logged)
	streams.Index(table, "index", byValue)
	in.ToTable("in-json", streams.KeyCodec(codec.JSON[string]()), logged)
	table.Suppress("suppressed", time.Hour, logged)
	streams.JoinTables(table, versions, "joined", pair, logged)
	streams.LeftJoinForeignKey(table, streams.Table(topology, lookup), "foreign", func(_, _ string) (string, bool) { return "uk", true },
		func(_, left, right string, _ bool) string { return left + right }, logged)
	streams.OuterJoinStreams(in, in.Filter(func(_, _ string) bool { return false }), "left", streams.Within(size, size, time.Hour), either, logged)
	streams.OuterJoinStreams(in.Filter(func(_, _ string) bool { return false }), in, "right", streams.Within(size, size, time.Hour), either, logged)
	streams.JoinStreams(in, in, "unbounded", streams.Unbounded(), pair)
	streams.JoinInWindow(in, in, "in-window", streams.Tumbling(size, time.Hour), func(_ streams.Windowed[string], l, r string) string { return l + r })
	streams.SortByTime(in, "sorted", time.Hour, logged)
	streams.Deduplicate(in, "seen", time.Hour)

	byKey := in.GroupByKey()
	byKey.Count("count", logged)
	byKey.Reduce("reduced", concat, logged)
	streams.CountDistinct(byKey, "distinct", self, logged)
	streams.TopN(byKey, "top", 2, self)
	streams.Mean(byKey, "mean", func(value string) int { return len(value) })
	hopping := streams.Window(byKey, streams.Hopping(size, size/2, grace))
	hopping.Reduce("hopping", concat, retained, logged).Final().To(topic[streams.Windowed[string], string]("finals", 1))
	hopping.Reduce("copied", concat).ToStream().ToTable("copy", logged)
	streams.CountDistinct(hopping, "distinct-in-windows", self, retained)
	streams.Window(byKey, streams.Sliding(size, grace)).Reduce("sliding", concat, retained, logged)
	streams.Window(byKey, streams.Calendar(streams.Day, time.UTC, grace)).Reduce("daily", concat)
	streams.Sessions(byKey, time.Millisecond, time.Hour).Reduce("sessions", concat, retained, logged)

	opts := []streams.Option{streams.KeyCodec(codec.Msgpack[string]()), logged}
	values := streams.NewKeyValueStore[string, string](topology, "own-values", streams.ExpireAfter(streams.StreamTime, time.Hour), logged)
	windows := streams.NewWindowStore[string, string](topology, "own-windows", append(opts, retained)...)
	timers := streams.NewTimers[string](topology, "timers", streams.StreamTime, opts...)
	streams.Process(in, "processor", func(c *streams.Context[string, string], r streambed.Record[string, string]) error {
		window := streams.Windowed[string]{Key: r.Key, Start: r.Time, End: r.Time.Add(size)}
		return errors.Join(values.Put(c, r.Key, r.Value), windows.Put(c, window, r.Value), timers.Set(c, r.Key, r.Time.Add(time.Hour)))
	}, streams.Uses(values, windows), streams.OnTimer(timers, func(c *streams.Context[string, string], key string, _ time.Time) error {
		return values.Put(c, key, "fired")
	}))
	return topology
}

// The key has more open sessions than fit in a row, and neighbours that begin as it does.
const everyStoreInput = `KEY=VALUE@1 Qz7=a@2 KEY=-@3 KEY=VALUE@4 b=b@5 KEY=VALUE@10 KEY=VALUE@20 KEY=VALUE@30 KEY=VALUE@40 KEY=VALUE@50
	b=-@51 KEY=VALUE@60 KEY=VALUE@70 KEY=VALUE@80 Qz7=c@81 KEY=VALUE@90`

func TestEraseRemovesAKeyFromEveryKindOfStore(t *testing.T) {
	for _, keys := range []codec.Codec[string]{codec.String(), codec.Msgpack[string]()} {
		t.Run(keys.Name(), func(t *testing.T) {
			runningAndStopped(t, func(t *testing.T, _ bool, stop func(...*streams.App)) {
				checkEveryStore(t, streambed.Topic[string, string]{Name: "people", Key: keys, Config: streambed.TopicConfig{IndexKeys: true}}, stop)
			})
		})
	}
}

func checkEveryStore(t *testing.T, people streambed.Topic[string, string], stop func(...*streams.App)) {
	disk := disktest.New()
	db := testdb.Healthy(t, store.Options{FS: disk})
	feed(t, db, lookup, "uk=London")
	feed(t, db, people, withSecrets(everyStoreInput))
	topology := everyStore(people)
	app := caughtUp(t, db, topology, nil)
	expect.OK(t, db.Verify(t.Context())) // which flushes

	want := allHeld(t, db, "app")
	var holders []string
	for place, held := range want {
		want[place] = slices.DeleteFunc(slices.Clone(held), hasSecret)
		if len(want[place]) < len(held) && place != "topic people" {
			holders = append(holders, place)
		} else if !strings.Contains(place, "lookup") && place != "topic people" {
			t.Errorf("%s has nothing to erase", place)
		}
	}
	stop(app)
	var report streambed.ErasureReport
	expect.OK(t, people.EraseAll(t.Context(), db, []string{"nobody", secretKey, "Q"}, streambed.ReportTo(&report)))

	expectNoSecrets(t, disk)
	got := allHeld(t, db, "app")
	for _, place := range slices.Sorted(maps.Keys(want)) {
		expect.Equal(t, strings.Join(got[place], "\n"), strings.Join(want[place], "\n"), place)
	}
	var erased []string
	for _, place := range report.Erased {
		erased = append(erased, place.String())
	}
	expect.Equal(t, slices.Sorted(slices.Values(erased)), slices.Sorted(slices.Values(holders)), "the places in the report")
	expect.Equal(t, placeNames(report.Stale)+placeNames(report.Unreached), "")
	expect.Equal(t, report.Records, 12)

	// Nothing that falls due later has the key, or misses what was removed.
	expect.OK(t, app.Close())
	app = caughtUp(t, db, topology, nil)
	expect.OK(t, app.AdvanceTo(t.Context(), time.UnixMilli(0).Add(72*time.Hour)))
	expectNoSecrets(t, disk)
	feed(t, db, people, withSecrets("KEY=anew@300000000"))
	expect.OK(t, app.CatchUp(t.Context()))
	for place, held := range allHeld(t, db, "app") {
		if strings.Contains(strings.Join(held, " "), secretValue) {
			t.Errorf("the value is back in %s", place)
		}
	}
	expect.OK(t, db.Verify(t.Context()))
}

func TestEraseFailsOnEntriesThatItDoesNotKnow(t *testing.T) {
	db := testdb.Open(t, store.Options{Memory: true, NoCleaning: true})
	topology := streams.New("app")
	streams.Table(topology, input)
	feed(t, db, input, "a=1")
	expect.OK(t, caughtUp(t, db, topology, nil).Close())
	src := access.Engine(db).Store()
	c, err := layout.LoadCatalog(src, "app")
	expect.OK(t, err)
	const newPart = 99
	entry := append(layout.StorePrefix(c.ID, c.Stores["input"].ID), newPart, 'a')
	expect.OK(t, src.Commit(t.Context(), store.Funcs{OnApply: func(w *store.Writer) { w.Set(entry) }}))
	expect.Error(t, input.Erase(t.Context(), db, "a"), streambed.ErrFormat, "store input of application app", "reset the application")
}
