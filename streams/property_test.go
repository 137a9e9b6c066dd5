package streams_test

import (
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
		if mode == propReplayed && len(compared) > 0 {
			break // Another replay is only for input on which all the others were overtaken.
		}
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
	propScaledSeeds(t, 45, func(t *testing.T, seed int, random *rand.Rand) {
		in := propSkewed(random, 3)
		base := propBasePlan(random)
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
			// With AtOnce, the history does not wait for the joins that read it.
			if !step.timed || in.ordered && !(step.versioned && base.opts.IdleAfter == streams.AtOnce) {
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
