package transaction

import (
	"context"
	"errors"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

// End commits or aborts a producer's transaction, and returns the producer that goes on.
// A repeat succeeds, until the next transaction begins.
func (c *Coordinator) End(ctx context.Context, r Request, commit bool) (Producer, error) {
	outcome := Aborted
	if commit {
		outcome = Committed
	}
	attempt := r.Connection.newAttempt(r.Producer, subject{})
	decide := func(w *store.Writer, s *status, found bool) error {
		w.Frees() // even on a full disk, a client must be able to learn the outcome
		switch {
		case !found:
			return ErrUnknownProducer
		case r.Producer == s.Previous && s.Previous != NoProducer:
			return s.checkRepeat(outcome, r.Version2)
		}
		if err := s.admit(r.Producer); err != nil {
			return err
		}
		if s.State == Ongoing && s.LastEnd != 0 && !attempt.sentAfter(s.Began.Commit) {
			return ErrSendAgain
		}
		return s.end(outcome, r.Version2, w.Number)
	}
	vouch := store.Funcs{OnApply: func(w *store.Writer) { r.Connection.reached(r.Producer, w.Number) }}
	return c.change(ctx, r.ID, decide, vouch)
}

// checkRepeat answers an End whose producer has been given a new epoch, and has not used it.
func (s *status) checkRepeat(outcome State, version2 bool) error {
	switch {
	case s.State == outcome && (outcome == Committed || version2): // an older client would not learn its new epoch
		return nil
	case s.State == Committed:
		return ErrState
	}
	return ErrFenced
}

// end is the present producer's End, in the commit with this number.
func (s *status) end(outcome State, version2 bool, commit uint64) error {
	isRepeat := s.State == outcome && s.LastEnd != 0
	// A client whose writes add themselves cannot know whether any has begun a transaction.
	mayBeEmpty := version2 && outcome == Aborted
	if s.State != Ongoing && !isRepeat && !mayBeEmpty {
		return ErrState
	}
	s.State = outcome
	s.LastEnd = commit
	if outcome == Aborted {
		s.LastAbort = commit
	}
	if version2 {
		s.raiseEpoch(s.Producer)
	}
	return nil
}

// Abort aborts an id's transaction for an operator, and fences its producer for good. That must be p,
// unless p is NoProducer. It returns once the records are gone, also those of an abort that was under
// way. The error matches errs.NotFound if the id has no open transaction.
func (c *Coordinator) Abort(ctx context.Context, id string, p Producer) error {
	_, err := c.change(ctx, id, func(_ *store.Writer, s *status, _ bool) error {
		switch {
		case s.State != Ongoing:
			return errNoTransaction(id)
		case p != NoProducer && p != s.Producer:
			return ErrFenced
		}
		s.State = Aborted
		s.raiseEpoch(NoProducer)
		return nil
	})
	if err != nil && !errors.Is(err, errs.NotFound) {
		return err
	}
	for _, t := range c.aborting(id) {
		err = c.removeRecords(ctx, t)
		if err != nil {
			break
		}
	}
	return err
}

// aborting returns an id's aborted transactions whose records are yet to be removed.
func (c *Coordinator) aborting(id string) (unfinished []*transaction) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, t := range c.mu.open {
		if t.id == id && t.aborted {
			unfinished = append(unfinished, t)
		}
	}
	return unfinished
}

// change commits what decide makes of an id's status, after the ops in first, and returns the id's
// producer. If that aborts a transaction, it also waits for the removal of its records.
func (c *Coordinator) change(ctx context.Context, id string, decide decision, first ...store.Op) (Producer, error) {
	op := &transition{Coordinator: c, id: id, decide: decide}
	if err := c.store.Commit(ctx, append(first, op)...); err != nil {
		return NoProducer, err
	}
	if op.ended != nil && op.next.State != Committed {
		c.noteAttempt(op.ended, c.removeRecords(ctx, op.ended)) // The outcome stands, and a failure is tried again.
	}
	return op.next.Producer, nil
}

// A decision changes a status, or refuses to. It runs under the commit lock, perhaps more than once.
type decision func(w *store.Writer, s *status, found bool) error

// A transition is the op that changes an id's status. If the id had an ongoing transaction, that is
// committed if the new state says so, and otherwise aborted.
type transition struct {
	*Coordinator
	id     string
	decide decision

	next    status
	ended   *transaction
	effects []store.Op // of a commit
}

// Check implements store.Op.
func (op *transition) Check(w *store.Writer) error {
	s, found, err := op.status(op.id)
	if err != nil {
		return err
	}
	if err := op.decide(w, &s, found); err != nil {
		return err
	}
	op.next = s
	op.ended = op.ongoing[op.id]
	op.effects = nil
	if op.ended == nil {
		return nil
	}
	w.Frees() // the cleaner can go on
	if s.State == Committed {
		op.effects = append(op.moves(op.ended), op.log.CommitTransaction(op.ended.number()))
	}
	for _, effect := range op.effects {
		if err := effect.Check(w); err != nil {
			return err
		}
	}
	return nil
}

// Apply implements store.Op.
func (op *transition) Apply(w *store.Writer) {
	op.next.save(w, op.id)
	t := op.ended
	if t == nil {
		return
	}
	for _, effect := range op.effects {
		effect.Apply(w)
	}
	for e := range t.partitions {
		w.Delete(e.key(t.number()))
	}
	for e := range t.offsets {
		w.Delete(e.key(t.number()))
	}
	if op.next.State == Committed {
		w.Delete(openKey(t.number()))
	}
	delete(op.ongoing, op.id)
	op.bytes -= t.bytes
}

// Publish implements store.Op.
func (op *transition) Publish() {
	t := op.ended
	if t == nil {
		return
	}
	for _, effect := range op.effects {
		effect.Publish()
	}
	for e := range t.offsets {
		op.releaseOffset(e)
	}
	op.mu.Lock()
	defer op.mu.Unlock()
	if op.next.State == Committed {
		delete(op.mu.open, t.number())
	} else {
		t.aborted = true
		t.groups = nil
		t.busy = true // change goes on to remove its records
	}
}

// removeRecords finishes an abort.
func (c *Coordinator) removeRecords(ctx context.Context, t *transaction) error {
	return c.log.AbortTransaction(ctx, t.number(), store.Funcs{
		OnCheck: func(w *store.Writer) error {
			w.Frees()
			w.Unprompted()
			return nil
		},
		OnApply: func(w *store.Writer) { w.Delete(openKey(t.number())) },
		OnPublish: func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			delete(c.mu.open, t.number())
		},
	})
}
