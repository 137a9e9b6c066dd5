package main

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/streambed/streambed/internal/ground/timetext"
)

const day = 24 * time.Hour

func parsePositive(text string) (int, error) {
	if n, err := strconv.Atoi(text); err == nil && n > 0 {
		return n, nil
	}
	return 0, errors.New("use a whole number from 1 up")
}

var (
	sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?(?:([kmgt])(i?))?(b?)$`)
	daysPattern = regexp.MustCompile(`^(\d+(?:\.\d+)?)d(\d.*)?$`)
)

// parseSize reads a number of bytes. KB and its like are powers of 1000; K and KiB are powers of 1024.
// The libraries fail TestSizes: go-humanize takes 2k for 2000, and go-units has one base for all units.
func parseSize(text string) (int64, error) {
	if m := sizePattern.FindStringSubmatch(strings.ToLower(text)); m != nil {
		size, err := strconv.ParseFloat(m[1], 64)
		base := 1024.0
		if m[3] == "" && m[4] == "b" {
			base = 1000
		}
		if m[2] != "" {
			size *= math.Pow(base, float64(1+strings.Index("kmgt", m[2])))
		}
		if err == nil && size < 1<<62 {
			return int64(size), nil
		}
	}
	return 0, errors.New("use a size such as 4096, 500MB or 10GiB")
}

// parseDuration reads what time.ParseDuration does, and days before that. It refuses a negative one.
// Prometheus's model.Duration fails TestDurations: it refuses 1.5d, and writes 7d as 1w.
func parseDuration(text string) (time.Duration, error) {
	var days float64
	rest := text
	if m := daysPattern.FindStringSubmatch(text); m != nil {
		days, _ = strconv.ParseFloat(m[1], 64) // too many digits give infinity
		rest = "0" + m[2]
	}
	d, err := time.ParseDuration(rest)
	if err != nil || d < 0 || days*float64(day)+float64(d) >= math.MaxInt64 {
		return 0, errors.New("use a duration such as 90s, 36h or 7d")
	}
	return time.Duration(days*float64(day)) + d, nil
}

// formatDuration returns the shortest text that parseDuration reads back as d.
func formatDuration(d time.Duration) string {
	if d >= day && d%day == 0 {
		return itoa(int64(d/day)) + "d"
	}
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// parseInstant reads a date or time, in UTC unless it names a zone, or a duration before now.
func parseInstant(text string) (time.Time, error) {
	if ago, err := parseDuration(text); err == nil && text != "0" {
		return time.Now().Add(-ago), nil
	}
	if _, err := strconv.ParseFloat(text, 64); err != nil { // a bare number could be an offset, or lack its unit
		if t, err := timetext.Parse(text); err == nil {
			return t, nil
		}
	}
	return time.Time{}, errors.New("use a time such as 2024-05-01 or 2024-05-01T09:30:00Z, or how long ago, such as 15m or 7d")
}
