package transaction

import (
	"errors"
	"math"
	"time"

	"github.com/streambed/streambed/internal/ground/store"
)

const (
	// maxAborting bounds the aborts that the coordinator runs by itself at one time.
	maxAborting = 32
	// retryMillis is the pause after an abort has failed.
	retryMillis = 1000
	// minWaitMillis bounds how often the open transactions are looked over.
	minWaitMillis = 10

	never = math.MaxInt64
)

var errEnded = errors.New("the transaction has ended")

// Start has transactions time out, and unfinished aborts go on, unless the store is read-only.
func (c *Coordinator) Start() {
	if !c.store.ReadOnly() {
		c.running.Go(c.run)
	}
}

// Stop returns once the coordinator does nothing more by itself.
func (c *Coordinator) Stop() {
	c.cancel()
	c.running.Wait()
}

// ClockStepped has the timeouts worked out again.
func (c *Coordinator) ClockStepped() { c.wake.Notify() }

func (c *Coordinator) run() {
	slots := make(chan struct{}, maxAborting)
	for c.ctx.Err() == nil && c.store.Err() == nil {
		due, next := c.takeDue()
		for _, t := range due {
			slots <- struct{}{}
			c.running.Go(func() {
				defer func() { <-slots }()
				c.abortDue(t)
			})
		}
		c.sleepUntil(next)
	}
}

// takeDue returns the transactions to abort now, and when to look again.
func (c *Coordinator) takeDue() (due []*transaction, next int64) {
	now, _ := c.tracker.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	next = never
	for _, t := range c.mu.open {
		at := t.retryAt
		if !t.aborted {
			at = max(at, c.timeOf(t.status.Began)+int64(t.status.TimeoutMillis))
		}
		switch {
		case t.busy:
		case at <= now:
			t.busy = true
			due = append(due, t)
		default:
			next = min(next, at)
		}
	}
	c.mu.wakeAt = next
	return due, next
}

func (c *Coordinator) sleepUntil(at int64) {
	if at != never {
		before, _ := c.tracker.Now()
		stop := c.tracker.AfterFunc(time.Duration(max(at-before, minWaitMillis))*time.Millisecond, c.wake.Notify)
		defer stop()
		// A manual clock may have jumped before the timer was set, which makes that late.
		if now, _ := c.tracker.Now(); now >= at || now-before > minWaitMillis {
			return
		}
	}
	select {
	case <-c.wake:
	case <-c.ctx.Done():
	}
}

// abortDue aborts a transaction that has timed out, or goes on with its abort. The producer may
// then ask for a new epoch, as no other has taken its id.
func (c *Coordinator) abortDue(t *transaction) {
	c.mu.Lock()
	aborted := t.aborted
	c.mu.Unlock()
	if aborted {
		c.noteAttempt(t, c.removeRecords(c.ctx, t))
		return
	}
	_, err := c.change(c.ctx, t.id, func(w *store.Writer, s *status, _ bool) error {
		if c.ongoing[t.id] != t {
			return errEnded
		}
		w.Unprompted()
		s.State = Aborted
		s.raiseEpoch(s.Producer)
		return nil
	})
	switch {
	case err == nil:
		c.logger.Warn("aborted a Kafka transaction that timed out", "id", t.id, "timeout", t.status.timeout())
	case !errors.Is(err, errEnded):
		c.noteAttempt(t, err)
	}
}

func (s *status) timeout() time.Duration { return time.Duration(s.TimeoutMillis) * time.Millisecond }

// noteAttempt has an abort tried again if it has failed.
func (c *Coordinator) noteAttempt(t *transaction, failure error) {
	if failure == nil {
		return
	}
	now, _ := c.tracker.Now()
	c.mu.Lock()
	isFirst := t.retryAt == 0
	t.busy = false
	t.retryAt = now + retryMillis
	c.mu.Unlock()
	c.wake.Notify()
	if isFirst && c.ctx.Err() == nil {
		c.logger.Warn("could not finish aborting a Kafka transaction, and will try again", "id", t.id, "error", failure)
	}
}
