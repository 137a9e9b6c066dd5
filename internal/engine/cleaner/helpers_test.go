package cleaner_test

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/streambedtest"
)

// A fixture is a database with one topic, on a disk in memory and a manual clock.
type fixture struct {
	*testing.T
	disk       *disktest.Disk
	clock      *streambedtest.Clock
	logger     *slog.Logger
	background bool // whether the cleaner's jobs run

	public *streambed.DB
	db     *engine.DB
	topic  *topiclog.Topic
}

func newFixture(t *testing.T) *fixture {
	return &fixture{T: t, disk: disktest.New(), clock: streambedtest.NewClock(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))}
}

// onDemand returns a fixture in which nothing is cleaned unless the test asks.
func onDemand(t *testing.T, config log.Config) *fixture {
	f := newFixture(t)
	f.open()
	f.create(config)
	return f
}

// inBackground runs test in a bubble, where it can wait for the cleaner's jobs.
func inBackground(t *testing.T, config log.Config, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.background = true
		f.open()
		f.create(config)
		test(f)
	})
}

func (f *fixture) open() {
	f.Helper()
	// A clock that stands before every arrival keeps the jobs idle until they are stopped.
	now := f.clock.Now()
	if !f.background {
		f.clock.Advance(-1e6 * time.Hour)
	}
	f.public = testdb.Open(f, store.Options{FS: f.disk, Clock: f.clock, Logger: f.logger, MemtableBytes: 1 << 20})
	db := access.Engine(f.public)
	if !f.background {
		db.Cleaner().Stop()
		f.clock.Advance(now.Sub(f.clock.Now()))
	}
	f.db = db
	f.topic, _ = db.Log().Topic("t")
}

// crash carries on with what a power cut would leave.
func (f *fixture) crash() {
	f.Helper()
	f.disk = f.disk.Crash(0, 0)
	expect.OK(f, f.db.Close())
	f.open()
}

func (f *fixture) create(config log.Config) {
	f.Helper()
	var err error
	f.topic, err = f.db.Log().Declare(f.Context(), topiclog.Declaration{Name: "t", Config: config})
	expect.OK(f, err)
}

// settle returns once the jobs have done all that is due. The time that it lets
// pass is the bubble's, not the database's.
func (f *fixture) settle() {
	if f.background {
		<-time.After(2 * time.Second)
		synctest.Wait()
	}
}

func (f *fixture) advance(d time.Duration) {
	f.settle()
	f.clock.Advance(d)
	f.settle()
}

// append commits records together, and returns the commit's number.
func (f *fixture) append(partition int, records ...log.Entry) (commit uint64) {
	f.Helper()
	a := f.topic.NewAppend()
	for _, r := range records {
		expect.OK(f, f.topic.Admit(partition, &r))
		a.Add(partition, &r)
	}
	a.Seal()
	expect.OK(f, f.db.Store().Commit(f.Context(), a, store.Funcs{OnApply: func(w *store.Writer) { commit = w.Number }}))
	return commit
}

func (f *fixture) compact() {
	f.Helper()
	expect.OK(f, f.db.Cleaner().Compact(f.Context(), f.topic))
}

func (f *fixture) trim(partition int, before int64) {
	f.Helper()
	expect.OK(f, f.db.Cleaner().Trim(f.Context(), f.topic, map[int]int64{partition: before}))
}

// hold commits an offset as an application that reads the topic does.
func (f *fixture) hold(partition int, next int64) {
	f.Helper()
	offsets := []group.Offset{{Topic: f.topic, Partition: partition, Next: next}}
	expect.OK(f, f.db.Groups().SetHolding(f.Context(), "app", group.Holding{Kind: group.Application, Topics: []string{"t"}}))
	expect.OK(f, f.db.Store().Commit(f.Context(), f.db.Groups().Commit("app", offsets)))
}

func (f *fixture) bounds(partition int) log.Bounds {
	f.Helper()
	bounds, err := f.topic.Bounds(partition)
	expect.OK(f, err)
	return bounds
}

func (f *fixture) read(partition int) (records []log.Record) {
	f.Helper()
	bounds := f.bounds(partition)
	reader, err := f.topic.NewReader(partition, bounds.Start)
	expect.OK(f, err)
	for {
		r, err := reader.Next(bounds.End)
		expect.OK(f, err)
		if r == nil {
			return records
		}
		records = append(records, r.Clone())
	}
}

// stored counts the topic's keys in one space of the store.
func (f *fixture) stored(space keyspace.Space) (n int) {
	f.Helper()
	expect.OK(f, store.ScanPrefix(f.db.Store(), space.Topic(f.topic.ID()), func(_, _ []byte) error { n++; return nil }))
	return n
}

// tableBytes returns the size of the store's tables, which leaves out its WALs.
func (f *fixture) tableBytes() (n int) {
	f.Helper()
	files, err := f.disk.Files("/db")
	expect.OK(f, err)
	for name, data := range files {
		if strings.HasSuffix(name, disktest.Table) {
			n += len(data)
		}
	}
	return n
}

// commits returns how many commits work makes.
func (f *fixture) commits(work func()) uint64 {
	f.Helper()
	var numbers []uint64
	probe := store.Funcs{OnApply: func(w *store.Writer) { numbers = append(numbers, w.Number) }}
	expect.OK(f, f.db.Store().Commit(f.Context(), probe))
	work()
	expect.OK(f, f.db.Store().Commit(f.Context(), probe))
	return numbers[1] - numbers[0] - 1
}

func pair(key, value string) log.Entry {
	return log.Entry{Key: []byte(key), Value: []byte(value)}
}
