package console

import (
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streams"
)

func TestAnIndexHasAPage(t *testing.T) {
	const page, markup = "table?app=shop&name=by-customer", `"><script>alert(1)</script>`
	r := newRig(t)
	r.write("orders", note{Key: "o1", Value: "ada"}, note{Key: "o2", Value: markup}, note{Key: "o3", Value: "ada"}, note{Key: "o4"})
	topology := streams.New("shop")
	orders := streams.Table(topology, streambed.Topic[string, string]{Name: "orders"})
	streams.Index(orders, "by-customer", func(_, customer string) string { return customer })
	r.start(topology)

	r.get("app?name=shop", `<a href="table?app=shop&amp;name=by-customer">by-customer</a>`)
	r.lacks(r.get(page, "<th>Index key", `of <a href="table?app=shop&amp;name=orders">`, "&lt;script&gt;",
		`href="table?app=shop&amp;key=ada&amp;name=by-customer"`, `href="table?app=shop&amp;key=base64%3A&amp;name=by-customer"`,
		`href="table?app=shop&amp;key=o1&amp;name=orders"`), "<script>alert")
	r.lacks(r.get(page+"&key="+url.QueryEscape(markup), "o2", "&lt;script&gt;"), "<script>alert")
	r.lacks(r.get(page+"&key=ada", "o1", "o3"), "o2")

	first := decode[tableView](r, "table.json?app=shop&name=by-customer&key=ada&limit=1")
	second := decode[tableView](r, first.Next)
	expect.Equal(t, []string{first.Rows[0].IndexKey.Text, first.Rows[0].KeyText, second.Rows[0].KeyText, second.Next}, []string{"ada", "o1", "o3", ""})
}

func TestABackfillShowsItsProgress(t *testing.T) {
	r := newRig(t)
	r.write("orders", note{Key: "a"}, note{Key: "b"}, note{Key: "c"}, note{Key: "d"})
	topology := streams.New("shop")
	orders := streams.Table(topology, streambed.Topic[string, string]{Name: "orders"})
	expect.OK(t, r.start(topology).Close())

	reached, held := make(chan struct{}), make(chan struct{})
	wait := sync.OnceFunc(func() {
		close(reached)
		<-held
	})
	release := sync.OnceFunc(func() { close(held) })
	defer release()
	streams.Index(orders, "by-key", func(key, _ string) string {
		if key == "d" {
			wait()
		}
		return key
	})
	app, err := streams.Start(t.Context(), r.db, topology, &streams.Options{MaxRoundRecords: 1})
	expect.OK(t, err)
	<-reached
	progress := app.Stats().Backfills[0]
	expect.Equal(t, decode[admin.Application](r, "app.json?name=shop").Stores[0].Backfill, &progress)
	r.get("app?name=shop", ">backfilling<")
	r.get("metrics", `streambed_backfill_done{app="shop",store="by-key"}`, `streambed_backfill_size{app="shop",store="by-key"}`)
	refusal := r.do(http.MethodGet, "table?app=shop&name=by-key")
	expect.Equal(t, strings.Contains(refusal.Body.String(), "still being built"), true, refusal.Body.String())

	release()
	expect.OK(t, app.CatchUp(t.Context()))
	r.lacks(r.get("app?name=shop"), "backfilling")
	r.lacks(r.get("metrics"), "backfill")
	r.get("table?app=shop&name=by-key&key=d", "<th>Index key")
}
