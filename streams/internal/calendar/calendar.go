// Package calendar divides time into the days, weeks, months or years of a time zone.
package calendar

import (
	"errors"
	"fmt"
	"time"
)

// A Unit is a kind of period. The values are part of the stored format.
type Unit string

// The units.
const (
	Day              Unit = "day"
	Week             Unit = "week"
	WeekFromSunday   Unit = "week from Sunday"
	WeekFromSaturday Unit = "week from Saturday"
	Month            Unit = "month"
	Year             Unit = "year"
)

var firstWeekdays = map[Unit]time.Weekday{Week: time.Monday, WeekFromSunday: time.Sunday, WeekFromSaturday: time.Saturday}

// Known reports whether u is one of the units.
func (u Unit) Known() bool {
	_, isWeek := firstWeekdays[u]
	return isWeek || u == Day || u == Month || u == Year
}

// dates returns the first date of the period that has a date, and that of the next period.
// Each is a midnight in UTC, where every day is as long as any other.
func (u Unit) dates(year int, month time.Month, day int) (first, next time.Time) {
	date := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	switch u {
	case Week, WeekFromSunday, WeekFromSaturday:
		first = date.AddDate(0, 0, -int(date.Weekday()-firstWeekdays[u]+7)%7)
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
	// Adjust, if set, has the last word on when a period begins. It is given the first date, as its
	// midnight in UTC, and the beginning by the zone's rules. All three are in Unix milliseconds.
	Adjust func(date, begins int64) int64

	start, end int64
}

// Around returns the period [start, end) that has a time. All are in Unix milliseconds.
func (p *Periods) Around(millis int64) (start, end int64) {
	if p.start <= millis && millis < p.end {
		return p.start, p.end
	}
	first, next := p.Unit.dates(time.UnixMilli(millis).In(p.Zone).Date())
	p.start, p.end = p.begins(first), p.begins(next)
	for p.start > millis { // Adjust has put the period off
		next = first
		first, _ = p.Unit.dates(first.AddDate(0, 0, -1).Date())
		p.start, p.end = p.begins(first), p.start
	}
	for p.end <= millis { // the clocks have gone back to a date that had ended
		_, next = p.Unit.dates(next.Date())
		p.start, p.end = p.end, p.begins(next)
	}
	return p.start, p.end
}

// Forget drops the answer that p remembers.
func (p *Periods) Forget() { p.start, p.end = 0, 0 }

func (p *Periods) begins(date time.Time) int64 {
	if p.Adjust == nil {
		return reached(date, p.Zone)
	}
	return p.Adjust(date.UnixMilli(), reached(date, p.Zone))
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

// systemZone is time.Local as the program began with it. Many go on to set that variable, as a rule to time.UTC.
var systemZone = time.Local

// ZoneName returns a name that tells zones apart, or why a zone has none. That of a [time.FixedZone]
// is only a label, so the offset stands for it.
func ZoneName(zone *time.Location) (string, error) {
	switch {
	case zone == nil:
		return "", errors.New("the calendar's zone is nil; use time.UTC, or a zone from time.LoadLocation")
	case zone == systemZone && zone != time.UTC, zone.String() == "Local":
		return "", errors.New("the calendar's zone is time.Local, which differs from one machine to the next; load the zone by its name")
	}
	at := time.Unix(0, 0).In(zone)
	since, until := at.ZoneBounds()
	switch {
	case since.IsZero() && until.IsZero():
		return fixedName(at)
	case zone.String() == "":
		return "", errors.New("the calendar's zone has no name to be stored by; give it one, such as Europe/Berlin")
	}
	return zone.String(), nil
}

// fixedName is given a time in a zone whose clocks never change.
func fixedName(at time.Time) (string, error) {
	const minute, day = 60, 24 * 60 * 60
	switch _, offset := at.Zone(); {
	case offset == 0:
		return "UTC", nil
	case offset%minute != 0 || offset <= -day || offset >= day:
		return "", fmt.Errorf("the calendar's zone is %d seconds from UTC; give time.FixedZone seconds that are whole minutes, and less than a day", offset)
	}
	return "UTC" + at.Format("-07:00"), nil
}
