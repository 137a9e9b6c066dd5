package store

import (
	"sync/atomic"

	"github.com/streambed/streambed/internal/errs"
	"github.com/streambed/streambed/internal/wake"
)

// A gate counts the goroutines inside Pebble, which panics on use after Close.
type gate struct {
	state   atomic.Int64 // the count, plus gateClosed
	closing chan struct{}
	empty   wake.Signal
}

const gateClosed = 1 << 62

func (g *gate) init() {
	g.closing = make(chan struct{})
	g.empty = wake.New()
}

// enter must be paired with leave unless it fails.
func (g *gate) enter() error {
	if g.state.Add(1) >= gateClosed {
		g.leave()
		return errs.DatabaseClosed
	}
	return nil
}

func (g *gate) leave() {
	if g.state.Add(-1) == gateClosed {
		g.empty.Notify()
	}
}

// close turns newcomers away and waits for everyone inside to leave.
func (g *gate) close() {
	inside := g.state.Add(gateClosed) - gateClosed
	close(g.closing)
	if inside > 0 {
		<-g.empty
	}
}
