// Package clocktest has a machine whose wall clock a test can step.
package clocktest

import (
	"sync/atomic"
	"time"

	"github.com/streambed/streambed/internal/ground/clock"
)

// A Machine has clocks that run with those of package time, so it belongs in a bubble of
// testing/synctest. It is safe for concurrent use.
type Machine struct {
	booted time.Time
	wall   atomic.Int64 // what the wall clock would have shown then, in Unix nanoseconds
}

// NewMachine returns a machine whose wall clock shows now.
func NewMachine(now time.Time) *Machine {
	m := &Machine{booted: time.Now()}
	m.wall.Store(now.UnixNano())
	return m
}

// Clock returns the system clock of a process that starts on the machine.
func (m *Machine) Clock() *clock.System { return &clock.System{Source: m.read} }

func (m *Machine) read() (wall time.Time, monotonic time.Duration) {
	monotonic = time.Since(m.booted)
	return time.Unix(0, m.wall.Load()).Add(monotonic), monotonic
}

// Now returns what the wall clock shows.
func (m *Machine) Now() time.Time {
	wall, _ := m.read()
	return wall
}

// Step moves the wall clock alone.
func (m *Machine) Step(d time.Duration) { m.wall.Add(int64(d)) }
