package run

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/rerun"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/wake"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/streams/internal/watermark"
)

// A replay builds stores from the history of their topics. It has an executor of its own, with its own
// offsets, watermarks and copies of the stores above.
//
// It follows the live section in passes, each to a target. The first ends where the application stood when the topology
// changed, and writes no output. For the last, the live section waits, and the replay then joins it in one commit.
type replay struct {
	*replayPlan
	turn *sync.Mutex

	// The rest changes only between stages.
	target *target
	// first and last say which pass it is, and reached that it is over.
	first, last, reached bool
	// liveCaughtUp says that the live section has halted at the end of its input, with nothing due.
	liveCaughtUp bool
	// distance is that of the pass, and setbacks counts the passes that were no shorter than the one before.
	distance int64
	setbacks int
	// took is how long the pass has run. The first tells nothing of the others, since it writes no outputs.
	took time.Duration
}

// The last pass follows a short one that went at least as far, or so many setbacks that the replay gains no more on the input.
const shortPass, maxSetbacks = 200 * time.Millisecond, 3

// resumeReplay readies the one that the catalog has.
func (a *App) resumeReplay(ctx context.Context, p *replayPlan) (err error) {
	r := &replay{replayPlan: p, distance: math.MaxInt64, took: shortPass}
	if p.history.with(p.outputs).has(takesTurns) && p.live.has(takesTurns) {
		r.turn = &sync.Mutex{}
	}
	if r.target, err = a.storedTarget(); err != nil {
		return err
	}
	r.first = r.target != nil
	if !r.first {
		r.target, err = a.takeTarget(ctx, p, false)
	}
	a.replay = r
	return err
}

// takesTurns is true of the steps whose functions are never called at the same time.
func takesTurns(n *Node) bool {
	return n.Output && len(n.Sinks) == 0 || n.Store != nil && n.Store.Kind == layout.KindProcessor
}

// holdsInput may be asked of no replay.
func (r *replay) holdsInput() bool { return r != nil && (r.alone || r.last) }

func (a *App) replaySection() *section {
	r, s := a.replay, a.wholeSection()
	s.nodes, s.keys, s.changed, s.turn, s.replay = r.history, a.keysIn(a.catalog.Replay.ID), wake.New(), r.turn, r
	if !r.first {
		s.nodes = s.nodes.with(linksOf(a.nodes).above(r.outputs))
	}
	if !r.alone {
		s.cacheBytes -= s.cacheBytes / 2
	}
	for _, name := range storeNames(r.copies) {
		s.storeIDs[name] = a.catalog.Stores[name].Copy
	}
	return s
}

// noteStage is given the executors that have just stopped. Either may be nil.
func (r *replay) noteStage(live, replaying *executor, paused bool) {
	if replaying != nil && replaying.finished {
		r.reached, r.first = true, false
	}
	r.liveCaughtUp = r.alone || live != nil && live.finished && !paused
	if paused && !r.reached {
		r.last = false // the pause may move the live section
	}
}

// afterStage begins the next pass, if it is time.
func (a *App) afterStage() error {
	r := a.replay
	if !r.reached || !r.liveCaughtUp {
		return nil
	}
	next, err := a.takeTarget(context.Background(), r.replayPlan, false)
	if err != nil {
		return err
	}
	distance := next.distance(r.target)
	if distance >= r.distance {
		r.setbacks++
	}
	r.last = r.alone || distance == 0 || distance <= r.distance && r.took < shortPass || r.setbacks >= maxSetbacks
	r.target, r.distance, r.took, r.reached = next, distance, 0, false
	return nil
}

// endReplay follows the commit by which the replay has joined the live section.
func (a *App) endReplay() error {
	stores := a.replay.stores.sorted()
	a.replay = nil
	err := a.setHolding(context.Background())
	a.openForQueries(stores...)
	return err
}

// adapt keeps the copies from passing the watermarks of their stores, and processors from erasing anything a second time.
func (r *replay) adapt(g *Graph) {
	for n := range r.copies {
		if limits, ok := r.target.Watermarks[n.Store.Name]; ok {
			g.Step(n).LimitClock(limits)
		}
	}
	for n := range r.history.with(r.outputs) {
		g.Step(n).Around = rerun.First
		if r.first || r.copies[n] {
			g.Step(n).Around = rerun.Again
		}
	}
}

// limit returns the bounds of a cut that ends at the target, and whether it reaches that.
func (r *replay) limit(stored [][]log.Bounds, inputs []*inputReader) (limited [][]log.Bounds, reaches bool) {
	reaches = true
	for i, in := range inputs {
		limited = append(limited, slices.Clone(stored[i]))
		for p, bounds := range stored[i] {
			to := in.bySource(r.target.offsets(in.topic, p))
			in.partitions[p].to = to
			limited[i][p].End = min(bounds.End, slices.Max(to[:]))
			reaches = reaches && bounds.End >= slices.Max(to[:len(in.sources)])
		}
	}
	return limited, reaches
}

// writesLetter reports whether a failure is one that no executor has met before. The steps above a store that holds the
// input up are as a rule the ones that fed the older steps.
func (r *replay) writesLetter(n *Node) bool {
	return !r.live[n] && (!r.alone || r.below[n])
}

// moveWall takes a replay's wall clock to a time in the past, and does what that makes due.
func (x *executor) moveWall(to int64) error {
	x.graph.Wall = max(x.graph.Wall, to)
	return x.graph.FireWall(watermark.Never)
}

// waitUntil has as much time pass after the replay's latest record as had passed for the live section at a target. Windows
// that idleness had closed by then give their results now, and not after the replay has begun to write outputs.
func (x *executor) waitUntil(t *target) error {
	heard, p := int64(watermark.Beginning), &x.progress
	for _, s := range x.graph.sources {
		for _, partition := range s.step.Topic.Partitions {
			heard = max(heard, partition.Heard)
		}
	}
	wait := t.Wall - p.wall
	if t.Quiet != nil {
		wait = heard + *t.Quiet - p.uptime
	}
	if heard != watermark.Beginning && wait > 0 {
		p.uptime += wait
		p.wall += wait
	}
	return x.tick(p.uptime)
}

// endPass brings time to the target too, and commits.
func (x *executor) endPass() error {
	r := x.section.replay
	if err := x.moveWall(r.target.Wall); err != nil {
		return err
	}
	if r.first {
		if err := x.waitUntil(r.target); err != nil {
			return err
		}
	}
	x.advance(r.target.AdvancedTo)
	if err := x.settle(); err != nil {
		return err
	}
	if err := x.graph.ReachLimits(); err != nil {
		return err
	}
	if err := x.finishRound(watermark.Never); err != nil {
		return err
	}
	if r.first {
		key := x.section.keys.part(layout.PartTarget)
		x.moreOps = append(x.moreOps, store.Funcs{OnApply: func(w *store.Writer) { w.Delete(key) }})
	}
	if err := x.commitRound(false, ticket{}); err != nil {
		return err
	}
	if r.last {
		if err := x.join(); err != nil {
			return err
		}
	}
	x.finished = true
	return errHalted
}

// showReplay publishes how much of its topics a replay has read.
func (x *executor) showReplay() {
	var p Progress
	for i, in := range x.graph.inputs {
		for partition, bounds := range x.cut.stored[i][:len(in.places)] {
			p.Total += bounds.End - bounds.Start
			p.Done += max(slices.Min(in.places[partition].next[:len(in.sources)])-bounds.Start, 0)
		}
	}
	x.app.showProgress(p, x.section.replay.stores.sorted()...)
}
