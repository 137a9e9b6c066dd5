package streams

import (
	"time"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/calendar"
)

// A CalendarUnit is the length of [Calendar] windows.
type CalendarUnit string

// The units of a calendar. A Week begins on Monday, as in ISO 8601.
const (
	Day              = CalendarUnit(calendar.Day)
	Week             = CalendarUnit(calendar.Week)
	WeekFromSunday   = CalendarUnit(calendar.WeekFromSunday)
	WeekFromSaturday = CalendarUnit(calendar.WeekFromSaturday)
	Month            = CalendarUnit(calendar.Month)
	Year             = CalendarUnit(calendar.Year)
)

// Calendar returns the windows [start, end) that are the days, weeks, months or years of a time zone.
// Each begins when the zone's clocks first reach its first date, so a day may last 23 or 25 hours.
//
// Like all times, a window's bounds are in UTC: its date is that of Start.In(zone).
// The zone cannot be [time.Local], which differs from one machine to the next. If its rules are
// updated, the windows that have had records keep their bounds.
func Calendar(unit CalendarUnit, zone *time.Location, grace time.Duration) Windows {
	return Windows{periods: &calendar.Periods{Unit: calendar.Unit(unit), Zone: zone}, grace: grace}
}

// calendarSettings checks a calendar for the step that aggregates by it.
func (s step) calendarSettings(periods *calendar.Periods, grace int64) layout.Settings {
	settings := layout.Settings{Window: layout.CalendarWindows, Unit: string(periods.Unit), GraceMillis: grace}
	if !periods.Unit.Known() {
		s.refuse("the calendar's unit is %q; use Day, Week, WeekFromSunday, WeekFromSaturday, Month or Year", periods.Unit)
	}
	var err error
	settings.Zone, err = calendar.ZoneName(periods.Zone)
	s.check(err)
	return settings
}
