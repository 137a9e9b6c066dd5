package broker

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// unbudgetedBytes is what a request may hold outside the budget, so that heartbeats and
	// the like never wait for it.
	unbudgetedBytes = 64 << 10
	// slowClientTime is how long a client may hold a share of the budget while another
	// waits for one.
	slowClientTime = 2 * time.Second
)

var errSlow = errors.New("it was slow to send or receive while others waited for its buffer")

// A budget bounds the bytes that all connections hold.
type budget struct {
	size int
	free *semaphore.Weighted

	mu      sync.Mutex
	waiting map[*share]time.Time // the shares that wait for their clients, and since when
}

func newBudget(size int) *budget {
	return &budget{size: size, free: semaphore.NewWeighted(int64(size)), waiting: map[*share]time.Time{}}
}

func (b *budget) evictSlow() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for s, since := range b.waiting {
		if time.Since(since) >= slowClientTime {
			s.evict(errSlow)
		}
	}
}

// A share is what one request holds of the budget, and its buffers.
type share struct {
	budget  *budget
	evict   func(cause error)
	wanted  int
	held    int // of the budget: what is wanted beyond unbudgetedBytes, but at most all of it
	buffers []*[]byte
}

func (s *share) cost(wanted int) int { return min(max(wanted-unbudgetedBytes, 0), s.budget.size) }

// resize makes the share cover bytes, if that is possible without waiting.
func (s *share) resize(bytes int) bool {
	switch more := int64(s.cost(bytes) - s.held); {
	case more < 0:
		s.budget.free.Release(-more)
	case more > 0 && !s.budget.free.TryAcquire(more):
		return false
	}
	s.wanted = bytes
	s.held = s.cost(bytes)
	return true
}

// acquire is resize that waits. It holds nothing meanwhile, so that two never wait for
// each other.
func (s *share) acquire(ctx context.Context, bytes int) error {
	if s.resize(bytes) {
		return nil
	}
	s.resize(0)
	acquired := make(chan error, 1)
	go func() { acquired <- s.budget.free.Acquire(ctx, int64(s.cost(bytes))) }()
	ticks := time.Tick(slowClientTime / 4)
	for {
		select {
		case <-ticks:
			s.budget.evictSlow()
		case err := <-acquired:
			if err == nil {
				s.wanted = bytes
				s.held = s.cost(bytes)
			}
			return err
		}
	}
}

// waitForClient marks the share as held up by its client, until resume is called. If that
// lasts for slowClientTime while another request needs the budget, the client is dropped.
func (s *share) waitForClient() (resume func()) {
	if s.held == 0 {
		return func() {}
	}
	b := s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiting[s] = time.Now()
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.waiting, s)
	}
}

// buffer returns an empty buffer with room for size bytes and a frame's length. It is valid until
// the share is released.
func (s *share) buffer(size int) *[]byte {
	s.buffers = append(s.buffers, getBuffer(size+4))
	return s.buffers[len(s.buffers)-1]
}

func (s *share) release() {
	s.resize(0)
	for _, b := range s.buffers {
		putBuffer(b)
	}
	s.buffers = nil
}
