package streams_test

import (
	"cmp"
	"fmt"
	"log/slog"
	"math/big"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

func verbatim(value string) string { return value }
func asFloat(value string) float64 { return must(strconv.ParseFloat(value, 64)) }
func asInteger(value string) int64 { return must(strconv.ParseInt(value, 10, 64)) }

// allRows has all the rows of the input in one group.
func allRows(t *streams.Topology) streams.Grouped[string, string] {
	return streams.GroupTableBy(streams.Table(t, input), func(_, _ string) string { return "all" })
}

func allRecords(t *streams.Topology) streams.Grouped[string, string] {
	return streams.GroupBy(streams.From(t, input), func(_, _ string) string { return "all" })
}

func TestWhatSummariesEmit(t *testing.T) {
	type grouped = streams.Grouped[string, string]
	floatSum := func(g grouped) streams.KTable[string, string] { return spelled(streams.Sum(g, "s", asFloat)) }
	for name, c := range map[string]struct {
		declare       func(grouped) streams.KTable[string, string]
		input, output string
	}{
		"no drift":   {floatSum, "a=1e20 b=1 a=- b=-", "1e+20 1 -"},
		"not finite": {floatSum, "a=1 b=Inf c=-Inf b=- c=NaN c=2", "1 +Inf NaN -Inf NaN 3"},
		"too large":  {floatSum, "a=1e308 b=1e308 c=-1e308", "1e+308 +Inf 1e+308"},
		"zero stays": {floatSum, "a=1 b=-1 c=0 a=- b=- c=-", "1 0 -1 0 -"},
		"float32": {func(g grouped) streams.KTable[string, string] {
			return spelled(streams.Sum(g, "s", func(v string) float32 { return float32(asFloat(v)) }))
		}, "a=16777216 b=1 c=1 d=3e38 e=3e38", "1.6777216e+07 1.6777218e+07 3e+38 +Inf"},
		"an update passes through no overflow": {
			func(g grouped) streams.KTable[string, string] { return spelled(streams.Sum(g, "s", asInteger)) },
			"a=-5 b=9223372036854775807 c=5 a=-6", "-5 9223372036854775802 9223372036854775807 9223372036854775806",
		},
		"a mean does not overflow": {
			func(g grouped) streams.KTable[string, string] { return spelled(streams.Mean(g, "s", asInteger)) },
			"a=9223372036854775807 b=9223372036854775807 a=1 b=2", "9.223372036854776e+18 4.611686018427388e+18 1.5",
		},
		"NaN is last": {
			func(g grouped) streams.KTable[string, string] { return spelled(streams.Max(g, "s", asFloat)) },
			"a=NaN b=-Inf c=-1 c=- b=-", "NaN -Inf -1 -Inf NaN",
		},
		"zeros tie, and NaNs": {
			func(g grouped) streams.KTable[string, string] {
				return spelled(streams.MinByWithTies(g, "s", 9, asFloat))
			},
			"a=NaN b=nan d=-0 c=0", "[NaN] [NaN nan] [-0] [0 -0]",
		},
		"zeros are one value, and NaNs": {
			func(g grouped) streams.KTable[string, string] { return spelled(streams.CountDistinct(g, "s", asFloat)) },
			"a=NaN b=nan c=0 d=-0 a=- b=-", "1 2 1",
		},
		"a rank of two fields": {func(g grouped) streams.KTable[string, string] {
			type rank struct {
				Length int
				At     time.Time
			}
			return spelled(streams.MaxBy(g, "s", func(v string) rank { return rank{len(v), time.Unix(asInteger(v), 0)} }))
		}, "a=7 b=-3 c=-4 d=10 d=-", "7 -3 10 -3"},
	} {
		t.Run(name, func(t *testing.T) {
			db, topology := streambedtest.Open(t), streams.New("app")
			c.declare(allRows(topology)).ToStream().To(output)
			feed(t, db, input, c.input)
			caughtUp(t, db, topology, nil)
			expect.Equal(t, strings.ReplaceAll(written(t, db, output), "all=", ""), c.output)
		})
	}
}

func TestASumOfIntegersNeverWraps(t *testing.T) {
	for name, c := range map[string]struct {
		declare     func(*streams.Topology) streams.KTable[string, string]
		input, want string
	}{
		"the sum 9223372036854775808 overflows int64": {
			func(t *streams.Topology) streams.KTable[string, string] {
				return spelled(streams.Sum(allRecords(t), "s", asInteger))
			},
			"a=9223372036854775807 b=1 c=-7", "all=9223372036854775800",
		},
		"the sum -9223372036854775809 overflows int64": {
			func(t *streams.Topology) streams.KTable[string, string] {
				return spelled(streams.Sum(allRows(t), "s", asInteger))
			},
			"a=1 b=-9223372036854775808 c=-1 a=- c=3", "all=-9223372036854775804",
		},
		"the sum 256 overflows uint8": {func(t *streams.Topology) streams.KTable[string, string] {
			return spelled(streams.Sum(allRecords(t), "s", func(v string) uint8 { return uint8(asInteger(v)) }))
		}, "a=250 b=6 c=5", "all=255"},
	} {
		t.Run(name, func(t *testing.T) {
			db, topology := streambedtest.Open(t), streams.New("app")
			sums := c.declare(topology)
			feed(t, db, input, c.input)
			app := start(t, db, topology, nil)
			expect.Error(t, app.CatchUp(t.Context()), streambed.ErrTooLarge, name, "wider")
			_ = app.Close() // it has that error too
			expect.Equal(t, rows(t, caughtUp(t, db, topology, &streams.Options{OnFailure: streams.Skip}), sums), c.want)
		})
	}
}

func TestNaNInAFieldOfARankIsLast(t *testing.T) {
	type rank struct {
		Text   string // these two come first, with bytes that look like a NaN's
		At     time.Time
		Single float32
		Double *float64
	}
	of := func(value string) rank {
		single, double, _ := strings.Cut(value, ",")
		return rank{"\x00\xa0\xff\xff\xff", time.Unix(0xa0ffffffff, 0), float32(asFloat(single)), new(asFloat(double))}
	}
	db, topology := streambedtest.Open(t), streams.New("app")
	group := allRows(topology)
	top, bottom := streams.TopN(group, "top", 6, of), streams.BottomN(group, "bottom", 6, of)
	feed(t, db, input, "a=NaN,0 b=Inf,0 c=1,NaN d=1,-Inf e=1,Inf f=-Inf,0")
	app := caughtUp(t, db, topology, nil)
	expect.Equal(t, rows(t, app, top), "all=[Inf,0 1,Inf 1,-Inf 1,NaN -Inf,0 NaN,0]")
	expect.Equal(t, rows(t, app, bottom), "all=[-Inf,0 1,-Inf 1,Inf 1,NaN Inf,0 NaN,0]")
}

func TestMistakesInSummaries(t *testing.T) {
	for want, declare := range map[string]func(*streams.Topology){
		"its function is nil":           func(t *streams.Topology) { streams.Sum[string, string, int64](allRows(t), "s", nil) },
		"to keep 0 values":              func(t *streams.Topology) { streams.TopN(allRows(t), "s", 0, verbatim) },
		"a type that can be a key":      func(t *streams.Topology) { streams.MaxBy(allRows(t), "s", func(string) any { return 1 }) },
		"not take the option RetainFor": func(t *streams.Topology) { streams.Min(allRows(t), "s", verbatim, streams.RetainFor(0)) },
		"needs a codec.Codec[string]": func(t *streams.Topology) {
			streams.TopN(allRows(t), "s", 1, verbatim, streams.ValueCodec(codec.JSON[[]string]()))
		},
		"ValueCodec twice": func(t *streams.Topology) {
			streams.TopN(allRows(t), "s", 1, verbatim, streams.ValueCodec(codec.String()), streams.ValueCodec(codec.String()))
		},
		"a big.Int marshals itself": func(t *streams.Topology) { streams.MaxBy(allRows(t), "s", func(string) *big.Int { return nil }) },
		"a slog.Level marshals itself": func(t *streams.Topology) {
			streams.MaxBy(allRows(t), "s", func(string) (rank struct{ Level slog.Level }) { return rank })
		},
		"no windows that close": func(t *streams.Topology) { streams.Min(allRecords(t), "s", verbatim).Final() },
		"has no steps": func(*streams.Topology) {
			streams.TopN(streams.KGroupedTable[string, string]{}, "s", 1, verbatim)
			streams.MaxBy(streams.KSessionStream[string, string]{}, "s", verbatim)
			streams.CountDistinct[string](nil, "s", verbatim)
		},
	} {
		topology := streams.New("app")
		declare(topology)
		_, err := streams.Start(t.Context(), streambedtest.Open(t), topology, nil)
		expect.Error(t, err, streambed.ErrInvalid, want)
	}
}

func TestAChangedSummaryIsNoticed(t *testing.T) {
	db := streambedtest.Open(t)
	feed(t, db, input, "a=1 b=2")
	run := func(declare func(streams.Grouped[string, string])) error {
		topology := streams.New("app")
		declare(allRows(topology))
		app, err := streams.Start(t.Context(), db, topology, &streams.Options{OnChange: streams.KeepRows})
		if err != nil {
			return err
		}
		expect.OK(t, app.CatchUp(t.Context()))
		return app.Close()
	}
	same := func(g streams.Grouped[string, string]) { streams.TopN(g, "s", 3, asInteger) }
	expect.OK(t, run(same))
	for want, declare := range map[string]func(streams.Grouped[string, string]){
		"to table top 4":                   func(g streams.Grouped[string, string]) { streams.TopN(g, "s", 4, asInteger) },
		"to table bottom 3":                func(g streams.Grouped[string, string]) { streams.BottomN(g, "s", 3, asInteger) },
		"to table maximum with ties up to": func(g streams.Grouped[string, string]) { streams.MaxByWithTies(g, "s", 3, asInteger) },
		"over float64":                     func(g streams.Grouped[string, string]) { streams.TopN(g, "s", 3, asFloat) },
	} {
		expect.Error(t, run(declare), streams.ErrChanged, want)
	}
	expect.OK(t, run(same))
}

func TestListsKeepTheCodecsThatTheirValuesNeed(t *testing.T) {
	db, topology := streambedtest.Open(t), streams.New("app")
	union := codec.Union(codec.CaseOf[fmt.Stringer]("wait", time.Duration(0)), codec.CaseOf[fmt.Stringer]("month", time.January))
	events := streams.MapTableValues(streams.Table(topology, input), func(_, v string) fmt.Stringer {
		if n := asInteger(v); n <= 12 {
			return time.Month(n)
		}
		return time.Duration(asInteger(v))
	}, streams.ValueCodec(union))
	first := streams.BottomN(streams.GroupTableBy(events, func(string, fmt.Stringer) string { return "all" }), "first", 2, fmt.Stringer.String)
	copied := first.ToStream().ToTable("copy")
	given := streams.TopN(allRows(topology), "given", 2, verbatim, streams.ValueCodec(codec.JSON[string]()))
	bytes := streams.MapValues(streams.From(topology, input), func(_, v string) byte { return v[0] })
	digits := streams.TopN(streams.GroupBy(bytes, func(string, byte) string { return "all" }), "digits", 2, func(b byte) byte { return b })

	feed(t, db, input, "a=5 b=4 c=20 d=30 c=-")
	app := caughtUp(t, db, topology, nil)
	expect.Equal(t, rows(t, app, first), "all=[30ns April]")
	expect.Equal(t, rows(t, app, copied), "all=[30ns April]")
	expect.Equal(t, rows(t, app, given), "all=[5 4]")
	expect.Equal(t, rows(t, app, digits), "all=[53 52]")
}

func TestASummaryIsATableLikeAnyOther(t *testing.T) {
	db, topology := streambedtest.Open(t), streams.New("app")
	byLetter := streams.GroupTableBy(streams.Table(topology, input), func(_, value string) string { return value[:1] })
	top := streams.TopN(byLetter, "top", 2, verbatim, streams.Changelog())
	largest := streams.Max(byLetter, "max", verbatim)
	joined := streams.JoinTables(largest, spelled(top), "joined", pair)
	byLength := streams.Index(top, "by-length", func(_ string, list []string) string { return strconv.Itoa(len(list)) })
	feed(t, db, input, "1=a1 2=a2 3=a3 4=b4 5=c5")
	app := caughtUp(t, db, topology, nil)

	var seen []string
	for change, err := range streams.Watch(t.Context(), app, top) {
		expect.OK(t, err)
		seen = append(seen, fmt.Sprint(change.Key, change.Value, change.Deleted))
		if len(seen) == 3 {
			feed(t, db, input, "3=- 5=-")
		}
		if len(seen) == 5 {
			break
		}
	}
	expect.Equal(t, seen, []string{"a[a3 a2] false", "b[b4] false", "c[c5] false", "a[a2 a1] false", "c[] true"})
	expect.Equal(t, rows(t, app, joined), "a=a2+[a2 a1] b=b4+[b4]")
	var single []string
	for row, err := range byLength.Find(app, "1") {
		expect.OK(t, err)
		single = append(single, row.Key)
	}
	expect.Equal(t, single, []string{"b"})
}

func TestLargeSessionsMergeAndExpire(t *testing.T) {
	db, topology := streambedtest.Open(t), streams.New("app")
	sessions := streams.Sessions(streams.From(topology, input).GroupByKey(), 10*time.Millisecond, time.Second)
	distinct := streams.CountDistinct(sessions, "distinct", verbatim, streams.RetainFor(0), streams.Changelog())
	var records strings.Builder
	for i := range 300 {
		fmt.Fprintf(&records, "a=%d@0 a=%d@20 b=%d@0 ", i%100, i+50, i)
	}
	feed(t, db, input, records.String()+"a=bridge@10")
	app := caughtUp(t, db, topology, &streams.Options{CacheBytes: 4096})
	expect.Equal(t, rows(t, app, distinct), "a[0,20)=351 b[0,0)=300")
	expect.Equal(t, entriesIn(t, db, "distinct", layout.PartMembers), 651)

	expect.OK(t, app.AdvanceTo(t.Context(), time.Unix(10, 0)))
	expect.Equal(t, entriesIn(t, db, "distinct", layout.PartRows, layout.PartSummaries, layout.PartMembers, layout.PartSweep), 0)
}

// What was made of a window stays when that expires. The rows that can never lead again take no room.
func TestARankingOfWindowsThatExpire(t *testing.T) {
	propScaledSeeds(t, 2, func(t *testing.T, _ int, random *rand.Rand) {
		db, topology := streambedtest.Open(t), streams.New("app")
		windows := streams.Window(streams.From(topology, input).GroupByKey(), streams.Tumbling(10*time.Millisecond, 0))
		latest := windows.Reduce("latest", func(_, value string) string { return value }, streams.RetainFor(0))
		all := streams.GroupTableBy(latest, func(streams.Windowed[string], string) string { return "all" })
		top, ties := streams.TopN(all, "top", 3, asInteger), streams.MaxByWithTies(all, "ties", 3, asInteger)
		app := start(t, db, topology, &streams.Options{CacheBytes: 1024})

		var values []int
		for window := range 20 {
			// Each key leads for a moment, and then falls back behind rows that have expired.
			for _, key := range []string{"a", "b", "c", "d"} {
				values = append(values, random.IntN(10+window))
				feed(t, db, input, fmt.Sprintf("%s=99@%d %[1]s=%[3]d@%[2]d", key, 10*window, values[len(values)-1]))
			}
			expect.OK(t, app.CatchUp(t.Context()))
			slices.SortFunc(values, func(a, b int) int { return cmp.Compare(b, a) })
			expect.Equal(t, rows(t, app, top), fmt.Sprint("all=", values[:3]))
			expect.Equal(t, rows(t, app, ties), fmt.Sprint("all=", slices.DeleteFunc(slices.Clone(values[:3]), func(v int) bool { return v < values[0] })))
		}
		expect.OK(t, app.AdvanceTo(t.Context(), time.Unix(10, 0)))
		expect.Equal(t, rows(t, app, top), fmt.Sprint("all=", values[:3]))
		expect.Equal(t, entriesIn(t, db, "top", layout.PartMembers)+entriesIn(t, db, "ties", layout.PartMembers), 0)
	})
}

func TestARowThatHasExpiredKeepsItsRankWhenItsKeyReturns(t *testing.T) {
	db, topology := streambedtest.Open(t), streams.New("app")
	windows := streams.Window(streams.From(topology, input).GroupByKey(), streams.Tumbling(10*time.Millisecond, 0)).Count("counts", streams.RetainFor(0))
	// A row's value is a digit, and then the start of the window that it refers to.
	joined := streams.JoinForeignKey(streams.Table(topology, lookup), windows, "joined", func(_, value string) (streams.Windowed[string], bool) {
		start := asInteger(value[1:])
		return streams.Windowed[string]{Key: "w", Start: time.UnixMilli(start), End: time.UnixMilli(start + 10)}, true
	}, func(_, value string, _ int64) string { return value[:1] })
	top := streams.TopN(streams.GroupTableBy(joined, func(_, _ string) string { return "all" }), "top", 2, verbatim)
	app := start(t, db, topology, &streams.Options{IdleAfter: streams.AtOnce})

	feed(t, db, input, "w=x@0")
	feed(t, db, lookup, "a=50")
	feed(t, db, input, "w=x@10")
	feed(t, db, lookup, "b=910 c=810 a=510 a=- b=- c=-")
	expect.OK(t, app.CatchUp(t.Context()))
	expect.Equal(t, rows(t, app, top), "all=[5]")
}
