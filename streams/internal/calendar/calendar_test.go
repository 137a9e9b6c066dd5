package calendar_test

import (
	"cmp"
	"fmt"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streams/internal/calendar"
	"github.com/streambed/streambed/streams/internal/watermark"
)

func zone(t *testing.T, name string) *time.Location {
	t.Helper()
	loaded, err := time.LoadLocation(name)
	expect.OK(t, err)
	return loaded
}

func TestPeriodsOnDaysThatClocksChange(t *testing.T) {
	for _, c := range []struct {
		what, zone string
		unit       calendar.Unit
		at, start  string
		hours      float64
	}{
		{"forward", "Europe/Berlin", calendar.Day, "2025-03-30T23:59:59+02:00", "2025-03-30T00:00:00+01:00", 23},
		{"back", "Europe/Berlin", calendar.Day, "2025-10-26T23:30:00+01:00", "2025-10-26T00:00:00+02:00", 25},
		{"half an hour", "Australia/Lord_Howe", calendar.Day, "2024-10-06T12:00:00+11:00", "2024-10-06T00:00:00+10:30", 23.5},
		{"no midnight", "America/Sao_Paulo", calendar.Day, "2018-11-04T12:00:00-02:00", "2018-11-04T01:00:00-02:00", 23},
		{"before no midnight", "America/Sao_Paulo", calendar.Day, "2018-11-03T23:30:00-03:00", "2018-11-03T00:00:00-03:00", 24},
		{"two midnights", "America/Havana", calendar.Day, "2023-11-05T00:30:00-05:00", "2023-11-05T00:00:00-04:00", 25},
		{"back to yesterday", "America/St_Johns", calendar.Day, "2010-11-06T23:30:00-03:30", "2010-11-07T00:00:00-02:30", 25},
		{"before a skipped day", "Pacific/Apia", calendar.Day, "2011-12-29T12:00:00-10:00", "2011-12-29T00:00:00-10:00", 24},
		{"after a skipped day", "Pacific/Apia", calendar.Day, "2011-12-31T00:00:00+14:00", "2011-12-31T00:00:00+14:00", 24},
		{"before 1970", "Asia/Tokyo", calendar.Day, "1969-12-31T23:59:59+09:00", "1969-12-31T00:00:00+09:00", 24},
		{"a Sunday", "Europe/Berlin", calendar.Week, "2025-03-30T12:00:00+02:00", "2025-03-24T00:00:00+01:00", 167},
		{"a Sunday", "America/New_York", calendar.WeekFromSunday, "2025-11-02T12:00:00-05:00", "2025-11-02T00:00:00-04:00", 169},
		{"a first day without a midnight", "Asia/Tehran", calendar.WeekFromSaturday, "2020-03-27T23:00:00+04:30", "2020-03-21T01:00:00+04:30", 167},
		{"a skipped day", "Pacific/Apia", calendar.Week, "2012-01-01T12:00:00+14:00", "2011-12-26T00:00:00-10:00", 6 * 24},
		{"a leap day", "Asia/Kathmandu", calendar.Month, "2024-02-29T12:00:00+05:45", "2024-02-01T00:00:00+05:45", 29 * 24},
		{"a leap year's end", "Europe/Berlin", calendar.Year, "2040-12-31T12:00:00+01:00", "2040-01-01T00:00:00+01:00", 366 * 24},
	} {
		at, err := time.Parse(time.RFC3339, c.at)
		expect.OK(t, err)
		periods := calendar.Periods{Unit: c.unit, Zone: zone(t, c.zone)}
		start, end := periods.Around(at.UnixMilli())
		expect.Equal(t, time.UnixMilli(start).In(periods.Zone).Format(time.RFC3339), c.start, c.what, c.zone)
		expect.Equal(t, time.UnixMilli(end).Sub(time.UnixMilli(start)).Hours(), c.hours, c.what, c.zone)
	}
}

// labels tell the period that a clock shows, by other means than the package does.
var labels = map[calendar.Unit]func(t time.Time) string{
	calendar.Day:   func(t time.Time) string { return t.Format(time.DateOnly) },
	calendar.Week:  func(t time.Time) string { return fmt.Sprint(t.ISOWeek()) },
	calendar.Month: func(t time.Time) string { return t.Format("2006-01") },
	calendar.Year:  func(t time.Time) string { return t.Format("2006") },
	calendar.WeekFromSaturday: func(t time.Time) string {
		return fmt.Sprint(time.Date(t.Year(), t.Month(), t.Day()+2, 0, 0, 0, 0, time.UTC).ISOWeek())
	},
	calendar.WeekFromSunday: func(t time.Time) string {
		return fmt.Sprint(time.Date(t.Year(), t.Month(), t.Day()+1, 0, 0, 0, 0, time.UTC).ISOWeek())
	},
}

func TestPeriodsFollowOneAnother(t *testing.T) {
	from, to := time.Date(1965, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(2045, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, name := range []string{"Europe/Berlin", "America/Havana", "America/St_Johns", "America/Asuncion", "Pacific/Apia", "Pacific/Kwajalein"} {
		in := zone(t, name)
		for unit, label := range labels {
			around := func(millis int64) [2]int64 {
				start, end := (&calendar.Periods{Unit: unit, Zone: in}).Around(millis)
				return [2]int64{start, end}
			}
			shown := func(millis int64) string { return label(time.UnixMilli(millis).In(in)) }
			for period := around(from.UnixMilli()); period[0] < to.UnixMilli(); {
				start, end := period[0], period[1]
				next := around(end)
				if next[0] != end || around(end-1) != period || around(start+30*60_000) != period ||
					shown(start-1) == shown(start) || shown(end-1) != shown(start) {
					t.Fatalf("%s in %s: %v to %v, and then %v", unit, in, time.UnixMilli(start).In(in), time.UnixMilli(end).In(in), next)
				}
				period = next
			}
		}
	}
}

func TestPeriodsAroundTheEndsOfTime(t *testing.T) {
	for unit := range labels {
		periods := calendar.Periods{Unit: unit, Zone: zone(t, "Europe/Berlin")}
		for _, at := range []int64{watermark.Beginning - watermark.Forever, -watermark.Forever, 0, watermark.Forever, -watermark.Beginning} {
			start, end := periods.Around(at)
			expect.Equal(t, start <= at && at < end, true, fmt.Sprint(unit, " around ", at))
		}
	}
}

func TestZoneNames(t *testing.T) {
	for want, in := range map[string]*time.Location{
		"UTC":           time.FixedZone("Z", 0),
		"UTC+01:00":     time.FixedZone("office", 3600),
		"UTC-03:30":     time.FixedZone("office", -12600),
		"UTC-05:00":     zone(t, "Etc/GMT+5"),
		"Asia/Tokyo":    zone(t, "Asia/Tokyo"),
		"Europe/Berlin": zone(t, "Europe/Berlin"),
	} {
		name, err := calendar.ZoneName(in)
		expect.OK(t, err)
		expect.Equal(t, name, want, "name")
	}
}

func TestAProgramMaySetTheLocalZone(t *testing.T) {
	system := time.Local
	defer func() { time.Local = system }()
	for _, in := range []*time.Location{time.UTC, zone(t, "Asia/Tokyo")} {
		time.Local = in
		name, err := calendar.ZoneName(in)
		expect.OK(t, err)
		expect.Equal(t, name, in.String(), "name")
	}
	_, err := calendar.ZoneName(system)
	expect.ErrorText(t, err, "time.Local")
}

// The model watches the clocks at every quarter of an hour, and begins a period when they first show a later one.
func TestPeriodsAroundEveryChangeOfTheClocks(t *testing.T) {
	const step, reach = 15 * time.Minute, 50 * time.Hour
	for _, name := range []string{
		"Africa/Cairo", "Africa/Casablanca", "America/Goose_Bay", "America/Nuuk", "America/Santiago", "Antarctica/Troll", "Asia/Beirut",
		"Asia/Pyongyang", "Asia/Tehran", "Atlantic/Azores", "Pacific/Apia", "Pacific/Kiritimati", "Pacific/Kwajalein",
	} {
		in := zone(t, name)
		_, change := time.Date(1990, 1, 1, 0, 0, 0, 0, in).ZoneBounds()
		for ; !change.IsZero() && change.Year() < 2024; _, change = change.ZoneBounds() {
			from := change.Add(-reach).Truncate(step)
			latest := labels[calendar.Day](from.Add(-step))
			for at := from; at.Before(change.Add(reach)); at = at.Add(step) {
				shown := labels[calendar.Day](at)
				start, end := (&calendar.Periods{Unit: calendar.Day, Zone: in}).Around(at.UnixMilli())
				if shown > latest != (start == at.UnixMilli()) || end <= at.UnixMilli() {
					t.Fatalf("the day around %v is from %v to %v", at, time.UnixMilli(start).In(in), time.UnixMilli(end).In(in))
				}
				latest = max(latest, shown)
			}
		}
	}
}

func TestAdjustedPeriodsFollowOneAnother(t *testing.T) {
	const hour, day = 3_600_000, 24 * 3_600_000
	moved := map[int64]int64{2 * day: 2*day + hour, 3 * day: 3*day - hour}
	adjust := func(date, begins int64) int64 { return cmp.Or(moved[date], begins) }
	for at, want := range map[int64][2]int64{
		2 * day: {day, 2*day + hour}, 2*day + hour: {2*day + hour, 3*day - hour}, 3*day - hour: {3*day - hour, 4 * day},
	} {
		start, end := (&calendar.Periods{Unit: calendar.Day, Zone: time.UTC, Adjust: adjust}).Around(at)
		expect.Equal(t, [2]int64{start, end}, want, fmt.Sprint("around ", at))
	}
}
