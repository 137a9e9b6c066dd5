package console

import (
	"net/url"
	"testing"

	"github.com/streambed/streambed"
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
