package schedule

import (
	"context"
	"sync"
	"time"

	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/store"
)

const (
	// longestWait bounds how far the timer, which runs on monotonic time, can drift from the date.
	longestWait = time.Hour
	// After a failure there is a pause that doubles between these.
	firstPause, longestPause = time.Second, 16 * time.Second
)

// A timer calls attempt when there is something to do.
//
// The call does the work itself, and the timer is set before a commit that schedules returns. So
// when a test has advanced a manual clock, all that came due has been appended. To keep that true
// while the goroutine is at work, a call is stopped only once a later one is known to be in time.
type timer struct {
	sync.Mutex
	stops []func() // of the calls that have been asked for
	// setFor is the time that they wait for, if isSet.
	setFor time.Time
	isSet  bool
	// hasPrompt says that one of them comes as soon as the clock moves.
	hasPrompt bool

	// After an attempt has failed, the next is made at retryAt.
	failure error
	pause   time.Duration
	retryAt time.Time
}

// Commit commits ops that include a Changes, and sets the timer. That calls the user's clock, so the
// commit cannot do it under its locks.
func (s *Scheduler) Commit(ctx context.Context, ops ...store.Op) error {
	if _, isSystem := s.clock.(*clock.System); !isSystem {
		// A test may see the commit, and advance its clock, before the timer is set. This makes it wait.
		timerSet := make(chan struct{})
		stop := s.clock.AfterFunc(time.Nanosecond, func() {
			<-timerSet
			s.attempt()
		})
		defer stop()
		defer close(timerSet)
	}
	defer s.setTimer()
	return s.store.Commit(ctx, ops...)
}

func (s *Scheduler) setTimer() {
	s.timer.Lock()
	defer s.timer.Unlock()
	s.setTimerLocked()
}

// ClockStepped has the timer set again, since the time that it waits for has moved.
func (s *Scheduler) ClockStepped() {
	s.timer.Lock()
	defer s.timer.Unlock()
	s.timer.retryAt = s.clock.Now()
	s.timer.isSet = false
	s.setTimerLocked()
}

// resetTimer follows an attempt.
func (s *Scheduler) resetTimer(failure error) {
	t := &s.timer
	t.Lock()
	defer t.Unlock()
	if failure == nil {
		t.pause = 0
	} else {
		if t.failure == nil && s.ctx.Err() == nil {
			s.logger.Error("could not append scheduled messages; they are kept", "error", failure)
		}
		t.pause = min(max(2*t.pause, firstPause), longestPause)
		t.retryAt = s.clock.Now().Add(t.pause)
	}
	t.failure = failure
	t.isSet = false
	t.hasPrompt = false
	s.setTimerLocked()
}

// pausing reports whether it is too soon after a failure to try again. If so, it sees to the timer.
func (s *Scheduler) pausing() bool {
	t := &s.timer
	t.Lock()
	defer t.Unlock()
	if t.failure == nil {
		return false
	}
	// More than the pause is left if the clock has been set back.
	if left := t.retryAt.Sub(s.clock.Now()); left <= 0 || left > t.pause {
		return false
	}
	t.isSet = false
	s.setTimerLocked()
	return true
}

func (s *Scheduler) failure() error {
	s.timer.Lock()
	defer s.timer.Unlock()
	return s.timer.failure
}

func (s *Scheduler) setTimerLocked() {
	t := &s.timer
	at, ok := s.nextAttempt()
	switch {
	case !ok:
		t.stopOldest(len(t.stops))
		t.isSet = false
		return
	case t.isSet && at.Equal(t.setFor):
		return
	}
	t.setFor = at
	t.isSet = true
	old := len(t.stops)
	now := s.clock.Now()
	// A manual clock may jump after it is read and before the call is asked for, which makes that late.
	// So it is asked for again if the clock has moved. The system's clock always has, but does not jump.
	_, isSystem := s.clock.(*clock.System)
	for tries := 3; tries > 0 && now.Before(at); tries-- {
		t.stops = append(t.stops, s.clock.AfterFunc(min(at.Sub(now), longestWait), s.attempt))
		before := now
		now = s.clock.Now()
		if isSystem || now.Equal(before) {
			break
		}
	}
	if now.Before(at) {
		t.stopOldest(old)
		return
	}
	s.wake.Notify()
	if !t.hasPrompt && !isSystem {
		t.stops = append(t.stops, s.clock.AfterFunc(time.Nanosecond, s.attempt))
		t.hasPrompt = true
	}
}

func (t *timer) stopOldest(n int) {
	for _, stop := range t.stops[:n] {
		stop()
	}
	t.stops = t.stops[n:]
	t.hasPrompt = false
}

// nextAttempt returns when there is something to do, if ever. The caller has the timer's lock.
func (s *Scheduler) nextAttempt() (_ time.Time, ok bool) {
	if s.ctx.Err() != nil || s.store.ReadOnly() || s.store.Err() != nil {
		return time.Time{}, false
	}
	if s.timer.failure != nil {
		return s.timer.retryAt, true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	next := never
	for _, visible := range s.mu.visible {
		if visible.next.compare(next) < 0 {
			next = visible.next
		}
	}
	return next.time(), next != never
}
