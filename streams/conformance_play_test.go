package streams_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/streams"
)

// A confMode is a way to run a case that must not change its outputs.
type confMode struct {
	name              string
	partitions, tasks int
	reopen            bool
}

var confModes = []confMode{
	{name: "single", partitions: 1, tasks: 1},
	{name: "parallel", partitions: 3, tasks: 4},
	{name: "reopened", partitions: 1, tasks: 2, reopen: true},
}

// A confRun is one case's application, with topics that no other case uses.
type confRun struct {
	confParams
	topology   *streams.Topology
	prefix     string
	partitions int
	// drains return what each output topic has gained since they were last called.
	drains []func(*testing.T, *streambed.DB) []confRecord
}

// confPlay sends each case's inputs one at a time, and returns each case's outputs.
// The cases take turns in one database, so that a reopening serves them all.
func confPlay(t *testing.T, mode confMode, f confFile) [][]confRecord {
	t.Helper()
	runs, steps := make([]*confRun, len(f.Cases)), 0
	for i, c := range f.Cases {
		name := fmt.Sprint("case", i)
		runs[i] = &confRun{confParams: f.Params, topology: streams.New(name), prefix: name + "-", partitions: mode.partitions}
		confTopologies[f.Name](runs[i])
		steps = max(steps, len(c.Input))
	}
	disk := disktest.New()
	var db *streambed.DB
	open := func() { // A cleanup for each would keep hundreds in memory.
		var err error
		db, err = testdb.Unmanaged(testdb.Dir, store.Options{FS: disk})
		expect.OK(t, err)
	}
	open()
	t.Cleanup(func() { _ = db.Close() })
	apps := make([]*streams.App, len(runs))
	outputs := make([][]confRecord, len(runs))
	for step := range steps {
		if mode.reopen && step > 0 {
			confClose(t, db, apps)
			open()
		}
		for i, run := range runs {
			if step >= len(f.Cases[i].Input) {
				continue
			}
			if apps[i] == nil {
				apps[i] = start(t, db, run.topology, &streams.Options{Tasks: mode.tasks, IdleAfter: streams.AtOnce})
			}
			run.send(t, db, f.Cases[i].Input[step])
			if err := apps[i].CatchUp(t.Context()); err != nil {
				t.Fatalf("case %s, input %d: %v", f.Cases[i].Seed, step, err)
			}
			for _, drain := range run.drains {
				for _, r := range drain(t, db) {
					r.After = step
					outputs[i] = append(outputs[i], r)
				}
			}
		}
	}
	confClose(t, db, apps)
	return outputs
}

func confClose(t *testing.T, db *streambed.DB, apps []*streams.App) {
	t.Helper()
	for _, app := range apps {
		if app != nil {
			expect.OK(t, app.Close())
		}
	}
	clear(apps)
	expect.OK(t, db.Close())
}

func (c *confRun) topic(name string) streambed.Topic[string, string] {
	return topic[string, string](c.prefix+name, c.partitions)
}

func (c *confRun) send(t *testing.T, db *streambed.DB, r confRecord) {
	t.Helper()
	m := message{NoKey: r.Key == nil, Tombstone: r.Value == nil, Time: time.UnixMilli(r.TS)}
	if r.Key != nil {
		m.Key = *r.Key
	}
	if r.Value != nil {
		m.Value = *r.Value
	}
	send(t, db, c.topic(r.Topic), m)
}

// confTo writes a stream to a topic whose records are among the run's outputs.
func confTo[K, V any](c *confRun, name string, s streams.KStream[K, V]) {
	to := topic[K, V](c.prefix+name, c.partitions)
	next := make([]int64, c.partitions)
	s.To(to)
	c.drains = append(c.drains, func(t *testing.T, db *streambed.DB) (records []confRecord) {
		for p := range next {
			for r, err := range to.Scan(t.Context(), db, streambed.Position{Partition: p, Offset: next[p]}) {
				expect.OK(t, err)
				next[p] = r.Offset + 1
				records = append(records, confOutput(name, r))
			}
		}
		return records
	})
}

func confOutput[K, V any](name string, r streambed.Record[K, V]) confRecord {
	out := confRecord{Topic: name, TS: r.Time.UnixMilli()}
	key := fmt.Sprint(r.Key)
	value := fmt.Sprint(r.Value)
	if w, ok := any(r.Key).(streams.Windowed[string]); ok {
		from := w.Start.UnixMilli()
		to := w.End.UnixMilli()
		key = w.Key
		out.Start = &from
		out.End = &to
	}
	if !r.NoKey {
		out.Key = &key
	}
	if !r.Tombstone {
		out.Value = &value
	}
	return out
}
