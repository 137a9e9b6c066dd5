package streams_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/streambed/streambed"
)

// The sides of an input are its topics. Drawn topologies read the first two as streams,
// and the others as a table, a versioned table and a global table.
const (
	propLeft = iota
	propRight
	propTabled
	propVersioned
	propGlobal
	propSides
)

var propTopicNames = [propSides]string{"left", "right", "tabled", "versioned", "global"}

// All times are in milliseconds.
const (
	propWallStart = 1_000_000 // what the database's clock reads at first
	propIdleAfter = 60
	propMaxFuture = 5000
	propFar       = 2 * propWallStart // later than any record
	propEnd       = 3 * propWallStart // later than any window, timer or deadline
)

const propKeys = 12

func propKey(n int) string { return fmt.Sprint("k", n%propKeys) }

// A propRecord is an input. Its value is a number that no other has.
type propRecord struct {
	message
	side, partition int
	at              int64
	origin          string
}

// A propCommit is records that are written together, and the time that passes after them.
type propCommit struct {
	records []propRecord
	wait    int64 // with the database open
	closed  int64 // and then with the database closed
}

// A propInput is all that happens to a database.
type propInput struct {
	partitions [propSides]int
	// preloaded is written before any application starts.
	preloaded []propRecord
	commits   []propCommit
	// disorder is how far a record can be behind an earlier one of its partition.
	disorder int64
	// ordered says that every drawn grace covers the disorder, and that versions are in strict order.
	ordered bool
	// eventTimes, unless nil, has the time of each value. The timestamps are then of no use.
	eventTimes map[string]int64
	// wallStart, unless zero, takes the place of propWallStart.
	wallStart int64
}

func (in *propInput) topic(side int) streambed.Topic[string, string] {
	return topic[string, string](propTopicNames[side], max(1, in.partitions[side]))
}

// records returns those of the commits, in the order in which they are written.
func (in *propInput) records() (all []propRecord) {
	for _, c := range in.commits {
		all = append(all, c.records...)
	}
	return all
}

func (in *propInput) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "partitions %v, disorder %d, event times %t\n", in.partitions, in.disorder, in.eventTimes != nil)
	for _, c := range in.commits {
		for _, r := range c.records {
			fmt.Fprintf(&b, "%s:%v ", r.origin, r.itself())
		}
		fmt.Fprintf(&b, "wait %d, closed %d\n", c.wait, c.closed)
	}
	return b.String()
}

// mayReopenAfter reports whether the database can be closed and opened after a commit, and leave runs
// in agreement. It must have no pause on either side of that: a live run counts such a pause
// as idleness, but the log does not tell a replay how much of it the database was open for.
func (in *propInput) mayReopenAfter(commit int) bool {
	isRead := func(c propCommit) bool { // by every topology
		return slices.ContainsFunc(c.records, func(r propRecord) bool { return r.side == propLeft })
	}
	return in.commits[commit].wait == 0 && isRead(in.commits[commit]) && commit+1 < len(in.commits) && isRead(in.commits[commit+1])
}

// pick returns the values of up to n left records that reach a step's function.
func (in *propInput) pick(random *rand.Rand, n int) (values []string) {
	all := in.records()
	for _, i := range random.Perm(len(all)) {
		if r := all[i]; len(values) < n && r.side == propLeft && !r.NoKey && !r.Tombstone {
			values = append(values, r.Value)
		}
	}
	return values
}

// without returns the input less the records that have one of the values.
func (in *propInput) without(values []string) *propInput {
	rest := *in
	rest.commits = slices.Clone(in.commits)
	for i, c := range rest.commits {
		rest.commits[i].records = slices.DeleteFunc(slices.Clone(c.records), func(r propRecord) bool {
			return slices.Contains(values, r.Value)
		})
	}
	return &rest
}

func propOrigin(topic string, partition int, offset int64) string {
	return fmt.Sprint(topic, "/", partition, "/", offset)
}

// A propAuthor makes records, and knows the offsets that they will get.
type propAuthor struct {
	random  *rand.Rand
	keys    int
	made    int
	offsets map[[2]int]int64
}

func newPropAuthor(random *rand.Rand, keys int) *propAuthor {
	return &propAuthor{random: random, keys: keys, offsets: map[[2]int]int64{}}
}

func (a *propAuthor) record(side, partition int, at int64) propRecord {
	id := [2]int{side, partition}
	r := propRecord{side: side, partition: partition, at: at, origin: propOrigin(propTopicNames[side], partition, a.offsets[id])}
	r.message = message{
		Key: propKey(a.random.IntN(a.keys)), Value: strconv.Itoa(a.made), Time: time.UnixMilli(at),
		NoKey: a.random.IntN(25) == 0, Tombstone: a.random.IntN(8) == 0,
	}
	a.offsets[id]++
	a.made++
	return r
}

// propGenerate returns commits for the left and right sides in turn, or for the left alone.
// Times drift upwards from zero, with ties, stragglers and pauses.
func propGenerate(random *rand.Rand, partitions []int, commits, size int) *propInput {
	in := &propInput{}
	copy(in.partitions[:], partitions)
	author := newPropAuthor(random, propKeys)
	var clocks [2]int64
	for commit := range commits {
		side := commit % len(partitions)
		if side == 0 { // The sides begin each turn together.
			clocks = [2]int64{slices.Max(clocks[:]), slices.Max(clocks[:])}
		}
		var records []propRecord
		for range size {
			clocks[side] += random.Int64N(4)
			if random.IntN(100) == 0 {
				clocks[side] += 60
			}
			at := clocks[side] + random.Int64N(20)
			if random.IntN(5) == 0 {
				at = max(0, at-random.Int64N(90))
			}
			records = append(records, author.record(side, random.IntN(partitions[side]), at))
		}
		in.commits = append(in.commits, propCommit{records: records})
	}
	return in
}

func propOneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// A propWriter is the writer of one partition.
type propWriter struct {
	side, partition int
	lead            int64 // how far its clock is ahead of the slowest
	pausedUntil     int   // a commit's index
}

// propSkewed draws input whose partitions lag, pause or stay empty.
func propSkewed(random *rand.Rand, maxPartitions int) *propInput {
	in := &propInput{ordered: random.IntN(3) > 0, disorder: 40}
	if in.ordered {
		in.disorder = propOneOf[int64](random, 0, 5)
	}
	author := newPropAuthor(random, propOneOf(random, 3, 5, propKeys))
	writers := in.drawWriters(random, maxPartitions)
	for range 2 * propKeys {
		in.preloaded = append(in.preloaded, author.record(propGlobal, random.IntN(in.partitions[propGlobal]), 0))
	}

	// Some inputs pass the wall clock, which caps their partitions' times.
	now := propOneOf[int64](random, 0, 50, 50, 50, propWallStart-60)
	size := propOneOf(random, 3, 6, 6, 20)
	silences := propOneOf(random, 0, 0.05, 0.25)
	for index := range 12 + random.IntN(12) {
		commit := propCommit{wait: propOneOf[int64](random, 0, 0, 0, 1, 5, 12)}
		for range 1 + random.IntN(size) {
			w := propOneOf(random, writers...)
			if w.pausedUntil > index {
				continue
			}
			if random.IntN(30) == 0 {
				w.pausedUntil = index + random.IntN(12)
			}
			now += propOneOf[int64](random, 0, 0, 1, 1, 2, 3, 5, 12)
			commit.records = append(commit.records, author.record(w.side, w.partition, in.drawTime(random, w, now)))
		}
		if random.Float64() < silences {
			commit.wait = propOneOf[int64](random, propIdleAfter-20, propIdleAfter, propIdleAfter+10, 500)
		}
		in.commits = append(in.commits, commit)
	}
	for i := range in.commits {
		if in.mayReopenAfter(i) && random.IntN(12) == 0 {
			in.commits[i].closed = 1000
		}
	}
	if random.IntN(4) == 0 {
		in.moveTimesIntoValues()
	}
	return in
}

// drawWriters draws the partitions. A writer that is listed more often writes more.
func (in *propInput) drawWriters(random *rand.Rand, maxPartitions int) (writers []*propWriter) {
	leads := propOneOf(random, []int64{0}, []int64{0, 0, 40}, []int64{0, 10, 200})
	for side, share := range [propSides]int{propLeft: 6, propRight: 4, propTabled: 2, propVersioned: 2} {
		partitions := 1 + random.IntN(maxPartitions)
		in.partitions[side] = partitions
		used := max(1, partitions-random.IntN(2))
		for _, p := range random.Perm(partitions)[:used] {
			w := &propWriter{side: side, partition: p, lead: propOneOf(random, leads...)}
			if side == propVersioned {
				w.lead += leads[len(leads)-1] + 20 // versions that lag are too late for a live join
			}
			writers = append(writers, slices.Repeat([]*propWriter{w}, (share+used-1)/used)...)
		}
	}
	return writers
}

func (in *propInput) drawTime(random *rand.Rand, w *propWriter, now int64) int64 {
	switch {
	case w.side == propVersioned && in.ordered:
		return now + w.lead
	case w.side != propVersioned && random.IntN(150) == 0:
		return propWallStart + 20*propMaxFuture + random.Int64N(50)
	}
	return max(0, now+w.lead-random.Int64N(in.disorder+1))
}

// restamp gives a record that is no tombstone another time.
func (in *propInput) restamp(r *propRecord, at int64) {
	r.at = at
	if in.eventTimes == nil {
		r.Time = time.UnixMilli(at)
	} else {
		in.eventTimes[r.Value] = at
	}
}

func (in *propInput) moveTimesIntoValues() {
	in.eventTimes = map[string]int64{}
	for _, c := range in.commits {
		for i, r := range c.records {
			if !r.Tombstone { // which keeps its own timestamp
				in.eventTimes[r.Value] = r.at
				c.records[i].Time = time.UnixMilli(7)
			}
		}
	}
}
