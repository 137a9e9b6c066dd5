package flow

import (
	"cmp"
	"math/rand/v2"
	"reflect"
	"testing"
)

// A node of a random tree of steps gives 0 to 2 events for each that it gets.
// An event's value is its place in the depth-first order.
type node struct {
	out      Pipe[int, int]
	tap      *Tap[int, int]
	children []*node
	gives    [][]int // for each input, the places of its results
}

func TestCompareRecoversTheDepthFirstOrder(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 1))
		nodes := []*node{{}}
		for range 10 {
			parent := nodes[random.IntN(len(nodes))]
			n := &node{tap: parent.out.Tap()}
			parent.children, nodes = append(parent.children, n), append(nodes, n)
		}

		// First as one goroutine would, noting the order in which leaves get events.
		place := 0
		var forward func(n *node)
		forward = func(n *node) {
			for _, child := range n.children {
				var places []int
				for range random.IntN(3) {
					place++
					places = append(places, place)
					forward(child)
				}
				child.gives = append(child.gives, places)
			}
		}
		for seq := range int32(4) {
			nodes[0].out.Events = append(nodes[0].out.Events, Event[int, int]{Meta: Meta{Seq: seq}})
			forward(nodes[0])
		}

		// Then a step at a time.
		var s Slice
		var leaves Merger[int, int]
		total := 0
		for _, n := range nodes[1:] {
			for i, e := range n.tap.Read(&s) {
				for _, e.Value = range n.gives[i] {
					n.out.Events = append(n.out.Events, e)
				}
			}
			if len(n.children) == 0 {
				leaves.Add(&n.out)
				total += len(n.out.Events)
			}
		}
		merged := leaves.Read(&s)
		if len(merged) != total {
			t.Fatalf("seed %d: merged %d events of %d", seed, len(merged), total)
		}
		for i, a := range merged {
			for j, b := range merged {
				// Events that went the same way tie, and keep the order of their pipe.
				order := s.Compare(&a.Meta, &b.Meta)
				if want := cmp.Compare(a.Value, b.Value); want != cmp.Compare(i, j) || order != want && !reflect.DeepEqual(a.Meta, b.Meta) {
					t.Fatalf("seed %d: events %d and %d are merged at %d and %d, and compare as %d", seed, a.Value, b.Value, i, j, order)
				}
			}
		}
	}
}

func TestWatchGetsEachEventFirst(t *testing.T) {
	var s Slice
	pipe := Pipe[int, int]{Events: make([]Event[int, int], 2)}
	tap, watch := pipe.Tap(), pipe.Watch()
	tapped, watched := tap.Read(&s), watch.Read(&s)
	order := []*Meta{&watched[0].Meta, &tapped[0].Meta, &watched[1].Meta, &tapped[1].Meta}
	for i := range order[1:] {
		if s.Compare(order[i], order[i+1]) >= 0 {
			t.Errorf("event %d is not before the next", i)
		}
	}
}
