package disktest

import (
	"sync"
	"sync/atomic"
)

// A Fault says which operations fail.
type Fault struct {
	// Ops and Suffix choose the operations. An empty Suffix matches every name.
	Ops    Op
	Suffix string
	// After is how many of them succeed first.
	After int
	// Once fails one operation. Otherwise all the later ones fail too.
	Once bool
	// Err is, for instance, syscall.ENOSPC or syscall.EIO.
	Err error
}

// An Injection is a Fault at work.
type Injection struct {
	hits atomic.Int64
	stop func()
}

// Inject starts a fault.
func (d *Disk) Inject(f Fault) *Injection {
	in := &Injection{}
	var seen atomic.Int64
	in.stop = d.Before(func(op Op, name string) error {
		if !(event{op, name}).is(f.Ops, f.Suffix) {
			return nil
		}
		if n := int(seen.Add(1)) - 1; n < f.After || f.Once && n > f.After {
			return nil
		}
		in.hits.Add(1)
		return f.Err
	})
	return in
}

// Hits returns how many operations have been failed.
func (in *Injection) Hits() int { return int(in.hits.Load()) }

// Stop mends the fault.
func (in *Injection) Stop() { in.stop() }

// A Hold keeps operations from starting until it is released.
type Hold struct {
	waiting chan struct{}
	release func()
}

// Hold blocks the operations of the given kinds on names that end in suffix.
func (d *Disk) Hold(ops Op, suffix string) *Hold {
	h := &Hold{waiting: make(chan struct{})}
	released := make(chan struct{})
	arrive := sync.OnceFunc(func() { close(h.waiting) })
	stop := d.Before(func(op Op, name string) error {
		if (event{op, name}).is(ops, suffix) {
			arrive()
			<-released
		}
		return nil
	})
	h.release = sync.OnceFunc(func() {
		stop()
		close(released)
	})
	return h
}

// HoldSyncs blocks the syncs that commits wait for.
func (d *Disk) HoldSyncs() *Hold { return d.Hold(Sync, WAL) }

// Waiting is closed once an operation is blocked.
func (h *Hold) Waiting() <-chan struct{} { return h.waiting }

// Release lets the blocked operations go, and all later ones. It may be called
// again.
func (h *Hold) Release() { h.release() }
