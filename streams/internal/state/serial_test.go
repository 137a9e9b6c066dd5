package state

import "testing"

func TestSerialsAreDistinctAndBounded(t *testing.T) {
	for _, shards := range []int{1, 3, 1024} {
		seen, last := map[Serial]bool{}, maxSerial/shards-1
		for shard := range shards {
			for _, nth := range []int{0, 1, 2, last} {
				s := serialOf(nth, shard, shards)
				if s < 1 || s > maxSerial || seen[s] {
					t.Fatalf("row %d of shard %d of %d has serial %d", nth, shard, shards, s)
				}
				seen[s] = true
			}
			if c := (Cell[int]{serial: serialOf(last+1, shard, shards)}); c.Serial() != 0 || !c.dirty() {
				t.Fatalf("a row beyond the last serial of %d shards has %d", shards, c.serial)
			}
		}
	}
}
