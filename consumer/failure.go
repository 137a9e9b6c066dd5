package consumer

import (
	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/errs"
	"github.com/streambed/streambed/internal/group"
)

// The records of a failed transaction are not handled. No commit may pass over them,
// and the next poll returns them again. CommitIn learns of a failure from its
// transaction, and an engine.UpdateWatch reports the Updates that never came that far.
//
// Those leave a doubt until the consumer first calls CommitIn, because a program that
// never will may have meant to drop the record. So the records come again maxRepeats
// times. Then polls go on to later ones, and commit nothing until it is clear which
// kind of program this is. Neither kind loses a record or stands still.

const maxRepeats = 5

// failures is what a consumer knows of failed transactions. It is under core.mu.
type failures struct {
	usesCommitIn bool
	trusted      bool // see trustProgram

	rewind     bool           // some cursor has failed
	latest     engine.Failure // the most certain one since the latest poll began
	doubt      bool           // some cursor owes a record, but has not failed
	passedOver bool           // later records have been returned in spite of that
	repeats    int            // how often in a row a doubt has brought records again
	guessed    bool           // the latest poll went back for a failure elsewhere
}

// fail has the next poll read again all that is not committed, and keeps automatic
// commits from covering it meanwhile.
func (c *core) fail() {
	for _, cur := range assigned(c.subs) {
		cur.failed = true
		cur.lease.SetHandled(group.Mark{})
	}
	c.mu.failures.rewind = true
	c.changed.Notify()
}

// rewind is the next poll's part of a failure. It waits until then so that a
// transaction can be tried again with the records in hand.
func (c *core) rewind() {
	f := &c.mu.failures
	if !f.rewind {
		return
	}
	for _, cur := range assigned(c.subs) {
		if offset := cur.resumeAt(); cur.failed && offset != cur.Offset() {
			cur.MoveTo(offset)
		}
		cur.failed, cur.owed = false, 0
	}
	f.rewind, f.doubt, f.passedOver = false, false, false
	c.mu.stale = true
}

// endTransaction is told the outcome of a transaction that called CommitIn.
func (c *core) endTransaction(covered []group.Progress, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.mu.transactions--
	if err != nil {
		c.fail()
	}
	for _, p := range covered {
		cur := c.cursorOf(p.Lease)
		if cur == nil {
			continue
		}
		cur.retry = nil
		if err != nil && (!cur.owes() || p.Mark.Next < cur.owed) {
			cur.owed = p.Mark.Next
		}
	}
}

// checkOwed refuses progress that passes over the record of a failed transaction,
// unless tx names that record too.
func (c *core) checkOwed(tx *engine.Tx, progress []group.Progress) error {
	for _, p := range progress {
		if cur := c.cursorOf(p.Lease); cur != nil && p.Mark.Next == cur.owed {
			cur.retry = tx
		}
	}
	for _, p := range progress {
		if cur := c.cursorOf(p.Lease); cur != nil && cur.owes() && p.Mark.Next > cur.owed && cur.retry != tx {
			return errs.New(errs.Invalid,
				"%s/%d: the transaction for offset %d failed, and a later commit would skip it; try that again, or poll again",
				cur.sub.name, cur.partition(), cur.owed-1)
		}
	}
	return nil
}

// checkUpdates takes note of the Updates that have failed before they reached CommitIn.
func (c *core) checkUpdates() {
	if c.updates == nil {
		return
	}
	f, failure := &c.mu.failures, c.updates.Take()
	if f.trusted && !f.usesCommitIn {
		return
	}
	f.latest = max(f.latest, failure)
	if failure == engine.OwnFailure {
		c.doubtUnhandled()
	}
	if f.usesCommitIn {
		c.repeatDoubted()
	}
}

// doubtUnhandled has each cursor owe the first record that is not known to be handled.
// Any of them may be the one that failed.
func (c *core) doubtUnhandled() {
	for _, cur := range assigned(c.subs) {
		if !cur.owes() {
			cur.oweFirstUnhandled()
		}
		c.mu.failures.doubt = c.mu.failures.doubt || cur.owes()
	}
}

// repeatDoubted turns a doubt into a failure.
func (c *core) repeatDoubted() {
	f := &c.mu.failures
	if !f.doubt {
		return
	}
	for _, cur := range assigned(c.subs) {
		cur.failed = cur.failed || cur.owes()
	}
	f.doubt, f.rewind = false, true
}

// reviewFailures decides, as a poll begins, whether what was returned before comes again.
func (c *core) reviewFailures() {
	c.checkUpdates()
	f := &c.mu.failures
	failure, guessed := f.latest, f.guessed
	f.latest, f.guessed = engine.NoFailure, false
	switch {
	case failure == engine.OwnFailure && f.doubt:
		f.repeats++
		if f.repeats <= maxRepeats {
			c.repeatDoubted()
		} else if f.repeats == maxRepeats+1 {
			c.db.Logger().Warn("a consumer's Updates keep failing, so it commits nothing; Commit passes over their records",
				"group", c.opts.Group, "topics", c.names())
		}
	case failure == engine.OwnFailure || !c.mu.delivered:
	case failure == engine.FailureElsewhere && !guessed && c.mayBeWorker():
		c.doubtUnhandled()
		c.repeatDoubted()
		f.guessed = true
	case f.doubt:
		c.trustProgram()
	default:
		f.repeats = 0
	}
}

// trustProgram has the consumer doubt nothing until CommitIn is called: the program has shown
// that it settles its records in another way.
func (c *core) trustProgram() {
	f := &c.mu.failures
	if f.doubt {
		for _, cur := range assigned(c.subs) {
			cur.owed = 0
		}
	}
	f.doubt, f.passedOver, f.trusted = false, false, true
}

// mayBeWorker reports whether a failure on another goroutine is worth one repeat, since
// it may be that of a worker that has yet to reach CommitIn. With ManualCommit the
// program may still hold the records, and would then have them twice.
func (c *core) mayBeWorker() bool {
	return !c.opts.ManualCommit && !c.mu.failures.doubt && (c.mu.failures.usesCommitIn || c.mu.deliveries == 1)
}
