package main

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"
)

const progressEvery = 250 * time.Millisecond

// progress keeps a line on standard error up to date with what status returns and
// the time taken, until stop is called, which may be more than once. It shows nothing
// off a terminal, nor for work that ends quickly. status runs on another goroutine.
func (c *cli) progress(status func() string) (stop func()) {
	f, ok := c.stderr.(*os.File)
	if !ok || !isTerminal(f) {
		return func() {}
	}
	done := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		began, ticker, drawn := time.Now(), time.NewTicker(progressEvery), 0
		defer ticker.Stop()
		for {
			select {
			case <-done:
				if drawn > 0 {
					fmt.Fprintf(f, "\r%s\r", strings.Repeat(" ", drawn))
				}
				return
			case <-ticker.C:
			}
			line := []rune(fmt.Sprintf("%s (%v)", oneLine(status()), time.Since(began).Truncate(time.Second)))
			if width, _, err := term.GetSize(int(f.Fd())); err == nil && width > 1 {
				line = line[:min(len(line), width-1)] // a line that wraps cannot be drawn over
			}
			fmt.Fprintf(f, "\r%-*s", drawn, string(line))
			drawn = max(drawn, len(line))
		}
	})
	return sync.OnceFunc(func() {
		close(done)
		drawing.Wait()
	})
}

// busy shows a label as progress while work, which cannot tell how far it is, runs.
func (c *cli) busy(label string, work func() error) error {
	defer c.progress(func() string { return label })()
	return work()
}
