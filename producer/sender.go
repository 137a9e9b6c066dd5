package producer

import (
	"context"
	"errors"
	"slices"
)

var errPanicked = errors.New("streambed: a commit of this producer panicked; make a new one")

// runSender is the producer's one goroutine. It commits whatever no writer commits inline.
func (q *queue) runSender() {
	defer close(q.senderDone)
	for {
		pending := q.takeOldest()
		if pending == nil {
			return
		}
		q.commit(pending)
	}
}

// takeOldest waits until the oldest pending commit can be committed. It returns nil once
// the queue is closed and empty.
func (q *queue) takeOldest() *pendingCommit {
	for {
		q.mu.Lock()
		if len(q.mu.waiting) > 0 && !q.mu.committing {
			oldest := q.mu.waiting[0]
			q.mu.waiting = slices.Delete(q.mu.waiting, 0, 1)
			q.mu.committing = true
			q.mu.Unlock()
			return oldest
		}
		finished := q.mu.closed && !q.mu.committing
		q.mu.Unlock()
		if finished {
			return nil
		}
		<-q.wakeSender
	}
}

// commit writes pending to the store, and wakes those who wait for it. Only the goroutine
// that has set q.mu.committing calls it.
func (q *queue) commit(pending *pendingCommit) {
	// The user's Clock is called during a commit, and may panic. The producer must still be
	// able to close after that.
	err := errPanicked
	defer func() { q.finish(pending, err) }()
	err = q.write(pending)
}

// write returns once the records of pending are committed.
func (q *queue) write(pending *pendingCommit) error {
	defer pending.records.Discard() // it may have been prepared
	// This needs no lock, since only the committing goroutine sets it.
	if q.mu.failure != nil {
		return q.mu.failure
	}
	if err := pending.records.AddWriter(&q.declaration); err != nil {
		return err
	}
	pending.records.Seal()
	if q.sequence == nil {
		return q.db.Store().Commit(context.Background(), pending.records)
	}
	return q.db.Store().Commit(context.Background(), pending.records, q.sequence.advance(pending.numbers))
}

// finish gives pending its outcome, and frees its share of the buffer.
func (q *queue) finish(pending *pendingCommit, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.mu.failure = err
	q.mu.committing = false
	q.mu.used -= pending.bytes
	pending.err = err
	close(pending.done)
	q.roomFreed.Notify()
	if len(q.mu.waiting) > 0 || q.mu.closed {
		q.wakeSender.Notify()
	}
}
