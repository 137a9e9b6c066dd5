package run

import (
	"slices"
	"time"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/clock"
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

// A Sample is a copy of a step's counts and watermark.
type Sample struct {
	flow.Counts
	// Watermark is zero if there is none.
	Watermark time.Time
	// HeldBy may be nil. Only its index and its topic's name may be read, since the rest goes on changing.
	HeldBy *watermark.Partition
}

// Samples returns the latest of each step, and how long ago the application started.
func (a *App) Samples() (_ []Sample, elapsed time.Duration) {
	elapsed = a.db.Clock().Now().Sub(a.started)
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.mu.samples), elapsed
}

// publish copies the steps' figures to where other goroutines can read them.
func (x *executor) publish() {
	if x.section.replay != nil && x.cut != nil {
		x.showReplay()
	}
	a := x.app
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, step := range x.shown {
		millis, heldBy := step.Watermark()
		a.mu.samples[step.ID] = Sample{Counts: step.Counts, Watermark: shownWatermark(millis), HeldBy: heldBy}
	}
}

// resumeCounts has the steps go on from the figures that earlier executors published.
func (x *executor) resumeCounts() {
	a := x.app
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, n := range a.nodes {
		if step := x.graph.Step(n); x.section.shows(n) {
			step.Counts = a.mu.samples[n.ID].Counts
			x.shown = append(x.shown, step)
		}
	}
}

// shownWatermark keeps to the years 1 to 9999, so that encoding/json accepts every watermark.
// One that is earlier, as watermark.Beginning is, becomes the zero time.
func shownWatermark(millis int64) time.Time {
	const startOfYear1, endOfYear9999 = -62_135_596_800_000, 253_402_300_799_999
	if millis <= startOfYear1 {
		return time.Time{}
	}
	return clock.Time(min(millis, endOfYear9999))
}

// FirstLate implements flow.Host.
func (x *executor) FirstLate(step *flow.Step, e *flow.Event, reached int64) {
	if !x.section.shows(x.app.nodes[step.ID]) {
		return
	}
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
