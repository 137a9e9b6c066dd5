package consumer

import (
	"cmp"

	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/ground/errs"
)

// The records of a failed transaction are not handled. No commit may pass over them,
// and the next poll returns them again. CommitIn learns of a failure from its
// transaction, and an engine.UpdateWatch reports the Updates that never came that far.
//
// Those leave a doubt until the consumer first calls CommitIn, because a program that
// never will may have meant to drop the record. Nothing is committed during the doubt. If
// nothing has been written meanwhile, the records come again: first at once, and then in
// place of automatic commits. Neither kind of program loses a record or writes one twice.

const promptRepeats, maxRepeats = 5, 10

// failures is what a consumer knows of failed transactions. It is under core.mu.
type failures struct {
	// What the program has shown of its ways.
	usesCommitIn bool
	// hasWorkers says that it calls CommitIn on other goroutines, and waits for them before
	// it polls. With ManualCommit it need not wait, so their records cannot come again on a guess.
	hasWorkers bool
	eachRecord bool // it has given CommitIn a position in the middle of a poll's records
	trusted    bool // see trustProgram

	rewind     bool // some cursor has failed
	failed     bool // an Update of its own was cut short since the latest poll began
	elsewhere  bool // another goroutine's was, before the first CommitIn
	doubt      bool // some cursor owes a record, but has not failed
	passedOver bool // later records have been returned in spite of that
	wrote      bool // there was a commit during the doubt, which a repeat could make twice
	repeats    int  // how often in a row a doubt has brought records again
}

// fail has the next poll read again all that is not committed, and keeps automatic
// commits from covering it meanwhile.
func (c *core) fail() {
	for _, cur := range assigned(c.subs) {
		cur.failed = true
		cur.lease.SetHandled(group.Checkpoint{})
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
		cur.failed = false
		cur.owed = 0
		cur.refused = 0
	}
	f.rewind = false
	f.doubt = false
	f.passedOver = false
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
		if err != nil && (!cur.owes() || p.Checkpoint.Next < cur.owed) {
			cur.owed = p.Checkpoint.Next
			cur.guessed = false
		}
	}
}

// checkOwed refuses progress that passes over the record of a failed transaction,
// unless tx is that transaction again.
func (c *core) checkOwed(tx *engine.Tx, progress []group.Progress) (refusal error) {
	f := &c.mu.failures
	for _, p := range progress {
		cur := c.cursorOf(p.Lease)
		if cur == nil {
			continue
		}
		f.eachRecord = f.eachRecord || p.Checkpoint.Next < cur.Offset()
		// A program that commits whole polls, and insists, is trying its batch again.
		insists := !f.eachRecord && p.Checkpoint.Next == cur.refused
		if p.Checkpoint.Next == cur.owed || insists && cur.guessed {
			cur.retry = tx
		}
	}
	for _, p := range progress {
		cur := c.cursorOf(p.Lease)
		if cur == nil || !cur.owes() || p.Checkpoint.Next <= cur.owed || cur.retry == tx {
			continue
		}
		if cur.guessed && c.opts.ManualCommit {
			continue // the program alone says what is handled
		}
		cur.refused = p.Checkpoint.Next
		refusal = cmp.Or(refusal, cur.errOwed())
	}
	return refusal
}

func (cur *cursor) errOwed() error {
	if cur.guessed {
		return errs.New(errs.Invalid, "%s/%d: an Update failed before it reached CommitIn, so offset %d may not be handled, and a later "+
			"commit would skip it; poll again to get it back or, if it is handled, give CommitIn its position too", cur.sub.name, cur.partition(), cur.owed-1)
	}
	return errs.New(errs.Invalid,
		"%s/%d: the transaction for offset %d failed, and a later commit would skip it; try that again, or poll again",
		cur.sub.name, cur.partition(), cur.owed-1)
}

// noteCommitIn takes note of a call of CommitIn, and of the failures that came before it.
func (c *core) noteCommitIn(tx *engine.Tx) {
	c.updates.Reached(tx)
	f := &c.mu.failures
	news := c.updates.Take()
	news.FailedElsewhere = news.FailedElsewhere || f.elsewhere
	if !c.opts.ManualCommit && (!f.usesCommitIn || news.FailedElsewhere) {
		f.hasWorkers = f.hasWorkers || !c.updates.OnPoller()
	}
	if f.elsewhere && f.hasWorkers {
		c.fail() // a worker's first Update may be what failed, so nothing counts as handled
	}
	f.usesCommitIn = true
	f.elsewhere = false
	c.takeNews(news)
}

// checkUpdates takes note of the Updates that have failed before they reached CommitIn.
func (c *core) checkUpdates() {
	if c.updates != nil {
		c.takeNews(c.updates.Take())
	}
}

func (c *core) takeNews(news engine.UpdateNews) {
	f := &c.mu.failures
	switch {
	case f.usesCommitIn:
		if news.FailedHere || news.FailedElsewhere && f.hasWorkers {
			c.doubtUnhandled()
		}
		c.repeatDoubted()
	case f.trusted:
	case news.WentOn:
		c.trustProgram()
	case news.FailedHere:
		f.failed = true
		c.doubtUnhandled()
	default:
		f.elsewhere = f.elsewhere || news.FailedElsewhere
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
	f.doubt = false
	f.rewind = true
}

// reviewFailures decides, as a poll begins, whether what was returned before comes again.
func (c *core) reviewFailures() {
	c.checkUpdates()
	f := &c.mu.failures
	failed := f.failed
	f.failed = false
	f.wrote = f.doubt && (f.wrote || c.mu.delivered && c.updates.AnyCommitted())
	switch {
	case !f.doubt || !c.mu.delivered:
	case !failed:
		c.trustProgram()
	case f.repeats < promptRepeats && !f.wrote:
		f.repeats++
		c.repeatDoubted()
	case !f.passedOver:
		c.db.Logger().Warn("an Update failed, so a consumer commits nothing until later records pass without a failure",
			"group", c.opts.Group, "topics", c.names())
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
	f.doubt = false
	f.passedOver = false
	f.trusted = true
}
