package consumer

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/ground/errs"
)

// scopedTopics refreshes the consumer, and returns the topics that a call on it is about.
// A call that numbers partitions must be about exactly one.
func (c *Consumer[K, V]) scopedTopics(ctx context.Context, numbered bool) ([]*subscription, error) {
	if err := c.core.refresh(ctx); err != nil {
		return nil, err
	}
	subs := c.core.subs
	if c.scope == nil && (len(subs) == 1 || !numbered) {
		return subs, nil
	}
	for i, s := range subs {
		if c.scope != nil && s.name == *c.scope {
			return subs[i : i+1], nil
		}
	}
	names := strings.Join(c.core.names(), ", ")
	if c.scope == nil {
		return nil, errs.New(errs.Invalid, "this consumer reads %s; say which is meant, with Consumer.Topic", names)
	}
	return nil, errs.New(errs.Invalid, "this consumer does not read topic %q; use one of %s", *c.scope, names)
}

// withReaders calls use, under the lock, with the readers of partitions: of all that are
// assigned, if none is given.
func (c *Consumer[K, V]) withReaders(ctx context.Context, partitions []int, use func([]*partitionReader) error) error {
	c.core.mu.Lock()
	defer c.core.mu.Unlock()
	subs, err := c.scopedTopics(ctx, len(partitions) > 0)
	if err != nil {
		return err
	}
	c.core.checkFailedTxs()
	if len(partitions) == 0 {
		return use(assigned(subs))
	}
	readers := make([]*partitionReader, len(partitions))
	for i, p := range partitions {
		if readers[i], err = subs[0].owned(p); err != nil {
			return err
		}
	}
	return use(readers)
}

// Assigned returns the partitions that the consumer has now, in order.
func (c *Consumer[K, V]) Assigned() (partitions []int, err error) {
	c.core.mu.Lock()
	defer c.core.mu.Unlock()
	if err := c.core.evictOverdue(); err != nil {
		return nil, err
	}
	subs, err := c.scopedTopics(context.Background(), true)
	for _, r := range assigned(subs) {
		partitions = append(partitions, r.partition())
	}
	return partitions, err
}

// Offset returns the offset that the next poll reads an assigned partition from.
func (c *Consumer[K, V]) Offset(partition int) (offset int64, err error) {
	err = c.withReaders(context.Background(), []int{partition}, func(readers []*partitionReader) error {
		offset = readers[0].Offset()
		if readers[0].failed {
			offset = readers[0].resumeAt()
		}
		return nil
	})
	return offset, err
}

// Committed returns the offset that the group would resume a partition from,
// whichever member has it.
func (c *Consumer[K, V]) Committed(partition int) (offset int64, ok bool, err error) {
	c.core.mu.Lock()
	defer c.core.mu.Unlock()
	subs, err := c.scopedTopics(context.Background(), true)
	if err == nil {
		err = subs[0].check(partition)
	}
	if err != nil {
		return 0, false, err
	}
	offset, ok = c.core.db.Groups().Committed(c.core.opts.Group, subs[0].topic, partition)
	return offset, ok, nil
}

// Seek makes the next poll read the given partitions, or all that are assigned, from
// another place. It moves them all or none. The group's offsets follow with the
// next commit, backwards too.
func (c *Consumer[K, V]) Seek(ctx context.Context, to streambed.Start, partitions ...int) error {
	return c.withReaders(ctx, partitions, func(readers []*partitionReader) error { return c.core.seek(ctx, to, readers) })
}

func (c *core) seek(ctx context.Context, to streambed.Start, readers []*partitionReader) error {
	if err := cmp.Or(group.CheckStart(to), ctx.Err()); err != nil {
		return err
	}
	offsets := make([]int64, len(readers))
	for i, r := range readers {
		offset, err := group.Resolve(ctx, to, r.sub.topic, r.partition())
		if err != nil {
			return err
		}
		offsets[i] = offset
	}
	var afresh []*group.Lease
	for _, r := range readers {
		if group.BaselineAfterSeek(to, &r.Reader).Unread {
			afresh = append(afresh, r.lease)
		}
	}
	if c.member != nil {
		if err := c.member.ForgetDeliveries(ctx, afresh); err != nil {
			return err
		}
	}
	for i, r := range readers {
		r.SetBaseline(group.BaselineAfterSeek(to, &r.Reader))
		c.move(r, to, offsets[i])
	}
	return nil
}

// move puts r at offset, which is what the Start to stands for.
func (c *core) move(r *partitionReader, to streambed.Start, offset int64) {
	r.seek(to, offset)
	if c.mu.polls > 0 && !r.inHand {
		c.markHandled(r) // a poll would do this as it begins, but one has begun already
	} else {
		c.putInHand(r)
	}
	c.changed.Notify()
}

// Skip moves past the record that Poll could not decode. It does nothing if the
// consumer is no longer at that record, so it is safe across a rebalance.
func (c *Consumer[K, V]) Skip(bad *streambed.DecodeError) error {
	if bad == nil {
		return errs.New(errs.Invalid, "consumer: there is nothing to skip; pass the DecodeError that Poll returned")
	}
	ctx := context.Background()
	err := c.Topic(bad.Topic).withReaders(ctx, []int{bad.Partition}, func(readers []*partitionReader) error {
		r := readers[0]
		next := streambed.AtOffset(bad.Offset + 1)
		if r.Offset() != bad.Offset || r.failed {
			return nil
		}
		offset, err := group.Resolve(ctx, next, r.sub.topic, bad.Partition)
		if err == nil {
			c.core.move(r, next, offset) // unlike after a seek, a missed tombstone stays an error
		}
		return err
	})
	if errors.Is(err, ErrNotOwner) {
		return nil
	}
	return err
}

// Pause keeps polls from reading the given partitions, or all that are assigned,
// until Resume or until they are revoked. The consumer must still poll to keep them.
func (c *Consumer[K, V]) Pause(partitions ...int) error { return c.setPaused(true, partitions) }

// Resume undoes Pause, for the given partitions or for all.
func (c *Consumer[K, V]) Resume(partitions ...int) error { return c.setPaused(false, partitions) }

func (c *Consumer[K, V]) setPaused(paused bool, partitions []int) error {
	return c.withReaders(context.Background(), partitions, func(readers []*partitionReader) error {
		for _, r := range readers {
			if r.paused && !paused {
				c.core.resetCursor()
			}
			r.paused = paused
		}
		c.core.changed.Notify()
		return nil
	})
}
