package consumer

import (
	"context"
	"time"

	"github.com/streambed/streambed/internal/engine/group"
)

// A record is in hand from the poll that returns it until the next begins. It is then
// handled, which its lease is told, and an automatic commit or a rebalance commits it.

// hold puts in hand what cur has passed since from.
func (c *core) hold(cur *cursor, from group.Checkpoint) {
	if !cur.inHand {
		cur.inHand = true
		cur.handFrom = from
		c.mu.inHand = append(c.mu.inHand, cur)
	}
}

// putBack has the next poll return the records in hand.
func (c *core) putBack() {
	for _, cur := range c.mu.inHand {
		cur.MoveTo(cur.handFrom.Next)
	}
	c.mu.round = nil
	c.mu.stale = true
}

// undecided reports whether the records in hand may yet turn out not to be handled.
func (c *core) undecided() bool { return c.mu.transactions > 0 || c.mu.failures.doubt }

func (c *core) settleInHand() {
	if c.undecided() {
		return
	}
	for _, cur := range c.mu.inHand {
		cur.inHand = false
		c.settle(cur)
	}
	c.mu.inHand = c.mu.inHand[:0]
}

// settle counts all that cur has passed as handled.
func (c *core) settle(cur *cursor) {
	if c.undecided() {
		c.hold(cur, cur.mark())
	} else if c.member != nil && !c.opts.ManualCommit && !cur.failed {
		cur.lease.SetHandled(cur.mark())
		c.mu.uncommitted = c.mu.uncommitted || cur.mark().After(cur.lease.Committed())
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
	if progress := ahead(assigned(c.subs), func(cur *cursor) group.Checkpoint { return cur.lease.Handled() }); len(progress) > 0 {
		op := c.member.Commit(progress)
		op.Partial = true // a rebalance has dealt with the rest
		if err := c.db.Store().Commit(ctx, op); err != nil {
			return err
		}
	}
	c.mu.uncommitted, c.mu.lastCommit = false, c.db.Clock().Now()
	return nil
}

// beforeDelivery commits the records in hand, if they may come at most once. After
// an error they must not be delivered.
func (c *core) beforeDelivery(ctx context.Context) error {
	if !c.opts.AtMostOnce {
		return nil
	}
	err := c.db.Store().Commit(ctx, c.member.Commit(ahead(c.mu.inHand, (*cursor).mark)))
	if err != nil {
		c.fail()
	}
	for _, cur := range c.mu.inHand {
		cur.inHand = false
	}
	c.mu.inHand = c.mu.inHand[:0]
	return err
}

// ahead returns the marks that are later than what their cursors have committed.
func ahead(cursors []*cursor, mark func(*cursor) group.Checkpoint) (progress []group.Progress) {
	for _, cur := range cursors {
		if m := mark(cur); m.After(cur.lease.Committed()) {
			progress = append(progress, group.Progress{Lease: cur.lease, Checkpoint: m})
		}
	}
	return progress
}
