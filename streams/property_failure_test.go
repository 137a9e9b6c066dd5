package streams_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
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

// propInterruptible has steps that show when the watermark moves, and can stop at any of their results.
func propInterruptible(r *propRig) {
	left := r.stream(propLeft)
	observe := func(label string, s stream) {
		propStream(r, label, r.stopIn(streams.MapValues(s, func(_, value string) string { return label + value })))
	}
	observe("suppressed", left.ToTable("rows").Suppress("suppressed", propMillis(5)).ToStream())
	windows := streams.Window(left.GroupByKey(), streams.Tumbling(propMillis(10), 0)).Reduce("windows", propReduce)
	observe("final", streams.SelectKey(windows.Final(), func(w streams.Windowed[string], _ string) string { return w.Key }))
	observe("tick", streams.Process(left, "ticker", func(*propContext, textRecord) error { return nil },
		streams.Punctuate(streams.StreamTime, time.Millisecond, func(c *propContext, now time.Time) error {
			c.Forward("tick", strconv.FormatInt(now.UnixMilli(), 10))
			return nil
		})))
}

func TestAStopAtEveryRecordAndResultChangesNothing(t *testing.T) {
	// The three partitions fall idle one after another, within a single pause.
	random := rand.New(rand.NewPCG(1, 1))
	author := newPropAuthor(random, 3)
	in := &propInput{partitions: [propSides]int{propLeft: 3}}
	for i := range 24 {
		commit := propCommit{records: []propRecord{author.record(propLeft, i%3, int64(7*i))}, wait: 5}
		if i%12 == 11 {
			commit.wait = 2 * propIdleAfter
		}
		in.commits = append(in.commits, commit)
	}
	for _, mode := range []propMode{propLive, propReplayed} {
		plan := propPlan{mode: mode, opts: streams.Options{IdleAfter: propMillis(propIdleAfter)}}
		want := propRun(t, in, propInterruptible, plan)
		plan.stops = in.pick(random, len(in.commits))
		for _, out := range want.outputs {
			if out.Value != propNone {
				plan.stops = append(plan.stops, out.Value)
			}
		}
		propAgree(t, plan.String(), propRun(t, in, propInterruptible, plan), want)
	}
}
