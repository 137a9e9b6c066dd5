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

// A scheduler decides when Pebble's compactions run. Each needs one of maxCompactions slots.
// Pebble asks for a slot with TrySchedule. Once refused, it does not ask again, but waits to
// be offered one.
//
// Pebble's own scheduler would not do. It has a ticker, so an idle database would use CPU.
// It goes on after a failure, which Pebble retries without pause. It cannot be paused when a
// compaction finds no space on the disk. And it runs during Pebble's Open, which then waits
// for the compaction that recovery sets off, so that a restart is as slow as the tables are
// large (TestOpenStartsTheCompactionThatRecoveryCausesWithoutWaitingForIt).
type scheduler struct {
	db     pebble.DBForCompaction
	failed <-chan struct{}
	// spaceWaiters counts the commits that wait for space on the disk, which compactions would take.
	spaceWaiters *atomic.Int64

	// offering is held for reading while Done may call into Pebble.
	offering sync.RWMutex
	closed   atomic.Bool

	mu struct {
		sync.Mutex
		// untilPause is nil while compactions are paused, as they are at first. The next pause calls end.
		untilPause context.Context
		end        context.CancelFunc
		running    int  // the slots that are taken
		refused    bool // Pebble may be waiting for an offer
	}
}

func (s *scheduler) Register(_ int, db pebble.DBForCompaction) { s.db = db }

// A compactionSwitch is what the store needs of a scheduler. See opaque for why it is an interface.
type compactionSwitch interface {
	start() (untilPause context.Context)
	pause()
	paused() bool
}

// start lets compactions run, unless they are paused and a commit is waiting for space. It
// is called once Pebble is open, and to end a pause. The context ends when they are paused.
func (s *scheduler) start() (untilPause context.Context) {
	untilPause, mustOffer := s.unpause()
	if mustOffer {
		s.Done()
	}
	return untilPause
}

// unpause takes a slot for the caller to offer, if Pebble was refused one during the pause.
func (s *scheduler) unpause() (untilPause context.Context, mustOffer bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.mu.untilPause != nil {
		return s.mu.untilPause, false
	}
	untilPause, end := context.WithCancel(context.Background())
	if s.spaceWaiters.Load() > 0 {
		end()
		return untilPause, false
	}
	s.mu.untilPause = untilPause
	s.mu.end = end
	mustOffer = s.mu.refused && s.mu.running < maxCompactions
	if mustOffer {
		s.mu.running++
	}
	return untilPause, mustOffer
}

func (s *scheduler) pause() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.mu.untilPause != nil {
		s.mu.end()
		s.mu.untilPause = nil
	}
}

func (s *scheduler) paused() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.mu.untilPause == nil
}

func (s *scheduler) Unregister() {
	s.offering.Lock()
	defer s.offering.Unlock()
	s.closed.Store(true)
}

func (s *scheduler) TrySchedule() (bool, pebble.CompactionGrantHandle) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.mu.untilPause == nil || s.stopped() || s.mu.running == maxCompactions {
		s.mu.refused = true
		return false, nil
	}
	s.mu.running++
	return true, s
}

// Done passes a finished compaction's slot on to the next one, or releases it.
func (s *scheduler) Done() {
	s.offering.RLock()
	defer s.offering.RUnlock()
	for !s.stopped() {
		if s.releaseIfPaused() {
			return
		}
		if taken := s.offer(); taken {
			return
		}
		if s.releaseUnlessWanted() {
			return
		}
	}
}

// offer offers Pebble a slot. Pebble remembers the compaction that it was last refused, and
// panics if that was a manual one which has since been cancelled. By then it has forgotten
// that compaction and changed nothing else, so the offer is simply made again.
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

// releaseIfPaused releases a slot during a pause. The next start then offers one.
func (s *scheduler) releaseIfPaused() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.mu.untilPause != nil {
		return false
	}
	s.mu.refused = true
	s.mu.running--
	return true
}

// releaseUnlessWanted releases a slot that Pebble has turned down, unless Pebble may have been
// refused one in the meantime.
func (s *scheduler) releaseUnlessWanted() bool {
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
	case <-s.failed:
		return true
	default:
		return s.closed.Load()
	}
}

func (*scheduler) UpdateGetAllowedWithoutPermission()                {}
func (*scheduler) Started()                                          {}
func (*scheduler) MeasureCPU(pebble.CompactionGoroutineKind)         {}
func (*scheduler) CumulativeStats(pebble.CompactionGrantHandleStats) {}
