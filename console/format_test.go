package console

import (
	"math"
	"testing"
)

func TestFormats(t *testing.T) {
	for _, c := range [][2]string{
		{count(999), "999"}, {count(-100_000), "-100,000"}, {count(math.MaxInt64), "9,223,372,036,854,775,807"},
		{size(1023), "1023 B"}, {size(1<<20 - 1), "1.0 MiB"}, {size(math.MaxInt64), "8.0 EiB"},
		{brief(0.004), "0"}, {brief(12.34), "12.3"}, {brief(999.7), "1k"}, {brief(26_800), "26.8k"},
		{span(-1), "forever"}, {span(1500), "1.5s"},
		{spans("windows of 604800000 ms every 60000 ms, grace 0 ms"), "windows of 7 days every 1 min, grace none"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
