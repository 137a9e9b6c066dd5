package state

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
)

func TestFamiliesAgainstAMap(t *testing.T) {
	runTrials(t, func(r *trial) func() {
		families := r.store.Families(testPart, 1)
		return func() {
			family := r.IntN(4) // the last is at times too large to be remembered
			prefix := string(rune('a' + family))
			key, value := prefix+string(rune(r.IntN(1+8*family))), r.value()
			switch r.IntN(6) {
			case 0:
				families.Delete([]byte(key))
				delete(r.model, key)
			case 1, 2:
				families.Put([]byte(key), []byte(value))
				r.model[key] = value
			}
			r.checkFamily(families, prefix, 1+r.IntN(40))
		}
	})
}

func (r *trial) checkFamily(families *Families, prefix string, limit int) {
	var got, want []string
	families.WalkFamily([]byte(prefix), func(key, value []byte) bool {
		got = append(got, string(key)+"="+string(value))
		return len(got) < limit
	})
	for _, key := range slices.Sorted(maps.Keys(r.model)) {
		if strings.HasPrefix(key, prefix) && len(want) < limit {
			want = append(want, key+"="+r.model[key])
		}
	}
	expect.Equal(r, got, want, "family")
	size := families.bytes
	for prefix, entries := range families.known {
		size += sizeOfFamily([]byte(prefix), entries)
	}
	expect.Equal(r, families.set.cachedBytes, size, "cached bytes")
}
