package admin_test

import (
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

func indexedAmounts() *streams.Topology {
	g := streams.New("app")
	known := streams.Table(g, amounts("in")).Filter(func(key string, _ int64) bool { return key != "unknown" })
	streams.Index(known, "by-amount", func(_ string, amount int64) int64 { return amount })
	windows := streams.Window(streams.From(g, amounts("in")).GroupByKey(), streams.Tumbling(10*time.Millisecond, time.Hour)).Count("windows")
	streams.Index(windows, "by-count", func(_ streams.Windowed[string], n int64) string { return strings.Repeat("i", int(n)) })
	return g
}

func TestRowsReadsAnIndex(t *testing.T) {
	db := streambedtest.Open(t)
	sendAmounts(t, db, "in", amountAt("c", 9, 1), amountAt("c", 7, 2), amountAt("b", -1, 3), amountAt("a", 7, 14), amountAt("unknown", 7, 15))
	app := startApp(t, db, indexedAmounts())
	for range 2 {
		expect.Equal(t, allRows(t, db, "by-amount"), "b=-1@3 a=7@14 c=7@2")
		expect.Equal(t, rowsOfKey(t, db, "by-amount", "7"), "a=7@14 c=7@2")
		expect.Equal(t, rowsOfKey(t, db, "by-amount", "9"), "")
		expect.Equal(t, rowsOf(t, db, admin.RowQuery{Table: "by-amount", From: new("0")}), "a=7@14 c=7@2")
		expect.Equal(t, rowsOfKey(t, db, "by-count", "ii"), "c[0..10]=2@2")
		expect.OK(t, app.Close())
	}
	service := admin.New(db)
	page, err := service.Rows(t.Context(), admin.RowQuery{App: "app", Table: "by-amount", Key: new("7"), Limit: 1})
	expect.OK(t, err)
	index, row := page.Table, page.Rows[0]
	expect.Equal(t, []string{index.Kind, index.Indexes, index.KeyCodec, index.ValueCodec}, []string{"index", "in", "int64", "int64"})
	expect.Equal(t, []string{row.IndexKey.Text, row.IndexKeyText, row.KeyText}, []string{"7", "7", "a"})

	for _, q := range []admin.RowQuery{{Table: "by-amount"}, {Table: "by-amount", Key: new("-1")}, {Table: "in", Key: new("7")}} {
		q.App, q.PageToken = "app", page.NextPageToken
		_, err = service.Rows(t.Context(), q)
		expect.Error(t, err, streambed.ErrInvalid, "not a page token of this query")
	}
	_, err = service.Rows(t.Context(), admin.RowQuery{App: "app", Table: "by-amount", Key: new("seven")})
	expect.Error(t, err, streambed.ErrInvalid, "not a key of codec int64")
}

func TestAnIndexIsReadThroughTheSocket(t *testing.T) {
	dir := t.TempDir()
	db, err := streambed.Open(dir, nil)
	expect.OK(t, err)
	defer func() { expect.OK(t, db.Close()) }()
	_, err = admin.Listen(db)
	expect.OK(t, err)
	sendAmounts(t, db, "in", amountAt("a", 7, 1), amountAt("b", 7, 1))
	startApp(t, db, indexedAmounts())
	dialled, err := admin.Dial(t.Context(), dir)
	expect.OK(t, err)
	q := admin.RowQuery{App: "app", Table: "by-amount", Key: new("7"), Limit: 1}
	for _, key := range []string{"a", "b"} {
		page, err := dialled.Rows(t.Context(), q)
		expect.OK(t, err)
		expect.Equal(t, page.Table.Indexes+" "+page.Rows[0].IndexKey.Text+" "+page.Rows[0].KeyText, "in 7 "+key)
		q.PageToken = page.NextPageToken
	}
	expect.Equal(t, q.PageToken, "")
}

func TestRowsThatExpireWhileTheirApplicationIsStoppedAreNotShown(t *testing.T) {
	clock := streambedtest.NewClock(time.UnixMilli(1000))
	db, g := streambedtest.Open(t, streambedtest.WithClock(clock)), streams.New("app")
	recent := streams.NewKeyValueStore[string, int64](g, "recent", streams.ExpireAfter(streams.WallTime, time.Second))
	streams.Process(streams.From(g, amounts("in")), "keeper", func(c *streams.Context[string, int64], r streambed.Record[string, int64]) error {
		return recent.Put(c, r.Key, r.Value)
	}, streams.Uses(recent))
	sendAmounts(t, db, "in", amountAt("a", 1, 0))
	expect.OK(t, startApp(t, db, g).Close())
	clock.Advance(999 * time.Millisecond)
	expect.Equal(t, allRows(t, db, "recent"), "a=1@1000")
	clock.Advance(time.Millisecond)
	expect.Equal(t, allRows(t, db, "recent"), "")
}
