package streams_test

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streams"
)

// A drawn topology is checked a step at a time. One run observes what every step takes in and
// what it emits, and each operator has a batch computation from the first to the second, which
// sees all records at once and knows nothing of watermarks. The other runs observe only some of
// the steps, since the runtime takes short cuts where nothing reads a step's updates.

// A propOperator adds a step of one kind to a drawing, and returns the check of its results.
type propOperator struct {
	name string
	add  func(d *propDrawing) propCheck
	// timed says that the check holds only for ordered input.
	timed bool
	// holds says that results can come out with a later record than their own.
	holds bool
	// grows says that it emits several records for one.
	grows bool
	// versioned says that it looks up a table's history.
	versioned bool
}

type propCheck func(b propBatch)

var propOperators = slices.Concat(propStatelessOperators, propTableOperators, propWindowOperators(), propTimedOperators,
	propCombiningOperators)

// A propLineage is what a stream or a table has been through.
type propLineage struct {
	growth    int  // how many steps have multiplied its records
	waits     bool // some step holds records
	coalesced bool // its updates depend on timing
	lookedUp  bool // a join with a table has turned its tombstones into deletions that only a table sees
}

func (l *propLineage) inherit(from propLineage) {
	l.growth = max(l.growth, from.growth)
	l.waits = l.waits || from.waits
	l.lookedUp = l.lookedUp || from.lookedUp
	l.coalesced = l.coalesced || from.coalesced
}

type propFlow struct {
	propLineage
	label  string
	stream stream
}

type propStringTable = streams.KTable[string, string]

type propRelation struct {
	propLineage
	label string
	table propStringTable
	// stored labels the table that has the store, and view makes this one's row from that one's.
	stored string
	view   func(key, value string) (string, bool)
}

// A propStep is an operator in a drawing. Its label names its store and its observed output.
type propStep struct {
	propOperator
	propLineage
	label  string
	inputs []string
	taps   int
	check  propCheck
}

// tap returns the label under which a stream that the step reads is observed.
func (s *propStep) tap(input int) string { return fmt.Sprint(s.label, " input ", input) }

// A propDrawing is a topology that is drawn from a seed.
type propDrawing struct {
	*propRig
	random *rand.Rand
	// observer draws what is observed. If it is nil, everything is.
	observer  *rand.Rand
	streams   []propFlow
	relations []propRelation
	steps     []*propStep
	step      *propStep // the one being added
	versioned *propStringTable
}

const propStepsDrawn = 14

func propDraw(r *propRig, seed int, observer *rand.Rand) *propDrawing {
	d := &propDrawing{propRig: r, random: rand.New(rand.NewPCG(uint64(seed), 4))}
	if observer != nil {
		d.observer = rand.New(rand.NewPCG(observer.Uint64(), 5))
	}
	for side, name := range []string{"From left", "From right"} {
		d.add(propOperator{name: name, add: func(d *propDrawing) propCheck {
			d.emit(streams.From(d.Topology, d.in.topic(side), d.times()...))
			return func(b propBatch) { b.emits(d.written(side)) }
		}})
	}
	d.add(propOperator{name: "Table", add: func(d *propDrawing) propCheck {
		d.keep(streams.Table(d.Topology, d.in.topic(propTabled), d.times()...))
		return func(b propBatch) { b.keeps(propLatest(d.written(propTabled))) }
	}})
	// Seeds that follow one another are dealt their operators from one deck, so that a few have them all.
	for card := seed * propStepsDrawn; card < (seed+1)*propStepsDrawn; card++ {
		deck := rand.New(rand.NewPCG(uint64(card/len(propOperators)), 6)).Perm(len(propOperators))
		d.add(propOperators[deck[card%len(deck)]])
	}
	return d
}

func (d *propDrawing) add(operator propOperator) {
	d.step = &propStep{propOperator: operator, label: fmt.Sprint("s", len(d.steps))}
	d.step.check = operator.add(d)
	d.steps = append(d.steps, d.step)
}

func (d *propDrawing) String() string {
	var b strings.Builder
	for _, s := range d.steps {
		fmt.Fprintf(&b, "%s = %s %v\n", s.label, s.name, s.inputs)
	}
	return b.String()
}

// written returns the records of one of the input's topics.
func (d *propDrawing) written(side int) (records []propOutput) {
	for _, r := range slices.Concat(d.in.preloaded, d.in.records()) {
		if r.side == side {
			records = append(records, r.itself())
		}
	}
	return records
}

// propLater draws an index below n, and favours the later ones, which makes chains.
func propLater(random *rand.Rand, n int) int { return max(random.IntN(n), random.IntN(n+1)-1) }

// source draws a stream for the step to read.
func (d *propDrawing) source() stream {
	s := d.streams[propLater(d.random, len(d.streams))]
	if s.growth > 1 && d.step.grows || d.random.IntN(4) == 0 {
		s = d.streams[d.random.IntN(2)]
	}
	d.step.inherit(s.propLineage)
	d.step.inputs = append(d.step.inputs, s.label)
	// The reader that is declared just before the step gets each record just before it.
	if d.observer == nil {
		propStream(d.propRig, d.step.tap(d.step.taps), s.stream)
	}
	d.step.taps++
	return s.stream
}

// relation draws a table for the step to read. Only a step whose rows follow from the
// table's last rows can take one that is coalesced.
func (d *propDrawing) relation(coalesced bool) propRelation {
	r := d.relations[propLater(d.random, len(d.relations))]
	if r.coalesced && !coalesced {
		r = d.relations[0]
	}
	d.step.inherit(r.propLineage)
	d.step.inputs = append(d.step.inputs, r.label)
	return r
}

// lineage returns that of the step's results.
func (d *propDrawing) lineage() propLineage {
	l := d.step.propLineage
	l.waits = l.waits || d.step.holds
	if d.step.grows {
		l.growth++
	}
	return l
}

func (d *propDrawing) observes(percent int) bool {
	return d.observer == nil || d.observer.IntN(100) < percent
}

// offer lets later steps read a stream.
func (d *propDrawing) offer(s stream) {
	d.streams = append(d.streams, propFlow{d.lineage(), d.step.label, s})
}

// emit makes a stream the step's result.
func (d *propDrawing) emit(s stream) {
	if d.observes(80) {
		propStream(d.propRig, d.step.label, s)
	}
	d.offer(s)
}

// keep makes a table that has a store the step's result.
func (d *propDrawing) keep(table propStringTable) {
	d.derive(table, propRelation{stored: d.step.label}, func(_, value string) (string, bool) { return value, true })
}

// derive makes a view of another table the step's result.
func (d *propDrawing) derive(table propStringTable, from propRelation, view func(key, value string) (string, bool)) {
	whole := view
	if from.view != nil {
		whole = func(key, value string) (string, bool) {
			if value, ok := from.view(key, value); ok {
				return view(key, value)
			}
			return "", false
		}
	}
	d.relations = append(d.relations, propRelation{d.lineage(), d.step.label, table, from.stored, whole})
	propRows(d.propRig, d.step.label, table)
	if d.step.coalesced {
		return
	}
	if d.observes(40) {
		propStream(d.propRig, d.step.label, table.ToStream())
	}
	if d.random.IntN(2) == 0 {
		d.offer(table.ToStream())
	}
}

// span draws the length of a window, a gap or a wait.
func (d *propDrawing) span() int64 { return 5 + d.random.Int64N(25) }

// grace draws one that covers the disorder of ordered input.
func (d *propDrawing) grace() int64 {
	extra := propOneOf[int64](d.random, 0, 0, 3)
	if d.in.ordered {
		return d.in.disorder + extra
	}
	return extra
}

// propMix returns a number that depends on all its parts, and on their order.
func propMix(parts ...string) string {
	return strconv.Itoa(int(crc32.ChecksumIEEE([]byte(strings.Join(parts, " "))) % 1_000_000))
}

// A propBatch is what a step is checked with: a run in which everything was observed.
type propBatch struct {
	t *testing.T
	propResult
	step *propStep
}

func (b propBatch) what() string { return fmt.Sprintf("%s (%s)", b.step.label, b.step.name) }

// input returns what the step took in from one of its streams.
func (b propBatch) input(i int) []propOutput { return b.of(b.step.tap(i)) }

func propStrings(records []propOutput) (lines []string) {
	for _, r := range records {
		lines = append(lines, r.String())
	}
	return lines
}

// emits checks the step's output, and its order.
func (b propBatch) emits(want []propOutput) {
	b.t.Helper()
	propSame(b.t, "the outputs of "+b.what(), propStrings(b.of(b.step.label)), propStrings(want))
}

// emitsInAnyOrder checks the step's output.
func (b propBatch) emitsInAnyOrder(want []propOutput) {
	b.t.Helper()
	b.sameInAnyOrder(b.of(b.step.label), want)
}

func (b propBatch) sameInAnyOrder(got, want []propOutput) {
	b.t.Helper()
	sorted := func(records []propOutput) []string { return slices.Sorted(slices.Values(propStrings(records))) }
	propSame(b.t, "the sorted outputs of "+b.what(), sorted(got), sorted(want))
}

// keeps checks the step's last rows, and that its updates lead to them.
func (b propBatch) keeps(want map[string]string) {
	b.t.Helper()
	expect.Equal(b.t, b.ended[b.step.label], want, "the rows of", b.what())
	if !b.step.coalesced {
		expect.Equal(b.t, propLatest(b.of(b.step.label)), want, "the sum of the updates of", b.what())
	}
}

// propLatest returns the table that the updates make.
func propLatest(updates []propOutput) map[string]string {
	rows := map[string]string{}
	for _, u := range updates {
		rows[u.Key] = u.Value
		if u.Key == propNone || u.Value == propNone {
			delete(rows, u.Key)
		}
	}
	return rows
}

// propWhole returns the records that have a key and a value.
func propWhole(records []propOutput) []propOutput {
	return slices.DeleteFunc(slices.Clone(records), func(r propOutput) bool { return r.Key == propNone || r.Value == propNone })
}

// propByTime sorts records by time, and then by arrival.
func propByTime(records []propOutput) []propOutput {
	return slices.SortedStableFunc(slices.Values(records), func(a, b propOutput) int { return cmp.Compare(a.Time, b.Time) })
}

// with returns the record with another key and value.
func (o propOutput) with(key, value string) propOutput {
	return propOutput{Key: key, Value: value, Time: o.Time}
}
