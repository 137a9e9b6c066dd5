package streams_test

import (
	"flag"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streams"
)

const propDefaultSeeds = 5

var propSeeds = flag.Int("seeds", propDefaultSeeds, "how many seeds most properties are tried with; the others scale with it")

// propEachSeed runs a subtest for each seed, and names it for that.
func propEachSeed(t *testing.T, test func(t *testing.T, random *rand.Rand)) {
	t.Helper()
	propScaledSeeds(t, propDefaultSeeds, func(t *testing.T, _ int, random *rand.Rand) { test(t, random) })
}

// propScaledSeeds is propEachSeed for a test that takes another number of seeds by default.
func propScaledSeeds(t *testing.T, byDefault int, test func(t *testing.T, seed int, random *rand.Rand)) {
	t.Helper()
	seeds := max(1, *propSeeds*byDefault/propDefaultSeeds)
	if testing.Short() {
		seeds = min(seeds, 1+byDefault/5)
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			test(t, seed, rand.New(rand.NewPCG(uint64(seed), uint64(crc32.ChecksumIEEE([]byte(t.Name()))))))
		})
	}
}

// A propOutput is a record of an observed stream, and the input that caused it.
type propOutput struct {
	Origin, Key, Value string
	Time               int64
}

func (o propOutput) String() string { return fmt.Sprintf("%s=%s@%d", o.Key, o.Value, o.Time) }

// propNone stands for a missing key, a tombstone, or the absent side of a join.
const propNone = "-"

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

// itself returns r as an observer of its topic sees it.
func (r propRecord) itself() propOutput {
	if r.Tombstone {
		return r.output(r.name(), propNone, r.at)
	}
	return r.output(r.name(), r.Value, r.at)
}

// A propRig is a topology whose streams and tables are observed.
type propRig struct {
	*streams.Topology
	in     *propInput
	labels map[string]bool // of the observed streams
	tables map[string]func(t *testing.T, from streams.State) map[string]string
	// stops has the values at which the application is yet to be stopped.
	stops []string
}

func newPropRig(in *propInput) *propRig {
	return &propRig{
		Topology: streams.New("app"), in: in, labels: map[string]bool{},
		tables: map[string]func(*testing.T, streams.State) map[string]string{},
	}
}

var propOutputs = topic[string, propOutput]("outputs", 1)

type propStopError struct{ value string }

func (e propStopError) Error() string { return "stopping at " + e.value }

// stopIn fails on the rig's stops, which puts a restart at an exact place in the
// input, whatever the timing.
func (r *propRig) stopIn(s stream) stream {
	return streams.TryMapValues(s, func(_, value string) (string, error) {
		if slices.Contains(r.stops, value) {
			return "", propStopError{value}
		}
		return value, nil
	})
}

// times returns the options with which a source finds the input's times.
func (r *propRig) times() []streams.Option {
	if r.in.eventTimes == nil {
		return nil
	}
	return []streams.Option{streams.EventTime(func(_, value string) time.Time { return time.UnixMilli(r.in.eventTimes[value]) })}
}

func (r *propRig) stream(side int) stream {
	return r.stopIn(streams.From(r.Topology, r.in.topic(side), r.times()...))
}

func (r *propRig) table(side int) streams.KTable[string, string] {
	table := streams.Table(r.Topology, r.in.topic(side), r.times()...)
	r.stopIn(table.ToStream())
	return table
}

func propName(key any) string {
	if w, ok := key.(streams.Windowed[string]); ok {
		return windowName(w)
	}
	return fmt.Sprint(key)
}

// propDescribe turns each record into a propOutput under the label.
func propDescribe[K, V any](r *propRig, label string, s streams.KStream[K, V]) streams.KStream[string, propOutput] {
	r.labels[label] = true
	return streams.Map(streams.Records(s), func(key K, record streambed.Record[K, V]) (string, propOutput) {
		out := propOutput{
			propOrigin(record.Topic, record.Partition, record.Offset), propName(key), fmt.Sprint(record.Value), record.Time.UnixMilli(),
		}
		if record.NoKey {
			out.Key = propNone
		}
		if record.Tombstone {
			out.Value = propNone
		}
		return label, out
	})
}

// propStream observes a stream. All go to one partition, which keeps their order.
func propStream[K, V any](r *propRig, label string, s streams.KStream[K, V]) {
	propDescribe(r, label, s).To(propOutputs)
}

// propRows observes a table's rows at the end.
func propRows[K, V any](r *propRig, label string, table streams.KTable[K, V]) {
	r.tables[label] = func(t *testing.T, from streams.State) map[string]string {
		t.Helper()
		all := map[string]string{}
		for row, err := range table.All(from) {
			expect.OK(t, err)
			all[propName(row.Key)] = fmt.Sprint(row.Value)
		}
		return all
	}
}

// propTable observes a table's updates and its rows.
func propTable[K, V any](r *propRig, label string, table streams.KTable[K, V]) {
	propStream(r, label, table.ToStream())
	propRows(r, label, table)
}

// A propSeen is an output with its stream's label.
type propSeen struct {
	label string
	propOutput
}

func (s propSeen) String() string {
	return fmt.Sprintf("(%s: %v from %s)", s.label, s.propOutput, s.Origin)
}

// A propResult is all that a run showed.
type propResult struct {
	labels  map[string]bool
	outputs []propSeen
	// tables has the rows after the input, and ended those after AdvanceTo, if that was called.
	tables, ended           map[string]map[string]string
	overtaken, late, failed int64
	deadLetters             []string // their values
}

// of returns the outputs that have one of the labels, in order.
func (r propResult) of(labels ...string) (outputs []propOutput) {
	for _, out := range r.outputs {
		if slices.Contains(labels, out.label) {
			outputs = append(outputs, out.propOutput)
		}
	}
	return outputs
}

// propAgree compares a run with one that observed at least as much.
func propAgree(t *testing.T, what string, got, want propResult) {
	t.Helper()
	observed := slices.DeleteFunc(slices.Clone(want.outputs), func(s propSeen) bool { return !got.labels[s.label] })
	propSame(t, what+": the outputs", got.outputs, observed)
	for label := range want.tables {
		expect.Equal(t, got.tables[label], want.tables[label], what+": the rows of", label)
		expect.Equal(t, got.ended[label], want.ended[label], what+": the last rows of", label)
	}
}

// propSame shows where two sequences first differ.
func propSame[T comparable](t *testing.T, what string, got, want []T) {
	t.Helper()
	i := 0
	for i < len(got) && i < len(want) && got[i] == want[i] {
		i++
	}
	if i < len(got) || i < len(want) {
		t.Fatalf("%s differ at %d, after %v:\n got %v\nwant %v",
			what, i, got[max(0, i-3):i], got[i:min(len(got), i+4)], want[i:min(len(want), i+4)])
	}
}

func propNumber(value string) int {
	n, _ := strconv.Atoi(value)
	return n
}

func propAppend[K any](_ K, value, all string) string { return all + value + "," }

func propLeftPair(key, left, right string, found bool) string {
	return propOuterPair(key, left, true, right, found)
}

func propOuterPair(_, left string, hasLeft bool, right string, hasRight bool) string {
	if !hasLeft {
		left = propNone
	}
	if !hasRight {
		right = propNone
	}
	return left + "+" + right
}

// propForeignKey has some rows name no key.
func propForeignKey(_, value string) (string, bool) {
	n := propNumber(value)
	return propKey(n), n%7 != 0
}

func propMillis(n int64) time.Duration { return time.Duration(n) * time.Millisecond }
