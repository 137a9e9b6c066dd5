package store

import (
	"sync/atomic"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/wake"
)

// activeCalls counts the calls that are using Pebble, which panics on use after Close.
//
// A sync.RWMutex would not do. Its waiting writer blocks new readers, and a call that has
// entered may enter again, as a commit does when its Check reads the store.
type activeCalls struct {
	state    atomic.Int64  // the count, plus closedBit and exclusiveBit
	closing  chan struct{} // closed by close
	lastLeft wake.Signal   // the count has fallen to zero after close

	exclusive chan struct{} // a lock, held while one call has Pebble to itself
	broken    error         // why no call may enter any more; under exclusive
}

const (
	closedBit    = 1 << 62
	exclusiveBit = 1 << 61
)

func newActiveCalls() *activeCalls {
	return &activeCalls{closing: make(chan struct{}), lastLeft: wake.New(), exclusive: make(chan struct{}, 1)}
}

// enter must be paired with leave unless it fails. It waits while another call is exclusive.
func (c *activeCalls) enter() error {
	for {
		state := c.state.Add(1)
		if state < exclusiveBit {
			return nil
		}
		c.leave()
		if state >= closedBit {
			return errs.DatabaseClosed
		}
		c.exclusive <- struct{}{}
		broken := c.broken
		<-c.exclusive
		if broken != nil {
			return broken
		}
	}
}

func (c *activeCalls) leave() {
	if c.state.Add(-1)&^exclusiveBit == closedBit {
		c.lastLeft.Notify()
	}
}

// tryEnterExclusive enters if no call is active, and then keeps all others out until leaveExclusive.
func (c *activeCalls) tryEnterExclusive() bool {
	c.exclusive <- struct{}{}
	if c.state.CompareAndSwap(0, exclusiveBit+1) {
		return true
	}
	<-c.exclusive
	return false
}

// leaveExclusive undoes tryEnterExclusive. If broken is not nil, every later enter returns it.
func (c *activeCalls) leaveExclusive(broken error) {
	c.broken = broken
	if broken == nil {
		c.state.Add(-exclusiveBit)
	}
	<-c.exclusive
	c.leave()
}

// close refuses new calls, and waits for the active ones to leave.
func (c *activeCalls) close() {
	active := c.state.Add(closedBit) &^ (closedBit | exclusiveBit)
	close(c.closing)
	if active > 0 {
		<-c.lastLeft
	}
}
