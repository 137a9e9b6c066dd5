package load

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// TimeFormats lists what settles a time that can be read in two ways: the order of a
// date's parts, or the unit of a number.
var TimeFormats = []string{"dmy", "mdy", "ymd", "unix", "unix-ms", "unix-us", "unix-ns", "excel"}

var nanosPerUnit = map[string]int64{"unix": 1e9, "unix-ms": 1e6, "unix-us": 1e3, "unix-ns": 1, "excel": 86400e9}

var (
	errNotTime = errors.New("is not a date or time that can be read; write it as 2024-01-31 15:04:05")
	errRange   = errors.New("is outside the years 1 to 9999")

	number = regexp.MustCompile(`^[-+]?\d+([.,]\d+)?([eE][-+]?\d{1,2})?$`)
	// clock matches a time of day, and what zone follows it.
	clock = regexp.MustCompile(`(?i)(?:^|[ T_,:])(\d{1,2})(?::(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?(?:([ap])\.?m\.?)?| ?([ap])\.?m\.?)` +
		` ?([a-z]{1,5}\b)? ?(?:([-+]\d\d?):?(\d\d)?\b(?: [a-z]{3,5}\b| ?\(.*\)|\[.*\])?)?`)
	basicISO = regexp.MustCompile(`^(\d{4})(\d\d)(\d\d)[T _-]?(\d\d)(\d\d)(\d\d)(\D.*)?$`)
	// apacheDate ends in a colon, so that its year would pass for an hour.
	apacheDate = regexp.MustCompile(`^\[?(\d\d/\w{3}/\d{4}):([^\]]*)\]?$`)
)

// parseTime reads a date, with or without a time of day, or a count since 1970.
func parseTime(text, format string, zone *time.Location) (time.Time, error) {
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t, err = parseLoosely(strings.Join(strings.Fields(text), " "), format, cmp.Or(zone, time.UTC))
	}
	if year := t.UTC().Year(); err == nil && (year < 1 || year > 9999 || t.IsZero()) {
		err = errRange
	}
	if err != nil {
		return time.Time{}, fmt.Errorf("%s %w", quote(text), err)
	}
	return t, nil
}

func parseLoosely(text, format string, zone *time.Location) (time.Time, error) {
	if len(text) > 100 {
		return time.Time{}, errNotTime
	}
	if number.MatchString(text) {
		return parseNumber(text, format, zone)
	}
	text = basicISO.ReplaceAllString(text, "$1-$2-$3 $4:$5:$6$7")
	text = apacheDate.ReplaceAllString(text, "$1 $2")
	m, date := make([]string, 10), text
	if found := clock.FindStringSubmatch(text); found != nil {
		m, date = found, strings.Replace(text, found[0], " ", 1)
	}
	year, month, day, err := parseDate(date, format)
	if err != nil {
		return time.Time{}, err
	}
	hour, minute, second, nanos := atoi(m[1]), atoi(m[2]), atoi(m[3]), atoi((m[4] + "000000000")[:9])
	if half := strings.ToLower(m[5] + m[6]); half != "" && hour > 12 || hour > 23 || minute > 59 || second > 60 {
		return time.Time{}, errors.New("has no such time of day")
	} else if half == "a" {
		hour %= 12
	} else if half == "p" {
		hour = hour%12 + 12
	}
	name := strings.ToUpper(m[7])
	isUTC := name == "Z" || name == "UTC" || name == "GMT" || name == "UT"
	if m[8] != "" {
		offset := atoi(m[8][1:])*3600 + atoi(m[9])*60
		if offset > 18*3600 || atoi(m[9]) > 59 {
			return time.Time{}, errors.New("has no such offset from UTC")
		} else if m[8][0] == '-' {
			offset = -offset
		}
		zone = time.FixedZone("", offset)
	} else if isUTC {
		zone = time.UTC
	}
	t := time.Date(year, time.Month(month), day, hour, minute, second, nanos, zone)
	if name == "" || isUTC || m[8] != "" {
		return t, nil
	}
	// An hour comes twice when clocks go back, and the abbreviation says which is meant.
	for _, near := range []time.Time{t, t.Add(time.Hour), t.Add(-time.Hour)} {
		if actual, _ := near.Zone(); actual == name && near.Hour() == hour {
			return near, nil
		}
	}
	return time.Time{}, fmt.Errorf("has the abbreviation %s, which zones share; name its zone, as in --zone America/Chicago", name)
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
			if t, err := time.ParseInLocation(layout[:n], text, zone); err == nil && (n != 12 || format == "ymd") {
				return t, nil
			} else if err == nil {
				return time.Time{}, errors.New("may be a date or milliseconds; give --time-format ymd or unix-ms")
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
	if format == "excel" { // days on the wall clock, from the end of 1899
		t = t.UTC().AddDate(0, 0, -25569).Round(time.Millisecond)
		t = time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), zone)
	}
	return t, nil
}

var (
	months   = strings.Fields("january february march april may june july august september october november december")
	weekdays = strings.Fields("monday tuesday wednesday thursday friday saturday sunday")
	suffixes = []string{"", "st", "nd", "rd", "th"}
)

func parseDate(text, format string) (year, month, day int, err error) {
	var parts []string
	named := -1 // which part was a month's name
	for word := range strings.FieldsFuncSeq(strings.ToLower(text), func(r rune) bool { return strings.ContainsRune(" ,./-年月日", r) }) {
		abbreviates := func(name string) bool { return len(word) >= 3 && strings.HasPrefix(name, word) }
		suffix := strings.TrimLeft(word, "0123456789")
		if digits := word[:len(word)-len(suffix)]; digits != "" && len(digits) <= 4 && slices.Contains(suffixes, suffix) {
			parts = append(parts, digits)
		} else if i := slices.IndexFunc(months, abbreviates); i >= 0 && named < 0 {
			named, parts = len(parts), append(parts, strconv.Itoa(i+1))
		} else if word != "at" && word != "of" && !slices.ContainsFunc(weekdays, abbreviates) {
			return 0, 0, 0, errNotTime
		}
	}
	if len(parts) != 3 || named == 2 {
		return 0, 0, 0, errNotTime
	}
	a, b, c := atoi(parts[0]), atoi(parts[1]), atoi(parts[2])
	dotted := strings.Count(text, ".") >= 2 && !strings.ContainsFunc(text, unicode.IsLetter)
	order := format
	switch fullYear := len(parts[2]) == 4; {
	case len(parts[0]) == 4:
		order = "ymd"
	case named == 0:
		order = "mdy"
	case named == 1 && (fullYear || format != "ymd"):
		order = "dmy"
	case format == "dmy" || format == "mdy" || format == "ymd":
	case !fullYear:
		return 0, 0, 0, errors.New("has a short year, so its order is unclear; give --time-format dmy, mdy or ymd")
	case a > 12 || a == b || dotted && b <= 12:
		order = "dmy"
	case b > 12:
		order = "mdy"
	default:
		return 0, 0, 0, errors.New("may have the day or the month first; give --time-format dmy or mdy")
	}
	digits := len(parts[2])
	switch year, month, day = c, b, a; order {
	case "mdy":
		month, day = a, b
	case "ymd":
		year, day, digits = a, c, len(parts[0])
	}
	if digits == 2 {
		year = 1969 + (year+31)%100 // as POSIX has it
	} else if digits != 4 {
		return 0, 0, 0, errNotTime
	}
	if _, m, d := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC).Date(); int(m) != month || d != day {
		return 0, 0, 0, fmt.Errorf("is no date in the order %s", order)
	}
	return year, month, day, nil
}
