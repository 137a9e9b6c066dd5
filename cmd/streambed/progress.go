package main

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"
	"golang.org/x/text/width"
)

const (
	progressEvery = 250 * time.Millisecond
	// echoColumns are left free after the line, and wiped with it, for the ^C of an interruption.
	echoColumns = 2
)

// A statusLine is a terminal's last line, which progress draws over and messages push down.
// It is wiped with spaces, since not every terminal knows escape sequences.
type statusLine struct {
	mu struct {
		sync.Mutex
		drawn int // columns
	}
}

// draw replaces the line with as much of text as fits: a line that wraps cannot be
// drawn over. Zero columns mean an unknown width.
func (s *statusLine) draw(w io.Writer, text string, columns int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	used := 0
	for i, r := range text {
		if columns > 0 && used+columnsOf(r)+echoColumns >= columns {
			text = text[:i]
			break
		}
		used += columnsOf(r)
	}
	fmt.Fprintf(w, "\r%s%s", text, strings.Repeat(" ", max(0, s.mu.drawn-used)))
	s.mu.drawn = used
}

func columnsOf(r rune) int {
	if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
		return 2
	}
	return 1
}

// replace wipes the line, if one is drawn, and prints text in its place.
func (s *statusLine) replace(w io.Writer, text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.mu.drawn > 0 {
		text = "\r" + strings.Repeat(" ", s.mu.drawn+echoColumns) + "\r" + text
	}
	fmt.Fprint(w, text)
	s.mu.drawn = 0
}

// progress keeps a line on standard error up to date with what status returns and
// the time taken, until stop is called, which may be more than once. It shows nothing
// off a terminal, nor for work that ends quickly. status runs on another goroutine.
func (c *cli) progress(status func() string) (stop func()) {
	f, ok := fileOf(c.stderr)
	if !ok || !isTerminal(f) {
		return func() {}
	}
	done := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		began := time.Now()
		ticker := time.NewTicker(progressEvery)
		defer ticker.Stop()
		for {
			select {
			case <-done:
				c.lastLine.replace(c.stderr, "")
				return
			case <-ticker.C:
			}
			columns, _, _ := term.GetSize(int(f.Fd())) // zero if it fails
			c.lastLine.draw(c.stderr, fmt.Sprintf("%s (%v)", oneLine(status()), time.Since(began).Truncate(time.Second)), columns)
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
