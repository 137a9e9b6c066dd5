package lifetest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/producer"
	"github.com/streambed/streambed/streams"
)

type (
	topic   = streambed.Topic[string, string]
	message = streambed.Message[string, string]
)

var (
	// events begins with a record under each of many keys, and as many under "k".
	events = topic{Name: "events", Config: streambed.TopicConfig{IndexKeys: true}}
	// scratch is for the calls that remove records.
	scratch = topic{Name: "scratch", Config: streambed.TopicConfig{Compact: true}}
	// quiet never has a record.
	quiet = topic{Name: "quiet", Config: streambed.TopicConfig{Partitions: 1}}
)

// many is more than a scan of a table or of a history reads at a time.
const many = 300

// A world is a database with a handle of each kind, none of which a test need close.
type world struct {
	db       *streambed.DB
	spare    string // a directory for backups
	producer *producer.Producer[string, string]
	loader   *producer.Producer[string, string] // chooses its numbers
	reader   *consumer.Consumer[string, string] // of events, in a group
	waiter   *consumer.Consumer[string, string] // of quiet
	app      *streams.App
	counts   streams.KTable[string, int64]
	windows  streams.KTable[streams.Windowed[string], int64]
	store    streams.KeyValueStore[string, string]
	// resume lets the application past a record with the key "stall".
	resume chan struct{}
	names  atomic.Int64
}

func wantErr(t *testing.T, what string, err error, kinds ...error) {
	t.Helper()
	for _, kind := range kinds {
		if errors.Is(err, kind) {
			return
		}
	}
	t.Errorf("%s: got %v, want one of %v", what, err, kinds)
}

// inBubble runs test with an empty directory, and checks that no file in it stays open.
func inBubble(t *testing.T, test func(t *testing.T, dir string)) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	expect.OK(t, err)
	synctest.Test(t, func(t *testing.T) { test(t, dir) })
	if open := openFiles(dir); len(open) > 0 {
		t.Errorf("still open: %v", open)
	}
}

// openFiles finds nothing on a system without /proc.
func openFiles(dir string) (names []string) {
	links, _ := filepath.Glob("/proc/self/fd/*")
	for _, link := range links {
		if name, _ := os.Readlink(link); strings.HasPrefix(name, dir) {
			names = append(names, name)
		}
	}
	return names
}

// inWorld runs test on a database in memory.
func inWorld(t *testing.T, test func(t *testing.T, w *world)) {
	inBubble(t, func(t *testing.T, dir string) {
		db, err := streambed.OpenMemory(nil)
		expect.OK(t, err)
		test(t, populate(t, db, dir))
	})
}

func populate(t *testing.T, db *streambed.DB, spare string) *world {
	t.Cleanup(func() { expect.OK(t, db.Close()) })
	w := &world{db: db, spare: spare, resume: make(chan struct{})}
	ctx := t.Context()
	expect.OK(t, db.Update(ctx, func(tx *streambed.Tx) (err error) {
		for i := range many {
			err = errors.Join(err, events.Append(tx, fmt.Sprint(i), "v"), events.Append(tx, "k", "v"), scratch.Append(tx, "k", "v"))
		}
		return err
	}))
	var err error
	// Its buffer holds one record, so that writers wait for room.
	w.producer, err = producer.New(db, events, &producer.Options{Name: "p", MaxBufferedBytes: 1})
	expect.OK(t, err)
	w.loader, err = producer.New(db, events, &producer.Options{Name: "loader", MaxBufferedBytes: 1})
	expect.OK(t, err)
	w.reader, err = consumer.New(db, events, &consumer.Options{Group: "readers", MaxPollRecords: 2})
	expect.OK(t, err)
	_, err = w.reader.Poll(ctx)
	expect.OK(t, err)
	w.waiter, err = consumer.New(db, quiet, nil)
	expect.OK(t, err)
	w.app, err = streams.Start(ctx, db, w.topology(), &streams.Options{Tasks: 2})
	expect.OK(t, err)
	expect.OK(t, w.app.CatchUp(ctx))
	return w
}

func (w *world) topology() *streams.Topology {
	g := streams.New("app")
	in := streams.From(g, events).Peek(func(key, _ string) {
		if key == "stall" {
			<-w.resume
		}
	})
	w.counts = in.GroupByKey().Count("counts", streams.Changelog())
	w.windows = streams.Window(in.GroupByKey(), streams.Tumbling(time.Hour, 0)).Count("windows")
	w.store = streams.NewKeyValueStore[string, string](g, "store")
	streams.Process(in, "copy", func(c *streams.Context[string, string], r streambed.Record[string, string]) error {
		c.Forward(r.Key, r.Value)
		return w.store.Put(c, r.Key, r.Value)
	}, streams.Uses(w.store)).To(topic{Name: "copies"})
	return g
}

// name returns one that is new to the world.
func (w *world) name() string { return fmt.Sprint("name-", w.names.Add(1)) }

func (w *world) append(ctx context.Context, to topic, key string) error {
	return w.db.Update(ctx, func(tx *streambed.Tx) error { return to.Append(tx, key, "v") })
}

func small(name string) *streams.Topology {
	g := streams.New(name)
	streams.From(g, scratch).GroupByKey().Count("counts", streams.Changelog())
	return g
}
