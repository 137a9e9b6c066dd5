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

// bruteOrder merges the partitions, by taking the first of their heads each time.
func bruteOrder(in propInput, compare func(a, b propRecord) int) (order []propRecord) {
	queues := map[[2]int][]propRecord{}
	for _, r := range slices.Concat(in...) {
		id := [2]int{r.side, r.partition}
		queues[id] = append(queues[id], r)
	}
	for {
		var heads []propRecord
		for _, q := range queues {
			heads = append(heads, q[:min(1, len(q))]...)
		}
		if len(heads) == 0 {
			return order
		}
		r := slices.MinFunc(heads, compare)
		id := [2]int{r.side, r.partition}
		order = append(order, r)
		queues[id] = queues[id][1:]
	}
}

func bruteAsStreams(a, b propRecord) int {
	return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.commit, b.commit), cmp.Compare(a.partition, b.partition))
}

func bruteAsTables(a, b propRecord) int {
	return cmp.Or(cmp.Compare(a.commit, b.commit), bruteAsStreams(a, b))
}

// bruteRun runs a topology in parallel, with rounds and a cache of any size, and a restart.
func bruteRun(t *testing.T, random *rand.Rand, in propInput, build func(*propRig)) propResult {
	t.Helper()
	opts := streams.Options{Tasks: 2 + random.IntN(4), MaxRoundRecords: 40 + random.IntN(300), CacheBytes: 1 << (10 + random.IntN(12))}
	return propRun(t, in, build, opts, in.pick(random, 1))
}

// output returns what r causes.
func (r propRecord) output(key, value string, at int64) propOutput {
	return propOutput{r.origin, key, value, at}
}

func (r propRecord) name() string {
	if r.NoKey {
		return propNone
	}
	return r.Key
}

// itself returns r as a stream of late records has it.
func (r propRecord) itself() propOutput { return r.output(r.name(), r.Value, r.at) }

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
