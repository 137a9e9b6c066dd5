package consumergroup

import (
	"cmp"
	"slices"
)

// The assignors that a member can ask for.
const (
	Uniform = "uniform"
	Range   = "range"
)

// An assignor gives each partition of topics, which are in order, to the Target of one member
// that subscribes to it. It leaves each Target in order.
var assignors = map[string]func(members []*Member, topics []Topic){Uniform: assignUniformly, Range: assignRanges}

// Assignor returns the assignor that most members ask for.
func (g *Group) Assignor() string {
	votes := map[string]int{}
	for _, m := range g.members {
		votes[m.Assignor]++
	}
	if votes[Range] > votes[Uniform] {
		return Range
	}
	return Uniform
}

func subscribers(members []*Member, t Topic) []*Member {
	return slices.DeleteFunc(slices.Clone(members), func(m *Member) bool { return !m.topics[t.ID] })
}

// assignRanges cuts each topic into a run of partitions for each subscriber. Topics with the same
// subscribers and number of partitions are cut alike, so that they can be joined.
func assignRanges(members []*Member, topics []Topic) {
	// A static member keeps its place when it comes back with another id.
	place := func(m *Member) string { return *cmp.Or(m.Instance, &m.ID) }
	members = slices.Clone(members)
	slices.SortStableFunc(members, func(a, b *Member) int { return cmp.Compare(place(a), place(b)) })
	for _, m := range members {
		m.Target = nil
	}
	for _, t := range topics {
		takers := subscribers(members, t)
		next := int32(0)
		for i, m := range takers {
			left := int32(len(takers) - i)
			share := (t.Partitions - next + left - 1) / left
			for range share {
				m.Target = append(m.Target, Partition{t.ID, next})
				next++
			}
		}
	}
}

func byLoad(a, b *Member) int { return len(a.Target) - len(b.Target) }

// assignUniformly leaves partitions where they are, as far as an even load allows. In the end
// no member could take a partition from one that has two more than itself.
func assignUniformly(members []*Member, topics []Topic) {
	placed := map[Partition]bool{}
	for _, m := range members {
		m.Target = slices.DeleteFunc(m.Target, func(p Partition) bool { return !m.topics[p.Topic] })
		for _, p := range m.Target {
			placed[p] = true
		}
	}
	for _, t := range topics {
		takers := subscribers(members, t)
		for i := range t.Partitions {
			if p := (Partition{t.ID, i}); !placed[p] {
				m := slices.MinFunc(takers, byLoad)
				m.Target = append(m.Target, p)
			}
		}
	}
	for moved := true; moved; {
		moved = level(members)
	}
	for _, m := range members {
		slices.SortFunc(m.Target, comparePartitions)
	}
}

// level moves partitions from the busiest members, and reports whether it moved any.
func level(members []*Member) (moved bool) {
	givers := slices.Clone(members)
	for len(givers) > 0 {
		giver := slices.MaxFunc(givers, byLoad)
		if byLoad(giver, slices.MinFunc(members, byLoad)) < 2 {
			break
		}
		if giveOne(giver, members) {
			moved = true
		} else {
			givers = slices.DeleteFunc(givers, func(m *Member) bool { return m == giver })
		}
	}
	return moved
}

// giveOne moves a partition to the least busy member that can take one and has at least two fewer.
func giveOne(giver *Member, members []*Member) bool {
	var taker *Member
	var at int
	for _, m := range members {
		if byLoad(giver, m) < 2 || taker != nil && byLoad(m, taker) >= 0 {
			continue
		}
		for i, p := range slices.Backward(giver.Target) { // The last may be new to the giver too.
			if m.topics[p.Topic] {
				taker = m
				at = i
				break
			}
		}
	}
	if taker == nil {
		return false
	}
	taker.Target = append(taker.Target, giver.Target[at])
	giver.Target = slices.Delete(giver.Target, at, at+1)
	return true
}
