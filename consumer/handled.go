package consumer

import (
	"context"
	"time"

	"github.com/streambed/streambed/internal/engine/group"
)

// A record goes through three states. It is in hand from the poll that returns it until the
// next poll begins. It is then handled, which is noted on its partition's lease. An automatic
// commit, a rebalance or Close then makes it committed.

// putInHand notes that what r passes from now on is in hand.
func (c *core) putInHand(r *partitionReader) {
	if !r.inHand {
		r.inHand = true
		r.handFrom = r.checkpoint()
		c.mu.inHand = append(c.mu.inHand, r)
	}
}

// noteRead is called before r passes the first record that a poll takes from it.
func (c *core) noteRead(r *partitionReader) {
	r.lastRead = c.mu.reads
	r.lastReadFrom = r.Offset()
	c.putInHand(r)
}

// putBack has the next poll return the records that this one has taken. Those of earlier polls
// may still be in hand too, while a transaction decides on them.
func (c *core) putBack() {
	for _, r := range c.mu.inHand {
		if r.lastRead == c.mu.reads {
			r.moveTo(r.lastReadFrom)
		}
	}
}

// undecided reports whether the records in hand may yet turn out not to be handled.
func (c *core) undecided() bool { return c.mu.transactions > 0 || c.mu.doubt.open }

// markInHandHandled is what the beginning of a poll does with the records of earlier ones.
func (c *core) markInHandHandled() {
	if c.undecided() {
		return
	}
	for _, r := range c.mu.inHand {
		r.inHand = false
		c.markHandled(r)
	}
	c.mu.inHand = c.mu.inHand[:0]
}

// markHandled counts all that r has passed as handled.
func (c *core) markHandled(r *partitionReader) {
	if c.undecided() {
		c.putInHand(r)
	} else if c.member != nil && !c.opts.ManualCommit && !r.failed {
		r.lease.SetHandled(r.checkpoint())
		c.mu.uncommitted = c.mu.uncommitted || r.checkpoint().After(r.lease.Committed())
	}
}

func (c *core) commitDueIn() time.Duration {
	passed := c.db.Clock().Now().Sub(c.mu.lastCommit)
	if passed < 0 {
		return 0 // the clock was set back
	}
	return c.opts.AutoCommitEvery - passed
}

// autoCommit commits what has been handled, if that is due.
func (c *core) autoCommit(ctx context.Context) error {
	if !c.mu.uncommitted || c.commitDueIn() > 0 {
		return nil
	}
	handled := func(r *partitionReader) group.Checkpoint { return r.lease.Handled() }
	if progress := progressOf(assigned(c.subs), handled); len(progress) > 0 {
		op := c.member.CommitOp(progress)
		op.Partial = true // a rebalance has dealt with the rest
		if err := c.db.Store().Commit(ctx, op); err != nil {
			return err
		}
	}
	c.mu.uncommitted = false
	c.mu.lastCommit = c.db.Clock().Now()
	return nil
}

// commitAtMostOnce commits the records in hand, if they may come at most once. After
// an error they must not be delivered.
func (c *core) commitAtMostOnce(ctx context.Context) error {
	if !c.opts.AtMostOnce {
		return nil
	}
	progress := progressOf(c.mu.inHand, (*partitionReader).checkpoint)
	err := c.db.Store().Commit(ctx, c.member.CommitOp(progress))
	if err != nil {
		c.failAll()
	}
	for _, r := range c.mu.inHand {
		r.inHand = false
	}
	c.mu.inHand = c.mu.inHand[:0]
	return err
}

// progressOf returns the checkpoints that are later than what their readers have committed.
func progressOf(readers []*partitionReader, checkpoint func(*partitionReader) group.Checkpoint) (progress []group.Progress) {
	for _, r := range readers {
		if m := checkpoint(r); m.After(r.lease.Committed()) {
			progress = append(progress, group.Progress{Lease: r.lease, Checkpoint: m})
		}
	}
	return progress
}
