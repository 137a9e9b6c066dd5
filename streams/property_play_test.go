package streams_test

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

// A propMode says when the application runs, while its input is written.
type propMode string

const (
	propReplayed propMode = "replayed" // only after all of it
	propLive     propMode = "live"     // all along, and it keeps up
	propResumed  propMode = "resumed"  // now and then, and it may not keep up
	propCrashed  propMode = "crashed"  // now and then, until the power is cut
)

// A propPlan is one way to run a topology over an input.
type propPlan struct {
	mode propMode
	opts streams.Options
	// stops has the values of the left records at which the application fails once.
	stops []string
	// advance ends the run with AdvanceTo.
	advance bool
	seed    uint64
}

func (p propPlan) String() string {
	return fmt.Sprintf("%s with %d tasks, rounds of %d, a cache of %d and stops at %v",
		p.mode, p.opts.Tasks, p.opts.MaxRoundRecords, p.opts.CacheBytes, p.stops)
}

// cut returns the plan in a mode, with drawn values of the options that must not change results.
func (p propPlan) cut(random *rand.Rand, mode propMode) propPlan {
	p.mode = mode
	p.seed = random.Uint64()
	p.opts.Tasks = propOneOf(random, 0, 1, 2, 3, 7)
	p.opts.MaxRoundRecords = propOneOf(random, 0, 1, 2, 5, 17)
	p.opts.CacheBytes = propOneOf[int64](random, 0, 1, 4<<10, 64<<10)
	return p
}

// A propPlayer carries out a plan.
type propPlayer struct {
	propPlan
	t      *testing.T
	random *rand.Rand
	rig    *propRig
	clock  *streambedtest.Clock
	disk   *disktest.Disk
	db     *streambed.DB
	app    *streams.App // nil while it is stopped
	result propResult
}

// propRun writes the input to a new database, and runs a topology over it.
func propRun(t *testing.T, in *propInput, build func(*propRig), plan propPlan) propResult {
	t.Helper()
	rig := newPropRig(in)
	rig.stops = slices.Clone(plan.stops)
	build(rig)
	p := &propPlayer{
		propPlan: plan, t: t, random: rand.New(rand.NewPCG(plan.seed, 3)), rig: rig,
		clock: streambedtest.NewClock(time.UnixMilli(cmp.Or(in.wallStart, propWallStart))), disk: disktest.New(),
	}
	p.open()
	defer func() { _ = p.db.Close() }() // finish reports the error, unless the test has failed
	for side := range propSides {
		expect.OK(t, p.db.CreateTopic(t.Context(), in.topic(side).Name, in.topic(side).Config))
	}
	expect.OK(t, p.db.CreateTopic(t.Context(), propOutputs.Name, propOutputs.Config))
	p.write(in.preloaded)
	for i, commit := range in.commits {
		p.write(commit.records)
		if p.mode == propCrashed && in.mayReopenAfter(i) && p.random.IntN(2) == 0 {
			p.crash()
		}
		p.pause(commit)
	}
	return p.finish()
}

func (p *propPlayer) open() {
	opts := store.Options{Memory: true, Clock: p.clock, MemtableBytes: 1 << 20}
	if p.mode == propCrashed || slices.ContainsFunc(p.rig.in.commits, func(c propCommit) bool { return c.closed > 0 }) {
		opts.Memory, opts.FS = false, p.disk
	}
	db, err := testdb.Unmanaged(testdb.Dir, opts)
	expect.OK(p.t, err)
	p.db = db
}

func (p *propPlayer) write(records []propRecord) {
	expect.OK(p.t, p.db.Update(p.t.Context(), func(tx *streambed.Tx) error {
		for _, r := range records {
			r.To = partition.At(r.partition)
			if _, err := p.rig.in.topic(r.side).Write(tx, r.message); err != nil {
				return err
			}
		}
		return nil
	}))
}

// pause lets the time after a commit pass.
func (p *propPlayer) pause(commit propCommit) {
	p.act()
	if commit.wait > 0 {
		p.clock.Advance(propMillis(commit.wait))
		p.act()
	}
	if commit.closed > 0 {
		p.stop()
		expect.OK(p.t, p.db.Close())
		p.clock.Advance(propMillis(commit.closed))
		p.open()
	}
}

// act does what the mode has the application do between two events.
func (p *propPlayer) act() {
	switch draw := p.random.IntN(12); {
	case p.mode == propReplayed:
	case p.mode == propLive, draw == 0:
		p.catchUp()
	case draw == 1:
		p.start()
	case draw <= 4:
		p.stop()
	}
}

func (p *propPlayer) start() {
	if p.app == nil {
		p.app = start(p.t, p.db, p.rig.Topology, &p.opts)
	}
}

// stop closes the application wherever it has come to, and reports whether it had met one of the stops.
func (p *propPlayer) stop() bool {
	if p.app == nil {
		return false
	}
	err := p.app.Close()
	for _, step := range p.app.Stats().Steps {
		p.result.overtaken += step.Overtaken
		p.result.late += step.Late
		p.result.failed += step.Failed
	}
	p.app = nil
	stop, met := errors.AsType[propStopError](err)
	if err != nil && !met {
		p.t.Fatalf("%v: %v", p.propPlan, err)
	}
	p.rig.stops = slices.DeleteFunc(p.rig.stops, func(value string) bool { return value == stop.value })
	return met
}

func (p *propPlayer) catchUp() {
	for {
		p.start()
		err := p.app.CatchUp(p.t.Context())
		if err == nil {
			return
		}
		if !p.stop() {
			p.t.Fatalf("%v: %v", p.propPlan, err)
		}
	}
}

// crash cuts the power at one of the disk's next operations, and goes on with what is left.
func (p *propPlayer) crash() {
	disk := p.disk
	seed := p.random.Uint64()
	keepPercent := propOneOf(p.random, 0, 50, 100)
	var mu sync.Mutex
	var left *disktest.Disk
	countdown := 1 + p.random.IntN(12)
	disarm := disk.Before(func(op disktest.Op, _ string) error {
		mu.Lock()
		defer mu.Unlock()
		if op&disktest.Changes != 0 && left == nil {
			countdown--
			if countdown == 0 {
				left = disk.Crash(seed, keepPercent)
			}
		}
		return nil
	})
	p.catchUp()
	disarm()
	mu.Lock()
	p.disk = cmp.Or(left, disk.Crash(seed, keepPercent))
	mu.Unlock()
	p.stop()
	expect.OK(p.t, p.db.Close())
	p.open()
}

func (p *propPlayer) rows() map[string]map[string]string {
	tables := map[string]map[string]string{}
	for label, read := range p.rig.tables {
		tables[label] = read(p.t, p.app)
	}
	return tables
}

func (p *propPlayer) finish() propResult {
	p.catchUp()
	if len(p.rig.stops) > 0 {
		p.t.Fatalf("%v: the application did not stop at %v", p.propPlan, p.rig.stops)
	}
	p.result.tables = p.rows()
	if p.advance {
		expect.OK(p.t, p.app.AdvanceTo(p.t.Context(), time.UnixMilli(propEnd)))
		p.result.ended = p.rows()
	}
	p.stop()
	p.result.labels = p.rig.labels
	for _, r := range scan(p.t, p.db, propOutputs) {
		p.result.outputs = append(p.result.outputs, propSeen{r.Key, r.Value})
	}
	if p.opts.OnFailure == streams.DeadLetter {
		for _, r := range scan(p.t, p.db, topic[string, string]("app-dead-letters", 1)) {
			p.result.deadLetters = append(p.result.deadLetters, r.Value)
		}
	}
	expect.OK(p.t, p.db.Close())
	return p.result
}
