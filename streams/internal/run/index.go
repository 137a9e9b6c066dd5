package run

import "github.com/streambed/streambed/internal/engine/apps/layout"

// indexedStore returns the name of the store whose rows an index finds, or "" if n is not an index.
func (n *Node) indexedStore() string {
	if n.Store == nil || n.Store.Kind != layout.KindIndex {
		return ""
	}
	return n.indexedNode().Store.Name
}

// indexedNode returns the step that keeps the rows of an index, from which the index gets its events.
func (n *Node) indexedNode() *Node {
	table := n.Inputs[0]
	for table.Store == nil {
		table = table.Inputs[0]
	}
	return table
}
