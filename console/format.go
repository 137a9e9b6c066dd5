package console

import (
	"fmt"
	"html/template"
	"math"
	"strconv"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/render"
)

// functions are what the templates can call.
var functions = template.FuncMap{
	"count":      formatCount,
	"size":       render.Size,
	"rate":       formatRate,
	"time":       formatTime,
	"limit":      formatLimit,
	"age":        formatAge,
	"windows":    formatWindows,
	"link":       link,
	"recordLink": recordLink,
	"safe":       render.Safe,
	"preview":    preview,
	"fullText":   fullText,
}

// formatCount writes a number in full, with commas.
func formatCount(n int64) string { return message.NewPrinter(language.English).Sprint(n) }

// formatAge writes milliseconds to the second.
func formatAge(millis int64) string {
	return (time.Duration(millis) * time.Millisecond).Truncate(time.Second).String()
}

// abbreviate writes a number in a few characters.
func abbreviate(n float64) string {
	unit := 0
	for ; math.Abs(n) >= 999.5 && unit < 6; n /= 1000 {
		unit++
	}
	if math.Abs(n) < 1 {
		n = math.Round(n*100) / 100
	}
	return strconv.FormatFloat(n, 'g', 3, 64) + []string{"", "k", "M", "G", "T", "P", "E"}[unit]
}

func formatRate(perSecond *float64) string {
	if perSecond == nil {
		return "–"
	}
	return abbreviate(*perSecond) + "/s"
}

func formatTime(millis int64) string { return clock.Time(millis).Format("2006-01-02 15:04:05.000") }

// formatLimit writes a setting that is a time, or negative for no limit.
func formatLimit(millis int64) string {
	const day = 24 * time.Hour
	switch d := time.Duration(millis) * time.Millisecond; {
	case d < 0:
		return "forever"
	case d == 0:
		return "none"
	case d > day && d%day == 0:
		return fmt.Sprintf("%d days", d/day)
	case d%time.Hour == 0:
		return fmt.Sprintf("%d h", d/time.Hour)
	case d%time.Minute == 0:
		return fmt.Sprintf("%d min", d/time.Minute)
	default:
		return d.String()
	}
}

// formatWindows describes a store's windows, grace and retention.
func formatWindows(s admin.Store) string { return s.Settings.DescribeTimes(formatLimit) }
