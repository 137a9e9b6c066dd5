package apps_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/apps"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/producer"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

type message = streambed.Message[string, int64]

func topic(name string) streambed.Topic[string, int64] {
	return streambed.Topic[string, int64]{Name: name, Config: streambed.TopicConfig{Partitions: 1}}
}

func at(key string, value, millis int64) message {
	return message{Key: key, Value: value, Time: time.UnixMilli(millis)}
}

func send(t *testing.T, db *streambed.DB, to string, messages ...message) {
	t.Helper()
	p, err := producer.New(db, topic(to), nil)
	expect.OK(t, err)
	_, err = p.SendBatch(t.Context(), messages...)
	expect.OK(t, errors.Join(err, p.Close()))
}

func start(t *testing.T, db *streambed.DB, g *streams.Topology) *streams.App {
	t.Helper()
	app, err := streams.Start(t.Context(), db, g, nil)
	expect.OK(t, err)
	expect.OK(t, app.CatchUp(t.Context()))
	return app
}

func counting() *streams.Topology {
	g := streams.New("app")
	streams.From(g, topic("in")).GroupByKey().Count("counts").ToStream().To(topic("out"))
	return g
}

// paged follows cursors one row at a time, and writes each as key[start..end]=value@time.
func paged(t *testing.T, cursor string, read func(cursor string) (apps.Page, error)) string {
	t.Helper()
	var rows []string
	for more := true; more; more = cursor != "" {
		page, err := read(cursor)
		expect.OK(t, err)
		if len(page.Rows) > 1 {
			t.Fatalf("a page has %d rows, over its limit", len(page.Rows))
		}
		for _, r := range page.Rows {
			text := r.Key.Text
			for w := r.Window; w != nil; w = w.Inner {
				text += fmt.Sprintf("[%d..%d]", w.Start.UnixMilli(), w.End.UnixMilli())
			}
			rows = append(rows, fmt.Sprintf("%s=%s@%d", text, r.Value.AppendJSON(nil), r.Time.UnixMilli()))
		}
		cursor = page.Next
	}
	return strings.Join(rows, " ")
}

func scan(t *testing.T, db *streambed.DB, table, cursor string) string {
	t.Helper()
	return paged(t, cursor, func(cursor string) (apps.Page, error) {
		return apps.Scan(t.Context(), access.Engine(db), "app", table, cursor, 1)
	})
}

func get(t *testing.T, db *streambed.DB, table, key string) string {
	t.Helper()
	return paged(t, "", func(cursor string) (apps.Page, error) {
		return apps.Get(t.Context(), access.Engine(db), "app", table, key, cursor, 1)
	})
}

func describe(t *testing.T, db *streambed.DB) apps.App {
	t.Helper()
	app, err := apps.Describe(t.Context(), access.Engine(db), "app")
	expect.OK(t, err)
	return app
}

func everyKindOfStore() *streams.Topology {
	const ms = time.Millisecond
	g := streams.New("app")
	in := streams.From(g, topic("in"))
	latest := streams.Table(g, topic("in"))
	sum := func(_ string, a, b int64) int64 { return a + b }
	counts := in.GroupByKey().Count("counts")
	counts.Suppress("calm", 0)
	streams.GroupBy(in, func(_ string, v int64) int64 { return v }).Count("by-value")
	windows := streams.Window(in.GroupByKey(), streams.Tumbling(10*ms, time.Hour)).Count("windows")
	streams.Window(windows.ToStream().GroupByKey(), streams.Tumbling(100*ms, time.Hour)).Count("twice")
	streams.Sessions(in.GroupByKey(), 5*ms, time.Hour).Count("sessions")
	streams.VersionedTable(g, topic("prices"), time.Hour)
	streams.JoinTables(latest, counts, "joined", sum)
	streams.JoinForeignKey(latest, counts, "foreign", func(string, int64) (string, bool) { return "a", true }, sum)
	streams.JoinStreams(in, in, "pairs", streams.Within(ms, ms, 0), sum)
	own := streams.NewKeyValueStore[string, int64](g, "own")
	spans := streams.NewWindowStore[string, int64](g, "spans")
	streams.Process(in, "keeper", func(c *streams.Context[string, int64], r streambed.Record[string, int64]) error {
		span := streams.Windowed[string]{Key: r.Key, Start: time.UnixMilli(-1), End: time.UnixMilli(1)}
		return errors.Join(own.Put(c, r.Key, r.Value), spans.Put(c, span, r.Value))
	}, streams.Uses(own, spans))
	return g
}

func TestEveryTableIsReadable(t *testing.T) {
	dir := t.TempDir()
	db, err := streambed.Open(dir, nil)
	expect.OK(t, err)
	send(t, db, "in", at("a", -5, 1), at("a\x00", 3, 2), at("a", 3, 4), at("a", 10, 25))
	send(t, db, "prices", at("a", 1, 10), at("a", 3, 30), message{Key: "a", Tombstone: true, Time: time.UnixMilli(20)}, at("ab", 9, 5))
	verify := func(db *streambed.DB) {
		t.Helper()
		want := map[string][2]string{ // the rows of key a, and those that follow
			"in":       {"a=10@25", "a\x00=3@2"},
			"counts":   {"a=3@25", "a\x00=1@2"},
			"calm":     {"a=3@25", "a\x00=1@2"},
			"windows":  {"a[0..10]=2@4 a[20..30]=1@25", "a\x00[0..10]=1@2"},
			"twice":    {"a[0..100][0..10]=2@4 a[0..100][20..30]=1@25", "a\x00[0..100][0..10]=1@2"},
			"sessions": {"a[1..4]=2@4 a[25..25]=1@25", "a\x00[2..2]=1@2"},
			"joined":   {"a=13@25", "a\x00=4@2"},
			"foreign":  {"a=13@25", "a\x00=6@25"},
			"own":      {"a=10@25", "a\x00=3@2"},
			"spans":    {"a[-1..1]=10@25", "a\x00[-1..1]=3@2"},
		}
		var others []string
		for _, s := range describe(t, db).Stores {
			rows, ok := want[s.Name]
			if !ok {
				others = append(others, fmt.Sprint(s.Name, " ", s.Readable))
				continue
			}
			expect.Equal(t, get(t, db, s.Name, "a"), rows[0], "get from "+s.Name)
			expect.Equal(t, get(t, db, s.Name, "base64:YQA="), rows[1], "get of bytes from "+s.Name)
			expect.Equal(t, get(t, db, s.Name, ""), "", "get of no row from "+s.Name)
			expect.Equal(t, scan(t, db, s.Name, ""), rows[0]+" "+rows[1], "scan of "+s.Name)
			cursor, err := s.CursorAt("a\x00")
			expect.OK(t, err)
			expect.Equal(t, scan(t, db, s.Name, cursor), rows[1], "the end of "+s.Name)
		}
		expect.Equal(t, strings.Join(others, ", "), "by-value true, keeper false, pairs false, prices true", "other stores")
		expect.Equal(t, scan(t, db, "by-value", ""), "-5=1@1 3=2@4 10=1@25", "numbers")
		expect.Equal(t, get(t, db, "by-value", "-5"), "-5=1@1", "a number")
		expect.Equal(t, scan(t, db, "prices", ""), "a=3@30 ab=9@5", "newest versions")
		expect.Equal(t, get(t, db, "prices", "a"), "a=3@30 a=null@20 a=1@10", "a history")
	}
	start(t, db, everyKindOfStore())
	verify(db)
	for _, c := range []struct {
		app, table, key, cursor string
		kind                    error
		phrase                  string
	}{
		{"none", "in", "a", "", streambed.ErrNotFound, `no application "none"`},
		{"app", "none", "a", "", streambed.ErrNotFound, "choose from by-value, calm, counts"},
		{"app", "pairs", "a", "", streambed.ErrInvalid, "join of streams"},
		{"app", "by-value", "a", "", streambed.ErrInvalid, "whole number"},
		{"app", "in", "a", "?", streambed.ErrInvalid, "not a cursor"},
	} {
		_, err := apps.Get(t.Context(), access.Engine(db), c.app, c.table, c.key, c.cursor, 0)
		if !errors.Is(err, c.kind) || !strings.Contains(err.Error(), c.phrase) {
			t.Errorf("%v gave %v", c, err)
		}
	}
	expect.OK(t, db.Close())
	if _, err := apps.List(t.Context(), access.Engine(db)); !errors.Is(err, streambed.ErrClosed) {
		t.Errorf("a closed database gave %v", err)
	}
	db, err = streambed.Open(dir, &streambed.Options{ReadOnly: true})
	expect.OK(t, err)
	verify(db)
	expect.OK(t, db.Close())
}

func TestStepsOutliveTheApplication(t *testing.T) {
	db := streambedtest.Open(t)
	send(t, db, "in", at("a", 1, 1), at("b", 1, 1))
	running := start(t, db, counting())
	app := describe(t, db)
	expect.Equal(t, app.Running, true, "running")
	for i, s := range running.Stats().Steps {
		expect.Equal(t, [2]int64{app.Steps[i].Counters.In, app.Steps[i].Counters.Out}, [2]int64{s.In, s.Out}, "counters")
	}
	expect.Equal(t, app.Steps[1].Counters.In, 2, "records counted")
	expect.OK(t, running.Close())
	send(t, db, "in", at("a", 1, 1))

	app = describe(t, db)
	expect.Equal(t, fmt.Sprint(app.Running, app.Lag, app.Steps), "false 1 [{0 {from in [] [] in  } 1 <nil>} "+
		"{1 {count counts [0] []   counts} 0 <nil>} {2 {to stream [1] []   } 0 <nil>} {3 {to out [2] []  out } 0 <nil>}]", "stopped")

	other := streams.New("app")
	streams.From(other, topic("in")).To(topic("out"))
	expect.OK(t, start(t, db, other).Close())
	app = describe(t, db)
	expect.Equal(t, len(app.Steps), 2, "steps of another topology")
	expect.Equal(t, app.Stores[0].Detached, true, "detached")
	expect.Equal(t, scan(t, db, "counts", ""), "a=1@1 b=1@1", "detached rows")

	expect.OK(t, streams.Reset(t.Context(), db, "app"))
	all, err := apps.List(t.Context(), access.Engine(db))
	expect.OK(t, err)
	expect.Equal(t, len(all), 0, "applications after a reset")
}

func TestACatalogWithoutStepsGainsThemOnce(t *testing.T) {
	db := streambedtest.Open(t)
	s := access.Engine(db).Store()
	send(t, db, "in", at("a", 1, 1))
	expect.OK(t, start(t, db, counting()).Close())
	catalog, err := layout.LoadCatalog(s, "app")
	expect.OK(t, err)
	catalog.Steps = nil
	expect.OK(t, s.Commit(t.Context(), catalog.Save("app")))
	send(t, db, "in", at("a", 1, 2))
	app := describe(t, db)
	expect.Equal(t, fmt.Sprint(len(app.Steps), app.Lag), "0 1", "steps and lag")
	expect.Equal(t, scan(t, db, "counts", ""), "a=1@1", "rows")

	expect.OK(t, start(t, db, counting()).Close())
	expect.Equal(t, len(describe(t, db).Steps), 4, "steps")
	before, err := s.Stats()
	expect.OK(t, err)
	moved := streams.New("app") // the same steps, declared on another line
	streams.From(moved, topic("in")).GroupByKey().Count("counts").ToStream().To(topic("out"))
	expect.OK(t, start(t, db, moved).Close())
	after, err := s.Stats()
	expect.OK(t, err)
	expect.Equal(t, after.Commits-before.Commits, 0, "commits of a restart")
}

func TestPagesAreBounded(t *testing.T) {
	db := streambedtest.Open(t)
	var many, large []message
	for i := range apps.MaxRows + 1 {
		many = append(many, at(fmt.Sprint("b", i), 1, 1))
	}
	for i := range 10 {
		large = append(large, at(fmt.Sprint("a", i, strings.Repeat("x", 512<<10)), 1, 1))
	}
	app := start(t, db, counting())
	for _, c := range []struct {
		messages []message
		want     int
	}{{many, apps.MaxRows}, {large, 8}} {
		send(t, db, "in", c.messages...)
		expect.OK(t, app.CatchUp(t.Context()))
		page, err := apps.Scan(t.Context(), access.Engine(db), "app", "counts", "", 1<<30)
		expect.OK(t, err)
		expect.Equal(t, len(page.Rows), c.want, "rows")
		expect.Equal(t, page.Next != "", true, "more follow")
	}
}

// A commit is in the store from Submit on, but is visible only after its Wait.
func TestNothingIsReadBeforeItIsDurable(t *testing.T) {
	db := streambedtest.Open(t)
	s := access.Engine(db).Store()
	send(t, db, "in", at("a", 1, 1))
	expect.OK(t, start(t, db, counting()).Close())
	catalog, err := layout.LoadCatalog(s, "app")
	expect.OK(t, err)
	commit, err := s.Submit(t.Context(), store.Funcs{OnApply: func(w *store.Writer) { w.DeletePrefix(layout.AppPrefix(catalog.ID)) }})
	expect.OK(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if page, err := apps.Scan(ctx, access.Engine(db), "app", "counts", "", 0); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, %v; want it to wait for the commit", page, err)
	}
	expect.OK(t, commit.Wait())
	expect.Equal(t, scan(t, db, "counts", ""), "", "rows")
}
