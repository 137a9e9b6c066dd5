package compact_test

import (
	"math"
	"testing"
	"time"

	"github.com/streambed/streambed/compact"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/log"
)

func TestAges(t *testing.T) {
	const never, hour = time.Duration(-1), time.Hour
	type ages struct{ expires, compactable, deletion, tombstone time.Duration }
	age := func(at time.Time, ok bool) time.Duration {
		if !ok {
			return never
		}
		return at.Sub(noon)
	}
	agesOf := func(p compact.Policy) ages {
		return ages{age(p.ExpiresAt(noon)), age(p.CompactableAt(noon)), age(p.DeletionDueAt(noon)), age(p.TombstoneExpiresAt(noon))}
	}
	expect.Equal(t, agesOf(compact.Policy{}), ages{never, never, never, never})
	for config, want := range map[log.Config]ages{
		{}: {never, never, never, never},
		{RetainFor: hour, MinCompactionLag: hour}:         {hour, never, never, never},
		{Compact: true, RetainFor: log.Forever}:           {never, 0, 12 * hour, 24 * hour},
		{Compact: true, MinCompactionLag: 13 * hour}:      {never, 13 * hour, 13 * hour, 24 * hour},
		{Compact: true, MinCompactionLag: 30 * hour}:      {never, 30 * hour, 30 * hour, 30 * hour},
		{Compact: true, RetainTombstonesFor: 1}:           {never, 0, 0, 1},
		{Compact: true, RetainTombstonesFor: log.Forever}: {never, 0, never, never},
	} {
		if got := agesOf(compact.NewPolicy(config)); got != want {
			t.Errorf("%+v: got %v, want %v", config, got, want)
		}
	}
}

func TestATopicWithoutALimitHasNoExcess(t *testing.T) {
	expect.Equal(t, compact.Policy{}.ExcessBytes(math.MaxInt64), 0)
	expect.Equal(t, compact.NewPolicy(log.Config{}).ExcessBytes(math.MaxInt64), 0)
}

func TestMinDirtyRecords(t *testing.T) {
	const never = 0
	for _, c := range []struct {
		ratio       float64
		clean, want int64
	}{
		{0, 100, 100},
		{0.75, 100, 300},
		{0.25, 100, 34},
		{0.001, 100, 1},
		{1, 0, 1},
		{1, 100, never},
		{0.9, math.MaxInt64, never},
		{2, 100, never},
		{math.NaN(), 100, never},
	} {
		got, ok := compact.NewPolicy(log.Config{Compact: true, MinDirtyRatio: c.ratio}).MinDirtyRecords(c.clean)
		if got != c.want || ok != (c.want != never) {
			t.Errorf("%+v: got %d, %t", c, got, ok)
		}
	}
	_, ok := compact.NewPolicy(log.Config{}).MinDirtyRecords(0)
	expect.Equal(t, ok, false)
}
