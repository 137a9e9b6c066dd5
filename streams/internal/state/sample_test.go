package state

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
)

func sampleOf(t *testing.T, keys []string, limit int) []string {
	db := openStore(t)
	s := newStore(t, db, 1<<20)
	part := s.Sorted(testPart)
	for _, key := range keys {
		part.Put([]byte(key), nil)
	}
	commit(t, db, s)
	seen := map[string]bool{}
	expect.OK(t, s.In(db, testPart).Sample(limit, func(e Entry) bool {
		expect.Equal(t, seen[string(e.Key)], false, "seen before")
		seen[string(e.Key)] = true
		return true
	}))
	return slices.Sorted(maps.Keys(seen))
}

func TestASampleOfFewKeysHasThemAll(t *testing.T) {
	keys := []string{"", "\x00", "\x00\x00", "a", "a\x00", "ab", "b", "\xff", "\xff\xff"}
	for count := 1; count <= len(keys); count++ {
		expect.Equal(t, sampleOf(t, keys[:count], count), keys[:count])
	}
	expect.Equal(t, len(sampleOf(t, nil, 5)), 0)
}

func TestASampleFindsARareBeginning(t *testing.T) {
	keys := []string{"disputed 1"}
	for i := range 2000 {
		keys = append(keys, fmt.Sprint("cancelled ", i), fmt.Sprint("shipped ", i))
	}
	sample := sampleOf(t, keys, 16)
	expect.Equal(t, len(sample), 16)
	expect.Equal(t, slices.Contains(sample, "disputed 1"), true)
}
