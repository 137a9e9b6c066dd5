package broker

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/streambed/streambed/internal/ground/pool"
)

const (
	// freeBytes is what a request may hold outside the budget, so that heartbeats and
	// the like never wait for it.
	freeBytes = 64 << 10
	// patience is how long a client may sit on a share of the budget while another
	// waits for one.
	patience = 2 * time.Second

	maxPooledBytes = 32 << 20
)

var errSlow = errors.New("it was slow to send or receive while others waited for its buffer")

// A budget bounds the bytes that all connections hold.
type budget struct {
	size int
	free *semaphore.Weighted

	mu      sync.Mutex
	stalled map[*lease]time.Time // the leases that wait for their clients, and since when
}

func newBudget(size int) *budget {
	return &budget{size: size, free: semaphore.NewWeighted(int64(size)), stalled: map[*lease]time.Time{}}
}

func (b *budget) evictSlow() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for l, since := range b.stalled {
		if time.Since(since) >= patience {
			l.evict(errSlow)
		}
	}
}

// A lease is one request's share of the budget, and its buffers.
type lease struct {
	budget  *budget
	evict   func(cause error)
	wanted  int
	held    int // of the budget: what is wanted beyond freeBytes, but at most all of it
	buffers []*[]byte
}

func (l *lease) cost(wanted int) int { return min(max(wanted-freeBytes, 0), l.budget.size) }

// resize makes the lease cover bytes, if that is possible without waiting.
func (l *lease) resize(bytes int) bool {
	switch more := int64(l.cost(bytes) - l.held); {
	case more < 0:
		l.budget.free.Release(-more)
	case more > 0 && !l.budget.free.TryAcquire(more):
		return false
	}
	l.wanted, l.held = bytes, l.cost(bytes)
	return true
}

// await is resize that waits. It holds nothing meanwhile, so that two never wait for
// each other.
func (l *lease) await(ctx context.Context, bytes int) error {
	if l.resize(bytes) {
		return nil
	}
	l.resize(0)
	acquired := make(chan error, 1)
	go func() { acquired <- l.budget.free.Acquire(ctx, int64(l.cost(bytes))) }()
	for ticks := time.Tick(patience / 4); ; l.budget.evictSlow() {
		select {
		case <-ticks:
		case err := <-acquired:
			if err == nil {
				l.wanted, l.held = bytes, l.cost(bytes)
			}
			return err
		}
	}
}

// stall says that the client decides how long the lease is held, until resume is called.
func (l *lease) stall() (resume func()) {
	if l.held == 0 {
		return func() {}
	}
	b := l.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stalled[l] = time.Now()
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.stalled, l)
	}
}

// Large buffers are kept apart, or small requests would take them and large ones grow new.
var smallBuffers, largeBuffers pool.Of[[]byte]

func poolFor(size int) *pool.Of[[]byte] {
	if size > freeBytes {
		return &largeBuffers
	}
	return &smallBuffers
}

// buffer returns an empty one, for about so many bytes, that lasts until the release.
func (l *lease) buffer(size int) *[]byte {
	l.buffers = append(l.buffers, poolFor(size).Get())
	return l.buffers[len(l.buffers)-1]
}

func (l *lease) release() {
	l.resize(0)
	for _, b := range l.buffers {
		*b = (*b)[:0]
		if cap(*b) <= maxPooledBytes {
			poolFor(cap(*b)).Put(b)
		}
	}
	l.buffers = nil
}
