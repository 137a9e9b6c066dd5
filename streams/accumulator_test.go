package streams_test

import (
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

// A bag is an accumulator that is changed in place, and is soon large enough to stay decoded between records.
type bag struct {
	List   []string
	Counts map[string]int
}

func (b bag) with(items ...string) bag {
	if b.Counts == nil {
		b.Counts = map[string]int{}
	}
	for _, item := range items {
		b.List = append(b.List, item)
		b.Counts[item]++
	}
	return b
}

func (b bag) without(item string) bag {
	i := slices.Index(b.List, item)
	b.List = slices.Delete(b.List, i, i+1)
	b.Counts[item]--
	return b
}

func (b bag) String() string {
	return fmt.Sprintf("%d:%x", len(b.List), crc32.ChecksumIEEE(fmt.Append(nil, b.List, b.Counts)))
}

const bagWindowMillis, bagGapMillis = 100, 7

// bagSteps can each be made to fail, by a value that is "!" and the step's name.
var bagSteps = []string{"before", "plain", "deleting", "reduced", "grouped", "windows", "sessions", "after"}

func bagRecords(seed uint64, failOneIn int) (records []message) {
	random := rand.New(rand.NewPCG(seed, 1))
	for i := range int64(400) {
		value := fmt.Sprintf("%02d-%s", random.IntN(30), strings.Repeat("x", 10+random.IntN(20)))
		switch {
		case i > 150 && random.IntN(failOneIn) == 0:
			value = "!" + bagSteps[random.IntN(len(bagSteps))]
		case random.IntN(50) == 0:
			value = "delete"
		}
		records = append(records, message{Key: []string{"a", "b"}[random.IntN(2)], Value: value, Time: time.UnixMilli(10 + i - random.Int64N(10))})
	}
	return records
}

// bagTopology keeps bags in each kind of aggregation. Its output has their final results and coalesced updates.
type bagTopology struct {
	*streams.Topology
	byKey    map[string]streams.KTable[string, bag]
	byWindow map[string]streams.KTable[streams.Windowed[string], bag]
	// keptDecoded has the steps that were given the very bag that they had just returned.
	keptDecoded map[string]bool
}

// adder returns a fold that fails only after it has changed its accumulator.
func (g *bagTopology) adder(name string) func(_, item string, b bag) bag {
	var last bag
	return func(_, item string, b bag) bag {
		if b.Counts != nil && reflect.ValueOf(b.Counts).Pointer() == reflect.ValueOf(last.Counts).Pointer() {
			g.keptDecoded[name] = true
		}
		last = b.with(item)
		if item == "!"+name {
			panic(item)
		}
		return last
	}
}

func newBagTopology() *bagTopology {
	g := &bagTopology{Topology: streams.New("app"), keptDecoded: map[string]bool{}}
	in := streams.From(g.Topology, input)
	failOn := func(poison string) {
		streams.TryMapValues(in, func(_, v string) (string, error) {
			if v == poison {
				return "", errors.New(v)
			}
			return v, nil
		})
	}
	failOn("!before")
	deleting, reduced, windows := g.adder("deleting"), g.adder("reduced"), g.adder("windows")
	latest := streams.SelectKey(in, func(_, v string) string { return v[:2] }).ToTable("latest")
	g.byKey = map[string]streams.KTable[string, bag]{
		"plain": streams.Aggregate(in.GroupByKey(), "plain", g.adder("plain")),
		"deleting": streams.AggregateOrDelete(in.GroupByKey(), "deleting", func(k, v string, b bag) (bag, bool) {
			return deleting(k, v, b), v != "delete"
		}),
		"reduced": streams.MapValues(in, func(_, v string) bag { return bag{}.with(v) }).GroupByKey().
			Reduce("reduced", func(b, next bag) bag {
				b = reduced("", next.List[0], b)
				b.List = append(next.List[:0], b.List...) // takes over the value's memory
				return b
			}),
		"grouped": streams.AggregateTable(streams.GroupTableBy(latest, func(_, v string) string { return fmt.Sprint(len(v) % 2) }),
			"grouped", g.adder("grouped"), func(_, v string, b bag) bag { return b.without(v) }),
	}
	g.byWindow = map[string]streams.KTable[streams.Windowed[string], bag]{
		"windows": streams.Aggregate(streams.Window(in.GroupByKey(), streams.Tumbling(bagWindowMillis*time.Millisecond, 10*time.Millisecond)),
			"windows", func(w streams.Windowed[string], v string, b bag) bag { return windows(w.Key, v, b) }),
		"sessions": streams.AggregateSessions(streams.Sessions(in.GroupByKey(), bagGapMillis*time.Millisecond, 10*time.Millisecond),
			"sessions", g.adder("sessions"), func(_ string, earlier, later bag) bag { return earlier.with(later.List...) }),
	}
	failOn("!after")
	for _, name := range []string{"deleting", "grouped"} {
		streams.MapTableValues(g.byKey[name].Coalesce(), func(_ string, b bag) string { return b.String() }).ToStream().To(topic[string, string](name, 1))
	}
	for _, name := range []string{"windows", "sessions"} {
		streams.Map(g.byWindow[name].Coalesce().Final(), func(w streams.Windowed[string], b bag) (string, string) {
			return windowName(w), b.String()
		}).To(topic[string, string](name, 1))
	}
	return g
}

// modelBags returns each table's rows after the records.
func modelBags(records []message) map[string]map[string]bag {
	type session struct {
		window streams.Windowed[string]
		bag    bag
	}
	plain, deleting, grouped, windows := map[string]bag{}, map[string]bag{}, map[string]bag{}, map[string]bag{}
	latest := map[string]string{}
	var open []session
	for _, r := range records {
		plain[r.Key] = plain[r.Key].with(r.Value)
		deleting[r.Key] = deleting[r.Key].with(r.Value)
		if r.Value == "delete" {
			delete(deleting, r.Key)
		}
		if old, ok := latest[r.Value[:2]]; ok {
			grouped[fmt.Sprint(len(old)%2)] = grouped[fmt.Sprint(len(old)%2)].without(old)
		}
		latest[r.Value[:2]] = r.Value
		grouped[fmt.Sprint(len(r.Value)%2)] = grouped[fmt.Sprint(len(r.Value)%2)].with(r.Value)
		start := r.Time.Truncate(bagWindowMillis * time.Millisecond)
		name := windowName(streams.Windowed[string]{Key: r.Key, Start: start, End: start.Add(bagWindowMillis * time.Millisecond)})
		windows[name] = windows[name].with(r.Value)

		merged := session{window: streams.Windowed[string]{Key: r.Key, Start: r.Time, End: r.Time}}
		open = slices.DeleteFunc(open, func(s session) bool {
			if s.window.Key != r.Key || max(s.window.Start.Sub(r.Time), r.Time.Sub(s.window.End)) > bagGapMillis*time.Millisecond {
				return false
			}
			merged.window.Start = slices.MinFunc([]time.Time{merged.window.Start, s.window.Start}, time.Time.Compare)
			merged.window.End = slices.MaxFunc([]time.Time{merged.window.End, s.window.End}, time.Time.Compare)
			merged.bag = merged.bag.with(s.bag.List...)
			return true
		})
		open = append(open, session{merged.window, merged.bag.with(r.Value)})
		slices.SortFunc(open, func(a, b session) int { return a.window.Start.Compare(b.window.Start) })
	}
	sessions := map[string]bag{}
	for _, s := range open {
		sessions[windowName(s.window)] = s.bag
	}
	return map[string]map[string]bag{"plain": plain, "reduced": plain, "deleting": deleting, "grouped": grouped, "windows": windows, "sessions": sessions}
}

func sortedBags(bags map[string]bag) (fields []string) {
	for key, b := range bags {
		fields = append(fields, key+"="+b.String())
	}
	slices.Sort(fields)
	return fields
}

func (g *bagTopology) checkRows(t *testing.T, app *streams.App, want map[string]map[string]bag) {
	t.Helper()
	for name, table := range g.byKey {
		expect.Equal(t, slices.Sorted(strings.FieldsSeq(rows(t, app, table))), sortedBags(want[name]), name)
	}
	for name, table := range g.byWindow {
		expect.Equal(t, slices.Sorted(strings.FieldsSeq(rows(t, app, table))), sortedBags(want[name]), name)
	}
}

func isPoison(m message) bool { return m.Value[0] == '!' }

func TestLargeAccumulatorsForgetTheRecordsThatAreSkipped(t *testing.T) {
	keptDecoded := map[string]bool{}
	for seed, opts := range []streams.Options{{}, {}, {MaxRoundRecords: 9}, {CacheBytes: 100 << 10}} {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			db, g, records := streambedtest.Open(t), newBagTopology(), bagRecords(uint64(seed), 6)
			send(t, db, input, records...)
			opts.OnFailure = streams.Skip
			app := start(t, db, g.Topology, &opts)
			expect.OK(t, app.AdvanceTo(t.Context(), time.UnixMilli(1e6)))
			want := modelBags(slices.DeleteFunc(records, isPoison))
			g.checkRows(t, app, want)
			for _, name := range []string{"deleting", "grouped", "windows", "sessions"} {
				_, isFinal := g.byWindow[name]
				var got []string
				for _, r := range scan(t, db, topic[string, string](name, 1)) {
					got = slices.DeleteFunc(got, func(row string) bool { return !isFinal && strings.HasPrefix(row, r.Key+"=") })
					if !r.Tombstone {
						got = append(got, r.Key+"="+r.Value)
					}
				}
				slices.Sort(got)
				expect.Equal(t, got, sortedBags(want[name]), "the output of "+name)
			}
			maps.Copy(keptDecoded, g.keptDecoded)
		})
	}
	expect.Equal(t, slices.Sorted(maps.Keys(keptDecoded)), []string{"deleting", "grouped", "plain", "reduced", "sessions", "windows"}, "kept decoded")
}

func TestLargeAccumulatorsAreCommittedUpToAFailure(t *testing.T) {
	for seed, step := range bagSteps {
		t.Run(step, func(t *testing.T) {
			db, g, records := streambedtest.Open(t), newBagTopology(), bagRecords(uint64(seed), 1)[:152]
			records[151].Value = "!" + step
			send(t, db, input, records...)
			app := start(t, db, g.Topology, nil)
			expect.ErrorText(t, stoppedAt(t, db, app, "", 151), "!"+step)
			g.checkRows(t, app, modelBags(records[:151]))
		})
	}
}
