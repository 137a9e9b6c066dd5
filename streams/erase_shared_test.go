package streams_test

import (
	"errors"
	"iter"
	"strings"
	"testing"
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

// eraseKeys returns the names of the places that are not reached.
func eraseKeys(t *testing.T, db *streambed.DB, from streambed.Topic[string, string], keys string, opts ...streambed.EraseOption) string {
	t.Helper()
	var report streambed.ErasureReport
	expect.OK(t, from.EraseAll(t.Context(), db, strings.Fields(withSecrets(keys)), append(opts, streambed.ReportTo(&report))...))
	return placeNames(report.Unreached)
}

func TestEraseLeavesAKeyThatAnotherTopicShares(t *testing.T) {
	runningAndStopped(t, func(t *testing.T, _ bool, stop func(...*streams.App)) {
		db := streambedtest.Open(t)
		products := streambed.Topic[string, string]{Name: "products", Key: codec.JSON[string](), Config: streambed.TopicConfig{Partitions: 1}}
		first, second := streams.New("first"), streams.New("second")
		merged := streams.From(first, input).Merge(streams.From(first, products)).GroupByKey().Count("merged")
		streams.From(first, input).To(output)
		streams.From(second, products).To(output)
		seen := streams.From(second, output).GroupByKey().Count("seen")
		feed(t, db, input, "42=c 7=c 8=c")
		feed(t, db, products, "42=p")
		apps := []*streams.App{caughtUp(t, db, first, nil), caughtUp(t, db, second, nil)}
		stop(apps...)

		expect.Equal(t, eraseKeys(t, db, input, "42 7"), "merged seen output")
		expect.Equal(t, rows(t, apps[0], merged), "42=2 8=1")
		expect.Equal(t, written(t, db, output), "42=c 8=c 42=p")
		expect.Equal(t, rows(t, apps[1], seen), "42=2 8=1")

		expect.Equal(t, eraseKeys(t, db, products, "42"), "", "once no other topic has the key")
		expect.Equal(t, []string{rows(t, apps[0], merged), written(t, db, output), rows(t, apps[1], seen)}, []string{"8=1", "8=c", "8=1"})
	})
}

func TestEraseLeavesAKeyThatMayBeSharedUnlessItIsTold(t *testing.T) {
	for name, other := range map[string]func(streams.KStream[string, string]) streams.KStream[string, string]{
		"trimmed": func(s streams.KStream[string, string]) streams.KStream[string, string] { return s },
		"new keys": func(s streams.KStream[string, string]) streams.KStream[string, string] {
			return streams.SelectKey(s, byValue)
		},
	} {
		t.Run(name, func(t *testing.T) {
			db := streambedtest.Open(t)
			topology := streams.New("app")
			merged := streams.From(topology, input).Merge(other(streams.From(topology, lookup))).GroupByKey().Count("merged")
			feed(t, db, input, "42=c")
			feed(t, db, lookup, "42=42")
			app := caughtUp(t, db, topology, nil)
			expect.OK(t, db.Trim(t.Context(), "lookup", streambed.Position{Offset: 1}))
			expect.Equal(t, []string{eraseKeys(t, db, input, "42"), rows(t, app, merged)}, []string{"merged", "42=2"})
			expect.Equal(t, []string{eraseKeys(t, db, input, "42", streambed.EvenIfShared()), rows(t, app, merged)}, []string{"", ""})
		})
	}
}

func TestEraseTakesTheSidesOfAJoinToMeanTheSame(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	orders, customers := streams.From(topology, lookup), streams.From(topology, input)
	streams.JoinTable(streams.SelectKey(orders, byValue), customers.ToTable("customers"), pair).To(output)
	add := func(_, value, all string) string { return all + value }
	both := streams.Cogroup(customers.GroupByKey(), add).With(streams.Cogroup(orders.GroupByKey(), add)).Aggregate("both")
	feed(t, db, input, "42=c")
	feed(t, db, lookup, "42=42")
	app := caughtUp(t, db, topology, nil)
	expect.Equal(t, written(t, db, output), "42=42+c")
	report := eraseKey(t, db, input, "42")
	expect.Equal(t, []string{written(t, db, output), rows(t, app, both), placeNames(report.Unreached)}, []string{"", "", ""})
	expect.Equal(t, placeNames(report.Stale), "both")
}

func TestEraseNamesWhatHasLostTheOtherSideOfALeftJoin(t *testing.T) {
	runningAndStopped(t, func(t *testing.T, running bool, stop func(...*streams.App)) {
		db := streambedtest.Open(t)
		first, second := streams.New("first"), streams.New("second")
		streams.LeftJoinTables(streams.Table(first, lookup), streams.Table(first, input), "both",
			func(_, left, right string, _ bool) string { return left + right }, streams.Changelog()).ToStream().To(output)
		streams.From(second, streambed.Topic[string, string]{Name: "first-both-changelog"}).ToTable("logged")
		streams.From(second, output).ToTable("written")
		feed(t, db, input, "42=c")
		feed(t, db, lookup, "42=p")
		stop(caughtUp(t, db, first, nil), caughtUp(t, db, second, nil))
		want := "logged written output"
		if !running {
			want = "both " + want
		}
		expect.Equal(t, placeNames(eraseKey(t, db, input, "42").Stale), want)
	})
}

func TestEraseSparesWhatAReaderMadeOfOtherDeadLetters(t *testing.T) {
	db := streambedtest.Open(t)
	failing, reading := streams.New("app"), streams.New("reader")
	refuse := func(_, _ string) error { return errors.New("refused") }
	streams.From(failing, input).ForEach(refuse)
	streams.From(failing, lookup).ForEach(refuse)
	failures := streams.From(reading, streambed.Topic[string, string]{Name: "failed"}).GroupByKey().Count("failures")
	feed(t, db, input, "42=c 7=c")
	feed(t, db, lookup, "42=p")
	caughtUp(t, db, failing, &streams.Options{OnFailure: streams.DeadLetter, DeadLetterTopic: "failed"})
	app := caughtUp(t, db, reading, nil)
	expect.Equal(t, []string{eraseKeys(t, db, input, "42 7"), rows(t, app, failures)}, []string{"failures", "42=2"})
}

func TestEraseReachesTheTopicsOfAnApplicationThatWasReset(t *testing.T) {
	db, disk := onSimulatedDisk(t)
	topology := streams.New("app")
	in := streams.From(topology, input)
	in.To(output)
	streams.GroupBy(in, func(_, _ string) string { return "all" }).Count("all").ToStream().To(totals)
	streams.From(topology, lookup).ForEach(func(_, _ string) error { return errors.New("refused") })
	feed(t, db, input, withSecrets("KEY=VALUE b=1"))
	feed(t, db, lookup, withSecrets("KEY=VALUE"))
	expect.OK(t, caughtUp(t, db, topology, &streams.Options{OnFailure: streams.DeadLetter, DeadLetterTopic: "failed"}).Close())
	expect.OK(t, streams.Reset(t.Context(), db, "app"))

	expect.Equal(t, []string{eraseKeys(t, db, input, "KEY"), eraseKeys(t, db, lookup, "KEY")}, []string{"failed totals", "failed"})
	expect.Equal(t, written(t, db, output), "b=1")
	expectNoSecrets(t, disk)
}

// forwarding has a processor that forwards each record, and again from a timer, under the key that choose returns.
func forwarding(choose func(key, value string) string) (*streams.Topology, streams.KeyValueStore[string, string]) {
	topology := streams.New("app")
	values := streams.NewKeyValueStore[string, string](topology, "values")
	timers := streams.NewTimers[string](topology, "timers", streams.StreamTime)
	streams.Process(streams.From(topology, input), "p", func(c *streams.Context[string, string], r streambed.Record[string, string]) error {
		c.Forward(r.Key, r.Value)
		return timers.Set(c, r.Key, r.Time.Add(time.Millisecond))
	}, streams.Uses(values), streams.OnTimer(timers, func(c *streams.Context[string, string], key string, _ time.Time) error {
		c.Forward(choose(key, "42"), "due")
		return values.Put(c, choose(key, "42"), key)
	})).To(output)
	return topology, values
}

func ownKey(key, _ string) string { return key }

func TestEraseFollowsAProcessorThatKeepsItsKeys(t *testing.T) {
	runningAndStopped(t, func(t *testing.T, _ bool, stop func(...*streams.App)) {
		db, disk := onSimulatedDisk(t)
		topology, _ := forwarding(ownKey)
		feed(t, db, input, withSecrets("KEY=VALUE b=1@5"))
		stop(caughtUp(t, db, topology, nil))
		expect.Equal(t, len(scan(t, db, output)), 3)
		expect.Equal(t, []string{eraseKeys(t, db, input, "KEY"), written(t, db, output)}, []string{"", "b=1@5"})
		expectNoSecrets(t, disk)
	})
}

func TestEraseLeavesWhatATimerWroteUnderAnotherKey(t *testing.T) {
	db := streambedtest.Open(t)
	topology, values := forwarding(byValue)
	feed(t, db, input, "a=1 b=1@5")
	app := caughtUp(t, db, topology, nil)
	before := written(t, db, output)
	expect.Equal(t, eraseKeys(t, db, input, "42"), "values output")
	setBy, _, err := values.Get(app, "42")
	expect.OK(t, err)
	expect.Equal(t, setBy, "a")

	expect.OK(t, errors.Join(app.Close(), streams.Reset(t.Context(), db, "app")))
	expect.Equal(t, []string{eraseKeys(t, db, input, "42"), written(t, db, output)}, []string{"output", before}, "after a reset")
}

func TestEraseLeavesAProcessorsStoreWhoseKeysWereNotWatched(t *testing.T) {
	db := streambedtest.Open(t)
	topology, values := forwarding(byValue)
	feed(t, db, input, "a=1 b=1@5")
	expect.OK(t, caughtUp(t, db, topology, nil).Close())
	asInFormat1 := store.Funcs{OnApply: func(w *store.Writer) { w.Delete(layout.TrailsKey("app")) }}
	expect.OK(t, access.Engine(db).Store().Commit(t.Context(), asInFormat1))

	expect.Equal(t, eraseKeys(t, db, input, "42"), "timers values output")
	app := caughtUp(t, db, topology, nil)
	for _, opts := range [][]streambed.EraseOption{nil, {streambed.EvenIfShared()}} {
		expect.Equal(t, eraseKeys(t, db, input, "42", opts...), "timers values output")
		_, found, err := values.Get(app, "42")
		expect.OK(t, err)
		expect.Equal(t, found, opts == nil)
	}
}

func TestEraseDeletesOrNamesAGroupThatIsEmptied(t *testing.T) {
	db, disk := onSimulatedDisk(t)
	topology := streams.New("app")
	counts := streams.GroupTableBy(streams.Table(topology, input), byValue).Count("counts")
	same := func(_, _, all string) string { return all }
	streams.AggregateTable(streams.GroupTableBy(streams.Table(topology, lookup), byValue), "folded", same, same)
	feed(t, db, input, withSecrets("KEY=VALUE b=uk c=uk"))
	feed(t, db, lookup, "a=1")
	app := caughtUp(t, db, topology, nil)
	expect.Equal(t, []string{eraseKeys(t, db, input, "KEY b"), rows(t, app, counts)}, []string{"", "uk=1"})
	expectNoSecrets(t, disk)
	expect.Equal(t, eraseKeys(t, db, lookup, "a"), "folded")

	feed(t, db, input, "c=-")
	expect.OK(t, app.CatchUp(t.Context()))
	expect.Equal(t, []string{eraseKeys(t, db, input, "c"), rows(t, app, counts)}, []string{"counts", "uk=0"}, "emptied by a tombstone")
}

func TestEraseAllFindsKeysNearAndFarInAnIndexedTopic(t *testing.T) {
	db := streambedtest.Open(t)
	indexed := streambed.Topic[string, string]{Name: "indexed", Config: streambed.TopicConfig{Partitions: 1, IndexKeys: true}}
	between := strings.Repeat("x=0 ", 1100)
	feed(t, db, indexed, "b=1 a=1 c=1 b=2 "+between+"a=2 "+between+"b=3")
	expect.Equal(t, eraseKeys(t, db, indexed, "a b"), "")
	expect.Equal(t, written(t, db, indexed), strings.TrimSpace("c=1 "+between+between))
}

func TestEraseAllFromAJoinThatKeepsOneOfTheKeys(t *testing.T) {
	db, disk := onSimulatedDisk(t)
	topology := streams.New("app")
	both := streams.OuterJoinTables(streams.Table(topology, lookup), streams.Table(topology, input), "both",
		func(_, left string, _ bool, right string, _ bool) string { return left + right }, streams.Changelog())
	feed(t, db, lookup, "42=p")
	app := caughtUp(t, db, topology, nil)
	next, end := iter.Pull2(streams.Watch(t.Context(), app, both))
	defer end()
	_, err, _ := next()
	expect.OK(t, err)
	feed(t, db, input, withSecrets("42=c KEY=VALUE b=1"))
	expect.OK(t, app.CatchUp(t.Context()))

	expect.Equal(t, []string{eraseKeys(t, db, input, "KEY 42 KEY"), rows(t, app, both)}, []string{"", "42=p b=1"})
	expectNoSecrets(t, disk)
	expect.Equal(t, []string{eraseKeys(t, db, input, ""), written(t, db, input)}, []string{"", "b=1"}, "with no keys")
}
