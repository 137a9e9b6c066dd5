package streams_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/streambed/streambed/streams"
)

// bruteRun runs a topology in parallel, with rounds and a cache of any size, and a restart.
// Each step has a single clock, since no partition is waited for and none has a backlog.
func bruteRun(t *testing.T, random *rand.Rand, in *propInput, build func(*propRig)) propResult {
	t.Helper()
	opts := streams.Options{
		IdleAfter: streams.AtOnce,
		Tasks:     2 + random.IntN(4), MaxRoundRecords: 5 + random.IntN(100), CacheBytes: 1 << (10 + random.IntN(12)),
	}
	return propRun(t, in, build, propPlan{mode: propLive, opts: opts, stops: in.pick(random, 1)})
}

// bruteSame compares an observed stream with what is expected of it.
func bruteSame(t *testing.T, got propResult, label string, want []propOutput) {
	t.Helper()
	if len(want) == 0 {
		t.Fatalf("the input gives no %s outputs", label)
	}
	propSame(t, fmt.Sprintf("the %s outputs", label), bruteCanonical(got.of(label)), bruteCanonical(want))
}

// bruteCanonical settles the one order that is not promised: that of different keys
// among the like outputs of one input. Deletions and unmatched records keep their
// places relative to other results.
func bruteCanonical(outputs []propOutput) []propOutput {
	like := func(a, b propOutput) bool {
		return a.Origin == b.Origin && strings.Contains(a.Value, propNone) == strings.Contains(b.Value, propNone)
	}
	for from, to := 0, 0; from < len(outputs); from = to {
		for to < len(outputs) && like(outputs[from], outputs[to]) {
			to++
		}
		slices.SortStableFunc(outputs[from:to], func(a, b propOutput) int { return cmp.Compare(a.Key, b.Key) })
	}
	return outputs
}
