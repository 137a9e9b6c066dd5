package main

import (
	"testing"
	"time"
)

func TestSizes(t *testing.T) {
	for text, want := range map[string]int64{"0": 0, "12b": 12, "2k": 2048, "1.5 MiB": 3 << 19, "500MB": 500e6, "1TiB": 1 << 40} {
		if got, err := parseSize(text); got != want || err != nil {
			t.Errorf("parseSize(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "-1", "1x", "MiB", "99999999999T"} {
		if got, err := parseSize(text); err == nil {
			t.Errorf("parseSize(%q) = %d, want an error", text, got)
		}
	}
}

func TestDurations(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0s": 0, "1m30s": 90 * time.Second, "10m": 10 * time.Minute, "36h": 36 * time.Hour, "7d": 7 * day,
	} {
		if got, err := parseDuration(text); got != want || err != nil || formatDuration(want) != text {
			t.Errorf("%q is read as %v, %v, and written as %q", text, got, err, formatDuration(want))
		}
	}
	for _, text := range []string{"1d12h", "1.5d"} {
		if got, err := parseDuration(text); got != 36*time.Hour || err != nil {
			t.Errorf("%s is read as %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "7", "-1h", "1d5", "d", "999999999d"} {
		if got, err := parseDuration(text); err == nil {
			t.Errorf("parseDuration(%q) = %v, want an error", text, got)
		}
	}
}
