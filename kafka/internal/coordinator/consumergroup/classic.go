package consumergroup

import (
	"slices"
	"time"
)

// While a group changes protocol, it has classic members too. They have targets and hold partitions
// as the others do, but move only in a rebalance of their own, and their timeouts are not kept here.
// The Heartbeat of such a member has its id, subscription and owned partitions, and no epoch.

// HasConsumers reports whether any member speaks the consumer protocol.
func (g *Group) HasConsumers() bool {
	return slices.ContainsFunc(g.members, func(m *Member) bool { return !m.Classic })
}

// Adopt adds a classic member that is already reading. It holds those of its Owned that nobody else does.
func (g *Group) Adopt(topics *Topics, h Heartbeat) {
	g.setTopics(topics)
	m := g.classic(h)
	for _, p := range h.Owned {
		if g.holders[p] == nil {
			g.hold(m, p)
		}
	}
	m.Target = m.Held()
}

// classic returns a classic member, which it adds if need be.
func (g *Group) classic(h Heartbeat) *Member {
	m := g.byID[h.Member]
	if m == nil {
		m = g.add()
		g.reset(m, h)
		m.Classic = true
	}
	g.subscribe(m, h)
	return m
}

// NeedsRebalance reports whether a classic member has a partition to give up, or one to take.
func (g *Group) NeedsRebalance() bool {
	isFree := func(p Partition) bool { return g.holders[p] == nil }
	return slices.ContainsFunc(g.members, func(m *Member) bool {
		return m.Classic && (!m.revokeBy.IsZero() || g.reached(m) < len(m.held) || slices.ContainsFunc(m.Target, isFree))
	})
}

// Rebalance takes what all classic members have joined with, and returns the partitions that each may use.
func (g *Group) Rebalance(now time.Time, topics *Topics, joined []Heartbeat) (assigned [][]Partition) {
	g.setTopics(topics)
	for _, h := range joined {
		g.classic(h)
	}
	g.retarget()
	for range 2 { // One may take what a later one has given up.
		for _, h := range joined {
			g.reconcile(now, g.byID[h.Member], append([]Partition{}, h.Owned...))
		}
	}
	for _, h := range joined {
		assigned = append(assigned, g.byID[h.Member].assigned())
	}
	return assigned
}
