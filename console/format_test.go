package console

import (
	"math"
	"testing"
)

func TestFormats(t *testing.T) {
	for _, c := range [][2]string{
		{formatCount(999), "999"}, {formatCount(-100_000), "-100,000"}, {formatCount(math.MaxInt64), "9,223,372,036,854,775,807"},
		{abbreviate(0.004), "0"}, {abbreviate(12.34), "12.3"}, {abbreviate(999.7), "1k"}, {abbreviate(26_800), "26.8k"},
		{formatLimit(-1), "forever"}, {formatLimit(1500), "1.5s"},
		{formatWindows("windows of 604800000 ms every 60000 ms, grace 0 ms"), "windows of 7 days every 1 min, grace none"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
