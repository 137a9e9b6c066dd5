package run

import (
	"context"
	"errors"
	"time"

	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/streams/internal/flow"
)

// errCommitFailed stands for the error that the commit's waiter has.
var errCommitFailed = errors.New("a commit failed")

// commitRound commits all that has been done. partial says that this is only a part of what a commit of the
// input causes. Once it is durable, the calls of CatchUp that are covered return.
func (x *executor) commitRound(partial bool, covered ticket) error {
	began, r := time.Now(), &x.rounds
	if err := x.release(); err != nil {
		return err
	}
	x.noteEnding(partial)
	x.publish()
	ops, err := x.changes()
	if err != nil {
		return lostRound{err}
	}
	calls := x.effects.deferred
	x.effects.deferred = nil
	served := covered
	if len(calls) > 0 {
		served = ticket{}
	}
	if err := x.submit(ops, partial, served); err != nil {
		return lostRound{err}
	}
	r.stopTimer()
	r.records, r.partial, r.commitTime = 0, partial, time.Since(began)
	r.alerted.Store(false)
	if x.app.isClosing() {
		r.alert()
	}
	x.graph.State.Trim()
	if len(calls) == 0 {
		return nil
	}
	if err := x.actAfterCommit(calls); err != nil {
		return lostRound{err}
	}
	x.landed(covered, partial)
	return nil
}

// noteEnding keeps what a restart needs to go on just as this run would.
func (x *executor) noteEnding(partial bool) {
	p, inHand := &x.progress, x.graph.InHand
	p.origin = x.graph.Origin
	switch {
	case partial && inHand:
		p.ending = beforeRecord
	case partial:
		p.ending = insideCommit
	case inHand:
		p.ending = beforeCommit
	default:
		p.ending, p.origin = betweenCommits, flow.Origin{}
	}
}

// changes returns all that the round did, as the ops of one commit.
func (x *executor) changes() ([]store.Op, error) {
	a, out := x.app, x.outputs
	x.outputs = outputs{}
	writes := x.graph.State.Flush()
	if err := x.graph.State.Err(); err != nil {
		return nil, err
	}
	if err := a.logChanges(writes, &out); err != nil {
		return nil, err
	}
	changedKeys, err := x.recordChanges(writes)
	if err != nil {
		return nil, err
	}
	shapesNoted := writes.Len() > 0 && x.section.replay == nil && a.noteShapes()
	if x.keepsTime {
		x.saveTimes(writes)
	}
	x.saveProgress(writes)
	offsets := x.flushOffsets(writes)
	ops, err := a.seal(out)
	if err != nil {
		return nil, err
	}
	if len(out.copies) > 0 {
		ops = append(ops, x.noteCopies(out.copies))
	}
	if writes.Len() > 0 {
		ops = append(ops, writes)
	}
	ops = append(ops, changedKeys...)
	if len(offsets) > 0 {
		ops = append(ops, a.db.Groups().Commit(a.name, offsets))
	}
	inputsNoted, err := a.noteInputs(offsets)
	if shapesNoted || inputsNoted {
		ops = append(ops, a.catalog.Save(a.name))
	}
	ops, x.moreOps = append(ops, x.moreOps...), nil
	return ops, err
}

// landed shows a durable round to queries and to those who wait. A replay's changes nothing that they see.
func (x *executor) landed(covered ticket, partial bool) {
	if x.section.replay != nil {
		x.app.mu.Lock()
		defer x.app.mu.Unlock()
		x.app.wakeWaiters()
		return
	}
	if !partial {
		x.app.views.unpin()
	}
	x.app.advance(covered, partial)
}

// hide keeps the next commit from queries until it has landed.
func (x *executor) hide(partial bool) (store.Op, error) {
	if x.section.replay != nil {
		return store.Funcs{}, nil
	}
	a := x.app
	a.mu.Lock()
	a.mu.partial = a.mu.partial || partial
	a.mu.Unlock()
	return a.views.hideNextCommit(partial)
}

// submit submits ops once the commit before has landed, and leaves a goroutine to wait for them.
func (x *executor) submit(ops []store.Op, partial bool, covered ticket) error {
	a, r := x.app, &x.rounds
	if err := r.awaitLanding(); err != nil {
		return err
	}
	if len(ops) == 0 {
		x.landed(covered, partial)
		return nil
	}
	hide, err := x.hide(partial)
	if err != nil {
		return err
	}
	c, err := a.db.Store().Submit(context.Background(), append([]store.Op{hide}, ops...)...)
	if err != nil {
		return err
	}
	landed := make(chan struct{})
	r.landed = landed
	r.waiters.Go(func() error {
		defer close(landed)
		if err := c.Wait(); err != nil {
			close(r.failed)
			return err
		}
		x.landed(covered, partial)
		return nil
	})
	return nil
}

// awaitLanding returns once the latest commit is visible.
func (r *roundKeeper) awaitLanding() error {
	<-r.landed
	select {
	case <-r.failed:
		return errCommitFailed
	default:
		return nil
	}
}
