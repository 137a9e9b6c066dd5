package browser

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/console"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
)

const markup = `<img class="planted" src="x" onerror="window.ran=true"><script class="planted">window.ran=true</script>`

var notes = streambed.Topic[string, string]{Name: "notes", Config: streambed.TopicConfig{Partitions: 2}}

func findChromium(t *testing.T) string {
	t.Helper()
	if path := os.Getenv("STREAMBED_CHROMIUM"); path != "" {
		return path
	}
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	t.Fatal("Chromium is not on PATH; run interop/install.sh, or name it in STREAMBED_CHROMIUM")
	return ""
}

// A tab is a browser's page, whose calls fail the test.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T) tab {
	options := []chromedp.ExecAllocatorOption{chromedp.ExecPath(findChromium(t)), chromedp.Flag("no-sandbox", os.Geteuid() == 0)}
	for _, flag := range []string{
		"headless", "no-first-run", "disable-gpu", "disable-dev-shm-usage",
		"disable-quic", "disable-background-networking", "disable-component-update", "disable-sync",
	} {
		options = append(options, chromedp.Flag(flag, true))
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	return tab{t, ctx}
}

func (b tab) click(selector string) {
	b.t.Helper()
	expect.OK(b.t, chromedp.Do(b.ctx, chromedp.Click(chromedp.CSS(selector))))
}

// wantText waits for an element, and checks what it shows.
func (b tab) wantText(selector, want string) {
	b.t.Helper()
	got, err := chromedp.Run(b.ctx, chromedp.Text(chromedp.CSS(selector)))
	expect.OK(b.t, err)
	if strings.TrimSpace(got) != want {
		b.t.Fatalf("%s shows %q, want %q", selector, got, want)
	}
}

func (b tab) want(condition string) {
	b.t.Helper()
	holds, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool](condition))
	expect.OK(b.t, err)
	if !holds {
		b.t.Fatalf("this is false in the page: %s", condition)
	}
}

func (b tab) wantNoMarkup() {
	b.t.Helper()
	b.want(`window.ran === undefined && document.querySelector(".planted") === null`)
}

func TestConsole(t *testing.T) {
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
	b.click(`#key h2 a`)
	b.click(`#tail`)
	write("second " + markup)
	b.wantText(`#records tr:first-child:nth-last-child(2) .value`, "second "+markup)
	b.wantNoMarkup()
	b.want(`performance.getEntriesByType("resource").every((r) => r.name.startsWith(location.origin + "/admin/console/"))`)

	expect.OK(t, db.Close())
	b.wantText(`#tail[aria-pressed="false"] ~ #tail-status`, "Ended: the database is closed; open it again")
}
