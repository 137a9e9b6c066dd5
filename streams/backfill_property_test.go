package streams_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

// An upgrade is a drawn topology, of which the first steps were there before the rest.
type upgrade struct {
	seed            uint64
	oldSteps, steps int
	// newOutputs has the later steps write to the topic of the earlier ones, which makes the input wait for their backfill.
	newOutputs bool
	// readsAll has the first topology read every topic.
	readsAll bool
}

// upgradeOperators lacks the punctuator, whose times depend on which topics meet in the topology.
var upgradeOperators = slices.DeleteFunc(slices.Clone(propOperators), func(o propOperator) bool { return o.name == "Punctuate" })

// observesNothing is a source of randomness by which a drawing observes no step.
type observesNothing struct{}

func (observesNothing) Uint64() uint64 { return math.MaxUint64 }

func (u upgrade) draw(r *propRig, steps int) *propDrawing {
	d := &propDrawing{propRig: r, random: rand.New(rand.NewPCG(u.seed, 1)), observer: rand.New(rand.NewPCG(u.seed, 2))}
	for side := range propSides {
		d.add(propOperator{name: "source", add: func(d *propDrawing) propCheck {
			switch {
			case side <= propRight:
				d.emit(streams.From(d.Topology, d.in.topic(side), d.times()...))
			case side == propTabled:
				d.keep(streams.Table(d.Topology, d.in.topic(side), d.times()...))
			case u.readsAll:
				streams.From(d.Topology, d.in.topic(side))
			}
			return nil
		}})
	}
	for step := range steps {
		if step == u.oldSteps && !u.newOutputs {
			d.observer = rand.New(observesNothing{})
		}
		d.add(propOneOf(d.random, upgradeOperators...))
	}
	return d
}

// play is propRun, with the whole topology only from some commit on.
func (u upgrade) play(t *testing.T, in *propInput, plan propPlan, at int) (_ propResult, oldLabels []string) {
	before, after := newPropRig(in), newPropRig(in)
	if u.draw(before, u.oldSteps).versioned != nil {
		plan.opts.OnChange = streams.KeepRows // the table may get another join while records wait
	}
	u.draw(after, u.steps)
	p := &propPlayer{
		propPlan: plan, t: t, random: rand.New(rand.NewPCG(plan.seed, 3)), rig: before,
		clock: streambedtest.NewClock(time.UnixMilli(propWallStart)), disk: disktest.New(),
	}
	p.open()
	defer func() { _ = p.db.Close() }() // finish reports the error, unless the test has failed
	for side := range propSides {
		expect.OK(t, p.db.CreateTopic(t.Context(), in.topic(side).Name, in.topic(side).Config))
	}
	expect.OK(t, p.db.CreateTopic(t.Context(), propOutputs.Name, propOutputs.Config))
	p.write(in.preloaded)
	for i, commit := range in.commits {
		if i == at {
			p.catchUp()
			p.stop()
			p.rig = after
			if p.mode == propCrashed && in.mayReopenAfter(i-1) {
				p.crash()
			}
			p.start()
		}
		p.write(commit.records)
		if p.mode == propCrashed && i >= at && in.mayReopenAfter(i) {
			p.crash()
		}
		p.pause(commit)
	}
	return p.finish(), slices.Sorted(maps.Keys(before.labels))
}

func TestBackfilledTablesEqualThoseThatWereAlwaysThere(t *testing.T) {
	propScaledSeeds(t, 30, func(t *testing.T, _ int, random *rand.Rand) {
		in := propSkewed(random, 3)
		for !in.ordered {
			in = propSkewed(random, 3)
		}
		u := upgrade{seed: random.Uint64(), oldSteps: random.IntN(6), newOutputs: random.IntN(4) == 0}
		u.steps, u.readsAll = u.oldSteps+1+random.IntN(6), u.newOutputs || random.IntN(2) == 0
		// These steps may hold the input up too, and a new topic is then refused.
		u.readsAll = u.readsAll || slices.ContainsFunc(u.draw(newPropRig(in), u.steps).steps, func(s *propStep) bool {
			return s.holds || slices.Contains([]string{"ForEach", "Do", "Peek", "To and From", "To and Table"}, s.name)
		})
		base := propBasePlan(random)
		base.opts.IdleAfter = propMillis(propIdleAfter)
		var drawn *propDrawing
		want := propRun(t, in, func(r *propRig) { drawn = u.draw(r, u.steps) }, base)

		plan, at := base.cut(random, propOneOf(random, propLive, propResumed, propCrashed)), 1+random.IntN(len(in.commits)-1)
		defer func() {
			if t.Failed() {
				t.Logf("%+v at commit %d, %v\n%v%v", u, at, plan, in, drawn)
			}
		}()
		got, oldLabels := u.play(t, in, plan, at)
		if got.overtaken > 0 {
			return // the run depends on its timing, with a backfill or without
		}
		for _, label := range oldLabels {
			expect.Equal(t, sortedOutputs(got.of(label)), sortedOutputs(want.of(label)), "the outputs of", label)
		}
		for _, step := range drawn.steps {
			// Which rows a record that has waited finds depends on which topics had met when it was let through.
			if !step.waits || !step.lookedUp {
				expect.Equal(t, got.ended[step.label], want.ended[step.label], "the rows of", step.label)
			}
		}
	})
}

func sortedOutputs(outputs []propOutput) (lines []string) {
	for _, o := range outputs {
		lines = append(lines, fmt.Sprint(o))
	}
	slices.Sort(lines)
	return lines
}
