package streams_test

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

// countsByDate writes the final count of each window to totals, under the window's bounds in a zone.
func countsByDate(windows streams.Windows, zone *time.Location) *streams.Topology {
	topology := streams.New("app")
	finals := streams.Window(streams.From(topology, input).GroupByKey(), windows).Count("counts").Final()
	streams.SelectKey(finals, func(w streams.Windowed[string], _ int64) string {
		return w.Start.In(zone).Format(time.DateOnly) + " for " + w.End.Sub(w.Start).String()
	}).To(totals)
	return topology
}

func TestCalendarDaysCloseAtTheZonesMidnight(t *testing.T) {
	berlin := must(time.LoadLocation("Europe/Berlin"))
	db := streambedtest.Open(t)
	topology := countsByDate(streams.Calendar(streams.Day, berlin, time.Minute), berlin)
	const saturday, sunday = "2025-10-25 for 24h0m0s: 1. ", "2025-10-26 for 25h0m0s: 3. "
	for _, step := range [][2]string{
		{"2025-10-25T23:59:59+02:00", ""},
		{"2025-10-26T00:00:00+02:00", ""},
		{"2025-10-26T23:30:00+01:00", saturday},
		{"2025-10-27T00:00:59+01:00", saturday},
		{"2025-10-26T23:59:59+01:00", saturday},
		{"2025-10-27T00:01:00+01:00", saturday + sunday},
		{"2025-10-26T23:59:59+01:00", saturday + sunday},
	} {
		send(t, db, input, message{Key: "a", Value: "x", Time: must(time.Parse(time.RFC3339, step[0]))})
		expect.OK(t, caughtUp(t, db, topology, nil).Close())
		var got strings.Builder
		for _, r := range scan(t, db, totals) {
			fmt.Fprintf(&got, "%s: %d. ", r.Key, r.Value)
		}
		expect.Equal(t, got.String(), step[1], "after", step[0])
	}
}

func TestCalendarDaysInUTCAreTumblingWindows(t *testing.T) {
	type counted = streams.KTable[streams.Windowed[string], int64]
	skewed, late := topic[string, string]("skewed", 3), topic[string, string]("late", 1)
	for seed := range uint64(24) {
		random := rand.New(rand.NewPCG(seed, 0))
		var records []message
		for i := range 200 {
			p := random.IntN(3)
			at := time.Date(2020, 2, 20, 2*i-20*p-random.IntN(30), 0, 0, 0, time.UTC)
			records = append(records, message{Key: fmt.Sprint(random.IntN(3)), Value: "x", Time: at, To: partition.At(p)})
		}
		grace := []time.Duration{0, 5 * time.Hour, streambed.Forever}[seed%3]
		results := []func(counted) streams.KStream[streams.Windowed[string], int64]{counted.ToStream, counted.Final}[seed/3%2]
		retention := []time.Duration{time.Hour, streambed.Forever}[seed/6%2]
		idleAfter := []time.Duration{0, streams.AtOnce}[seed/12]
		outcome := func(windows streams.Windows) string {
			db, topology := streambedtest.Open(t), streams.New("app")
			grouped := streams.From(topology, skewed).GroupByKey()
			counts := streams.Window(grouped, windows).Count("counts", streams.RetainFor(retention))
			streams.SelectKey(results(counts), func(w streams.Windowed[string], _ int64) string { return windowName(w) }).To(totals)
			grouped.LateIn(counts).To(late)
			send(t, db, skewed, records...)
			app := caughtUp(t, db, topology, &streams.Options{IdleAfter: idleAfter})
			return strings.Join([]string{written(t, db, totals), written(t, db, late), rows(t, app, counts)}, "\n")
		}
		expect.Equal(t, outcome(streams.Calendar(streams.Day, time.UTC, grace)), outcome(streams.Tumbling(24*time.Hour, grace)), fmt.Sprint("seed ", seed))
	}
}

func TestFinalDaysAddUpToMonths(t *testing.T) {
	tokyo := must(time.LoadLocation("Asia/Tokyo"))
	db, topology := streambedtest.Open(t), streams.New("app")
	days := streams.Window(streams.From(topology, input).GroupByKey(), streams.Calendar(streams.Day, tokyo, time.Hour)).Count("days")
	activeDays := streams.Map(days.Final(), func(w streams.Windowed[string], _ int64) (string, string) { return w.Key, "x" })
	months := streams.Window(activeDays.GroupByKey(), streams.Calendar(streams.Month, tokyo, 0)).Count("months")
	streams.SelectKey(months.Final(), func(w streams.Windowed[string], _ int64) string { return w.Start.In(tokyo).Month().String() }).To(totals)
	for hour := range (31 + 29) * 24 {
		send(t, db, input, message{Key: "a", Value: "x", Time: time.Date(2024, 1, 1, hour, 0, 0, 0, tokyo)})
	}
	expect.OK(t, start(t, db, topology, nil).AdvanceTo(t.Context(), time.Date(2024, 3, 1, 1, 0, 0, 0, tokyo)))
	got := map[string]int64{}
	for _, r := range scan(t, db, totals) {
		got[r.Key] += r.Value
	}
	expect.Equal(t, fmt.Sprint(got), "map[February:29 January:31]", "days")
}

func TestCalendarsThatAreRefused(t *testing.T) {
	db := streambedtest.Open(t)
	office := time.FixedZone("office", 3600)
	feed(t, db, input, "a=x@1")
	expect.OK(t, caughtUp(t, db, countsByDate(streams.Calendar(streams.Day, office, 0), office), nil).Close())
	for _, c := range []struct {
		windows streams.Windows
		kind    error
		cause   string
	}{
		{streams.Calendar("hour", office, 0), streambed.ErrInvalid, `unit is "hour"`},
		{streams.Calendar(streams.Day, nil, 0), streambed.ErrInvalid, "zone is nil"},
		{streams.Calendar(streams.Day, time.Local, 0), streambed.ErrInvalid, "time.Local"},
		{streams.Calendar(streams.Day, zoneWithRules("Local", 0, 1), 0), streambed.ErrInvalid, "time.Local"},
		{streams.Calendar(streams.Day, zoneWithRules("", 0, 1), 0), streambed.ErrInvalid, "no name"},
		{streams.Calendar(streams.Day, time.FixedZone("UTC+8", 8), 0), streambed.ErrInvalid, "8 seconds from UTC"},
		{streams.Calendar(streams.Day, time.FixedZone("UTC+1", 3_600_000), 0), streambed.ErrInvalid, "less than a day"},
		{streams.Calendar(streams.Day, office, -time.Second), streambed.ErrInvalid, "the grace"},
		{streams.Calendar(streams.Week, office, 0), streams.ErrChanged, "windows of a week in UTC+01:00"},
		{streams.Calendar(streams.Day, time.FixedZone("office", 7200), 0), streams.ErrChanged, "windows of a day in UTC+02:00"},
	} {
		_, err := streams.Start(t.Context(), db, countsByDate(c.windows, office), nil)
		expect.Error(t, err, c.kind, c.cause)
	}
}

// zoneWithRules returns a zone that is UTC until some second, and then some hours from that.
func zoneWithRules(name string, changes int64, hours int32) *time.Location {
	data := append([]byte("TZif"), make([]byte, 16)...)
	const transitions, offsets, nameBytes = 1, 2, 2
	for _, n := range []uint32{0, 0, 0, transitions, offsets, nameBytes, uint32(changes)} {
		data = binary.BigEndian.AppendUint32(data, n)
	}
	data = append(data, 1, 0, 0, 0, 0, 0, 0) // the transition is to the second offset, and the first is zero
	data = binary.BigEndian.AppendUint32(data, uint32(hours*3600))
	return must(time.LoadLocationFromTZData(name, append(data, 0, 0, 'Z', 0)))
}

func TestAPeriodKeepsItsBoundsWhenTheZonesRulesChange(t *testing.T) {
	date := func(month time.Month, day, hour int) time.Time {
		return time.Date(2024, month, day, hour, 30, 0, 0, time.UTC)
	}
	changes := date(time.March, 20, 0).Unix()
	for hours, want := range map[int32]string{
		1:  "2024-03-01 for 744h0m0s: 3. 2024-04-01 for 719h0m0s: 1. ",
		-1: "2024-03-01 for 744h0m0s: 3. 2024-04-01 for 721h0m0s: 1. ",
	} {
		db := streambedtest.Open(t)
		months := func(hours int32) *streams.Topology {
			return countsByDate(streams.Calendar(streams.Month, zoneWithRules("Somewhere", changes, hours), 0), time.UTC)
		}
		send(t, db, input, message{Key: "a", Value: "x", Time: date(time.March, 5, 12)})
		expect.OK(t, caughtUp(t, db, months(0), nil).Close())

		for _, at := range []time.Time{date(time.March, 25, 12), date(time.March, 31, 23), date(time.April, 1, 0)} {
			send(t, db, input, message{Key: "a", Value: "x", Time: at})
		}
		expect.OK(t, start(t, db, months(hours), nil).AdvanceTo(t.Context(), date(time.June, 1, 0)))
		var got strings.Builder
		for _, r := range scan(t, db, totals) {
			fmt.Fprintf(&got, "%s: %d. ", r.Key, r.Value)
		}
		expect.Equal(t, got.String(), want, fmt.Sprint("after a change by ", hours))
	}
}
