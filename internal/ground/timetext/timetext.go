// Package timetext reads dates and times as people, spreadsheets and logs spell them.
// A text that can mean two instants is refused, with the way to settle it.
//
// time.Parse needs to be told the layout, knows no ordinals or counts since 1970, takes an
// unknown abbreviation for UTC, and picks one of two instants in silence where clocks go
// back. It fails TestSpellingsOfTimes and TestAZoneExplainsItsAbbreviations.
package timetext

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/streambed/streambed/internal/ground/render"
)

// Formats lists what settles a time that can be read in two ways: the order of a
// date's parts, or the unit of a number.
var Formats = []string{"dmy", "mdy", "ymd", "unix", "unix-ms", "unix-us", "unix-ns", "excel"}

var nanosPerUnit = map[string]int64{"unix": 1e9, "unix-ms": 1e6, "unix-us": 1e3, "unix-ns": 1, "excel": 86400e9}

var (
	errNotTime = errors.New("is not a date or time that can be read; write it as 2024-01-31 15:04:05")
	errRange   = errors.New("is outside the years 1 to 9999")
	errZero    = errors.New("is the zero time, which stands for a time that was never set; give the record a time")

	number = regexp.MustCompile(`^[-+]?\d+([.,]\d+)?([eE][-+]?\d{1,2})?$`)
	// clockPattern matches a time of day, and what zone follows it.
	clockPattern = regexp.MustCompile(`(?i)(?:^|[ T_,:])(\d{1,2})(?::(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?(?:([ap])\.?m\.?)?| ?([ap])\.?m\.?)` +
		` ?([a-z]{1,5}\b)? ?(?:([-+]\d\d?):?(\d\d)?\b(?: [a-z]{3,5}\b| ?\(.*\)|\[.*\])?)?`)
	basicISO = regexp.MustCompile(`^(\d{4})(\d\d)(\d\d)[T _-]?(\d\d)(\d\d)(\d\d)(\D.*)?$`)
	// apacheDate ends in a colon, so that its year would pass for an hour.
	apacheDate = regexp.MustCompile(`^\[?(\d\d/\w{3}/\d{4}):([^\]]*)\]?$`)
)

// Parse reads a date, with or without a time of day, or a count since 1970.
// A time that names no zone is in UTC.
func Parse(text string) (time.Time, error) {
	p := Parser{Zone: time.UTC}
	t, err := p.Parse(text)
	if unclear, ok := errors.AsType[*unclearError](err); ok { // the caller has no flags to settle it with
		return time.Time{}, fmt.Errorf("%s %s; write it as 2024-01-31 15:04:05 +01:00", render.Excerpt(text), unclear.problem)
	}
	return t, err
}

// An unclearError says why a text can be read in two ways, and which flag settles that.
type unclearError struct{ problem, wayOut string }

func (e *unclearError) Error() string { return e.problem + "; " + e.wayOut }

// A Parser reads the times of one input, whose dates must all have the day and the month
// in the same order. Its errors call Format and Zone by their flags, --time-format and --zone.
type Parser struct {
	// Format is one of Formats, or empty.
	Format string
	// Zone is the zone of times that name none. It must not be nil.
	Zone *time.Location
	// LookAhead finds the order in the rest of the input. It is nil where that cannot be done.
	LookAhead func() (Order, error)
	// Searching says that this parser is the one that looks ahead, and its times are not used.
	Searching bool

	order Order
}

// Parse reads a date, with or without a time of day, or a count since 1970.
func (p *Parser) Parse(text string) (time.Time, error) {
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t, err = p.parseLoosely(strings.Join(strings.Fields(text), " "))
	}
	if err == nil {
		err = checkRange(t)
	}
	if err != nil {
		return time.Time{}, fmt.Errorf("%s %w", render.Excerpt(text), err)
	}
	return t, nil
}

func checkRange(t time.Time) error {
	if year := t.UTC().Year(); year < 1 || year > 9999 {
		return errRange
	}
	if t.IsZero() {
		return errZero
	}
	return nil
}

func (p *Parser) parseLoosely(text string) (time.Time, error) {
	if len(text) > 100 {
		return time.Time{}, errNotTime
	}
	if number.MatchString(text) {
		return parseNumber(text, p.Format, p.Zone)
	}
	text = basicISO.ReplaceAllString(text, "$1-$2-$3 $4:$5:$6$7")
	text = apacheDate.ReplaceAllString(text, "$1 $2")
	date, clock := cutClock(text)
	year, month, day, err := p.parseDate(date)
	if err != nil {
		return time.Time{}, err
	}
	sinceMidnight, err := clock.sinceMidnight()
	if err != nil {
		return time.Time{}, err
	}
	wall := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC).Add(sinceMidnight)
	switch {
	case clock.offsetHours != "":
		offset, err := clock.offset()
		return wall.Add(-offset), err
	case slices.Contains([]string{"Z", "UTC", "GMT", "UT"}, clock.zone):
		return wall, nil
	case clock.zone != "":
		return abbreviated(wall, p.Zone, clock.zone)
	case clock.hour == "":
		return startOfDay(wall, p.Zone), nil
	}
	return inZone(wall, p.Zone)
}

// A clock is a time of day and its zone, as they were spelled. Any part may be empty.
type clock struct {
	hour, minute, second, fraction string
	half                           string // "a" or "p", for a.m. or p.m.
	zone                           string // an abbreviation, in upper case
	offsetHours, offsetMinutes     string // the hours have a sign
}

// cutClock takes the time of day out of text, which leaves the date.
func cutClock(text string) (date string, c clock) {
	m := clockPattern.FindStringSubmatch(text)
	if m == nil {
		return text, clock{}
	}
	return strings.Replace(text, m[0], " ", 1), clock{
		hour: m[1], minute: m[2], second: m[3], fraction: m[4],
		half:        strings.ToLower(m[5] + m[6]),
		zone:        strings.ToUpper(m[7]),
		offsetHours: m[8], offsetMinutes: m[9],
	}
}

func (c clock) sinceMidnight() (time.Duration, error) {
	hour := atoi(c.hour)
	minute := atoi(c.minute)
	second := atoi(c.second)
	if c.half != "" && hour > 12 || hour > 23 || minute > 59 || second > 60 {
		return 0, errors.New("has no such time of day")
	}
	switch c.half {
	case "a":
		hour %= 12
	case "p":
		hour = hour%12 + 12
	}
	nanos := atoi((c.fraction + "000000000")[:9])
	return time.Duration(hour*3600+minute*60+second)*time.Second + time.Duration(nanos), nil
}

func (c clock) offset() (time.Duration, error) {
	minutes := atoi(c.offsetMinutes)
	offset := time.Duration(atoi(c.offsetHours[1:])*60+minutes) * time.Minute
	if offset > 18*time.Hour || minutes > 59 {
		return 0, errors.New("has no such offset from UTC")
	}
	if c.offsetHours[0] == '-' {
		return -offset, nil
	}
	return offset, nil
}

// atoi reads a few digits. No digits count as zero.
func atoi(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

// parseNumber reads a date without separators, such as 20240131, or else a count. It tells
// units apart by size: for the years 1973 to 2286 their ranges do not meet.
func parseNumber(text, format string, zone *time.Location) (time.Time, error) {
	if nanosPerUnit[format] == 0 {
		layout := "20060102150405"
		if n := len(text); (n == 8 || n == 12 || n == 14) && (text[:2] == "19" || text[:2] == "20" || format == "ymd") {
			switch wall, err := time.Parse(layout[:n], text); {
			case err != nil: // so it is a count
			case n == 8:
				return startOfDay(wall, zone), nil
			case n == 12 && format != "ymd":
				return time.Time{}, &unclearError{"may be a date or milliseconds", "give --time-format ymd or unix-ms"}
			default:
				return inZone(wall, zone)
			}
		}
	}
	text = strings.Replace(text, ",", ".", 1)
	if nanosPerUnit[format] == 0 {
		switch size, _ := strconv.ParseFloat(text, 64); {
		case size == 0 || size >= 1e8 && size < 1e10:
			format = "unix"
		case size >= 1e11 && size < 1e13:
			format = "unix-ms"
		case size >= 1e14 && size < 1e16:
			format = "unix-us"
		case size >= 1e17 && size < 1e19:
			format = "unix-ns"
		default:
			return time.Time{}, &unclearError{"is a number whose unit is unclear", "give --time-format unix, unix-ms, unix-us, unix-ns or excel"}
		}
	}
	return parseCount(text, format, zone)
}

// parseCount reads a number in the unit that format names.
func parseCount(text, format string, zone *time.Location) (time.Time, error) {
	unit := nanosPerUnit[format]
	if n, err := strconv.ParseInt(text, 10, 64); err == nil && unit <= 1e9 && n >= 0 && n/(1e9/unit) < 1e12 {
		return time.Unix(n/(1e9/unit), n%(1e9/unit)*unit), nil
	}
	count, _ := new(big.Rat).SetString(text) // exact, where a float would be a millisecond off
	nanos := new(big.Int).Div(new(big.Int).Mul(count.Num(), big.NewInt(unit)), count.Denom())
	seconds, rest := new(big.Int).DivMod(nanos, big.NewInt(1e9), new(big.Int))
	if seconds.BitLen() > 40 {
		return time.Time{}, errRange
	}
	t := time.Unix(seconds.Int64(), rest.Int64())
	if format != "excel" {
		return t, nil
	}
	wall := t.UTC().AddDate(0, 0, -25569).Round(time.Millisecond) // Excel counts days from the end of 1899
	if count.IsInt() {
		return startOfDay(wall, zone), nil
	}
	return inZone(wall, zone)
}
