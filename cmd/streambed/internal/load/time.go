package load

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// TimeFormats lists what settles a time that can be read in two ways: the order of a
// date's parts, or the unit of a number.
var TimeFormats = []string{"dmy", "mdy", "ymd", "unix", "unix-ms", "unix-us", "unix-ns", "excel"}

var nanosPerUnit = map[string]int64{"unix": 1e9, "unix-ms": 1e6, "unix-us": 1e3, "unix-ns": 1, "excel": 86400e9}

var (
	errNotTime = errors.New("is not a date or time that can be read; write it as 2024-01-31 15:04:05")
	errRange   = errors.New("is outside the years 1 to 9999")
	errZero    = errors.New("is the zero time, which stands for a time that was never set; give the record a time")

	number = regexp.MustCompile(`^[-+]?\d+([.,]\d+)?([eE][-+]?\d{1,2})?$`)
	// clock matches a time of day, and what zone follows it.
	clock = regexp.MustCompile(`(?i)(?:^|[ T_,:])(\d{1,2})(?::(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?(?:([ap])\.?m\.?)?| ?([ap])\.?m\.?)` +
		` ?([a-z]{1,5}\b)? ?(?:([-+]\d\d?):?(\d\d)?\b(?: [a-z]{3,5}\b| ?\(.*\)|\[.*\])?)?`)
	basicISO = regexp.MustCompile(`^(\d{4})(\d\d)(\d\d)[T _-]?(\d\d)(\d\d)(\d\d)(\D.*)?$`)
	// apacheDate ends in a colon, so that its year would pass for an hour.
	apacheDate = regexp.MustCompile(`^\[?(\d\d/\w{3}/\d{4}):([^\]]*)\]?$`)
)

// A timeParser reads the times of one input.
type timeParser struct {
	format string // one of TimeFormats, or empty
	zone   *time.Location
	order  dateOrder
	// lookAhead finds the order in the rest of the input, and is nil where that cannot be done.
	lookAhead func() (dateOrder, error)
	// searching says that this parser is the one that looks ahead, and its times are not used.
	searching bool
}

// parse reads a date, with or without a time of day, or a count since 1970.
func (p *timeParser) parse(text string) (time.Time, error) {
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t, err = p.parseLoosely(strings.Join(strings.Fields(text), " "))
	}
	if year := t.UTC().Year(); err == nil && (year < 1 || year > 9999) {
		err = errRange
	} else if err == nil && t.IsZero() {
		err = errZero
	}
	if err != nil {
		return time.Time{}, fmt.Errorf("%s %w", quote(text), err)
	}
	return t, nil
}

func (p *timeParser) parseLoosely(text string) (time.Time, error) {
	if len(text) > 100 {
		return time.Time{}, errNotTime
	}
	if number.MatchString(text) {
		return parseNumber(text, p.format, p.zone)
	}
	text = basicISO.ReplaceAllString(text, "$1-$2-$3 $4:$5:$6$7")
	text = apacheDate.ReplaceAllString(text, "$1 $2")
	m, date := make([]string, 10), text
	if found := clock.FindStringSubmatch(text); found != nil {
		m = found
		date = strings.Replace(text, found[0], " ", 1)
	}
	year, month, day, err := p.parseDate(date)
	if err != nil {
		return time.Time{}, err
	}
	hour := atoi(m[1])
	minute := atoi(m[2])
	second := atoi(m[3])
	nanos := atoi((m[4] + "000000000")[:9])
	if half := strings.ToLower(m[5] + m[6]); half != "" && hour > 12 || hour > 23 || minute > 59 || second > 60 {
		return time.Time{}, errors.New("has no such time of day")
	} else if half == "a" {
		hour %= 12
	} else if half == "p" {
		hour = hour%12 + 12
	}
	wall := time.Date(year, time.Month(month), day, hour, minute, second, nanos, time.UTC)
	switch name := strings.ToUpper(m[7]); {
	case m[8] != "":
		offset := time.Duration(atoi(m[8][1:]))*time.Hour + time.Duration(atoi(m[9]))*time.Minute
		if offset > 18*time.Hour || atoi(m[9]) > 59 {
			return time.Time{}, errors.New("has no such offset from UTC")
		} else if m[8][0] == '-' {
			offset = -offset
		}
		return wall.Add(-offset), nil
	case name == "Z" || name == "UTC" || name == "GMT" || name == "UT":
		return wall, nil
	case name != "":
		return abbreviated(wall, p.zone, name)
	case m[1] == "":
		return startOfDay(wall, p.zone), nil
	}
	return inZone(wall, p.zone)
}

// atoi is for digits, or none.
func atoi(digits string) (n int) {
	for i := range len(digits) {
		n = n*10 + int(digits[i]-'0')
	}
	return n
}

// parseNumber tells units apart by size: for the years 1973 to 2286 their ranges do not meet.
func parseNumber(text, format string, zone *time.Location) (time.Time, error) {
	if nanosPerUnit[format] == 0 {
		layout := "20060102150405"
		if n := len(text); (n == 8 || n == 12 || n == 14) && (text[:2] == "19" || text[:2] == "20" || format == "ymd") {
			switch wall, err := time.Parse(layout[:n], text); {
			case err != nil: // so it is a count
			case n == 8:
				return startOfDay(wall, zone), nil
			case n == 12 && format != "ymd":
				return time.Time{}, errors.New("may be a date or milliseconds; give --time-format ymd or unix-ms")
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
			return time.Time{}, errors.New("is a number whose unit is unclear; give --time-format unix, unix-ms, unix-us, unix-ns or excel")
		}
	}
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
