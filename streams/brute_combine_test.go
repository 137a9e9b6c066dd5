package streams_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/streambed/streambed/streams"
)

// bruteCheckWindowJoins compares the three joins with a model, in the windows that bounds gives a record.
func bruteCheckWindowJoins(t *testing.T, random *rand.Rand, in *propInput, windows streams.Windows, grace int64,
	bounds func(r propRecord) []bruteWindow,
) {
	t.Helper()
	got := bruteRun(t, random, in, func(r *propRig) {
		left := r.stream(propLeft)
		right := r.stream(propRight)
		for kind := range bruteOuter {
			joined := propJoinInWindow(kind, left, right, kind+"-join", windows)
			propStream(r, kind, joined)
			propStream(r, "late in "+kind, left.LateIn(joined).Merge(right.LateIn(joined)))
		}
	})
	// The windows that one record closes may come in any order.
	byOrigin := func(outputs []propOutput) []propOutput {
		return slices.SortedFunc(slices.Values(outputs), func(a, b propOutput) int {
			return cmp.Or(cmp.Compare(a.Origin, b.Origin), cmp.Compare(a.String(), b.String()))
		})
	}
	for kind, outer := range bruteOuter {
		results, late := bruteJoinInWindows(in.records(), outer, grace, bounds)
		propSame(t, "the results of the "+kind+" join", byOrigin(got.of(kind)), byOrigin(results))
		bruteSame(t, got, "late in "+kind, late)
	}
}

func bruteJoinInWindows(order []propRecord, outer [2]bool, grace int64, bounds func(propRecord) []bruteWindow) (results, late []propOutput) {
	type member struct {
		propRecord
		window  bruteWindow
		matched bool
	}
	var members []*member
	var now int64
	closed := func(w bruteWindow) bool { return now >= w.end+grace }
	for _, r := range order {
		if r.Tombstone {
			continue
		}
		now = max(now, r.at)
		members = slices.DeleteFunc(members, func(m *member) bool {
			if closed(m.window) && outer[m.side] && !m.matched {
				results = append(results, r.output(m.window.String(), brutePair(m.side, m.Value, propNone), m.at))
			}
			return closed(m.window)
		})
		if r.NoKey && !outer[r.side] {
			continue
		}
		open := slices.DeleteFunc(bounds(r), closed)
		if len(open) == 0 {
			late = append(late, r.itself())
		}
		for _, w := range open {
			if r.NoKey {
				results = append(results, r.output(propNone, brutePair(r.side, r.Value, propNone), r.at))
				continue
			}
			arrived := &member{propRecord: r, window: w}
			for _, m := range members {
				if m.window == w && m.side != r.side {
					results = append(results, r.output(w.String(), brutePair(r.side, r.Value, m.Value), max(r.at, m.at)))
					m.matched, arrived.matched = true, true
				}
			}
			members = append(members, arrived)
		}
	}
	return results, late
}

func TestJoinsInHoppingWindowsEqualBruteForce(t *testing.T) {
	propEachSeed(t, func(t *testing.T, random *rand.Rand) {
		advance := 5 + random.Int64N(25)
		size := advance + propOneOf(random, 0, random.Int64N(30))
		grace := random.Int64N(25)
		windows := streams.Hopping(propMillis(size), propMillis(advance), propMillis(grace))
		bruteCheckWindowJoins(t, random, propGenerate(random, []int{1, 1}, 20, 15), windows, grace, func(r propRecord) []bruteWindow {
			return propHoppingBounds(size, advance)([]propOutput{r.itself()})
		})
	})
}

// A bruteCalendar has the beginnings of some periods, which it found by watching the zone's clocks.
type bruteCalendar struct {
	windows    streams.Windows
	grace      int64
	beginnings []int64
}

// bruteDrawCalendar moves an input's times to the days around a change of the clocks.
func bruteDrawCalendar(random *rand.Rand, in *propInput) bruteCalendar {
	const tick = 15 * time.Minute // a millisecond of the input becomes this
	place := propOneOf(random,
		[2]string{"Europe/Berlin", "2025-03-30"}, [2]string{"America/Havana", "2023-11-05"}, [2]string{"America/Sao_Paulo", "2018-11-04"},
		[2]string{"America/St_Johns", "2010-11-07"}, [2]string{"Pacific/Apia", "2011-12-30"}, [2]string{"Australia/Lord_Howe", "2024-04-07"})
	zone := must(time.LoadLocation(place[0]))
	first := must(time.Parse(time.DateOnly, place[1])).AddDate(0, 0, -3)
	last := first
	for _, commit := range in.commits {
		for i := range commit.records {
			at := first.Add(time.Duration(commit.records[i].at) * tick)
			in.restamp(&commit.records[i], at.UnixMilli())
			last = slices.MaxFunc([]time.Time{last, at}, time.Time.Compare)
		}
	}
	in.wallStart = last.UnixMilli()
	c := bruteCalendar{grace: random.Int64N(20) * tick.Milliseconds()}
	c.windows = streams.Calendar(streams.Day, zone, propMillis(c.grace))
	latest := ""
	for at := first.AddDate(0, 0, -2); at.Before(last.AddDate(0, 0, 2)); at = at.Add(tick) {
		if date := at.In(zone).Format(time.DateOnly); date > latest {
			latest = date
			c.beginnings = append(c.beginnings, at.UnixMilli())
		}
	}
	return c
}

func (c bruteCalendar) around(r propRecord) []bruteWindow {
	next := slices.IndexFunc(c.beginnings, func(begins int64) bool { return begins > r.at })
	return []bruteWindow{{r.Key, c.beginnings[next-1], c.beginnings[next]}}
}

func TestJoinsInCalendarWindowsEqualBruteForce(t *testing.T) {
	propEachSeed(t, func(t *testing.T, random *rand.Rand) {
		in := propGenerate(random, []int{1, 1}, 30, 15)
		c := bruteDrawCalendar(random, in)
		bruteCheckWindowJoins(t, random, in, c.windows, c.grace, c.around)
	})
}

func TestCalendarWindowsEqualBruteForce(t *testing.T) {
	propEachSeed(t, func(t *testing.T, random *rand.Rand) {
		in := propGenerate(random, []int{1}, 3, 200)
		c := bruteDrawCalendar(random, in)
		open := func(w bruteWindow, now int64) bool { return now < w.end+c.grace }
		bruteCheckWindowsOver(t, random, in, bruteAggregate(c.windows), open, func(b *bruteWindows, r propRecord) bool {
			w := c.around(r)[0]
			if open(w, b.now) {
				b.accepted = append(b.accepted, r)
				b.refold(r, w, w.end-1)
			}
			return open(w, b.now)
		})
	})
}

func TestDeduplicationEqualsBruteForce(t *testing.T) {
	propEachSeed(t, func(t *testing.T, random *rand.Rand) {
		in := propGenerate(random, []int{1}, 3, 150)
		within := random.Int64N(30)
		got := bruteRun(t, random, in, func(r *propRig) {
			records := r.stream(propLeft)
			propStream(r, "by key", streams.Deduplicate(records, "by-key", propMillis(within)))
			propStream(r, "by id", streams.DeduplicateBy(records, "by-id", propMillis(within), propID))
		})
		for label, id := range map[string]func(key, value string) string{"by key": func(key, _ string) string { return key }, "by id": propID} {
			var want []propOutput
			var now int64
			type passage struct{ at, came int64 }
			passed := map[string][]passage{}
			for _, r := range in.records() {
				if of := id(r.name(), r.Value); !r.Tombstone && of != propNone {
					now = max(now, r.at)
					repeats := func(p passage) bool { return max(r.at-p.at, p.at-r.at) <= within && now <= p.came+within }
					if slices.ContainsFunc(passed[of], repeats) {
						continue
					}
					passed[of] = append(passed[of], passage{r.at, now})
				}
				want = append(want, r.itself())
			}
			propSame(t, "the records that pass "+label, got.of(label), want)
		}
	})
}
