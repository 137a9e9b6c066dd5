package timetext

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/streambed/streambed/internal/ground/render"
)

var (
	months   = strings.Fields("january february march april may june july august september october november december")
	weekdays = strings.Fields("monday tuesday wednesday thursday friday saturday sunday")
	suffixes = []string{"", "st", "nd", "rd", "th"}
)

func (p *Parser) parseDate(text string) (year, month, day int, err error) {
	var parts []string
	named := -1 // which part was a month's name
	for word := range strings.FieldsFuncSeq(strings.ToLower(text), func(r rune) bool { return strings.ContainsRune(" ,./-年月日", r) }) {
		abbreviates := func(name string) bool { return len(word) >= 3 && strings.HasPrefix(name, word) }
		suffix := strings.TrimLeft(word, "0123456789")
		if digits := word[:len(word)-len(suffix)]; digits != "" && len(digits) <= 4 && slices.Contains(suffixes, suffix) {
			parts = append(parts, digits)
		} else if i := slices.IndexFunc(months, abbreviates); i >= 0 && named < 0 {
			named = len(parts)
			parts = append(parts, strconv.Itoa(i+1))
		} else if word != "at" && word != "of" && !slices.ContainsFunc(weekdays, abbreviates) {
			return 0, 0, 0, errNotTime
		}
	}
	if len(parts) != 3 || named == 2 {
		return 0, 0, 0, errNotTime
	}
	a := atoi(parts[0])
	b := atoi(parts[1])
	c := atoi(parts[2])
	order := p.Format
	switch fullYear := len(parts[2]) == 4; {
	case len(parts[0]) == 4:
		order = "ymd"
	case named == 0:
		order = "mdy"
	case named == 1 && (fullYear || order != "ymd"):
		order = "dmy"
	case order == "dmy" || order == "mdy" || order == "ymd":
	case !fullYear:
		return 0, 0, 0, &unclearError{"has a short year, so its order is unclear", "give --time-format dmy, mdy or ymd"}
	default:
		order, err = p.orderOf(strings.TrimSpace(text), a, b)
		if err != nil {
			return 0, 0, 0, err
		}
	}
	digits := len(parts[2])
	year = c
	month = b
	day = a
	switch order {
	case "mdy":
		month = a
		day = b
	case "ymd":
		year = a
		day = c
		digits = len(parts[0])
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

// An Order is the order of the day and the month in all of an input's dates.
type Order struct {
	name    string // "dmy" or "mdy", or empty while it is unknown
	shownBy string // the date that settled it
}

// Known reports whether a date has settled the order.
func (o Order) Known() bool { return o.name != "" }

// Order returns the order that the dates so far have shown.
func (p *Parser) Order() Order { return p.order }

var (
	firstPart       = map[string]string{"dmy": "day", "mdy": "month"}
	errUnclearOrder = &unclearError{"may have the day or the month first", "give --time-format dmy or mdy"}
)

// orderOf returns the order of a date that begins with the numbers a and b, and ends in its year.
func (p *Parser) orderOf(date string, a, b int) (string, error) {
	hasDots := strings.Count(date, ".") >= 2 && !strings.ContainsFunc(date, unicode.IsLetter)
	switch {
	case a == b, a > 12 && b > 12:
		return "dmy", nil
	case a > 12:
		return p.requireOrder(Order{"dmy", date})
	case b > 12:
		return p.requireOrder(Order{"mdy", date})
	case !hasDots:
		return "", errUnclearOrder
	case p.order.Known():
		return p.order.name, nil
	case p.Searching:
		return "dmy", nil
	case p.LookAhead == nil:
		return "", errUnclearOrder
	}
	// With dots the day is first by custom, unless a later date shows otherwise.
	later, err := p.LookAhead()
	switch {
	case errors.Is(err, context.Canceled):
		return "", err
	case later.Known():
		return p.requireOrder(later)
	case err != nil:
		return "", errUnclearOrder
	}
	return p.requireOrder(Order{"dmy", date})
}

// requireOrder makes shown the order of the input, unless that has the other one.
func (p *Parser) requireOrder(shown Order) (string, error) {
	if !p.order.Known() {
		p.order = shown
	}
	if p.order.name != shown.name {
		return "", fmt.Errorf("has the %s first, but %s has the %s first; write all dates in one order",
			firstPart[shown.name], render.Excerpt(p.order.shownBy), firstPart[p.order.name])
	}
	return shown.name, nil
}
