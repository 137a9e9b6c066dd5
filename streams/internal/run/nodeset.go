package run

import (
	"maps"
	"slices"
)

// A nodeSet is some of a topology's nodes.
type nodeSet map[*Node]bool

func setOf(nodes ...*Node) nodeSet {
	s := nodeSet{}
	for _, n := range nodes {
		s[n] = true
	}
	return s
}

// sorted returns the nodes in the order of their declarations.
func (s nodeSet) sorted() []*Node {
	return slices.SortedFunc(maps.Keys(s), func(m, n *Node) int { return m.ID - n.ID })
}

func (s nodeSet) where(keep func(*Node) bool) nodeSet {
	kept := maps.Clone(s)
	maps.DeleteFunc(kept, func(n *Node, _ bool) bool { return !keep(n) })
	return kept
}

func (s nodeSet) has(wanted func(*Node) bool) bool { return len(s.where(wanted)) > 0 }

func (s nodeSet) reads(topic string) bool {
	return s.has(func(n *Node) bool { return n.Source != nil && n.Source.Topic == topic })
}

func (s nodeSet) with(other nodeSet) nodeSet {
	both := nodeSet{}
	maps.Copy(both, s)
	maps.Copy(both, other)
	return both
}

func (s nodeSet) without(other nodeSet) nodeSet {
	return s.where(func(n *Node) bool { return !other[n] })
}

// links says which steps affect which, by any means: as an input, as a processor and
// its stores do each other, or by handing records on.
type links struct{ up, down map[*Node][]*Node }

func linksOf(nodes []*Node) links {
	l := links{map[*Node][]*Node{}, map[*Node][]*Node{}}
	link := func(from, to *Node) {
		l.down[from] = append(l.down[from], to)
		l.up[to] = append(l.up[to], from)
	}
	readers := map[string][]*Node{}
	for _, n := range nodes {
		if n.Source != nil {
			readers[n.Source.Topic] = append(readers[n.Source.Topic], n)
		}
	}
	for _, n := range nodes {
		for _, in := range n.Inputs {
			link(in, n)
		}
		for _, store := range n.Uses {
			link(store, n)
			link(n, store)
		}
		for _, sink := range n.Sinks {
			for _, source := range readers[sink.Name] {
				link(n, source)
			}
		}
	}
	return l
}

// above returns some nodes, and all that affect them.
func (l links) above(nodes nodeSet) nodeSet { return reach(l.up, nodes) }

// withoutHandOn returns the links but for those by which some topics' records are handed on.
func (l links) withoutHandOn(topics []string) links {
	up := maps.Clone(l.up)
	maps.DeleteFunc(up, func(n *Node, _ []*Node) bool { return n.Source != nil && slices.Contains(topics, n.Source.Topic) })
	return links{up, l.down}
}

// below returns some nodes, and all that they affect.
func (l links) below(nodes nodeSet) nodeSet { return reach(l.down, nodes) }

func reach(next map[*Node][]*Node, from nodeSet) nodeSet {
	found := from.sorted()
	reached := setOf(found...)
	for i := 0; i < len(found); i++ {
		for _, n := range next[found[i]] {
			if !reached[n] {
				reached[n] = true
				found = append(found, n)
			}
		}
	}
	return reached
}
