package streams_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/streams"
)

// propShapes are topologies that a drawing seldom or never gives: steps that meet their
// own input again, and tables of windows that feed other tables.
var propShapes = map[string]func(*propRig){
	"diamonds": propDiamonds, "stream self-joins": propStreamSelfJoins, "table self-joins": propTableSelfJoins,
	"maps": propMaps, "windows": propWindows, "suppression": propSuppression, "versions": propVersions,
	"processor": propProcessor, "coalescing": propCoalescing,
}

func TestResultsDoNotDependOnHowTheWorkIsCut(t *testing.T) {
	for name, build := range propShapes {
		t.Run(name, func(t *testing.T) {
			propScaledSeeds(t, 1, func(t *testing.T, _ int, random *rand.Rand) { propAnyCut(t, random, build) })
		})
	}
}

func TestShapesAgreeLiveResumedCrashedAndReplayed(t *testing.T) {
	for name, build := range propShapes {
		t.Run(name, func(t *testing.T) {
			propScaledSeeds(t, 1, func(t *testing.T, _ int, random *rand.Rand) {
				in := propSkewed(random, 3)
				base := propBasePlan(random)
				propEveryModeAgrees(t, random, in, build, base, propRun(t, in, build, base))
			})
		})
	}
}

func propAnyCut(t *testing.T, random *rand.Rand, build func(*propRig)) {
	t.Helper()
	in := propGenerate(random, []int{4, 3}, 6, 70)
	idleAfter := propOneOf(random, 0, streams.AtOnce)
	// With a round for each record, the application does just what it promises to seem to.
	want := propRun(t, in, build, propPlan{mode: propReplayed, opts: streams.Options{IdleAfter: idleAfter, Tasks: 1, MaxRoundRecords: 1}})
	if len(want.outputs) < 100 {
		t.Fatalf("only %d outputs", len(want.outputs))
	}
	for label, table := range want.tables {
		if len(table) == 0 {
			t.Fatalf("%s has no rows", label)
		}
	}
	for _, plan := range []propPlan{
		{opts: streams.Options{Tasks: 1}},
		{opts: streams.Options{Tasks: 2 + random.IntN(7)}},
		{opts: streams.Options{Tasks: 2 + random.IntN(7), MaxRoundRecords: 20 + random.IntN(60), CacheBytes: 1}},
		{
			opts:  streams.Options{Tasks: 2 + random.IntN(3), MaxRoundRecords: 2 + random.IntN(150), CacheBytes: 1 << (12 + random.IntN(5))},
			stops: in.pick(random, 3),
		},
	} {
		plan.mode = propReplayed
		plan.opts.IdleAfter = idleAfter
		propAgree(t, plan.String(), propRun(t, in, build, plan), want)
	}
}

// propRekey moves records to other keys, and so to other tasks.
func propRekey(s streams.KStream[string, string]) streams.KStream[string, string] {
	return streams.SelectKey(s, func(_, v string) string { return propKey(propNumber(v)) })
}

func propMultipleOf(n int) func(_, value string) bool {
	return func(_, value string) bool { return propNumber(value)%n == 0 }
}

func propDiamonds(r *propRig) {
	left := r.stream(propLeft)
	spread := streams.FlatMap(left, func(k, v string, emit func(string, string)) {
		for i := range propNumber(v) % 4 {
			emit(k, strconv.Itoa(propNumber(v)+i))
		}
	})
	branches := spread.Branch(propMultipleOf(3), propMultipleOf(2))
	twice := streams.FlatMapValues(branches[0], func(_, v string) []string { return []string{v, v + "1"} })
	latest := propRekey(branches[1]).ToTable("latest")
	merged := branches[2].Merge(propRekey(twice), latest.ToStream(), left, twice, r.stream(propRight))
	propStream(r, "merged", merged)
	propStream(r, "looked up", streams.LeftJoinTable(merged, latest, propLeftPair))
	folded := merged.GroupByKey().Reduce("folded", func(a, v string) string {
		return strconv.Itoa((31*propNumber(a) + propNumber(v)) % 9973)
	})
	propTable(r, "folded", folded)
	propStream(r, "before and after", streams.LeftJoinTable(spread.Merge(propRekey(folded.ToStream())), folded, propLeftPair))
}

func propStreamSelfJoins(r *propRig) {
	s := r.stream(propLeft)
	within := streams.Within(propMillis(15), propMillis(25), propMillis(10))
	propStream(r, "same", streams.JoinStreams(s, s, "same", within, pair))
	moved := propRekey(s)
	outer := streams.OuterJoinStreams(moved, s, "outer", within, propOuterPair)
	propStream(r, "outer", outer)
	propStream(r, "late", s.LateIn(outer))
	propStream(r, "chained", streams.LeftJoinStreams(outer, moved, "chained", within, propLeftPair))
	propStream(r, "own table", streams.LeftJoinTable(moved, s.ToTable("own"), propLeftPair))
}

func propTableSelfJoins(r *propRig) {
	table := r.table(propLeft)
	other := r.table(propRight)
	propTable(r, "same", streams.JoinTables(table, table, "same", pair))
	propTable(r, "filtered",
		streams.OuterJoinTables(table.Filter(propMultipleOf(2)), table.Filter(propMultipleOf(3)), "filtered", propOuterPair))
	parents := streams.LeftJoinForeignKey(table, table, "parents", propForeignKey, propLeftPair)
	propTable(r, "parents", parents)
	propTable(r, "grandparents", streams.JoinForeignKey(table, parents, "grandparents", propForeignKey, pair))
	sizes := streams.GroupTableBy(table, func(_, v string) string { return propKey(propNumber(v)) }).Count("sizes")
	children := streams.MapTableValues(sizes, func(_ string, n int64) string { return fmt.Sprint(n) })
	propTable(r, "children", streams.LeftJoinTables(children, parents, "children", propLeftPair))
	propTable(r, "both", streams.OuterJoinTables(parents, other, "both", propOuterPair))
}

type propBag = map[string]int

// propPut changes its accumulator in place, so an update that shared it would show
// what came later in its slice.
func propPut[K any](_ K, value string, bag propBag) propBag {
	if bag == nil {
		bag = propBag{}
	}
	bag[fmt.Sprint(propNumber(value)%5)]++
	return bag
}

func propPour(_ string, from, into propBag) propBag {
	if into == nil {
		into = propBag{}
	}
	for item, n := range from {
		into[item] += n
	}
	return into
}

func propDrain(_ string, from, into propBag) propBag {
	for item, n := range from {
		into[item] -= n
	}
	maps.DeleteFunc(into, func(_ string, n int) bool { return n == 0 })
	return into
}

func propMaps(r *propRig) {
	left := r.stream(propLeft)
	right := r.stream(propRight)
	bags := streams.Aggregate(left.GroupByKey(), "bags", propPut[string])
	propTable(r, "bags", bags)
	propStream(r, "seen", streams.JoinTable(propRekey(left).Merge(right), bags, func(_, v string, bag propBag) string {
		return fmt.Sprint(v, bag)
	}))
	bySize := streams.GroupTableBy(bags, func(_ string, bag propBag) string { return fmt.Sprint(bag["0"] % 3) })
	propTable(r, "regrouped", streams.AggregateTable(bySize, "regrouped", propPour, propDrain))
	propTable(r, "cogrouped", streams.Cogroup(propRekey(left).GroupByKey(), propPut[string]).
		With(streams.Cogroup(left.Merge(right).GroupByKey(), propPut[string])).Aggregate("cogrouped"))
	singles := streams.MapValues(left, func(k, v string) propBag { return propPut(k, v, nil) }).GroupByKey()
	pour := func(into, from propBag) propBag { return propPour("", from, into) }
	propTable(r, "reduced", singles.Reduce("reduced", pour))
	propTable(r, "hopping", streams.Window(singles, streams.Hopping(propMillis(60), propMillis(30), 0)).Reduce("hopping", pour))
	propTable(r, "sliding", streams.Window(singles, streams.Sliding(propMillis(30), propMillis(10))).Reduce("sliding", pour))
	propTable(r, "sessions", streams.Sessions(singles, propMillis(20), propMillis(30)).Reduce("sessions", pour))
}

func propWindows(r *propRig) {
	left := r.stream(propLeft)
	retain := streams.RetainFor(propMillis(25))
	grouped := left.GroupByKey()
	tumbling := streams.Aggregate(streams.Window(grouped, streams.Tumbling(propMillis(40), propMillis(5))),
		"tumbling", propAppend[streams.Windowed[string]], retain)
	propTable(r, "tumbling", tumbling)
	propStream(r, "final", tumbling.Final())
	propStream(r, "late", grouped.LateIn(tumbling))
	// Stragglers ask for windows that are open, closed and expired.
	propStream(r, "joined", streams.LeftJoinTableOn(streams.Records(left.Merge(r.stream(propRight))), tumbling,
		func(k string, record streambed.Record[string, string]) streams.Windowed[string] {
			from := time.UnixMilli(record.Time.UnixMilli() / 40 * 40)
			return streams.Windowed[string]{Key: k, Start: from, End: from.Add(propMillis(40))}
		},
		func(k string, record streambed.Record[string, string], row string, found bool) string {
			return propLeftPair(k, record.Value, row, found)
		}))
	counts := streams.Window(propRekey(left).GroupByKey(), streams.Tumbling(propMillis(40), 0)).Count("counts", retain)
	propTable(r, "both", streams.OuterJoinTables(tumbling, counts, "both",
		func(_ streams.Windowed[string], all string, _ bool, n int64, _ bool) string {
			return fmt.Sprint(all, n)
		}))

	sliding := streams.Window(grouped, streams.Sliding(propMillis(20), propMillis(15))).Count("sliding", retain)
	sessions := streams.Sessions(grouped, propMillis(15), propMillis(20)).Count("sessions", retain)
	propTable(r, "sliding", sliding)
	propTable(r, "sessions", sessions)
	finals := streams.Map(sliding.Final().Merge(sessions.Final(), counts.Final()),
		func(w streams.Windowed[string], n int64) (string, string) { return w.Key, fmt.Sprint(n) })
	rollup := streams.Aggregate(streams.Window(finals.GroupByKey(), streams.Hopping(propMillis(80), propMillis(40), propMillis(20))),
		"rollup", propAppend[streams.Windowed[string]])
	propStream(r, "finals", finals)
	propStream(r, "rollup", rollup.Final())
}

func propSuppression(r *propRig) {
	left := r.stream(propLeft)
	table := left.Merge(r.stream(propRight)).ToTable("table")
	slow := table.Suppress("slow", propMillis(25))
	propTable(r, "slow", slow)
	propTable(r, "lag", streams.OuterJoinTables(table, slow, "lag", propOuterPair))
	propStream(r, "looked up", streams.LeftJoinTable(propRekey(left), slow, propLeftPair))
	propTable(r, "bags", streams.Aggregate(left.GroupByKey(), "bags", propPut[string]).Suppress("slow-bags", propMillis(40)))
	sessions := streams.Sessions(left.GroupByKey(), propMillis(15), propMillis(20)).Count("sessions", streams.RetainFor(propMillis(30)))
	propTable(r, "sessions", sessions.Suppress("slow-sessions", propMillis(10)))
}

func propVersions(r *propRig) {
	left := r.stream(propLeft)
	versions := streams.VersionedTable(r.Topology, r.in.topic(propRight), propMillis(40), r.times()...)
	propTable(r, "versions", versions)
	propStream(r, "as of", streams.LeftJoinTable(left, versions, propLeftPair))
	propStream(r, "filtered", streams.JoinTable(left, versions.Filter(propMultipleOf(2)), pair))
	propStream(r, "own", streams.LeftJoinTable(propRekey(versions.ToStream()), versions, propLeftPair))
	propTable(r, "newest", streams.OuterJoinTables(left.ToTable("latest"), versions, "newest", propOuterPair))
}

func propProcessor(r *propRig) {
	type context = streams.Context[string, string]
	left := r.stream(propLeft)
	pending := streams.NewKeyValueStore[string, string](r.Topology, "pending")
	timers := streams.NewTimers[string](r.Topology, "timers", streams.StreamTime)
	out := streams.Process(left.Merge(propRekey(left), r.stream(propRight)), "batcher",
		func(c *context, record streambed.Record[string, string]) error {
			if record.Tombstone {
				return errors.Join(timers.Cancel(c, record.Key), pending.Delete(c, record.Key))
			}
			all, _, err := pending.Get(c, record.Key)
			c.Forward(record.Key, record.Value)
			return errors.Join(err, pending.Put(c, record.Key, all+record.Value+","),
				timers.Set(c, record.Key, record.Time.Add(propMillis(12))))
		},
		streams.Uses(pending),
		streams.OnTimer(timers, func(c *context, key string, _ time.Time) error {
			all, _, err := pending.Get(c, key)
			c.Forward(key, "quiet after "+all)
			return errors.Join(err, pending.Delete(c, key))
		}),
		streams.Punctuate(streams.StreamTime, propMillis(50), func(c *context, _ time.Time) error {
			for row, err := range pending.All(c) {
				if err != nil {
					return err
				}
				c.Forward(row.Key, "pending "+row.Value)
			}
			return nil
		}))
	propStream(r, "processed", out)
	propTable(r, "latest", out.Merge(left).ToTable("latest"))
}

// propCoalescing observes only rows downstream of Coalesce, whose updates depend on timing.
func propCoalescing(r *propRig) {
	left := r.stream(propLeft)
	table := left.ToTable("table")
	propTable(r, "table", table)
	few := table.Coalesce()
	others := r.table(propRight).Coalesce()
	propRows(r, "few", few)
	propRows(r, "copy", few.ToStream().ToTable("copy"))
	propRows(r, "joined", streams.OuterJoinTables(few, others, "joined", propOuterPair))
	propRows(r, "diamond", streams.OuterJoinTables(few, table, "diamond", propOuterPair))
	propRows(r, "parents", streams.LeftJoinForeignKey(few, few, "parents", propForeignKey, propLeftPair))
	propRows(r, "references", streams.LeftJoinForeignKey(table, others, "references", propForeignKey, propLeftPair))
	// A look-up can see a row that comes and goes within one round.
	even := few.Filter(propMultipleOf(2))
	propRows(r, "fleeting", streams.OuterJoinTables(table, even, "fleeting", propOuterPair))
	propRows(r, "fleeting parents", streams.LeftJoinForeignKey(table, even, "fleeting-parents", propForeignKey, propLeftPair))
	bags := streams.Aggregate(left.GroupByKey(), "bags", propPut[string]).Coalesce()
	bySize := streams.GroupTableBy(bags, func(_ string, bag propBag) string { return fmt.Sprint(bag["0"] % 3) })
	// A group that only skipped updates pass through never gets its empty row.
	propRows(r, "regrouped", streams.AggregateTable(bySize, "regrouped", propPour, propDrain).
		Filter(func(_ string, bag propBag) bool { return len(bag) > 0 }))
	sessions := streams.Sessions(left.GroupByKey(), propMillis(15), propMillis(20)).Count("sessions").Coalesce()
	propRows(r, "sessions", sessions.ToStream().ToTable("all-sessions"))
	propRows(r, "finals", sessions.Final().ToTable("finals"))
}
