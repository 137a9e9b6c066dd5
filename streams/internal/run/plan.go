// Package run is the streams runtime: it reads a topology's input in one order,
// runs its steps, and commits what they did.
//
// Three goroutines overlap. The reader merges the input, and decodes it into chunks of typed
// columns. The executor takes each record through the steps, and ends a round with one commit
// of rows, outputs, times and offsets. A third waits for that commit's sync. A supervisor replaces them when
// the application has to pause, and runs a second set for a backfill.
package run

import (
	"slices"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/streams/internal/flow"
)

// A Node is a step as it was declared. It holds no state, so any number of
// applications can be built from it.
type Node struct {
	// ID is the node's index in its topology.
	ID int
	// Label says what it does, and Name adds where it was declared.
	Label, Name string
	// Inputs are the steps that feed it. Those of a processor's store are the
	// processor's.
	Inputs []*Node
	// Uses are a processor's stores.
	Uses   []*Node
	Store  *StoreSpec
	Source *SourceSpec
	Sinks  []topiclog.Declaration
	// FollowsFirst says that only its first input gives it records, and so has a say in its watermark.
	FollowsFirst bool
	// Rows says that its events are changes to the rows of a table. Output says that it writes to a topic, or acts outside the database.
	Rows, Output bool
	// WallTimed says that it has a punctuator on wall time.
	WallTimed bool
	// Build makes the step's operator, once those of its inputs are made.
	Build func(g *Graph, step *flow.Step)
}

// upstream returns n and every node that feeds it.
func (n *Node) upstream() []*Node {
	found := []*Node{n}
	for i := 0; i < len(found); i++ {
		for _, in := range found[i].Inputs {
			if !slices.Contains(found, in) {
				found = append(found, in)
			}
		}
	}
	return found
}

// keeper returns the node whose store has the rows of n, or nil.
func (n *Node) keeper() *Node {
	for n.Store == nil {
		if len(n.Inputs) == 0 {
			return nil
		}
		n = n.Inputs[0]
	}
	return n
}

// timeInputs returns the inputs whose watermarks n follows.
func (n *Node) timeInputs() []*Node {
	if n.FollowsFirst {
		return n.Inputs[:1]
	}
	return n.Inputs
}
