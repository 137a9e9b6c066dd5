package consumer

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/typed/access"
)

// Poll blocks until there is at least one record. A record that cannot be
// decoded gives the records before it, and then a [streambed.DecodeError] until
// [Consumer.Skip] moves past it.
//
// Calling Poll tells automatic commits that the records of earlier polls have been
// handled, unless ctx has already ended or the consumer is closed.
func (c *Consumer[K, V]) Poll(ctx context.Context) (records []streambed.Record[K, V], err error) {
	core := c.core
	core.mu.Lock()
	defer core.mu.Unlock()
	limit, err := core.beginPoll(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { core.endPoll(len(records)) }()
	for {
		if err := core.prepare(ctx); err != nil {
			return nil, err
		}
		b := batch[K, V]{Consumer: c, limit: limit}
		err := b.fill(ctx)
		switch {
		case len(b.records) > 0: // the next poll meets err, if there was one
			if err := core.noteDelivery(ctx); err != nil {
				return nil, err
			}
			if err = core.commitAtMostOnce(ctx); err == nil {
				return b.records, nil
			}
			if !errors.Is(err, ErrNotOwner) {
				return nil, err
			}
		case err != nil:
			return nil, err
		case !core.mu.stale:
			core.wait(ctx)
		}
	}
}

// noteDelivery has the group remember that it needs the tombstones of the records in hand, even
// if they are never committed. After an error they must not be delivered.
func (c *core) noteDelivery(ctx context.Context) error {
	if c.member == nil {
		return nil
	}
	var delivery []group.Progress
	for _, r := range c.mu.inHand {
		if r.lease.Topic.Config().Compact && !r.Baseline().Unread {
			delivery = append(delivery, group.Progress{Lease: r.lease, Checkpoint: r.checkpoint()})
		}
	}
	err := c.member.NoteDelivery(ctx, delivery)
	if err != nil {
		c.putBack()
	}
	return err
}

// beginPoll settles what earlier polls returned, and returns the most records to take.
func (c *core) beginPoll(ctx context.Context) (limit int, err error) {
	if c.mu.closing {
		return 0, c.errClosed()
	}
	// A program that is told to stop may leave its loop over the records by way of Poll.
	err = ctx.Err()
	c.mu.interrupted = err != nil
	if err != nil {
		return 0, err
	}
	c.mu.polls++
	limit = c.opts.MaxPollRecords
	if c.member != nil {
		groupLimit := c.member.BeginPoll()
		if c.adaptiveLimit {
			limit = min(limit, groupLimit)
		}
		c.reviewDoubt()
	}
	c.mu.delivered = false
	c.markInHandHandled()
	return limit, nil
}

func (c *core) endPoll(records int) {
	if c.member != nil {
		c.member.EndPoll(records)
	}
	if c.member != nil && records > 0 {
		c.updates.Delivered()
	}
	if records > 0 {
		c.mu.delivered = true
		c.mu.doubt.noteDelivery()
	}
	// A change wakes one poll, which may leave records or an error for the next.
	c.mu.polls--
	if c.mu.polls > 0 {
		c.changed.Notify()
	}
}

// evictOverdue has the members evicted that stopped polling while no other was.
func (c *core) evictOverdue() error {
	if c.member == nil || c.mu.closing {
		return nil
	}
	return c.member.EvictOverdue()
}

// prepare does all that must come before reading: rebalances, hooks and commits.
func (c *core) prepare(ctx context.Context) error {
	for {
		if c.mu.closing {
			return c.errClosed()
		}
		// The signal is taken before the look that it asks for, so that none is lost.
		select {
		case <-c.changed:
			c.mu.stale = true
		default:
		}
		if err := cmp.Or(c.evictOverdue(), c.refresh(ctx), ctx.Err()); err != nil {
			return err
		}
		if !c.mu.hooksDue || c.mu.runningHooks {
			c.checkUpdates()
			c.mu.doubt.fresh = false // a failure so far cannot be about the records of this poll
			c.rewind()
			return c.autoCommit(ctx)
		}
		c.runHooks()
	}
}

// wait releases c.mu until something changes, or an automatic commit is due. Records
// that are in doubt come again in place of that commit, unless that could write twice.
func (c *core) wait(ctx context.Context) {
	repeats := c.mu.doubt.mayRepeat(maxRepeats)
	if repeats && c.commitDueIn() <= 0 {
		c.repeatDoubted()
		c.mu.lastCommit = c.db.Clock().Now()
		return
	}
	if c.mu.uncommitted || repeats {
		defer c.db.Clock().AfterFunc(c.commitDueIn(), c.changed.Notify)()
	}
	c.unlocked(func() {
		select {
		case <-c.changed:
		case <-ctx.Done():
		}
	})
	c.mu.stale = true
}

// beginRound lines up the partitions that have records. It is the only step of a
// poll whose cost follows their number, and is skipped while nothing changes.
func (c *core) beginRound() {
	if !c.mu.stale {
		return
	}
	c.mu.stale = false
	for _, s := range c.subs {
		c.findEnds(s)
		for _, r := range s.readers {
			if r.Offset() < r.end && r.open() {
				c.mu.round = append(c.mu.round, r)
			}
		}
	}
}

// findEnds brings the readers' ends up to date. A cut has them all as of one commit, but
// costs as much as the topic has partitions, of which a member of a large group has few.
func (c *core) findEnds(s *subscription) {
	const fewShare = 64
	if s.topic != nil && len(s.readers)*fewShare < s.topic.Partitions() {
		for _, r := range s.readers {
			bounds, _ := s.topic.Bounds(r.partition()) // fails only for a deleted topic, which refresh reports
			r.end = bounds.End
		}
		return
	}
	bounds := c.db.Log().Cut(s.topic)[0]
	for _, r := range s.readers {
		r.end = bounds[r.partition()].End
	}
}

// A batch is the records of one poll.
type batch[K, V any] struct {
	*Consumer[K, V]
	records []streambed.Record[K, V]
	size    int
	limit   int // of the records
}

func (b *batch[K, V]) full() bool {
	return len(b.records) == b.limit || b.size >= b.core.opts.MaxPollBytes
}

// fill finishes the present round, and goes on into the next. A partition has one
// turn in a round, however much it holds, so that none is starved.
func (b *batch[K, V]) fill(ctx context.Context) error {
	c := b.core
	for began := false; !b.full(); {
		if len(c.mu.round) == 0 && !began {
			c.beginRound()
			began = true
		}
		if len(c.mu.round) == 0 {
			break
		}
		if r := c.mu.round[0]; r.open() {
			if err := b.takeTurn(ctx, r); err != nil {
				return err
			}
		}
		c.mu.round = c.mu.round[1:]
	}
	return nil
}

func (b *batch[K, V]) takeTurn(ctx context.Context, r *partitionReader) error {
	c := b.core
	before := len(b.records)
	from := r.checkpoint()
	returned := false
	defer func() {
		if !returned { // a codec has panicked, so nobody gets these records
			c.putInHand(r, from)
			c.putBack()
		}
	}()
	err := b.read(r)
	returned = true
	if len(b.records) > before {
		c.putInHand(r, from)
	}
	if to := c.opts.IfTrimmed; errors.Is(err, errs.Trimmed) && to != (streambed.Start{}) {
		c.db.Logger().Warn("a consumer skips records that were trimmed",
			"group", c.opts.Group, "topic", r.sub.name, "partition", r.partition(), "offset", r.Offset())
		err = c.seek(ctx, to, []*partitionReader{r})
	}
	if !r.inHand {
		c.markHandled(r) // it has crossed a gap, where there is nothing to handle
	}
	c.mu.stale = c.mu.stale || r.Offset() < r.end
	return err
}

func (b *batch[K, V]) read(r *partitionReader) error {
	topic := &b.topics[r.sub.index]
	// A writer may have changed the topic's types since the last poll.
	if err := r.sub.topic.CheckReader(topic.Spec.Types); err != nil {
		return err
	}
	for ; !b.full(); r.Pass() {
		stored, err := r.Peek(r.end)
		if stored == nil {
			return err
		}
		if b.records == nil {
			// A high MaxPollRecords is no promise that MaxPollBytes lets so many in.
			room := min(b.limit, defaultMaxPollRecords)
			b.records = make([]streambed.Record[K, V], 0, min(r.end-stored.Offset, int64(room)))
		}
		// It is decoded where it stays, in memory that is still zero.
		grown := slices.Grow(b.records, 1)[:len(b.records)+1]
		record := &grown[len(b.records)]
		if err := access.Decode(topic, r.sub.topic, stored, record); err != nil {
			return err
		}
		b.records, b.size = grown, b.size+stored.Size()
	}
	return nil
}
