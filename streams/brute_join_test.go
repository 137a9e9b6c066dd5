package streams_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streams"
)

// bruteOuter says, for each kind of join, which sides need no partner.
var bruteOuter = map[string][2]bool{"inner": {}, "left": {true, false}, "outer": {true, true}}

// brutePair returns a join's value, given that of one side and then the other's.
func brutePair(side int, own, other string) string {
	if side == propRight {
		own, other = other, own
	}
	return own + "+" + other
}

func TestStreamJoinsEqualBruteForce(t *testing.T) {
	propEachSeed(t, func(t *testing.T, random *rand.Rand) {
		in := propGenerate(random, []int{1, 1}, 40, 15)
		before := random.Int64N(30)
		after := random.Int64N(30)
		grace := random.Int64N(25)
		got := bruteRun(t, random, in, func(r *propRig) {
			left := r.stream(propLeft)
			right := r.stream(propRight)
			within := streams.Within(propMillis(before), propMillis(after), propMillis(grace))
			observe := func(kind string, joined streams.KStream[string, string]) {
				propStream(r, kind, joined)
				propStream(r, "late in "+kind, left.LateIn(joined).Merge(right.LateIn(joined)))
			}
			observe("inner", streams.JoinStreams(left, right, "inner", within, pair))
			observe("left", streams.LeftJoinStreams(left, right, "left-outer", within, propLeftPair))
			observe("outer", streams.OuterJoinStreams(left, right, "outer", within, propOuterPair))
		})
		for kind, outer := range bruteOuter {
			results, late := bruteJoinStreams(in.records(), outer, before, after, grace)
			bruteSame(t, got, kind, results)
			bruteSame(t, got, "late in "+kind, late)
		}
	})
}

func bruteJoinStreams(order []propRecord, outer [2]bool, before, after, grace int64) (results, late []propOutput) {
	var now int64
	var accepted []propRecord // by time, then arrival
	matched := map[string]bool{}
	closed := func(r propRecord) bool { return r.at+[2]int64{after, before}[r.side]+grace < now }
	matches := func(l, r propRecord) bool {
		return l.side == propLeft && r.side == propRight && l.Key == r.Key && l.at-before <= r.at && r.at <= l.at+after
	}
	for _, r := range order {
		if r.Tombstone {
			continue
		}
		now = max(now, r.at)
		// What leaves unmatched is not there for a later record to match.
		accepted = slices.DeleteFunc(accepted, func(a propRecord) bool {
			leaves := outer[a.side] && closed(a) && !matched[a.origin]
			if leaves {
				results = append(results, r.output(a.Key, brutePair(a.side, a.Value, propNone), a.at))
			}
			return leaves
		})
		switch {
		case r.NoKey && !outer[r.side]: // it is of no use at any time, so not late
		case closed(r):
			late = append(late, r.itself())
		case r.NoKey:
			results = append(results, r.output(propNone, brutePair(r.side, r.Value, propNone), r.at))
		default:
			for _, a := range accepted {
				if matches(a, r) || matches(r, a) {
					results = append(results, r.output(r.Key, brutePair(r.side, r.Value, a.Value), max(r.at, a.at)))
					matched[a.origin], matched[r.origin] = true, true
				}
			}
			accepted = append(accepted, r)
			slices.SortStableFunc(accepted, func(a, b propRecord) int { return cmp.Compare(a.at, b.at) })
		}
	}
	return results, late
}

func TestVersionedJoinsEqualBruteForce(t *testing.T) {
	propEachSeed(t, func(t *testing.T, random *rand.Rand) {
		in := propGenerate(random, []int{1, 1}, 40, 25)
		history := random.Int64N(70)
		got := bruteRun(t, random, in, func(r *propRig) {
			left := r.stream(propLeft)
			table := streams.VersionedTable(r.Topology, in.topic(propRight), propMillis(history))
			propStream(r, "inner", streams.JoinTable(left, table, pair))
			propStream(r, "left", streams.LeftJoinTable(left, table, propLeftPair))
		})
		var versions []propRecord
		var inner, left []propOutput
		horizon := -history
		for _, r := range in.records() {
			if r.side == propRight && !r.NoKey && r.at >= horizon {
				versions = append(versions, r)
				horizon = max(horizon, r.at-history)
			}
			if r.side == propRight || r.Tombstone {
				continue
			}
			row, found := bruteVersion(versions, r, horizon)
			out := r.output(r.name(), propLeftPair(r.Key, r.Value, row, found), r.at)
			left = append(left, out)
			if found {
				inner = append(inner, out)
			}
		}
		bruteSame(t, got, "inner", inner)
		bruteSame(t, got, "left", left)
	})
}

func bruteVersion(versions []propRecord, r propRecord, horizon int64) (value string, found bool) {
	best := propRecord{at: -1}
	for _, v := range versions {
		if !r.NoKey && v.Key == r.Key && v.at >= best.at && (v.at <= r.at || r.at < horizon) {
			best = v
		}
	}
	return best.Value, best.at >= 0 && best.at <= r.at && !best.Tombstone
}

func TestTableJoinsEqualBruteForce(t *testing.T) {
	propEachSeed(t, func(t *testing.T, random *rand.Rand) {
		in := propGenerate(random, []int{4, 3}, 16, 40)
		got := bruteRun(t, random, in, func(r *propRig) {
			left := r.table(propLeft)
			right := r.table(propRight)
			propTable(r, "inner", streams.JoinTables(left, right, "inner", pair))
			propTable(r, "left", streams.LeftJoinTables(left, right, "left-outer", propLeftPair))
			propTable(r, "outer", streams.OuterJoinTables(left, right, "outer", propOuterPair))
			propTable(r, "foreign inner", streams.JoinForeignKey(left, right, "foreign-inner", propForeignKey, pair))
			propTable(r, "foreign left", streams.LeftJoinForeignKey(left, right, "foreign-left", propForeignKey, propLeftPair))
		})
		compare := func(label string, outer [2]bool, partner func(key, left string) (string, bool)) {
			updates, rows := bruteJoinTables(in.records(), outer, partner)
			bruteSame(t, got, label, updates)
			expect.Equal(t, got.tables[label], rows, label)
		}
		for kind, outer := range bruteOuter {
			compare(kind, outer, func(key, _ string) (string, bool) { return key, true })
			if !outer[propRight] {
				// An absent left row has the value 0, which names no key.
				compare("foreign "+kind, outer, propForeignKey)
			}
		}
	})
}

// bruteJoinTables joins the whole of both tables afresh after each update.
func bruteJoinTables(order []propRecord, outer [2]bool, partner func(key, left string) (string, bool),
) (updates []propOutput, rows map[string]string) {
	tables := [2]map[string]bruteRow{{}, {}}
	for _, r := range order {
		if _, exists := tables[r.side][r.Key]; r.NoKey || r.Tombstone && !exists {
			continue
		}
		tables[r.side][r.Key] = (bruteRow{r.Value, r.at})
		if r.Tombstone {
			delete(tables[r.side], r.Key)
		}
		previous := rows
		rows = map[string]string{}
		for n := range propKeys {
			key := propKey(n)
			value := propNone
			left, hasLeft := tables[propLeft][key]
			other, names := partner(key, left.value)
			if !names {
				other = propNone
			}
			right, hasRight := tables[propRight][other]
			if hasLeft && (hasRight || outer[propLeft]) || hasRight && outer[propRight] {
				value = propOuterPair(key, left.value, hasLeft, right.value, hasRight)
				rows[key] = value
			}
			if r.Key == [2]string{key, other}[r.side] && (value != propNone || previous[key] != "") {
				updates = append(updates, r.output(key, value, max(r.at, left.at, right.at)))
			}
		}
	}
	return updates, rows
}
