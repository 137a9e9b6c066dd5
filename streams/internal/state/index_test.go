package state

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestAnIndexIsASet(t *testing.T) {
	// Few digests, all near the last slot, make long rows that wrap round.
	digest := func(item int) Digest { return ^Digest(item % 7) }
	var index Index[int]
	want, random := map[int]bool{}, rand.New(rand.NewPCG(1, 2))
	for step := range 20_000 {
		item := random.IntN(1 + step/200)
		if _, has := index.Find(digest(item), func(other int) bool { return other == item }); has != want[item] {
			t.Fatalf("step %d: finding %d gave %v", step, item, has)
		}
		switch {
		case step%5000 == 0:
			index.Clear()
			clear(want)
		case want[item]:
			index.Remove(digest(item), item)
			delete(want, item)
		default:
			index.Add(digest(item), item)
			want[item] = true
		}
	}
	if got := slices.Sorted(index.Sweep()); !slices.Equal(got, slices.Sorted(maps.Keys(want))) {
		t.Errorf("a sweep gave %v", got)
	}
}
