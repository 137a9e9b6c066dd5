package streams_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streams"
)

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

// propLeavesNoTrace compares a run in which the records with the given values fail with one that lacks them.
func propLeavesNoTrace(t *testing.T, random *rand.Rand, in *propInput, poison []string, seed int, idleAfter time.Duration) {
	base := propBasePlan(random).cut(random, propOneOf(random, propReplayed, propLive))
	base.opts.IdleAfter = idleAfter
	base.opts.OnFailure = propOneOf(random, streams.Skip, streams.DeadLetter)
	slices.SortFunc(poison, func(a, b string) int { return propNumber(a) - propNumber(b) })
	var drawn *propDrawing
	defer func() {
		if t.Failed() {
			t.Logf("IdleAfter %v, failing values %v, %v%v", idleAfter, poison, in, drawn)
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
}

// A record that is set aside has still moved its partition's time. That shows only where a
// step's own clock does not cap the watermark: beside other partitions, and in a versioned join.
func TestRecordsThatAreSetAsideLeaveNoTrace(t *testing.T) {
	t.Run("one partition", func(t *testing.T) {
		propScaledSeeds(t, 8, func(t *testing.T, seed int, random *rand.Rand) {
			in := propGenerate(random, []int{1}, 6, 10)
			for slices.ContainsFunc(propDraw(newPropRig(in), seed, nil).steps, func(s *propStep) bool { return s.versioned }) {
				seed += 1000
			}
			propLeavesNoTrace(t, random, in, in.pick(random, 1+random.IntN(20)), seed, streams.AtOnce)
		})
	})
	t.Run("records that move no time", func(t *testing.T) {
		propScaledSeeds(t, 8, func(t *testing.T, seed int, random *rand.Rand) {
			in := propSkewed(random, 1)
			var poison []string
			for _, commit := range in.commits {
				for i := 1; i < len(commit.records); i++ {
					r, before := &commit.records[i], commit.records[i-1]
					if r.side == propLeft && before.side == propLeft && before.at < propWallStart && !r.NoKey && !r.Tombstone {
						in.restamp(r, min(r.at, before.at))
						poison = append(poison, r.Value)
					}
				}
			}
			propLeavesNoTrace(t, random, in, poison, seed, propOneOf(random, propMillis(propIdleAfter), streambed.Forever))
		})
	})
}
