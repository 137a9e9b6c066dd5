package layout

import (
	"math"
	"testing"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/expect"
)

func TestTheStoreIsToldThePartOfAKey(t *testing.T) {
	for _, id := range []uint64{0, 127, 128, math.MaxUint64} {
		part := append(StorePrefix(id, id), PartLeft)
		key := append(part, "key"...)
		for size := range len(key) + 1 {
			want := string(part)
			if size < len(part) {
				want = ""
			}
			expect.Equal(t, string(keyspace.StatePart(key[:size])), want)
		}
	}
	expect.Equal(t, string(keyspace.StatePart(keyspace.Batches.Partition(1, 2))), "")
}
