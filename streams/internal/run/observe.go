package run

import (
	"slices"

	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/watermark"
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
func (a *App) Counters() []engine.Counters {
	a.mu.Lock()
	all := slices.Clone(a.mu.counters)
	a.mu.Unlock()
	if elapsed := a.db.Clock().Now().Sub(a.started); elapsed > 0 {
		for i := range all {
			all[i].InPerSecond = float64(all[i].In) / elapsed.Seconds()
		}
	}
	return all
}

// publish copies the steps' figures to where other goroutines can read them.
func (x *executor) publish() {
	a := x.app
	a.mu.Lock()
	defer a.mu.Unlock()
	for i, step := range x.graph.Steps {
		c := engine.Counters{
			In: step.In, Out: step.Out, Dropped: step.Dropped, Late: step.Late, Failed: step.Failed, Overtaken: step.Overtaken,
		}
		time, heldBy := step.Watermark()
		if time > -watermark.Forever/2 {
			c.Watermark = clock.Time(time)
		}
		if heldBy != nil {
			c.HeldByTopic, c.HeldByPartition = heldBy.Topic.Name, heldBy.Index
		}
		a.mu.counters[i] = c
	}
}

// FirstLate implements flow.Host.
func (x *executor) FirstLate(step *flow.Step, e *flow.Event, reached int64) {
	way := "it is out of order within its partition by more than the step allows; give the step a longer grace or history"
	if e.Mark < reached {
		way = "its partition was behind the watermark, after it had been idle or after AdvanceTo; " +
			"raise Options.IdleAfter or the grace, and replay with streams.Reset to recover the record"
	}
	origin := x.graph.Origin
	x.app.db.Logger().Warn("dropped a late record, and will only count any more: "+way,
		"application", x.app.name, "step", step.Name, "time", clock.Time(e.Time), "reached", clock.Time(max(e.Mark, reached)),
		"topic", origin.Topic, "partition", origin.Partition, "offset", origin.Offset)
}
