// Package wake tells a waiting goroutine to look again.
package wake

// A Signal remembers one call of Notify until it is received, so a waiter that
// checks its condition and then receives misses nothing.
type Signal chan struct{}

// New returns a signal that has not been notified.
func New() Signal { return make(Signal, 1) }

// Notify never blocks.
func (s Signal) Notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}
