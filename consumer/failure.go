package consumer

import (
	"cmp"

	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/ground/errs"
)

// The records of a failed transaction are not handled. The program may try the transaction
// again. If it polls instead, the readers are rewound and the records come again. Until
// one of the two happens, no commit may pass over those records.
//
// This file deals with transactions that called CommitIn, and so named their records.
// doubt.go deals with those that failed before that.

// A redo is the first record of a partition whose transaction has failed.
type redo struct {
	// next is the offset after the record, or zero if there is none.
	next int64
	// guessed says that the transaction never reached CommitIn, so this is only the first
	// record that is not known to be handled.
	guessed bool
	// refused is the offset of the latest commit that was refused for passing the record.
	refused int64
	// retry is an open transaction that is trying the record again.
	retry *engine.Tx
}

// mustRedo reports whether the record of a failed transaction is still uncommitted.
func (r *partitionReader) mustRedo() bool { return r.redo.next > r.resumeAt() }

// failAll has the next poll read again all that is not committed, and keeps automatic
// commits from covering it meanwhile.
func (c *core) failAll() {
	for _, r := range assigned(c.subs) {
		r.failed = true
		r.lease.SetHandled(group.Checkpoint{})
	}
	c.mu.rewindDue = true
	c.changed.Notify()
}

// rewind moves the failed readers back. It is left to the next poll, so that until then a
// transaction can be tried again with the records in hand.
func (c *core) rewind() {
	if !c.mu.rewindDue {
		return
	}
	for _, r := range assigned(c.subs) {
		// A reader that has returned nothing may still have moved, past a trim or a gap.
		offset := r.resumeAt()
		if r.failed && offset != r.Offset() && !r.Baseline().Unread {
			r.moveTo(offset)
		}
		r.failed = false
		r.redo.next = 0
		r.redo.refused = 0
	}
	c.mu.rewindDue = false
	c.mu.doubt.clear()
}

// endTransaction is told the outcome of a transaction that called CommitIn.
func (c *core) endTransaction(covered []group.Progress, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.mu.transactions--
	if err != nil {
		c.failAll()
	}
	for _, p := range covered {
		r := c.readerOf(p.Lease)
		if r == nil {
			continue
		}
		r.redo.retry = nil
		if err != nil && (!r.mustRedo() || p.Checkpoint.Next < r.redo.next) {
			r.redo.next = p.Checkpoint.Next
			r.redo.guessed = false
		}
	}
}

// noteRetries finds the partitions in which tx is a failed transaction being tried again.
func (c *core) noteRetries(tx *engine.Tx, progress []group.Progress) {
	for _, p := range progress {
		r := c.readerOf(p.Lease)
		if r == nil {
			continue
		}
		next := p.Checkpoint.Next
		if next < min(r.returned, r.Offset()) {
			c.mu.program.commitsEachRecord = true
		}
		// A program that commits only whole polls never names the guessed record. If it asks
		// again for a commit that was refused, it is trying the whole poll again.
		retriesPoll := r.redo.guessed && !c.mu.program.commitsEachRecord && next == r.redo.refused
		if next == r.redo.next || retriesPoll {
			r.redo.retry = tx
		}
	}
}

// refuseSkipping returns an error if progress passes over the record of a failed
// transaction, unless tx is trying that record again.
func (c *core) refuseSkipping(tx *engine.Tx, progress []group.Progress) (refusal error) {
	c.noteRetries(tx, progress)
	for _, p := range progress {
		r := c.readerOf(p.Lease)
		if r == nil || !r.mustRedo() || p.Checkpoint.Next <= r.redo.next || r.redo.retry == tx {
			continue
		}
		if r.redo.guessed && c.opts.ManualCommit {
			continue // the program alone says what is handled
		}
		r.redo.refused = p.Checkpoint.Next
		refusal = cmp.Or(refusal, r.errWouldSkip())
	}
	return refusal
}

func (r *partitionReader) errWouldSkip() error {
	offset := r.redo.next - 1
	if r.redo.guessed {
		return errs.New(errs.Invalid, "%s/%d: an Update failed before it reached CommitIn, so offset %d may not be handled, "+
			"and a later commit would skip it; poll again to get it back or, if it is handled, give CommitIn its position too",
			r.sub.name, r.partition(), offset)
	}
	return errs.New(errs.Invalid,
		"%s/%d: the transaction for offset %d failed, and a later commit would skip it; try that again, or poll again",
		r.sub.name, r.partition(), offset)
}
