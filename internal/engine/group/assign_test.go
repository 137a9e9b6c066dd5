package group

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func loads(members int, owners []int) []int {
	load := make([]int, members)
	for _, m := range owners {
		if m != nobody {
			load[m]++
		}
	}
	return load
}

func randomGroup(r *rand.Rand, alike bool) (members int, subscribers [][]int, shares []owned) {
	members = 1 + r.IntN(7)
	subscribers = make([][]int, 1+r.IntN(4))
	for topic := range subscribers {
		for m := range members {
			if alike || r.IntN(2) == 0 {
				subscribers[topic] = append(subscribers[topic], m)
			}
		}
		for range r.IntN(12) {
			shares = append(shares, owned{topic, r.IntN(1+r.IntN(members+1)) - 1})
		}
	}
	return members, subscribers, shares
}

func TestAssignmentIsCompleteBalancedAndStable(t *testing.T) {
	for seed := range uint64(2000) {
		members, subscribers, shares := randomGroup(rand.New(rand.NewPCG(seed, 0)), false)
		owners := assign(members, subscribers, shares)
		if !slices.Equal(owners, assign(members, subscribers, shares)) {
			t.Fatalf("seed %d: the same input gave two results", seed)
		}
		load := loads(members, owners)
		for i, owner := range owners {
			eligible := subscribers[shares[i].topic]
			if !slices.Contains(eligible, owner) && (owner != nobody || len(eligible) > 0) {
				t.Fatalf("seed %d: share %d went to %d, want one of %v", seed, i, owner, eligible)
			}
			if slices.ContainsFunc(eligible, func(m int) bool { return load[owner] > load[m]+1 }) {
				t.Fatalf("seed %d: share %d of member %d could even out the loads %v", seed, i, owner, load)
			}
			shares[i].owner = owner
		}
		if again := assign(members, subscribers, shares); !slices.Equal(again, owners) {
			t.Fatalf("seed %d: with no change, %v became %v", seed, owners, again)
		}
	}
}

func TestAssignmentMovesTheFewestAmongLikeMembers(t *testing.T) {
	for seed := range uint64(2000) {
		members, subscribers, shares := randomGroup(rand.New(rand.NewPCG(seed, 1)), true)
		var before []int
		moved := 0
		for i, owner := range assign(members, subscribers, shares) {
			before = append(before, shares[i].owner)
			if before[i] != nobody && before[i] != owner {
				moved++
			}
		}
		// The fewest move when those that had most get the larger quotas.
		fewest := 0
		for rank, had := range slices.Sorted(slices.Values(loads(members, before))) {
			fewest += max(0, had-(len(shares)+rank)/members)
		}
		if moved != fewest {
			t.Fatalf("seed %d: %d partitions moved, want %d", seed, moved, fewest)
		}
	}
}

// The comparisons stand for all the work of the heaps, which is what a rebalance does.
func TestJoiningAndLeavingCostNearLinear(t *testing.T) {
	work := func(members int) (comparisons int) {
		var a assignor
		p := newPool(0)
		for _, h := range []*shareHeap{&p.lightest, &p.heaviest} {
			compare := h.compare
			h.compare = func(a, b *share) int {
				comparisons++
				return compare(a, b)
			}
		}
		a.grow(p, members)
		all := make([]subscriber, members)
		for i := range all {
			all[i].id = i
			a.subscribe(&all[i], p)
			if moves := a.rebalance(); len(moves) != members/(i+1) {
				t.Fatalf("%d of %d partitions moved for member %d", len(moves), members, i+1)
			}
		}
		for i := range all {
			a.unsubscribe(&all[i])
			a.rebalance()
		}
		return comparisons
	}
	few := work(200)
	many := work(2000)
	if many > 25*few {
		t.Errorf("200 members took %d comparisons, and 2,000 took %d", few, many)
	}
}
