package op

import (
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
)

// A side says which of two inputs an event came from, and where in it.
type side struct {
	right bool
	index int32
}

// A pair is the two inputs of a join, in their one order.
type pair[KL, L, KR, R any] struct {
	leftTap  *flow.Tap[KL, L]
	rightTap *flow.Tap[KR, R]
	left     []flow.Event[KL, L]
	right    []flow.Event[KR, R]
	order    []side
}

func newPair[KL, L, KR, R any](left *flow.Pipe[KL, L], right *flow.Pipe[KR, R]) *pair[KL, L, KR, R] {
	return &pair[KL, L, KR, R]{leftTap: left.Tap(), rightTap: right.Tap()}
}

func (p *pair[KL, L, KR, R]) read(s *flow.Slice) flow.Work {
	p.left, p.right, p.order = p.leftTap.Read(s), p.rightTap.Read(s), p.order[:0]
	flow.Interleave(s, p.left, p.right,
		func(i int) { p.order = append(p.order, side{index: int32(i)}) },
		func(j int) { p.order = append(p.order, side{right: true, index: int32(j)}) })
	return flow.Work{N: len(p.order), Meta: func(i int) flow.Meta {
		if at := p.order[i]; at.right {
			return p.right[at.index].Meta
		}
		return p.left[p.order[i].index].Meta
	}}
}

func keyOf[K, L, R any](p *pair[K, L, K, R], i int) K {
	if at := p.order[i]; at.right {
		return p.right[at.index].Key
	}
	return p.left[p.order[i].index].Key
}

// readByKey is read with each key on one task.
func readByKey[K, L, R any](s *flow.Slice, p *pair[K, L, K, R], keys state.Keyer[K]) flow.Work {
	work := p.read(s)
	work.Hash = func(scratch *[]byte, i int) uint32 {
		key, _ := encode(scratch, keys, keyOf(p, i)) // the task meets the error again
		return key.Hash
	}
	return work
}
