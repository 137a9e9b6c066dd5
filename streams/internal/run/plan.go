// Package run is the streams runtime: it reads a topology's input in one order,
// runs its steps, and commits what they did.
//
// Three goroutines overlap. The reader merges and decodes slices of input. The
// executor runs the steps over each, and ends a round with one commit of rows,
// outputs and offsets. A third waits for that commit's sync.
package run

import (
	"context"
	"slices"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/state"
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
	// Closes marks a step whose rows are windows, which close.
	Closes bool
	// Build makes the step's operator, once those of its inputs are made.
	Build func(g *Graph, site *op.Site)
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

// A Role says how a source's records are ordered among the others.
type Role int

const (
	// Stream records merge by timestamp.
	Stream Role = iota
	// Versioned is a table whose updates merge as a stream's records do.
	Versioned
	// Table updates come before the stream records that were committed no earlier.
	Table
	// Global is a Table that is also read to its end at the start.
	Global
)

// A SourceSpec is a topic that a node reads.
type SourceSpec struct {
	Topic string
	Role  Role
	// Config and Types are what the reader declares.
	Config log.Config
	Types  topiclog.Types
	// Find returns nil until the topic exists.
	Find func(ctx context.Context, l *topiclog.Log) (*topiclog.Topic, error)
}

// A Graph is a topology's operators, built and holding state.
type Graph struct {
	app     *App
	state   *state.Set
	sites   []*op.Site // by node
	results []any      // by node: the typed pipe or table that it yields
	inputs  []*input
	outputs flow.Merger[*topiclog.Topic, typed.Placed]
	effects flow.Merger[*effect, func() error]
}

func (a *App) build(steps []*flow.Step) *Graph {
	g := &Graph{app: a, results: make([]any, len(a.nodes))}
	g.state = state.NewSet(a.db.Store(), a.catalog.ID, a.opts.Tasks, a.opts.CacheBytes)
	for _, n := range a.nodes {
		site := &op.Site{
			Step: steps[n.ID], Tasks: a.opts.Tasks, Continues: a.opts.Continue, Started: a.started.UnixMilli(),
			IdleAfter: a.opts.IdleAfter.Milliseconds(), MaxFuture: a.opts.MaxFuture.Milliseconds(),
		}
		if n.Store != nil {
			site.Store = g.state.Store(n.Store.Name, a.catalog.Stores[n.Store.Name].ID)
		}
		g.sites = append(g.sites, site)
		n.Build(g, site)
	}
	g.state.Release()
	return g
}

// Yield records what a step gives to the steps after it.
func Yield[T any](g *Graph, site *op.Site, result T) { g.results[site.Step.ID] = result }

// Result returns what n yielded. A handle's type says what that is.
func Result[T any](g *Graph, n *Node) T {
	result, _ := g.results[n.ID].(T)
	return result
}

// Has reports whether n is one of the graph's nodes.
func (g *Graph) Has(n *Node) bool {
	return n != nil && n.ID < len(g.app.nodes) && g.app.nodes[n.ID] == n
}

// Site returns where n runs.
func (g *Graph) Site(n *Node) *op.Site { return g.sites[n.ID] }
