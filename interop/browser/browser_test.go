package browser

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/console"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
)

const markup = `<img class="planted" src="x" onerror="window.ran=true"><script class="planted">window.ran=true</script>`

var notes = streambed.Topic[string, string]{Name: "notes", Config: streambed.TopicConfig{Partitions: 2}}

func TestStoredMarkupStaysText(t *testing.T) {
	db := streambedtest.Open(t)
	write := func(value string) {
		expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) error {
			_, err := notes.Write(tx, streambed.Message[string, string]{
				Key: markup, Value: value, Headers: []streambed.Header{{Key: markup, Value: []byte(markup)}},
			})
			return err
		}))
	}
	write("first " + markup)
	server := httptest.NewServer(http.StripPrefix("/admin/console", console.New(db, nil)))
	t.Cleanup(server.Close)
	b := openTab(t)

	// From the topics to a record.
	expect.OK(t, chromedp.Do(b.ctx, chromedp.Navigate(server.URL+"/admin/console")))
	b.want(`getComputedStyle(document.querySelector("header")).display === "flex"`)
	expect.OK(t, db.CreateTopic(t.Context(), "other", streambed.TopicConfig{}))
	b.wantText(`tr:nth-child(2) td.name`, "other") // the page refreshes itself
	b.click(`td.name a`)
	b.wantText(`#records .value`, "first "+markup)
	b.wantNoMarkup()
	b.click(`#records .offset a`)
	b.wantText(`#value pre`, "first "+markup)
	b.wantText(`#key pre`, markup)
	b.wantText(`#headers dt`, markup)
	b.wantText(`#headers dd`, markup)
	b.wantNoMarkup()

	// The live tail, of that record's key.
	b.follow(`#key h2 a`)
	b.click(`#tail`)
	write("second " + markup)
	b.wantText(`#records tr:first-child:nth-last-child(2) .value`, "second "+markup)
	b.wantNoMarkup()
	b.want(`performance.getEntriesByType("resource").every((r) => r.name.startsWith(location.origin + "/admin/console/"))`)

	expect.OK(t, db.Close())
	b.wantText(`#tail[aria-pressed="false"] ~ #tail-status`, "Ended: the database is closed; open it again")
}
