package group

import (
	"cmp"
	"container/heap"
	"slices"
)

// An assignor shares partitions among subscribers. It is told of each change, and
// then rebalances at a cost that follows the partitions that move, not the size of
// the group. It knows nothing of leases, locks or time.
//
// The result is balanced: no subscriber has two partitions more than another that
// could take one of them. It is sticky: a partition leaves its owner only to reach
// that balance, or because the owner has gone.
type assignor struct {
	unsettled []*pool // may have free partitions, or be out of balance
}

// A subscriber is a member that takes whatever partitions it is given.
type subscriber struct {
	id     int // the lower one wins a tie
	load   int // its partitions, in all topics
	shares []*share
}

// A pool is the partitions of one topic.
type pool struct {
	id        int
	owners    []*share // by partition; nil where it is free or withheld
	free      []int
	lightest  shareHeap
	heaviest  shareHeap
	unsettled bool // it is in assignor.unsettled
}

// A share is what one subscriber has of one pool.
type share struct {
	subscriber *subscriber
	pool       *pool
	partitions []int // in order

	lightestAt, heaviestAt int // its indexes in the pool's heaps
}

// A move says that a partition has been given to a subscriber.
type move struct {
	pool      *pool
	partition int
}

func newPool(id int) *pool {
	return &pool{
		id:       id,
		lightest: shareHeap{compare: lighterFirst, index: func(s *share) *int { return &s.lightestAt }},
		heaviest: shareHeap{compare: heavierFirst, index: func(s *share) *int { return &s.heaviestAt }},
	}
}

func lighterFirst(a, b *share) int {
	return cmp.Or(a.subscriber.load-b.subscriber.load, a.subscriber.id-b.subscriber.id)
}

// heavierFirst puts last the shares that have nothing to give.
func heavierFirst(a, b *share) int {
	return cmp.Or(
		min(len(b.partitions), 1)-min(len(a.partitions), 1),
		b.subscriber.load-a.subscriber.load,
		len(b.partitions)-len(a.partitions),
		a.subscriber.id-b.subscriber.id)
}

// grow gives p that many partitions. The new ones are free.
func (a *assignor) grow(p *pool, partitions int) {
	for len(p.owners) < partitions {
		p.owners = append(p.owners, nil)
		a.release(p, len(p.owners)-1)
	}
}

// subscribe lets s take partitions of p.
func (a *assignor) subscribe(s *subscriber, p *pool) *share {
	added := &share{subscriber: s, pool: p}
	s.shares = append(s.shares, added)
	heap.Push(&p.lightest, added)
	heap.Push(&p.heaviest, added)
	a.unsettle(p)
	return added
}

// unsubscribe takes s out of all its pools, and frees its partitions.
func (a *assignor) unsubscribe(s *subscriber) {
	for _, gone := range s.shares {
		heap.Remove(&gone.pool.lightest, gone.lightestAt)
		heap.Remove(&gone.pool.heaviest, gone.heaviestAt)
		for _, partition := range gone.partitions {
			a.release(gone.pool, partition)
		}
	}
	s.shares = nil
	s.load = 0
}

// withhold keeps a partition from all subscribers until it is released.
func (a *assignor) withhold(p *pool, partition int) {
	if owner := p.owners[partition]; owner != nil {
		a.take(owner, partition)
	} else {
		p.free = slices.DeleteFunc(p.free, func(free int) bool { return free == partition })
	}
}

func (a *assignor) release(p *pool, partition int) {
	p.owners[partition] = nil
	p.free = append(p.free, partition)
	a.unsettle(p)
}

// rebalance hands out the free partitions and restores the balance.
func (a *assignor) rebalance() (moves []move) {
	// The pools with the least choice go first, so that fewer must move afterwards.
	byChoice := slices.SortedFunc(slices.Values(a.unsettled), func(p, q *pool) int {
		return cmp.Or(p.lightest.Len()-q.lightest.Len(), p.id-q.id)
	})
	for _, p := range byChoice {
		if p.lightest.Len() == 0 {
			continue
		}
		slices.Sort(p.free)
		for _, partition := range p.free {
			a.give(p.lightest.top(), partition)
			moves = append(moves, move{p, partition})
		}
		p.free = nil
	}
	for p := a.mostUneven(); p != nil; p = a.mostUneven() {
		from := p.heaviest.top()
		to := p.lightest.top()
		partition := from.partitions[len(from.partitions)-1]
		a.take(from, partition)
		a.give(to, partition)
		moves = append(moves, move{p, partition})
	}
	return moves
}

// mostUneven returns the pool in which a move does most for the balance, or nil if
// none does. Among equals it takes the one whose own partitions are worst spread.
func (a *assignor) mostUneven() (worst *pool) {
	a.unsettled = slices.DeleteFunc(a.unsettled, func(p *pool) bool {
		loads, _ := p.gaps()
		p.unsettled = loads >= 2
		return !p.unsettled
	})
	if len(a.unsettled) == 0 {
		return nil
	}
	return slices.MaxFunc(a.unsettled, func(p, q *pool) int {
		pLoads, pShares := p.gaps()
		qLoads, qShares := q.gaps()
		return cmp.Or(pLoads-qLoads, pShares-qShares, q.id-p.id)
	})
}

// gaps returns by how much the heaviest owner exceeds the lightest subscriber, in all
// topics and in this one.
func (p *pool) gaps() (loads, shares int) {
	if p.heaviest.Len() == 0 || len(p.heaviest.top().partitions) == 0 {
		return 0, 0
	}
	from := p.heaviest.top()
	to := p.lightest.top()
	return from.subscriber.load - to.subscriber.load, len(from.partitions) - len(to.partitions)
}

func (a *assignor) give(to *share, partition int) {
	i, _ := slices.BinarySearch(to.partitions, partition)
	to.partitions = slices.Insert(to.partitions, i, partition)
	to.pool.owners[partition] = to
	a.addLoad(to.subscriber, 1)
}

func (a *assignor) take(from *share, partition int) {
	i, _ := slices.BinarySearch(from.partitions, partition)
	from.partitions = slices.Delete(from.partitions, i, i+1)
	from.pool.owners[partition] = nil
	a.addLoad(from.subscriber, -1)
}

func (a *assignor) addLoad(s *subscriber, n int) {
	s.load += n
	for _, changed := range s.shares {
		heap.Fix(&changed.pool.lightest, changed.lightestAt)
		heap.Fix(&changed.pool.heaviest, changed.heaviestAt)
		a.unsettle(changed.pool)
	}
}

func (a *assignor) unsettle(p *pool) {
	if !p.unsettled {
		p.unsettled = true
		a.unsettled = append(a.unsettled, p)
	}
}

// A shareHeap is a heap.Interface whose shares know their places in it.
type shareHeap struct {
	shares  []*share
	compare func(a, b *share) int
	index   func(*share) *int
}

func (h *shareHeap) top() *share        { return h.shares[0] }
func (h *shareHeap) Len() int           { return len(h.shares) }
func (h *shareHeap) Less(i, j int) bool { return h.compare(h.shares[i], h.shares[j]) < 0 }

func (h *shareHeap) Swap(i, j int) {
	h.shares[i], h.shares[j] = h.shares[j], h.shares[i]
	*h.index(h.shares[i]) = i
	*h.index(h.shares[j]) = j
}

func (h *shareHeap) Push(s any) {
	*h.index(s.(*share)) = len(h.shares)
	h.shares = append(h.shares, s.(*share))
}

func (h *shareHeap) Pop() any {
	last := len(h.shares) - 1
	s := h.shares[last]
	h.shares = slices.Delete(h.shares, last, last+1)
	return s
}
