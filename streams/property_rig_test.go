package streams_test

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

var propSeeds = flag.Uint64("seeds", 5, "how many seeds each property of the operators is tried with")

// propEachSeed runs a subtest for each seed, and names it for that.
func propEachSeed(t *testing.T, test func(t *testing.T, random *rand.Rand)) {
	t.Helper()
	seeds := *propSeeds
	if testing.Short() {
		seeds = min(seeds, 2)
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			test(t, rand.New(rand.NewPCG(seed, 2)))
		})
	}
}

const propLeft, propRight = 0, 1

var propTopics = [2]streambed.Topic[string, string]{topic[string, string]("left", 4), topic[string, string]("right", 3)}

// A propRecord is an input. Its value is a number that no other has.
type propRecord struct {
	message
	side, commit, partition int
	at                      int64
	origin                  string
}

// A propInput is batches of records, each for one topic and one commit.
type propInput [][]propRecord

const propKeys = 12

func propKey(n int) string { return fmt.Sprint("k", n%propKeys) }

func propNumber(value string) int {
	n, _ := strconv.Atoi(value)
	return n
}

func propOrigin(topic string, partition int, offset int64) string {
	return fmt.Sprint(topic, "/", partition, "/", offset)
}

// propGenerate returns batches for each side in turn. Times drift upwards from zero,
// with ties, stragglers and pauses.
func propGenerate(random *rand.Rand, sides, batches, size int) (in propInput) {
	var clocks [2]int64
	var offsets [2][4]int64
	for commit := range batches {
		side := commit % sides
		batch := []propRecord(nil)
		for i := range size {
			clocks[side] += random.Int64N(4)
			if random.IntN(100) == 0 {
				clocks[side] += 60
			}
			at := clocks[side] + random.Int64N(20)
			p := random.IntN(propTopics[side].Config.Partitions)
			if random.IntN(5) == 0 {
				at = max(0, at-random.Int64N(90))
			}
			batch = append(batch, propRecord{
				message: message{
					Key: propKey(random.IntN(propKeys)), Value: strconv.Itoa(commit*size + i), To: partition.At(p),
					NoKey: random.IntN(25) == 0, Tombstone: random.IntN(8) == 0, Time: time.UnixMilli(at),
				},
				side: side, commit: commit, partition: p, at: at, origin: propOrigin(propTopics[side].Name, p, offsets[side][p]),
			})
			offsets[side][p]++
		}
		in = append(in, batch)
	}
	return in
}

// pick returns the values of n records that reach a step's function.
func (in propInput) pick(random *rand.Rand, n int) (values []string) {
	for all := slices.Concat(in...); len(values) < n; {
		if r := all[random.IntN(len(all))]; r.side == propLeft && !r.NoKey && !r.Tombstone && !slices.Contains(values, r.Value) {
			values = append(values, r.Value)
		}
	}
	return values
}

// A propOutput is a record of an observed stream, and the input that caused it.
type propOutput struct {
	Origin, Key, Value string
	Time               int64
}

// propNone stands for a missing key, a tombstone, or the absent side of a join.
const propNone = "-"

// A propRig is a topology whose streams and tables are observed.
type propRig struct {
	*streams.Topology
	tables map[string]func(t *testing.T, from streams.State) map[string]string
	// stops has the values at which the application is yet to be stopped.
	stops []string
}

var propOutputs = topic[string, propOutput]("outputs", 1)

type propStopError struct{ value string }

func (e propStopError) Error() string { return "stopping at " + e.value }

// stopIn fails on the rig's stops, which puts a restart at an exact place in the
// input, whatever the timing.
func (r *propRig) stopIn(s streams.KStream[string, string]) streams.KStream[string, string] {
	return streams.TryMapValues(s, func(_, value string) (string, error) {
		if slices.Contains(r.stops, value) {
			return "", propStopError{value}
		}
		return value, nil
	})
}

func (r *propRig) stream(side int) streams.KStream[string, string] {
	return r.stopIn(streams.From(r.Topology, propTopics[side]))
}

func (r *propRig) table(side int) streams.KTable[string, string] {
	table := streams.Table(r.Topology, propTopics[side])
	r.stopIn(table.ToStream())
	return table
}

func propName(key any) string {
	if w, ok := key.(streams.Windowed[string]); ok {
		return windowName(w)
	}
	return fmt.Sprint(key)
}

// propStream observes a stream. All go to one partition, which keeps their order.
func propStream[K, V any](r *propRig, label string, s streams.KStream[K, V]) {
	streams.Map(streams.Records(s), func(key K, record streambed.Record[K, V]) (string, propOutput) {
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
	}).To(propOutputs)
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

type propResult struct {
	labels  []string // of the outputs
	outputs []propOutput
	tables  map[string]map[string]string
}

func (r propResult) of(label string) (outputs []propOutput) {
	for i, out := range r.outputs {
		if r.labels[i] == label {
			outputs = append(outputs, out)
		}
	}
	return outputs
}

// propRun loads the input into a new database and runs a topology over it, with a
// restart at each of the stops.
func propRun(t *testing.T, in propInput, build func(*propRig), opts streams.Options, stops []string) propResult {
	t.Helper()
	db := streambedtest.Open(t)
	for _, batch := range in {
		var messages []message
		for _, r := range batch {
			messages = append(messages, r.message)
		}
		send(t, db, propTopics[batch[0].side], messages...)
	}
	rig := &propRig{
		Topology: streams.New("app"), stops: slices.Clone(stops),
		tables: map[string]func(*testing.T, streams.State) map[string]string{},
	}
	build(rig)
	for range stops {
		app := start(t, db, rig.Topology, &opts)
		err := app.CatchUp(t.Context())
		stop, ok := errors.AsType[propStopError](cmp.Or(app.Close(), err))
		if !ok {
			t.Fatalf("got %v, want a stop at one of %v", err, rig.stops)
		}
		rig.stops = slices.DeleteFunc(rig.stops, func(value string) bool { return value == stop.value })
	}
	app := caughtUp(t, db, rig.Topology, &opts)
	result := propResult{tables: map[string]map[string]string{}}
	for label, read := range rig.tables {
		result.tables[label] = read(t, app)
	}
	expect.OK(t, app.Close())
	for _, r := range scan(t, db, propOutputs) {
		result.labels = append(result.labels, r.Key)
		result.outputs = append(result.outputs, r.Value)
	}
	return result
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
