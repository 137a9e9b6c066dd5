package streams_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streams"
)

type bruteWindow struct {
	key        string
	start, end int64
}

func (w bruteWindow) String() string { return fmt.Sprintf("%s[%d,%d)", w.key, w.start, w.end) }

type bruteRow struct {
	value string
	at    int64
}

// bruteWindows is a windowed aggregation that forgets nothing.
type bruteWindows struct {
	now      int64
	accepted []propRecord
	rows     map[bruteWindow]bruteRow
	updates  []propOutput
}

func (b *bruteWindows) set(cause propRecord, w bruteWindow, row bruteRow) {
	b.rows[w] = row
	b.updates = append(b.updates, cause.output(w.String(), row.value, row.at))
}

// refold recomputes a window from the accepted records up to last, and emits it if
// that changes it.
func (b *bruteWindows) refold(cause propRecord, w bruteWindow, last int64) {
	var row bruteRow
	for _, r := range b.accepted {
		if r.Key == w.key && w.start <= r.at && r.at <= last {
			row = bruteRow{propAppend(w, r.Value, row.value), max(row.at, r.at)}
		}
	}
	if row != b.rows[w] {
		b.set(cause, w, row)
	}
}

type (
	bruteGrouped  = streams.KGroupedStream[string, string]
	bruteWindowed = streams.KTable[streams.Windowed[string], string]
)

func bruteAggregate(windows streams.Windows) func(bruteGrouped) bruteWindowed {
	return func(g bruteGrouped) bruteWindowed {
		return streams.Aggregate(streams.Window(g, windows), "windows", propAppend[streams.Windowed[string]])
	}
}

// bruteCheckWindows compares an aggregation with take, which returns false for a late record.
func bruteCheckWindows(t *testing.T, random *rand.Rand, aggregate func(bruteGrouped) bruteWindowed,
	open func(w bruteWindow, now int64) bool, take func(b *bruteWindows, r propRecord) bool,
) {
	t.Helper()
	bruteCheckWindowsOver(t, random, propGenerate(random, []int{1}, 3, 300), aggregate, open, take)
}

func bruteCheckWindowsOver(t *testing.T, random *rand.Rand, in *propInput, aggregate func(bruteGrouped) bruteWindowed,
	open func(w bruteWindow, now int64) bool, take func(b *bruteWindows, r propRecord) bool,
) {
	t.Helper()
	got := bruteRun(t, random, in, func(r *propRig) {
		grouped := r.stream(propLeft).GroupByKey()
		table := aggregate(grouped)
		propTable(r, "window", table)
		propStream(r, "final", table.Final())
		propStream(r, "late", grouped.LateIn(table))
	})

	b := &bruteWindows{rows: map[bruteWindow]bruteRow{}}
	var finals, late []propOutput
	for _, r := range in.records() {
		if r.NoKey || r.Tombstone {
			continue
		}
		before := b.now
		b.now = max(b.now, r.at)
		if !take(b, r) {
			late = append(late, r.itself())
		}
		for w, row := range b.rows {
			if open(w, before) && !open(w, b.now) {
				finals = append(finals, r.output(w.String(), row.value, row.at))
			}
		}
	}
	bruteSame(t, got, "window", b.updates)
	bruteSame(t, got, "final", finals)
	bruteSame(t, got, "late", late)
	want := map[string]string{}
	for w, row := range b.rows {
		want[w.String()] = row.value
	}
	expect.Equal(t, got.tables["window"], want, "rows")
}

func TestHoppingWindowsEqualBruteForce(t *testing.T) {
	propEachSeed(t, func(t *testing.T, random *rand.Rand) {
		advance := 5 + random.Int64N(15)
		grace := random.Int64N(20)
		size := advance + random.Int64N(30)
		open := func(w bruteWindow, now int64) bool { return now < w.end+grace }
		windows := streams.Hopping(propMillis(size), propMillis(advance), propMillis(grace))
		bruteCheckWindows(t, random, bruteAggregate(windows), open, func(b *bruteWindows, r propRecord) (entered bool) {
			b.accepted = append(b.accepted, r)
			for start := int64(0); start <= r.at; start += advance {
				if w := (bruteWindow{r.Key, start, start + size}); r.at < w.end && open(w, b.now) {
					b.refold(r, w, w.end-1)
					entered = true
				}
			}
			return entered
		})
	})
}

func TestSlidingWindowsEqualBruteForce(t *testing.T) {
	propEachSeed(t, func(t *testing.T, random *rand.Rand) {
		difference := 5 + random.Int64N(35)
		grace := random.Int64N(25)
		open := func(w bruteWindow, now int64) bool { return now <= w.end+grace }
		windows := streams.Sliding(propMillis(difference), propMillis(grace))
		bruteCheckWindows(t, random, bruteAggregate(windows), open, func(b *bruteWindows, r propRecord) bool {
			if r.at+difference+grace < b.now {
				return false
			}
			b.accepted = append(b.accepted, r)
			for _, definer := range b.accepted {
				for _, start := range []int64{max(0, definer.at-difference), definer.at + 1} {
					if w := (bruteWindow{definer.Key, start, start + difference}); open(w, b.now) {
						b.refold(r, w, w.end)
					}
				}
			}
			return true
		})
	})
}

func TestSessionsEqualBruteForce(t *testing.T) {
	// The brackets show the order in which sessions were merged.
	merge := func(_, earlier, later string) string { return "(" + earlier + "|" + later + ")" }
	propEachSeed(t, func(t *testing.T, random *rand.Rand) {
		gap := 8 + random.Int64N(20)
		grace := random.Int64N(35)
		open := func(w bruteWindow, now int64) bool { return now <= w.end+gap+grace }
		aggregate := func(g bruteGrouped) bruteWindowed {
			return streams.AggregateSessions(streams.Sessions(g, propMillis(gap), propMillis(grace)), "windows", propAppend[string], merge)
		}
		bruteCheckWindows(t, random, aggregate, open, func(b *bruteWindows, r propRecord) bool {
			near := slices.DeleteFunc(slices.Collect(maps.Keys(b.rows)), func(w bruteWindow) bool {
				return w.key != r.Key || !open(w, b.now) || r.at < w.start-gap || w.end+gap < r.at
			})
			slices.SortFunc(near, func(v, w bruteWindow) int { return cmp.Compare(v.start, w.start) })
			merged := bruteWindow{r.Key, r.at, r.at}
			value := ""
			for i, w := range near {
				merged.start = min(merged.start, w.start)
				merged.end = max(merged.end, w.end)
				if i == 0 {
					value = b.rows[w].value
				} else {
					value = merge(r.Key, value, b.rows[w].value)
				}
			}
			if !open(merged, b.now) {
				return false
			}
			for _, w := range near {
				if w != merged {
					b.set(r, w, bruteRow{propNone, w.end})
					delete(b.rows, w)
				}
			}
			b.set(r, merged, bruteRow{propAppend(r.Key, r.Value, value), merged.end})
			return true
		})
	})
}
