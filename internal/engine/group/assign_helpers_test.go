package group

import "slices"

// nobody is the owner of a partition that no member has.
const nobody = -1

// An owned is a partition to assign. Topics and members are known by index.
type owned struct{ topic, owner int }

// assign sets up an assignor as given, and returns the owners after a rebalance.
func assign(members int, subscribers [][]int, partitions []owned) (owners []int) {
	var a assignor
	var pools []*pool
	all := make([]subscriber, members)
	for m := range all {
		all[m].id = m
	}
	for topic, ids := range subscribers {
		p := newPool(topic)
		for _, m := range ids {
			a.subscribe(&all[m], p)
		}
		pools = append(pools, p)
		for _, o := range partitions {
			if o.topic != topic {
				continue
			}
			partition := len(p.owners)
			a.grow(p, partition+1)
			if slices.Contains(ids, o.owner) {
				a.withhold(p, partition)
				shares := all[o.owner].shares
				a.give(shares[len(shares)-1], partition)
			}
		}
	}
	a.rebalance()
	for _, p := range pools {
		for _, share := range p.owners {
			if share == nil {
				owners = append(owners, nobody)
			} else {
				owners = append(owners, share.subscriber.id)
			}
		}
	}
	return owners
}
