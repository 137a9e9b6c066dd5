package run

import (
	"slices"

	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/watermark"
)

// A Graph is a topology's operators, built and holding state.
type Graph struct {
	*flow.Graph
	// Results has, by node, what a step gives to the steps after it.
	Results []Result

	app      *App
	executor *executor
	inputs   []*input
	sources  []*source
	groups   []*watermark.Group
	sinks    []*sink
	previews []*preview
	// hasEffects says that some step acts outside the database.
	hasEffects bool
}

// A Result has the field that goes with the kind of its step.
type Result struct {
	Table  *op.Table
	Store  *op.KeyValues
	Timers *op.Timers
	Index  *op.Index
	// Owner is the processor that may use the Store or the Timers.
	Owner *flow.Step
	// Choice is that of a branch.
	Choice *int
}

// build leaves the steps of other sections without operators.
func (x *executor) build() *Graph {
	a, s := x.app, x.section
	set := state.NewSet(a.db.Store(), a.catalog.ID, s.cacheBytes)
	defer set.Release()
	settings := flow.Settings{Continues: a.opts.Continue, OneClock: a.opts.Idleness.IdleAfter == 0, RunOnAfter: a.opts.Idleness.RunOnAfter}
	g := &Graph{Graph: flow.NewGraph(x, set, settings), Results: make([]Result, len(a.nodes)), app: a, executor: x}
	g.Uptime, g.Wall, g.Started, g.Turn = x.progress.uptime, a.wall, a.started.UnixMilli(), s.turn
	if s.replay != nil {
		g.Wall = x.progress.wall
	}
	for _, n := range a.nodes {
		g.NewStep(n.Name)
	}
	for _, n := range s.nodes.sorted() {
		step := g.Step(n)
		for _, in := range n.timeInputs() {
			step.Inputs = append(step.Inputs, g.Step(in))
		}
		if n.Store != nil {
			step.Store = set.Store(n.Store.Name, s.storeIDs[n.Store.Name])
		}
		if n.Source != nil {
			g.addSource(n.Source, step)
		} else {
			n.Build(g, step)
		}
	}
	g.handOn()
	g.formGroups()
	g.Connect()
	for _, s := range g.sources {
		g.planDecoding(s)
	}
	return g
}

// handOn connects each sink to the sources of its topic.
func (g *Graph) handOn() {
	for _, sink := range g.sinks {
		sink.handsTo = g.input(sink.topicName)
		if sink.handsTo == nil {
			continue
		}
		sink.handsTo.handedOn = true
		for _, s := range sink.handsTo.sources {
			s.step.Inputs = append(s.step.Inputs, sink.step)
		}
	}
}

// formGroups puts the sources whose records can meet in a step into one group.
func (g *Graph) formGroups() {
	leaders := make([]int, len(g.Steps))
	for id := range leaders {
		leaders[id] = id
	}
	leader := func(id int) int {
		for leaders[id] != id {
			leaders[id] = leaders[leaders[id]]
			id = leaders[id]
		}
		return id
	}
	for _, step := range g.Steps {
		for _, in := range step.Inputs {
			leaders[leader(in.ID)] = leader(step.ID)
		}
	}
	groups := map[int]*watermark.Group{}
	for _, s := range g.sources {
		id := leader(s.step.ID)
		if groups[id] == nil {
			groups[id] = watermark.NewGroup(g.app.opts.Idleness)
			g.groups = append(g.groups, groups[id])
		}
		s.step.Topic = groups[id].NewTopic(s.input.name, s.input.handedOn, func(partition int) watermark.Head {
			return g.executor.head(s, partition)
		})
	}
	for _, group := range g.groups {
		group.Rebuild(g.Uptime)
	}
}

// input returns that of a topic, or nil if the application does not read it.
func (g *Graph) input(topic string) *input {
	if i := slices.IndexFunc(g.inputs, func(in *input) bool { return in.name == topic }); i >= 0 {
		return g.inputs[i]
	}
	return nil
}

// Has reports whether n is one of the graph's nodes.
func (g *Graph) Has(n *Node) bool {
	return n != nil && n.ID < len(g.app.nodes) && g.app.nodes[n.ID] == n
}

// Runs reports whether a node is in the graph's section.
func (g *Graph) Runs(n *Node) bool { return g.executor.section.nodes[n] }

// Step returns where n runs.
func (g *Graph) Step(n *Node) *flow.Step { return g.Steps[n.ID] }

// Table returns the one that n yields.
func (g *Graph) Table(n *Node) *op.Table { return g.Results[n.ID].Table }
