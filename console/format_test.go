package console

import (
	"math"
	"testing"

	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/internal/engine/apps/layout"
)

func TestFormats(t *testing.T) {
	weekly := admin.Store{Settings: layout.Settings{
		Kind: layout.KindCount, Window: layout.HoppingWindows, SizeMillis: 604_800_000, AdvanceMillis: 60_000, RetentionMillis: layout.Forever,
	}}
	for _, c := range [][2]string{
		{formatCount(999), "999"}, {formatCount(-100_000), "-100,000"}, {formatCount(math.MaxInt64), "9,223,372,036,854,775,807"},
		{abbreviate(0.004), "0"}, {abbreviate(12.34), "12.3"}, {abbreviate(999.7), "1k"}, {abbreviate(26_800), "26.8k"},
		{formatLimit(-1), "forever"}, {formatLimit(1500), "1.5s"},
		{formatWindows(weekly), "windows of 7 days every 1 min, grace none"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
