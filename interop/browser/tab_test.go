package browser

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/streambed/streambed/internal/ground/expect"
)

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
	b.do(chromedp.Click(chromedp.CSS(selector)))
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

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	expect.OK(b.t, chromedp.Do(b.ctx, steps...))
}

// run runs a script in the page.
func (b tab) run(script string) {
	b.t.Helper()
	b.want(script + "; true")
}

// load does something that loads another page, and waits until that page's script has run.
func (b tab) load(leave func()) {
	b.t.Helper()
	b.run("window.isLeft = true")
	leave()
	b.await(`!window.isLeft && document.readyState`, "complete")
}

func (b tab) follow(selector string) {
	b.t.Helper()
	b.load(func() { b.click(selector) })
}

// await waits until an expression in the page has a value, as text. It asks again after an
// error, which is what it gets while one page gives way to the next.
func (b tab) await(expression, want string) {
	b.t.Helper()
	deadline := time.After(time.Minute)
	for again := time.Tick(20 * time.Millisecond); ; {
		got, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
		if err == nil && got == want {
			return
		}
		select {
		case <-again:
		case <-deadline:
			b.t.Fatalf("%s is %q, want %q (error: %v)", expression, got, want, err)
		}
	}
}

// awaitText waits until the elements show a text, with commas between them.
func (b tab) awaitText(selector, want string) {
	b.t.Helper()
	b.await(fmt.Sprintf("[...document.querySelectorAll(%q)].map((e) => e.textContent.trim())", selector), want)
}
