package streams_test

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

// A score is what the summaries are tried on. Tie says where it stands among those of its rank.
type score struct {
	Group, Tag, Tie string
	Points          int64
	Weight          float64
	Refused         bool
}

func (s score) points() int64   { return s.Points }
func (s score) weight() float64 { return s.Weight }
func (s score) tag() string     { return s.Tag }

type scoreMessage = streambed.Message[string, score]

var scores = topic[string, score]("scores", 1)

func drawScore(random *rand.Rand) score {
	weights := []float64{0, 0.1, -0.3, 1, 1e20, -1e20, 1e-300, 5e-324, math.MaxFloat64, -math.MaxFloat64, math.Inf(1), math.Inf(-1), math.NaN()}
	s := score{
		Group: fmt.Sprint("g", random.IntN(3)), Tag: []string{"", "a", "a\x00", "a\x00\x01", "ab", "b", "\xff"}[random.IntN(7)],
		Points: random.Int64N(7) - 3, Weight: random.NormFloat64(), Refused: random.IntN(12) == 0,
	}
	if random.IntN(3) == 0 {
		s.Weight = weights[random.IntN(len(weights))]
	}
	return s
}

// rankedBy is the model's order. sign is -1 to have the largest first.
func rankedBy[R cmp.Ordered](group []score, rank func(score) R, sign int) []score {
	isNaN := func(s score) bool { return fmt.Sprint(rank(s)) == "NaN" }
	return slices.SortedFunc(slices.Values(group), func(a, b score) int {
		order := sign * cmp.Compare(rank(a), rank(b))
		if isNaN(a) != isNaN(b) {
			order = -cmp.Compare(rank(a), rank(b))
		}
		return cmp.Or(order, cmp.Compare(a.Tie, b.Tie))
	})
}

func firstOf(ranked []score, n int) []score { return ranked[:min(n, len(ranked))] }

func tiesOf[R cmp.Ordered](group []score, rank func(score) R, sign, limit int) []score {
	ranked := rankedBy(group, rank, sign)
	best := rank(ranked[0])
	return firstOf(slices.DeleteFunc(ranked, func(s score) bool { return rank(s) != best }), limit)
}

// weightOver is the exact sum of the weights over a divisor, rounded once.
func weightOver(group []score, divisor int) float64 {
	var sum big.Rat
	var special float64
	for _, s := range group {
		if term := new(big.Rat).SetFloat64(s.Weight); term != nil {
			sum.Add(&sum, term)
		} else {
			special += s.Weight
		}
	}
	if special != 0 {
		return special
	}
	result, _ := sum.Quo(&sum, big.NewRat(int64(divisor), 1)).Float64()
	return result
}

// modelSummaries returns what each of declareSummaries' tables has for a group.
func modelSummaries(group []score) map[string]any {
	var sum int64
	tags := map[string]bool{}
	for _, s := range group {
		sum += s.Points
		tags[s.Tag] = true
	}
	return map[string]any{
		"sum": sum, "mean": float64(sum) / float64(len(group)), "distinct": len(tags),
		"float-sum": weightOver(group, 1), "float-mean": weightOver(group, len(group)),
		"min": rankedBy(group, score.weight, 1)[0].Weight, "max": rankedBy(group, score.tag, -1)[0].Tag,
		"min-by": rankedBy(group, score.points, 1)[0], "max-by": rankedBy(group, score.weight, -1)[0],
		"min-ties": tiesOf(group, score.points, 1, 100), "max-ties": tiesOf(group, score.tag, -1, 2),
		"bottom": firstOf(rankedBy(group, score.tag, 1), 17), "top": firstOf(rankedBy(group, score.points, -1), 3),
	}
}

func spelled[K, V any](table streams.KTable[K, V]) streams.KTable[K, string] {
	return streams.MapTableValues(table, func(_ K, v V) string { return fmt.Sprint(v) })
}

func declareSummaries[K any](g streams.Grouped[K, score], opts ...streams.Option) map[string]streams.KTable[K, string] {
	return map[string]streams.KTable[K, string]{
		"sum":        spelled(streams.Sum(g, "sum", score.points, opts...)),
		"mean":       spelled(streams.Mean(g, "mean", score.points, opts...)),
		"distinct":   spelled(streams.CountDistinct(g, "distinct", score.tag, opts...)),
		"float-sum":  spelled(streams.Sum(g, "float-sum", score.weight, opts...)),
		"float-mean": spelled(streams.Mean(g, "float-mean", score.weight, opts...)),
		"min":        spelled(streams.Min(g, "min", score.weight, opts...)),
		"max":        spelled(streams.Max(g, "max", score.tag, opts...)),
		"min-by":     spelled(streams.MinBy(g, "min-by", score.points, opts...)),
		"max-by":     spelled(streams.MaxBy(g, "max-by", score.weight, opts...)),
		"min-ties":   spelled(streams.MinByWithTies(g, "min-ties", 100, score.points, opts...)),
		"max-ties":   spelled(streams.MaxByWithTies(g, "max-ties", 2, score.tag, opts...)),
		"bottom":     spelled(streams.BottomN(g, "bottom", 17, score.tag, opts...)),
		"top":        spelled(streams.TopN(g, "top", 3, score.points, opts...)),
	}
}

// A summaryRig runs every summary of one grouping, and follows their updates and final results.
type summaryRig[K any] struct {
	t        *testing.T
	random   *rand.Rand
	db       *streambed.DB
	topology *streams.Topology
	app      *streams.App
	tables   map[string]streams.KTable[K, string]
}

func newSummaryRig[K any](t *testing.T, random *rand.Rand) *summaryRig[K] {
	return &summaryRig[K]{t: t, random: random, db: streambedtest.Open(t), topology: streams.New("app")}
}

// observe writes the tables' updates to a topic, each under the table's name and the row's key.
func (r *summaryRig[K]) observe(to string, of func(streams.KTable[K, string]) streams.KStream[K, string]) {
	for _, name := range slices.Sorted(maps.Keys(r.tables)) {
		streams.Map(streams.Records(of(r.tables[name])), func(key K, update streambed.Record[K, string]) (string, string) {
			if update.Tombstone {
				return fmt.Sprint(name, " ", key), "deleted"
			}
			return fmt.Sprint(name, " ", key), update.Value
		}).To(topic[string, string](to, 1))
	}
}

// refuseScores is declared last, so a record fails once every summary has taken it.
func refuseScores(s streams.KStream[string, score]) {
	streams.TryMapValues(s, func(_ string, s score) (string, error) {
		if s.Refused {
			return "", errors.New("refused")
		}
		return "", nil
	})
}

// process has the application take some messages, as a rule after a restart with other settings.
func (r *summaryRig[K]) process(messages []scoreMessage) {
	send(r.t, r.db, scores, messages...)
	if r.app == nil || r.random.IntN(3) > 0 {
		if r.app != nil {
			expect.OK(r.t, r.app.Close())
		}
		r.app = start(r.t, r.db, r.topology, &streams.Options{
			OnFailure: streams.Skip, CacheBytes: []int64{512, 1 << 14, 0}[r.random.IntN(3)], MaxRoundRecords: []int{3, 0}[r.random.IntN(2)],
		})
	}
	expect.OK(r.t, r.app.CatchUp(r.t.Context()))
}

func modelRows(groups map[string][]score) map[string]string {
	want := map[string]string{}
	for key, group := range groups {
		for name, value := range modelSummaries(group) {
			want[name+" "+key] = fmt.Sprint(value)
		}
	}
	return want
}

func (r *summaryRig[K]) expectSame(what string, got, want map[string]string) {
	r.t.Helper()
	for _, key := range slices.Sorted(maps.Keys(want)) {
		expect.Equal(r.t, got[key], want[key], what+": "+key)
	}
	expect.Equal(r.t, len(got), len(want), what+": the number of rows")
}

func (r *summaryRig[K]) expectRows(groups map[string][]score) {
	r.t.Helper()
	got := map[string]string{}
	for name, table := range r.tables {
		for row, err := range table.All(r.app) {
			expect.OK(r.t, err)
			got[fmt.Sprint(name, " ", row.Key)] = row.Value
		}
	}
	r.expectSame("the tables", got, modelRows(groups))
}

// expectUpdates checks that the updates in a topic add up to the groups' rows, and that each changes something.
func (r *summaryRig[K]) expectUpdates(in string, groups map[string][]score) {
	r.t.Helper()
	got := map[string]string{}
	for _, update := range scan(r.t, r.db, topic[string, string](in, 1)) {
		before, existed := got[update.Key]
		if existed && before == update.Value || !existed && update.Value == "deleted" {
			r.t.Fatalf("%s: %s=%s changes nothing", in, update.Key, update.Value)
		}
		got[update.Key] = update.Value
		if update.Value == "deleted" {
			delete(got, update.Key)
		}
	}
	r.expectSame(in, got, modelRows(groups))
}

// entriesIn counts those that some parts of one of the application's stores have.
func entriesIn(t testing.TB, db *streambed.DB, name string, parts ...byte) (count int) {
	t.Helper()
	src := access.Engine(db).Store()
	catalog, err := layout.LoadCatalog(src, "app")
	expect.OK(t, err)
	for _, part := range parts {
		expect.OK(t, store.ScanPrefix(src, append(layout.StorePrefix(catalog.ID, catalog.Stores[name].ID), part), func(_, _ []byte) error {
			count++
			return nil
		}))
	}
	return count
}

func (r *summaryRig[K]) expectNothingStored() {
	r.t.Helper()
	for name := range r.tables {
		expect.Equal(r.t, entriesIn(r.t, r.db, name, layout.PartRows, layout.PartSummaries, layout.PartMembers, layout.PartSweep), 0, name)
	}
}

// scoreRows is the model of a table.
type scoreRows map[string]score

const scoreKeys = 70

// change draws updates, of which so many in ten are deletions, and applies them.
func (rows scoreRows) change(random *rand.Rand, deletions int) (messages []scoreMessage) {
	for range scoreKeys {
		m := scoreMessage{Key: fmt.Sprint("k", random.IntN(scoreKeys)), Value: drawScore(random), Tombstone: random.IntN(10) < deletions}
		m.Value.Tie = m.Key
		messages = append(messages, m)
		if m.Tombstone {
			delete(rows, m.Key)
		} else if !m.Value.Refused {
			rows[m.Key] = m.Value
		}
	}
	return messages
}

func (rows scoreRows) groups() map[string][]score {
	groups := map[string][]score{}
	for _, s := range rows {
		groups[s.Group] = append(groups[s.Group], s)
	}
	return groups
}

func groupOfScore(_ string, s score) string { return s.Group }

func TestSummariesOfATableFollowTheModel(t *testing.T) {
	propScaledSeeds(t, 3, func(t *testing.T, _ int, random *rand.Rand) {
		r, model := newSummaryRig[string](t, random), scoreRows{}
		table := streams.Table(r.topology, scores)
		r.tables = declareSummaries(streams.GroupTableBy(table, groupOfScore))
		r.observe("updates", streams.KTable[string, string].ToStream)
		refuseScores(table.ToStream())
		for _, deletions := range []int{0, 1, 5, 8, 1} {
			r.process(model.change(random, deletions))
			r.expectRows(model.groups())
		}
		r.expectUpdates("updates", model.groups())

		var deletions []scoreMessage
		for _, key := range random.Perm(scoreKeys) {
			deletions = append(deletions, scoreMessage{Key: fmt.Sprint("k", key), Tombstone: true})
		}
		r.process(deletions)
		r.expectUpdates("updates", nil)
		r.expectNothingStored()
	})
}

// The table's history is gone, so only its rows can fill the summaries. Some change meanwhile.
func TestSummariesThatAreAddedToATableFollowTheModel(t *testing.T) {
	propScaledSeeds(t, 2, func(t *testing.T, _ int, random *rand.Rand) {
		r, model := newSummaryRig[string](t, random), scoreRows{}
		table := streams.Table(r.topology, scores)
		refuseScores(table.ToStream())
		r.process(model.change(random, 1))
		expect.OK(t, r.app.Close())
		expect.OK(t, r.db.Trim(t.Context(), scores.Name, streambed.Position{Offset: scoreKeys}))

		r.app, r.tables = nil, declareSummaries(streams.GroupTableBy(table.Coalesce(), groupOfScore))
		for range 2 {
			r.process(model.change(random, 3))
			r.expectRows(model.groups())
		}
	})
}

// drawTimedScores returns records that are up to 20 hours out of order, and often of one time.
func drawTimedScores(random *rand.Rand, count int) (messages []scoreMessage) {
	for i := range count {
		s := drawScore(random)
		hour := 100 + i + random.IntN(20)
		s.Tie = fmt.Sprintf("%04d-%04d", hour, i)
		messages = append(messages, scoreMessage{Key: s.Group, Value: s, Time: time.UnixMilli(0).UTC().Add(time.Duration(hour) * time.Hour)})
	}
	return messages
}

func acceptedByKey(messages []scoreMessage) map[string][]scoreMessage {
	byKey := map[string][]scoreMessage{}
	for _, m := range messages {
		if !m.Value.Refused {
			byKey[m.Key] = append(byKey[m.Key], m)
		}
	}
	return byKey
}

func TestSummariesOfAStreamFollowTheModel(t *testing.T) {
	propScaledSeeds(t, 2, func(t *testing.T, _ int, random *rand.Rand) {
		r := newSummaryRig[string](t, random)
		records := streams.From(r.topology, scores)
		r.tables = declareSummaries(records.GroupByKey())
		r.observe("updates", streams.KTable[string, string].ToStream)
		refuseScores(records)

		groups := map[string][]score{}
		for messages := range slices.Chunk(drawTimedScores(random, 100), 20) {
			r.process(messages)
			for key, accepted := range acceptedByKey(messages) {
				for _, m := range accepted {
					groups[key] = append(groups[key], m.Value)
				}
			}
			r.expectRows(groups)
		}
		r.expectUpdates("updates", groups)
	})
}

// A summaryWindows is a kind of window, with the model's bounds of those that a record defines, given its key's times.
type summaryWindows struct {
	name        string
	windows     streams.Windows
	includesEnd bool
	around      func(at time.Time, all []time.Time) [][2]time.Time
}

const summaryGap, summaryGrace = 4 * time.Hour, 30 * time.Hour

func sessionAround(at time.Time, all []time.Time) [][2]time.Time {
	first, last := at, at
	for range all {
		for _, other := range all {
			if other.Before(first) && first.Sub(other) <= summaryGap {
				first = other
			}
			if other.After(last) && other.Sub(last) <= summaryGap {
				last = other
			}
		}
	}
	return [][2]time.Time{{first, last}}
}

func summaryWindowKinds() []summaryWindows {
	const day, span = 24 * time.Hour, 5 * time.Hour
	return []summaryWindows{
		{"hopping", streams.Hopping(day, day/2, summaryGrace), false, func(at time.Time, _ []time.Time) [][2]time.Time {
			half := at.Truncate(day / 2)
			return [][2]time.Time{{half, half.Add(day)}, {half.Add(-day / 2), half.Add(day / 2)}}
		}},
		{"calendar", streams.Calendar(streams.Day, time.UTC, summaryGrace), false, func(at time.Time, _ []time.Time) [][2]time.Time {
			return [][2]time.Time{{at.Truncate(day), at.Truncate(day).Add(day)}}
		}},
		{"sliding", streams.Sliding(span, summaryGrace), true, func(at time.Time, _ []time.Time) [][2]time.Time {
			return [][2]time.Time{{at.Add(-span), at}, {at.Add(time.Millisecond), at.Add(span + time.Millisecond)}}
		}},
		{name: "sessions", includesEnd: true, around: sessionAround},
	}
}

func (w summaryWindows) groups(messages []scoreMessage) map[string][]score {
	groups := map[string][]score{}
	for key, accepted := range acceptedByKey(messages) {
		var times []time.Time
		for _, m := range accepted {
			times = append(times, m.Time)
		}
		for _, at := range times {
			for _, bounds := range w.around(at, times) {
				var group []score
				for _, m := range accepted {
					if !m.Time.Before(bounds[0]) && (m.Time.Before(bounds[1]) || w.includesEnd && m.Time.Equal(bounds[1])) {
						group = append(group, m.Value)
					}
				}
				if group != nil {
					groups[fmt.Sprint(streams.Windowed[string]{Key: key, Start: bounds[0], End: bounds[1]})] = group
				}
			}
		}
	}
	return groups
}

func TestSummariesOfWindowsFollowTheModel(t *testing.T) {
	for _, kind := range summaryWindowKinds() {
		t.Run(kind.name, func(t *testing.T) {
			t.Parallel()
			propScaledSeeds(t, 2, func(t *testing.T, seed int, random *rand.Rand) { checkSummariesOfWindows(t, random, kind, seed%2 == 0) })
		})
	}
}

func checkSummariesOfWindows(t *testing.T, random *rand.Rand, kind summaryWindows, expires bool) {
	r := newSummaryRig[streams.Windowed[string]](t, random)
	records := streams.From(r.topology, scores)
	var grouped streams.Grouped[streams.Windowed[string], score] = streams.Window(records.GroupByKey(), kind.windows)
	if kind.name == "sessions" {
		grouped = streams.Sessions(records.GroupByKey(), summaryGap, summaryGrace)
	}
	retention := time.Duration(streambed.Forever)
	if expires {
		retention = 1000 * time.Hour
	}
	r.tables = declareSummaries(grouped, streams.RetainFor(retention))
	r.observe("updates", streams.KTable[streams.Windowed[string], string].ToStream)
	r.observe("finals", streams.KTable[streams.Windowed[string], string].Final)
	refuseScores(records)

	all := drawTimedScores(random, 60)
	for end := 20; end <= len(all); end += 20 {
		r.process(all[end-20 : end])
		r.expectRows(kind.groups(all[:end]))
	}
	expect.OK(t, r.app.AdvanceTo(t.Context(), all[0].Time.Add(2000*time.Hour)))
	r.expectUpdates("updates", kind.groups(all))
	r.expectUpdates("finals", kind.groups(all))
	if expires {
		r.expectNothingStored()
	}
}
