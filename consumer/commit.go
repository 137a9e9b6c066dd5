package consumer

import (
	"cmp"
	"context"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/typed/access"
)

// Commit records that the group has handled all that was polled or, given
// positions, each one's partition up to and including that record. An offset moves
// back only after a Seek has.
//
// Between a failed transaction and the next poll, only given positions are committed.
// Likewise, in [Options.OnRevoked] the latest poll's records need their positions if
// Close came from another goroutine than that poll's, or after a cancelled Poll.
//
// If a rebalance has taken some of the partitions, Commit covers the others and
// returns [ErrNotOwner].
func (c *Consumer[K, V]) Commit(ctx context.Context, through ...streambed.Position) error {
	wait, err := c.submit(ctx, through)
	if err != nil {
		return err
	}
	return wait()
}

// CommitAsync is Commit without the wait for the disk. The channel receives the
// outcome, and need not be read. An older commit never overtakes a newer one, and
// Close waits for them all.
func (c *Consumer[K, V]) CommitAsync(ctx context.Context, through ...streambed.Position) <-chan error {
	outcome := make(chan error, 1)
	wait, err := c.submit(ctx, through)
	if err != nil {
		outcome <- err
		return outcome
	}
	go func() { outcome <- wait() }()
	return outcome
}

// submit has the store accept a commit, and returns what waits for it to be durable.
func (c *Consumer[K, V]) submit(ctx context.Context, through []streambed.Position) (wait func() error, err error) {
	c.core.mu.Lock()
	c.core.checkFailedTxs()
	if !c.core.mu.closing {
		c.core.trustProgram()
	}
	progress, err := c.progress(ctx, through)
	if len(through) == 0 {
		progress = slices.DeleteFunc(progress, func(p group.Progress) bool {
			r := c.core.readerOf(p.Lease)
			return r != nil && (r.failed || c.core.mu.closing && r.mustRedo())
		})
	}
	c.core.mu.Unlock()
	if err != nil {
		return nil, err
	}
	op := c.core.member.CommitOp(progress)
	op.Partial = true
	commit, err := c.core.db.Store().Submit(ctx, op)
	if err != nil {
		return nil, err
	}
	return func() error { return cmp.Or(commit.Wait(), op.Lost) }, nil
}

// CommitIn makes Commit part of a transaction, which fails as a whole with
// [ErrNotOwner] if a rebalance has taken any of the partitions.
//
// If the transaction fails, for whatever reason and even before it reaches CommitIn, it
// may be tried again; otherwise the next poll returns its records again. Going on to a
// later record is an error, since its commit would cover the one that failed.
func (c *Consumer[K, V]) CommitIn(tx *streambed.Tx, through ...streambed.Position) error {
	core := c.core
	t := access.Tx(tx)
	return t.Do(func(ctx context.Context, db *engine.DB) error {
		core.mu.Lock()
		defer core.mu.Unlock()
		var covered []group.Progress
		if core.member != nil {
			core.mu.transactions++
			t.OnOutcome(func(err error) { core.endTransaction(covered, err) })
		}
		if db != core.db {
			return errs.New(errs.Invalid, "the transaction and the consumer are of different databases; use the consumer's")
		}
		if core.member != nil {
			core.noteCommitIn(t)
		}
		progress, err := c.progress(ctx, through)
		if err != nil {
			return err
		}
		if len(through) > 0 || core.mu.doubt.readOn {
			if err := core.refuseSkipping(t, progress); err != nil {
				return err
			}
		}
		covered = progress
		for _, p := range progress {
			p.Lease.SetHandled(group.Checkpoint{}) // these records are now the transaction's to commit
		}
		return t.AddConditions(max(len(progress), 1), core.member.CommitOp(progress))
	})
}

// readerOf returns the reader that has lease, or nil if it has been replaced.
func (c *core) readerOf(lease *group.Lease) *partitionReader {
	for _, s := range c.subs {
		if r := s.reader(lease.Partition); r != nil && r.lease == lease {
			return r
		}
	}
	return nil
}

// progress returns what a commit of through is to store.
func (c *Consumer[K, V]) progress(ctx context.Context, through []streambed.Position) ([]group.Progress, error) {
	subs, err := c.scopedTopics(ctx, len(through) > 0)
	switch {
	case err != nil:
		return nil, err
	case c.core.opts.Group == "":
		return nil, errs.New(errs.Invalid, "this consumer of %s has no group to commit to; set Options.Group", subs[0].name)
	case c.core.member == nil:
		return nil, errReadOnly(c.core.opts.Group)
	case len(through) == 0:
		return progressOf(c.core.polled(subs), c.core.commitPoint), nil
	}
	progress := make([]group.Progress, len(through))
	for i, position := range through {
		if progress[i], err = subs[0].progress(position); err != nil {
			return nil, err
		}
	}
	return progress, nil
}

// commitPoint returns how far a commit without positions goes in a partition.
func (c *core) commitPoint(r *partitionReader) group.Checkpoint {
	if c.mu.closing && c.mu.interrupted && r.inHand {
		return r.handFrom
	}
	return r.checkpoint()
}

// polled returns the readers whose records may be in hand. That includes revoked ones that
// OnRevoked has yet to be told of, so that a commit reports their loss with ErrNotOwner.
func (c *core) polled(subs []*subscription) []*partitionReader {
	readers := slices.Clone(c.mu.lost)
	for _, s := range subs {
		for _, r := range s.readers {
			if r.announced || !r.lease.Revoked() {
				readers = append(readers, r)
			}
		}
	}
	return slices.DeleteFunc(readers, func(r *partitionReader) bool {
		return !slices.Contains(subs, r.sub) || r.lease.Revoked() && r.resumeAt() == r.Offset()
	})
}

func (s *subscription) progress(through streambed.Position) (group.Progress, error) {
	p := through.Partition
	offset := through.Offset
	r := s.reader(p)
	switch {
	case r == nil:
		return group.Progress{}, cmp.Or(s.check(p), group.NotOwner(s.name, p))
	case r.regained && offset >= 0 && (offset < r.first || offset >= r.Offset()):
		return group.Progress{}, errs.New(errs.NotOwner,
			"%s/%d: offset %d has not been polled since the partition came back to this consumer; poll again", s.name, p, offset)
	case offset < 0 || offset >= r.Offset():
		return group.Progress{}, errs.New(errs.Invalid,
			"%s/%d: offset %d has not been polled; commit the Position of a record that was", s.name, p, offset)
	}
	return group.Progress{Lease: r.lease, Checkpoint: r.checkpointAt(offset + 1)}, nil
}
