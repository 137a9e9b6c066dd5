package store

import (
	"sync/atomic"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/wake"
)

// A gate counts the goroutines inside Pebble, which panics on use after Close.
type gate struct {
	state   atomic.Int64 // the count, plus gateClosed and gateTaken
	closing chan struct{}
	empty   wake.Signal

	taken  chan struct{} // a lock, held while one goroutine has Pebble to itself
	broken error         // why nobody may enter any more; under taken
}

const (
	gateClosed = 1 << 62
	gateTaken  = 1 << 61
)

func (g *gate) init() {
	g.closing = make(chan struct{})
	g.empty = wake.New()
	g.taken = make(chan struct{}, 1)
}

// enter must be paired with leave unless it fails. It waits while the gate is taken.
func (g *gate) enter() error {
	for {
		state := g.state.Add(1)
		if state < gateTaken {
			return nil
		}
		g.leave()
		if state >= gateClosed {
			return errs.DatabaseClosed
		}
		g.taken <- struct{}{}
		broken := g.broken
		<-g.taken
		if broken != nil {
			return broken
		}
	}
}

func (g *gate) leave() {
	if g.state.Add(-1)&^gateTaken == gateClosed {
		g.empty.Notify()
	}
}

// take enters, and keeps all others out until giveBack, if nobody is inside now. It
// does not hold newcomers back while it waits, since they may be inside already.
func (g *gate) take() bool {
	g.taken <- struct{}{}
	if g.state.CompareAndSwap(0, gateTaken+1) {
		return true
	}
	<-g.taken
	return false
}

// giveBack undoes take. If broken is not nil, every later enter returns it.
func (g *gate) giveBack(broken error) {
	g.broken = broken
	if broken == nil {
		g.state.Add(-gateTaken)
	}
	<-g.taken
	g.leave()
}

// close turns newcomers away and waits for everyone inside to leave.
func (g *gate) close() {
	inside := g.state.Add(gateClosed) &^ (gateClosed | gateTaken)
	close(g.closing)
	if inside > 0 {
		<-g.empty
	}
}
