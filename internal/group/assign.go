package group

import (
	"cmp"
	"slices"
)

// nobody is the owner of a partition that no member has.
const nobody = -1

// A share is a partition to assign. Topics and members are known by index.
type share struct{ topic, owner int }

// assign returns the owner of each share, given each topic's subscribers.
//
// The result is balanced: no member has two partitions more than another that could
// take one of them. It is sticky: a share leaves its owner only to reach that
// balance, or because the owner no longer subscribes.
func assign(members int, subscribers [][]int, shares []share) (owners []int) {
	d := deal{subscribers: subscribers, hands: make([]hand, members), owners: make([]int, len(shares))}
	for m := range d.hands {
		d.hands[m].byTopic = make([][]int, len(subscribers))
	}
	var free []int
	for i, s := range shares {
		switch {
		case len(subscribers[s.topic]) == 0:
			d.owners[i] = nobody
		case slices.Contains(subscribers[s.topic], s.owner):
			d.give(s.owner, s.topic, i)
		default:
			free = append(free, i)
		}
	}
	// Those with the least choice go first, so that fewer must move afterwards.
	slices.SortStableFunc(free, func(a, b int) int {
		return cmp.Compare(len(subscribers[shares[a].topic]), len(subscribers[shares[b].topic]))
	})
	for _, i := range free {
		d.give(d.lightest(shares[i].topic), shares[i].topic, i)
	}
	for d.moveOne() {
	}
	return d.owners
}

// A deal is an assignment in the making.
type deal struct {
	subscribers [][]int
	hands       []hand // by member
	owners      []int  // by share
}

type hand struct {
	byTopic [][]int // shares
	size    int
}

func (d *deal) give(member, topic, share int) {
	h := &d.hands[member]
	h.byTopic[topic] = append(h.byTopic[topic], share)
	h.size++
	d.owners[share] = member
}

func (d *deal) lightest(topic int) (member int) {
	return slices.MinFunc(d.subscribers[topic], func(a, b int) int { return cmp.Compare(d.hands[a].size, d.hands[b].size) })
}

// moveOne makes the move that does most for the balance, if any does. Among equals
// it takes the one that best spreads a topic.
func (d *deal) moveOne() (moved bool) {
	var best struct{ gap, topicGap, topic, from, to int }
	for topic, subscribers := range d.subscribers {
		if len(subscribers) == 0 {
			continue
		}
		to := d.lightest(topic)
		for _, from := range subscribers {
			giver, taker := &d.hands[from], &d.hands[to]
			gap, topicGap := giver.size-taker.size, len(giver.byTopic[topic])-len(taker.byTopic[topic])
			if len(giver.byTopic[topic]) > 0 && cmp.Or(gap-best.gap, topicGap-best.topicGap) > 0 {
				best.gap, best.topicGap, best.topic, best.from, best.to = gap, topicGap, topic, from, to
			}
		}
	}
	if best.gap < 2 {
		return false
	}
	giver := &d.hands[best.from]
	held := giver.byTopic[best.topic]
	giver.byTopic[best.topic] = held[:len(held)-1]
	giver.size--
	d.give(best.to, best.topic, held[len(held)-1])
	return true
}
