package admin_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/producer"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

type amount = streambed.Message[string, int64]

func amounts(name string) streambed.Topic[string, int64] {
	return streambed.Topic[string, int64]{Name: name, Config: streambed.TopicConfig{Partitions: 1}}
}

func amountAt(key string, value, millis int64) amount {
	return amount{Key: key, Value: value, Time: time.UnixMilli(millis)}
}

func sendAmounts(t *testing.T, db *streambed.DB, to string, messages ...amount) {
	t.Helper()
	p, err := producer.New(db, amounts(to), nil)
	expect.OK(t, err)
	_, err = p.SendBatch(t.Context(), messages...)
	expect.OK(t, errors.Join(err, p.Close()))
}

func startApp(t *testing.T, db *streambed.DB, g *streams.Topology) *streams.App {
	t.Helper()
	app, err := streams.Start(t.Context(), db, g, nil)
	expect.OK(t, err)
	expect.OK(t, app.CatchUp(t.Context()))
	return app
}

func counting() *streams.Topology {
	g := streams.New("app")
	streams.From(g, amounts("in")).GroupByKey().Count("counts").ToStream().To(amounts("out"))
	return g
}

// rowsOf follows page tokens one row at a time, and writes each row as key[start..end]=value@time.
func rowsOf(t *testing.T, db *streambed.DB, q admin.RowQuery) string {
	t.Helper()
	q.App = "app"
	q.Limit = 1
	var rows []string
	for {
		page, err := admin.New(db).Rows(t.Context(), q)
		expect.OK(t, err)
		if len(page.Rows) > 1 {
			t.Fatalf("a page has %d rows, over its limit", len(page.Rows))
		}
		for _, r := range page.Rows {
			text := r.Key.Text
			for _, w := range r.Windows {
				text += fmt.Sprintf("[%d..%d]", w.StartMillis, w.EndMillis)
			}
			rows = append(rows, fmt.Sprintf("%s=%s@%d", text, r.Value.AppendJSON(nil), r.TimeMillis))
		}
		if page.NextPageToken == "" {
			return strings.Join(rows, " ")
		}
		q.PageToken = page.NextPageToken
	}
}

func allRows(t *testing.T, db *streambed.DB, table string) string {
	t.Helper()
	return rowsOf(t, db, admin.RowQuery{Table: table})
}

func rowsOfKey(t *testing.T, db *streambed.DB, table, key string) string {
	t.Helper()
	return rowsOf(t, db, admin.RowQuery{Table: table, Key: &key})
}

func describeApp(t *testing.T, db *streambed.DB) admin.Application {
	t.Helper()
	app, err := admin.New(db).Application(t.Context(), "app")
	expect.OK(t, err)
	return app
}

func everyKindOfStore() *streams.Topology {
	const ms = time.Millisecond
	g := streams.New("app")
	in := streams.From(g, amounts("in"))
	latest := streams.Table(g, amounts("in"))
	sum := func(_ string, a, b int64) int64 { return a + b }
	counts := in.GroupByKey().Count("counts")
	counts.Suppress("calm", 0)
	streams.GroupBy(in, func(_ string, v int64) int64 { return v }).Count("by-value")
	windows := streams.Window(in.GroupByKey(), streams.Tumbling(10*ms, time.Hour)).Count("windows")
	streams.Window(windows.ToStream().GroupByKey(), streams.Tumbling(100*ms, time.Hour)).Count("twice")
	streams.Sessions(in.GroupByKey(), 5*ms, time.Hour).Count("sessions")
	streams.VersionedTable(g, amounts("prices"), time.Hour)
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
	sendAmounts(t, db, "in", amountAt("a", -5, 1), amountAt("a\x00", 3, 2), amountAt("a", 3, 4), amountAt("a", 10, 25))
	sendAmounts(t, db, "prices", amountAt("a", 1, 10), amountAt("a", 3, 30), amount{Key: "a", Tombstone: true, Time: time.UnixMilli(20)}, amountAt("ab", 9, 5))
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
		for _, s := range describeApp(t, db).Stores {
			rows, ok := want[s.Name]
			if !ok {
				others = append(others, fmt.Sprint(s.Name, " ", s.Readable))
				continue
			}
			expect.Equal(t, rowsOfKey(t, db, s.Name, "a"), rows[0], "get from "+s.Name)
			expect.Equal(t, rowsOfKey(t, db, s.Name, "base64:YQA="), rows[1], "get of bytes from "+s.Name)
			expect.Equal(t, rowsOfKey(t, db, s.Name, ""), "", "get of no row from "+s.Name)
			expect.Equal(t, allRows(t, db, s.Name), rows[0]+" "+rows[1], "scan of "+s.Name)
			expect.Equal(t, rowsOf(t, db, admin.RowQuery{Table: s.Name, From: new("a\x00")}), rows[1], "the end of "+s.Name)
		}
		expect.Equal(t, strings.Join(others, ", "), "by-value true, keeper false, pairs false, prices true", "other stores")
		expect.Equal(t, allRows(t, db, "by-value"), "-5=1@1 3=2@4 10=1@25", "numbers")
		expect.Equal(t, rowsOfKey(t, db, "by-value", "-5"), "-5=1@1", "a number")
		expect.Equal(t, allRows(t, db, "prices"), "a=3@30 ab=9@5", "newest versions")
		expect.Equal(t, rowsOfKey(t, db, "prices", "a"), "a=3@30 a=null@20 a=1@10", "a history")
	}
	startApp(t, db, everyKindOfStore())
	verify(db)
	for _, c := range []struct {
		app, table, key, token string
		kind                   error
		phrase                 string
	}{
		{"none", "in", "a", "", streambed.ErrNotFound, `no application "none"`},
		{"app", "none", "a", "", streambed.ErrNotFound, "choose from by-value, calm, counts"},
		{"app", "pairs", "a", "", streambed.ErrInvalid, "join of streams"},
		{"app", "by-value", "a", "", streambed.ErrInvalid, "whole number"},
		{"app", "in", "a", "?", streambed.ErrInvalid, "not a page token"},
	} {
		_, err := admin.New(db).Rows(t.Context(), admin.RowQuery{App: c.app, Table: c.table, Key: &c.key, PageToken: c.token})
		if !errors.Is(err, c.kind) || !strings.Contains(err.Error(), c.phrase) {
			t.Errorf("%v gave %v", c, err)
		}
	}
	expect.OK(t, db.Close())
	if _, err := admin.New(db).Applications(t.Context()); !errors.Is(err, streambed.ErrClosed) {
		t.Errorf("a closed database gave %v", err)
	}
	db, err = streambed.Open(dir, &streambed.Options{ReadOnly: true})
	expect.OK(t, err)
	verify(db)
	expect.OK(t, db.Close())
}

func TestStepsOutliveTheApplication(t *testing.T) {
	db := streambedtest.Open(t)
	sendAmounts(t, db, "in", amountAt("a", 1, 1), amountAt("b", 1, 1))
	running := startApp(t, db, counting())
	app := describeApp(t, db)
	expect.Equal(t, app.Running, true, "running")
	for i, s := range running.Stats().Steps {
		expect.Equal(t, [2]int64{app.Steps[i].Counters.In, app.Steps[i].Counters.Out}, [2]int64{s.In, s.Out}, "counters")
	}
	expect.Equal(t, app.Steps[1].Counters.In, 2, "records counted")
	expect.OK(t, running.Close())
	sendAmounts(t, db, "in", amountAt("a", 1, 1))

	app = describeApp(t, db)
	expect.Equal(t, fmt.Sprint(app.Running, app.Lag), "false 1", "stopped")
	expect.Equal(t, app.Steps, []admin.Step{
		{ID: 0, Name: "from in", Source: "in", Lag: 1},
		{ID: 1, Name: "count counts", Inputs: []int{0}, Store: "counts"},
		{ID: 2, Name: "to stream", Inputs: []int{1}},
		{ID: 3, Name: "to out", Inputs: []int{2}, Sink: "out"},
	}, "steps")

	other := streams.New("app")
	streams.From(other, amounts("in")).To(amounts("out"))
	expect.OK(t, startApp(t, db, other).Close())
	app = describeApp(t, db)
	expect.Equal(t, len(app.Steps), 2, "steps of another topology")
	expect.Equal(t, app.Stores[0].Detached, true, "detached")
	expect.Equal(t, allRows(t, db, "counts"), "a=1@1 b=1@1", "detached rows")

	expect.OK(t, streams.Reset(t.Context(), db, "app"))
	all, err := admin.New(db).Applications(t.Context())
	expect.OK(t, err)
	expect.Equal(t, len(all), 0, "applications after a reset")
}

func TestACatalogWithoutStepsGainsThemOnce(t *testing.T) {
	db := streambedtest.Open(t)
	s := access.Engine(db).Store()
	sendAmounts(t, db, "in", amountAt("a", 1, 1))
	expect.OK(t, startApp(t, db, counting()).Close())
	catalog, err := layout.LoadCatalog(s, "app")
	expect.OK(t, err)
	catalog.Steps = nil
	expect.OK(t, s.Commit(t.Context(), catalog.Save("app")))
	sendAmounts(t, db, "in", amountAt("a", 1, 2))
	app := describeApp(t, db)
	expect.Equal(t, fmt.Sprint(len(app.Steps), app.Lag), "0 1", "steps and lag")
	expect.Equal(t, allRows(t, db, "counts"), "a=1@1", "rows")

	expect.OK(t, startApp(t, db, counting()).Close())
	expect.Equal(t, len(describeApp(t, db).Steps), 4, "steps")
	before, err := s.Stats()
	expect.OK(t, err)
	moved := streams.New("app") // the same steps, declared on another line
	streams.From(moved, amounts("in")).GroupByKey().Count("counts").ToStream().To(amounts("out"))
	expect.OK(t, startApp(t, db, moved).Close())
	after, err := s.Stats()
	expect.OK(t, err)
	expect.Equal(t, after.Commits-before.Commits, 0, "commits of a restart")
}

func TestPagesOfRowsAreBounded(t *testing.T) {
	const maxRows = 1000
	db := streambedtest.Open(t)
	var many, large []amount
	for i := range maxRows + 1 {
		many = append(many, amountAt(fmt.Sprint("b", i), 1, 1))
	}
	for i := range 10 {
		large = append(large, amountAt(fmt.Sprint("a", i, strings.Repeat("x", 512<<10)), 1, 1))
	}
	app := startApp(t, db, counting())
	for _, c := range []struct {
		messages []amount
		want     int
	}{{many, maxRows}, {large, 8}} {
		sendAmounts(t, db, "in", c.messages...)
		expect.OK(t, app.CatchUp(t.Context()))
		page, err := admin.New(db).Rows(t.Context(), admin.RowQuery{App: "app", Table: "counts", Limit: 1 << 30})
		expect.OK(t, err)
		expect.Equal(t, len(page.Rows), c.want, "rows")
		expect.Equal(t, page.NextPageToken != "", true, "more follow")
	}
}

// A commit is in the store from Submit on, but is visible only after its Wait.
func TestNoRowIsReadBeforeItIsDurable(t *testing.T) {
	db := streambedtest.Open(t)
	s := access.Engine(db).Store()
	sendAmounts(t, db, "in", amountAt("a", 1, 1))
	expect.OK(t, startApp(t, db, counting()).Close())
	catalog, err := layout.LoadCatalog(s, "app")
	expect.OK(t, err)
	commit, err := s.Submit(t.Context(), store.Funcs{OnApply: func(w *store.Writer) { w.DeletePrefix(layout.AppPrefix(catalog.ID)) }})
	expect.OK(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if page, err := admin.New(db).Rows(ctx, admin.RowQuery{App: "app", Table: "counts"}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, %v; want it to wait for the commit", page, err)
	}
	expect.OK(t, commit.Wait())
	expect.Equal(t, allRows(t, db, "counts"), "", "rows")
}
