package run

import (
	"slices"

	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/store"
)

// DrawnInputs leaves out those that a processor's store has only by its processor.
func (n *Node) DrawnInputs(topology []*Node) []*Node {
	if slices.ContainsFunc(topology, func(user *Node) bool { return slices.Contains(user.Uses, n) }) {
		return nil
	}
	return n.Inputs
}

// storedSteps returns what the catalog keeps of a topology, for tools to draw.
func storedSteps(nodes []*Node) (steps []layout.Step) {
	ids := func(nodes []*Node) (ids []int) {
		for _, n := range nodes {
			ids = append(ids, n.ID)
		}
		return ids
	}
	for _, n := range nodes {
		s := layout.Step{Name: n.Label, Inputs: ids(n.DrawnInputs(nodes)), Uses: ids(n.Uses)}
		if n.Source != nil {
			s.Source = n.Source.Topic
		}
		if len(n.Sinks) > 0 {
			s.Sink = n.Sinks[0].Name
		}
		if n.Store != nil {
			s.Store = n.Store.Name
		}
		steps = append(steps, s)
	}
	return steps
}

// observed is an App as an engine.Application.
type observed struct{ app *App }

func (o observed) View() (_ store.Source, done func(), _ error) {
	view, err := o.app.View()
	if err != nil {
		return nil, nil, err
	}
	return view, view.Close, nil
}

func (o observed) Counters() []engine.Counters { return o.app.Counters() }

// Counters returns what each step has done since the start.
func (a *App) Counters() (all []engine.Counters) {
	elapsed := a.db.Clock().Now().Sub(a.started)
	for _, step := range a.steps {
		c := engine.Counters{
			In: step.In.Load(), Out: step.Out.Load(), Dropped: step.Dropped.Load(), Late: step.Late.Load(), Failed: step.Failed.Load(),
		}
		if elapsed > 0 {
			c.InPerSecond = float64(c.In) / elapsed.Seconds()
		}
		all = append(all, c)
	}
	return all
}
