package consumer

import "github.com/streambed/streambed/internal/engine"

// This file matters only when a transaction of DB.Update fails.
//
// An Update can fail before it reaches CommitIn, and so without naming any record. An
// engine.UpdateWatch reports such failures, and whether they were on the goroutine that
// polled. What they mean depends on the program:
//
//   - If it uses CommitIn, the Update was on its way there. The unhandled records come again.
//   - If it commits in another way, the failure is its own business, and is ignored.
//   - Until it has shown which of the two it is, the consumer is in doubt.
//
// Neither kind of program loses a record, or has the results of one written twice.

// A commitStyle is how a program commits its records.
type commitStyle int

const (
	styleUnknown  commitStyle = iota
	styleOther                // it has called Commit, or carried on after a failed Update
	styleCommitIn             // it has called CommitIn, and is never taken for another kind again
)

// A program is what the consumer has learned about its caller.
type program struct {
	style commitStyle
	// hasWorkers says that it calls CommitIn on other goroutines, and waits for them before it
	// polls. It stays false with ManualCommit, where the workers may still have their records.
	hasWorkers bool
	// commitsEachRecord says that it has given CommitIn a position in the middle of a poll's records.
	commitsEachRecord bool
	// failedElsewhere says that an Update failed on another goroutine while the style was
	// unknown. The first CommitIn shows whether that goroutine may have been a worker.
	failedElsewhere bool
}

// A doubt is the state of not knowing whether the records of a failed Update must come
// again. While it is open, nothing is committed. The records are repeated a few times, in
// the hope that the Update gets as far as CommitIn, unless that could write something twice.
//
//	closed ── an Update fails ──> open ── the records are repeated ──> closed
//	                               └───── the program is found to commit in another way ──> closed
type doubt struct {
	open bool
	// fresh says that an Update has failed since the latest poll began.
	fresh bool
	// readOn says that records after the doubted ones have been returned.
	readOn bool
	// wrote says that the program has committed something that a repeat could commit again.
	wrote bool
	// repeats counts the times that records have come again because of a doubt.
	repeats int
}

const (
	// promptRepeats is how often records are repeated by the very next poll.
	promptRepeats = 5
	// maxRepeats includes the later repeats, which take the place of automatic commits.
	maxRepeats = 10
)

// A verdict is what a poll does about a doubt as it begins.
type verdict int

const (
	keepDoubt verdict = iota
	keepDoubtAndWarn
	dismissDoubt
	repeatRecords
)

// review is the transition at the beginning of a poll. delivered says that the poll before
// returned records, and committed that the database has had a commit since.
func (d *doubt) review(delivered, committed bool) verdict {
	failedAgain := d.fresh
	d.fresh = false
	d.wrote = d.open && (d.wrote || committed)
	switch {
	case !d.open || !delivered:
		return keepDoubt
	case !failedAgain:
		return dismissDoubt
	case d.mayRepeat(promptRepeats):
		return repeatRecords
	case !d.readOn:
		return keepDoubtAndWarn
	}
	return keepDoubt
}

func (d *doubt) mayRepeat(limit int) bool { return d.open && !d.wrote && d.repeats < limit }

// noteReturned is the transition at the end of a poll that returns records.
func (d *doubt) noteReturned() { d.readOn = d.open }

// clear is the transition when no record is left to redo.
func (d *doubt) clear() {
	d.open = false
	d.readOn = false
}

// reviewDoubt decides, as a poll begins, whether what was returned before comes again.
func (c *core) reviewDoubt() {
	c.checkFailedTxs()
	committed := c.mu.doubt.open && c.mu.delivered && c.failedTxs.AnyCommitted()
	switch c.mu.doubt.review(c.mu.delivered, committed) {
	case keepDoubt:
	case keepDoubtAndWarn:
		c.db.Logger().Warn("an Update failed, so a consumer commits nothing until later records pass without a failure",
			"group", c.opts.Group, "topics", c.names())
	case dismissDoubt:
		c.trustProgram()
	case repeatRecords:
		c.repeatDoubted()
	}
}

// checkFailedTxs takes note of the Updates that have failed before they reached CommitIn.
func (c *core) checkFailedTxs() {
	if c.failedTxs != nil {
		c.noteFailedTxs(c.failedTxs.Take())
	}
}

func (c *core) noteFailedTxs(report engine.UpdateReport) {
	switch c.mu.program.style {
	case styleOther:
	case styleCommitIn:
		if report.FailedHere || report.FailedElsewhere && c.mu.program.hasWorkers {
			c.doubtUnhandled()
		}
		c.failDoubted()
	case styleUnknown:
		switch {
		case report.CarriedOn:
			c.trustProgram()
		case report.FailedHere:
			c.mu.doubt.fresh = true
			c.doubtUnhandled()
		case report.FailedElsewhere:
			c.mu.program.failedElsewhere = true
		}
	}
}

// noteCommitIn takes note of a call of CommitIn, and of the failures that came before it.
func (c *core) noteCommitIn(tx *engine.Tx) {
	c.failedTxs.Reached(tx)
	p := &c.mu.program
	report := c.failedTxs.Take()
	report.FailedElsewhere = report.FailedElsewhere || p.failedElsewhere
	// Finding out which goroutine this is takes time, so it is done only when it matters.
	if !c.opts.ManualCommit && (p.style != styleCommitIn || report.FailedElsewhere) {
		p.hasWorkers = p.hasWorkers || !c.failedTxs.OnPoller()
	}
	if p.failedElsewhere && p.hasWorkers {
		c.failAll() // a worker's first Update may be what failed, so nothing counts as handled
	}
	p.style = styleCommitIn
	p.failedElsewhere = false
	c.noteFailedTxs(report)
}

// doubtUnhandled opens a doubt about the first unhandled record of every partition, since
// any of them may be the one whose Update failed.
func (c *core) doubtUnhandled() {
	for _, r := range assigned(c.subs) {
		if !r.mustRedo() {
			r.guessRedo()
		}
		if r.mustRedo() {
			c.mu.doubt.open = true
		}
	}
}

// guessRedo sets the record to redo to the first that the reader has returned, and that is
// neither committed nor handled. There may be none.
func (r *partitionReader) guessRedo() {
	if handled := r.lease.Handled(); handled.After(r.fallback) {
		r.fallback = handled
	}
	first := r.resumeAt()
	if first >= r.Offset() {
		return
	}
	// Compaction may have left a gap there. If that cannot be read, assume that it has not.
	if probe, err := r.lease.Topic.NewReader(r.partition(), first); err == nil {
		_, _ = probe.Peek(r.Offset())
		first = probe.Offset()
		probe.MoveTo(first) // returns its buffer
	}
	if first < r.Offset() {
		r.redo.next = first + 1
		r.redo.guessed = true
	}
}

// repeatDoubted uses up one of the repeats.
func (c *core) repeatDoubted() {
	c.mu.doubt.repeats++
	c.failDoubted()
}

// failDoubted closes a doubt by treating its records as failed, so that they come again.
func (c *core) failDoubted() {
	if !c.mu.doubt.open {
		return
	}
	for _, r := range assigned(c.subs) {
		r.failed = r.failed || r.mustRedo()
	}
	c.mu.doubt.open = false
	c.mu.rewindDue = true
}

// trustProgram closes a doubt by treating its records as handled. The program has shown
// that it commits in another way, so there is no more doubt unless it calls CommitIn.
func (c *core) trustProgram() {
	if c.mu.doubt.open {
		for _, r := range assigned(c.subs) {
			r.redo.next = 0
		}
	}
	c.mu.doubt.clear()
	if c.mu.program.style == styleUnknown {
		c.mu.program.style = styleOther
	}
}
