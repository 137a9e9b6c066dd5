package streams_test

import (
	"errors"
	"flag"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streams"
)

// propBasePlan draws the options that do change results.
func propBasePlan(random *rand.Rand) propPlan {
	idle := propMillis(propIdleAfter)
	return propPlan{mode: propReplayed, advance: true, opts: streams.Options{
		IdleAfter: propOneOf(random, idle, idle, idle, idle, streambed.Forever, streams.AtOnce), MaxFuture: propMillis(propMaxFuture),
	}}
}

// propEveryModeAgrees runs a topology in the other modes, and compares each run with the replay
// unless it was overtaken. It returns the modes that it compared.
func propEveryModeAgrees(t *testing.T, random *rand.Rand, in *propInput, build func(*propRig), base propPlan, replay propResult,
) (compared []propMode) {
	t.Helper()
	for _, mode := range []propMode{propLive, propResumed, propCrashed, propReplayed} {
		plan := base.cut(random, mode)
		if mode == propResumed || mode == propReplayed {
			plan.stops = in.pick(random, random.IntN(3))
		}
		got := propRun(t, in, build, plan)
		if got.overtaken == 0 || mode == propReplayed {
			propAgree(t, plan.String(), got, replay)
			compared = append(compared, mode)
		}
	}
	return compared
}

// A propCoverage has the ways in which each operator has been checked.
type propCoverage struct {
	mu      sync.Mutex
	checked map[[2]string]bool
}

func (c *propCoverage) add(operator, way string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.checked[[2]string{operator, way}] = true
}

// require fails the test, at its end, for each operator that some way has missed.
func (c *propCoverage) require(t *testing.T, ways ...string) {
	if testing.Short() || strings.Contains(flag.Lookup("test.run").Value.String(), "/") {
		return // only some of the seeds run
	}
	t.Cleanup(func() {
		for _, operator := range propOperators {
			missed := slices.DeleteFunc(slices.Clone(ways), func(way string) bool { return c.checked[[2]string{operator.name, way}] })
			if len(missed) > 0 && !t.Failed() {
				defer t.Errorf("no seed checked %s with any output in these ways: %v", operator.name, missed)
			}
		}
	})
}

func TestDrawnTopologiesAgreeLiveResumedCrashedAndReplayed(t *testing.T) {
	coverage := &propCoverage{checked: map[[2]string]bool{}}
	coverage.require(t, "batch", string(propLive), string(propResumed), string(propCrashed))
	propManySeeds(t, 25, func(t *testing.T, random *rand.Rand) {
		in := propSkewed(random, 3)
		base := propBasePlan(random)
		seed := random.Uint64()
		var drawn *propDrawing
		defer func() {
			if t.Failed() {
				t.Logf("IdleAfter %v, %v%v", base.opts.IdleAfter, in, drawn)
			}
		}()
		replay := propRun(t, in, func(r *propRig) { drawn = propDraw(r, seed, nil) }, base)
		if in.ordered {
			expect.Equal(t, replay.late, 0, "late records in a replay of ordered input")
			expect.Equal(t, replay.overtaken, 0, "overtaken partitions in a replay of ordered input")
		}
		compared := propEveryModeAgrees(t, random, in, func(r *propRig) {
			if d := propDraw(r, seed, random); len(r.stops) > 0 {
				r.stopIn(d.streams[propLeft].stream)
			}
		}, base, replay)

		for _, step := range drawn.steps {
			ways := slices.Clone(compared)
			if in.ordered || !step.timed {
				step.check(propBatch{t, replay, step})
				ways = append(ways, "batch")
			}
			for _, way := range ways {
				if len(replay.of(step.label))+len(replay.tables[step.label]) > 0 {
					coverage.add(step.name, string(way))
				}
			}
		}
	})
}

var errPropPoison = errors.New("poison")

// propPoison has the left records with the given values fail: in a step that some of their
// results reach, or else in one that comes after all others.
func propPoison(d *propDrawing, values []string) {
	origins := map[string]bool{}
	for _, r := range d.in.records() {
		origins[r.origin] = slices.Contains(values, r.Value)
	}
	// A result that had waited would be set aside by itself.
	prompt := slices.DeleteFunc(slices.Clone(d.streams), func(s propFlow) bool { return s.waits })
	streams.TryMapValues(streams.Records(propOneOf(d.random, prompt...).stream), func(_ string, r textRecord) (string, error) {
		if origins[propOrigin(r.Topic, r.Partition, r.Offset)] {
			return "", errPropPoison
		}
		return "", nil
	})

	left := d.streams[propLeft].stream
	if d.random.IntN(2) == 0 {
		propRows(d.propRig, "spoiled", streams.Aggregate(left.GroupByKey(), "spoiled", func(key, value string, bag propBag) propBag {
			bag = propPut(key, value, bag)
			if slices.Contains(values, value) {
				panic(errPropPoison)
			}
			return bag
		}))
		return
	}
	seen := streams.NewKeyValueStore[string, string](d.Topology, "seen")
	propStream(d.propRig, "spoiled", streams.Process(left, "spoiled", func(c *propContext, r textRecord) error {
		all, _, err := seen.Get(c, r.Key)
		c.Forward(r.Key, all)
		err = errors.Join(err, seen.Put(c, r.Key, propMix(all, r.Value)))
		if slices.Contains(values, r.Value) {
			return errPropPoison
		}
		return err
	}, streams.Uses(seen)))
}

// withoutOrigins is for comparing runs whose inputs have different offsets.
func (r propResult) withoutOrigins() propResult {
	for i := range r.outputs {
		r.outputs[i].Origin = ""
	}
	return r
}

func TestRecordsThatAreSetAsideLeaveNoTrace(t *testing.T) {
	propManySeeds(t, 12, func(t *testing.T, random *rand.Rand) {
		in := propSkewed(random, 1)
		poison := in.pick(random, 1+random.IntN(8))
		slices.SortFunc(poison, func(a, b string) int { return propNumber(a) - propNumber(b) })
		base := propBasePlan(random).cut(random, propOneOf(random, propReplayed, propLive))
		base.opts.OnFailure = propOneOf(random, streams.Skip, streams.DeadLetter)
		seed := random.Uint64()
		var drawn *propDrawing
		defer func() {
			if t.Failed() {
				t.Logf("IdleAfter %v, failing values %v, %v%v", base.opts.IdleAfter, poison, in, drawn)
			}
		}()
		want := propRun(t, in.without(poison), func(r *propRig) {
			drawn = propDraw(r, seed, nil)
			propPoison(drawn, nil)
		}, base)
		plan := base.cut(random, base.mode)
		got := propRun(t, in, func(r *propRig) { propPoison(propDraw(r, seed, random), poison) }, plan)

		propAgree(t, plan.String(), got.withoutOrigins(), want.withoutOrigins())
		expect.Equal(t, got.failed, int64(len(poison)), "failures")
		if plan.opts.OnFailure == streams.DeadLetter {
			expect.Equal(t, got.deadLetters, poison, "dead letters")
		}
	})
}
