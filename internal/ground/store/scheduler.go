package store

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

const maxCompactions = 2

// A scheduler lets Pebble's compactions run, a few at a time. Unlike Pebble's
// own it has no ticker, so an idle database uses no CPU, and it grants nothing
// after a failure, which Pebble would retry without pause.
//
// It grants nothing before start either. Pebble's Open waits for the compaction that
// its recovery sets off, which would make a restart as slow as the tables are large.
// And it pauses when a compaction finds no room on the disk.
type scheduler struct {
	db     pebble.DBForCompaction
	halted <-chan struct{}
	// waiters counts the commits that wait for room on the disk, which compactions would take.
	waiters *atomic.Int64

	// granting is held for reading while Done may call into Pebble.
	granting sync.RWMutex
	closed   atomic.Bool

	mu struct {
		sync.Mutex
		started context.Context // nil before start and after pause, which ends it
		end     context.CancelFunc
		running int
		refused bool // since Done last asked Pebble for work
	}
}

func (s *scheduler) Register(_ int, db pebble.DBForCompaction) { s.db = db }

// A pacer is what the store needs of a scheduler. See handle for why it is an interface.
type pacer interface {
	start() context.Context
	pause()
	paused() bool
}

// start is called once Pebble is open, and after a pause. It offers a place if one has
// been refused. The context ends at the next pause. No pause ends while a commit waits for room.
func (s *scheduler) start() context.Context {
	s.mu.Lock()
	if s.mu.started == nil && s.waiters.Load() > 0 {
		s.mu.Unlock()
		paused, end := context.WithCancel(context.Background())
		end()
		return paused
	}
	wanted := s.mu.started == nil && s.mu.refused && s.mu.running < maxCompactions
	if wanted {
		s.mu.running++
	}
	if s.mu.started == nil {
		s.mu.started, s.mu.end = context.WithCancel(context.Background())
	}
	started := s.mu.started
	s.mu.Unlock()
	if wanted {
		s.Done()
	}
	return started
}

func (s *scheduler) pause() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.mu.started != nil {
		s.mu.end()
		s.mu.started = nil
	}
}

func (s *scheduler) paused() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.mu.started == nil
}

func (s *scheduler) Unregister() {
	s.granting.Lock()
	defer s.granting.Unlock()
	s.closed.Store(true)
}

func (s *scheduler) TrySchedule() (bool, pebble.CompactionGrantHandle) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.mu.started == nil || s.stopped() || s.mu.running == maxCompactions {
		s.mu.refused = true
		return false, nil
	}
	s.mu.running++
	return true, s
}

// Done offers a finished compaction's place. Once refused, Pebble does not ask
// again until it has turned such an offer down.
func (s *scheduler) Done() {
	s.granting.RLock()
	defer s.granting.RUnlock()
	for !s.stopped() && !s.keepsOfferForStart() && !s.offer() && !s.giveUpPlace() {
	}
}

// offer reports whether Pebble has taken a place. Pebble remembers the compaction that it
// was last refused, and panics if that was a manual one which has since been cancelled. By
// then it has forgotten it and changed nothing else, so the offer is simply made again.
func (s *scheduler) offer() (taken bool) {
	defer func() {
		switch cause := recover(); {
		case cause == nil:
		case strings.Contains(fmt.Sprint(cause), "did not find manual compaction"):
			taken = s.db.Schedule(s)
		default:
			panic(cause)
		}
	}()
	return s.db.Schedule(s)
}

// keepsOfferForStart gives up a place during a pause, and leaves it to start to offer one.
func (s *scheduler) keepsOfferForStart() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.mu.started != nil {
		return false
	}
	s.mu.refused = true
	s.mu.running--
	return true
}

func (s *scheduler) giveUpPlace() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.mu.refused {
		s.mu.refused = false
		return false
	}
	s.mu.running--
	return true
}

func (s *scheduler) stopped() bool {
	select {
	case <-s.halted:
		return true
	default:
		return s.closed.Load()
	}
}

func (*scheduler) UpdateGetAllowedWithoutPermission()                {}
func (*scheduler) Started()                                          {}
func (*scheduler) MeasureCPU(pebble.CompactionGoroutineKind)         {}
func (*scheduler) CumulativeStats(pebble.CompactionGrantHandleStats) {}
