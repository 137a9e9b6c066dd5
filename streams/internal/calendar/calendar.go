// Package calendar divides time into the days, weeks, months or years of a time zone.
package calendar

import (
	"strings"
	"time"
)

// A Unit is a kind of period. The values are part of the stored format.
type Unit string

// The units.
const (
	Day            Unit = "day"
	Week           Unit = "week"
	WeekFromSunday Unit = "week from Sunday"
	Month          Unit = "month"
	Year           Unit = "year"
)

// Known reports whether u is one of the units.
func (u Unit) Known() bool {
	return u == Day || u == Week || u == WeekFromSunday || u == Month || u == Year
}

// dates returns the first date of the period that has a date, and that of the next period.
// Each is a midnight in UTC, where every day is as long as any other.
func (u Unit) dates(year int, month time.Month, day int) (first, next time.Time) {
	date := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	switch u {
	case Week:
		first = date.AddDate(0, 0, -(int(date.Weekday())+6)%7)
		return first, first.AddDate(0, 0, 7)
	case WeekFromSunday:
		first = date.AddDate(0, 0, -int(date.Weekday()))
		return first, first.AddDate(0, 0, 7)
	case Month:
		first = date.AddDate(0, 0, 1-day)
		return first, first.AddDate(0, 1, 0)
	case Year:
		first = date.AddDate(0, 0, 1-date.YearDay())
		return first, first.AddDate(1, 0, 0)
	default:
		return date, date.AddDate(0, 0, 1)
	}
}

// Periods are those of one unit in one zone. Each begins when the zone's clocks first reach its
// first date, so they have no gaps or overlaps even where midnight is skipped or repeated.
//
// A value remembers its last answer, and is for one goroutine.
type Periods struct {
	Unit Unit
	Zone *time.Location

	start, end int64
}

// Around returns the period [start, end) that has a time. All are in Unix milliseconds.
func (p *Periods) Around(millis int64) (start, end int64) {
	if p.start <= millis && millis < p.end {
		return p.start, p.end
	}
	first, next := p.Unit.dates(time.UnixMilli(millis).In(p.Zone).Date())
	p.start, p.end = reached(first, p.Zone), reached(next, p.Zone)
	for p.end <= millis { // the clocks have gone back to a date that had ended
		_, next = p.Unit.dates(next.Date())
		p.start, p.end = p.end, reached(next, p.Zone)
	}
	return p.start, p.end
}

const oneDay = 24 * time.Hour

// reached returns the first time at which a zone's clocks show a date or a later one.
// [time.Date] would be free to choose either side of a change of the clocks.
func reached(date time.Time, zone *time.Location) int64 {
	at := showing(date, date.In(zone)).Add(-2 * oneDay) // no clocks have ever jumped that far
	for {
		midnight := showing(date, at)
		if !midnight.After(at) {
			return at.UnixMilli()
		}
		_, changes := at.ZoneBounds()
		if !changes.IsZero() && !changes.After(at) {
			changes = at.Truncate(oneDay).Add(oneDay) // ZoneBounds can end a leap year a day early
		}
		if changes.IsZero() || midnight.Before(changes) {
			return midnight.UnixMilli()
		}
		at = changes
	}
}

// showing returns when clocks would show a date, if they kept the offset that they have at some time.
func showing(date, at time.Time) time.Time {
	_, offset := at.Zone()
	return date.Add(-time.Duration(offset) * time.Second).In(at.Location())
}

// ZoneName returns a name that tells zones apart. That of a [time.FixedZone] is only a label,
// so the offset stands for it.
func ZoneName(zone *time.Location) string {
	at := time.Unix(0, 0).In(zone)
	if since, until := at.ZoneBounds(); !since.IsZero() || !until.IsZero() {
		return zone.String()
	}
	if _, offset := at.Zone(); offset != 0 {
		return "UTC" + strings.TrimSuffix(at.Format("-07:00:00"), ":00")
	}
	return "UTC"
}
