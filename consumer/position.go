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

// inScope refreshes the consumer, and returns the topics that a call on it is about.
// A call that numbers partitions must be about exactly one.
func (c *Consumer[K, V]) inScope(ctx context.Context, numbered bool) ([]*subscription, error) {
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

// with calls use, under the lock, with the cursors of partitions: of all that are
// assigned, if none is given.
func (c *Consumer[K, V]) with(ctx context.Context, partitions []int, use func([]*cursor) error) error {
	c.core.mu.Lock()
	defer c.core.mu.Unlock()
	subs, err := c.inScope(ctx, len(partitions) > 0)
	if err != nil {
		return err
	}
	c.core.checkUpdates()
	if len(partitions) == 0 {
		return use(assigned(subs))
	}
	cursors := make([]*cursor, len(partitions))
	for i, p := range partitions {
		if cursors[i], err = subs[0].owned(p); err != nil {
			return err
		}
	}
	return use(cursors)
}

// Assigned returns the partitions that the consumer has now, in order.
func (c *Consumer[K, V]) Assigned() (partitions []int, err error) {
	c.core.mu.Lock()
	defer c.core.mu.Unlock()
	if err := c.core.takeOver(); err != nil {
		return nil, err
	}
	subs, err := c.inScope(context.Background(), true)
	for _, cur := range assigned(subs) {
		partitions = append(partitions, cur.partition())
	}
	return partitions, err
}

// Offset returns the offset that the next poll reads an assigned partition from.
func (c *Consumer[K, V]) Offset(partition int) (offset int64, err error) {
	err = c.with(context.Background(), []int{partition}, func(cursors []*cursor) error {
		offset = cursors[0].Offset()
		if cursors[0].failed {
			offset = cursors[0].resumeAt()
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
	subs, err := c.inScope(context.Background(), true)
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
	return c.with(ctx, partitions, func(cursors []*cursor) error { return c.core.seek(ctx, to, cursors) })
}

func (c *core) seek(ctx context.Context, to streambed.Start, cursors []*cursor) error {
	err := cmp.Or(group.CheckStart(to), ctx.Err())
	offsets := make([]int64, len(cursors))
	for i := 0; i < len(cursors) && err == nil; i++ {
		offsets[i], err = group.Resolve(ctx, to, cursors[i].sub.topic, cursors[i].partition())
	}
	if err != nil {
		return err
	}
	var afresh []*group.Lease
	for _, cur := range cursors {
		if group.BaselineAfterSeek(to, cur.Reader).Unread {
			afresh = append(afresh, cur.lease)
		}
	}
	if c.member != nil {
		if err := c.member.ForgetDeliveries(ctx, afresh); err != nil {
			return err
		}
	}
	for i, cur := range cursors {
		cur.SetBaseline(group.BaselineAfterSeek(to, cur.Reader))
		c.move(cur, to, offsets[i])
	}
	return nil
}

// move puts cur at offset, which to has been resolved to.
func (c *core) move(cur *cursor, to streambed.Start, offset int64) {
	cur.seek(to, offset)
	if c.mu.polls > 0 && !cur.inHand {
		c.settle(cur) // the poll that would is already under way
	} else {
		c.hold(cur, cur.mark())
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
	err := c.Topic(bad.Topic).with(ctx, []int{bad.Partition}, func(cursors []*cursor) error {
		cur := cursors[0]
		next := streambed.AtOffset(bad.Offset + 1)
		if cur.Offset() != bad.Offset || cur.failed {
			return nil
		}
		offset, err := group.Resolve(ctx, next, cur.sub.topic, bad.Partition)
		if err == nil {
			c.core.move(cur, next, offset) // unlike a seek, this excuses no missed deletion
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
	return c.with(context.Background(), partitions, func(cursors []*cursor) error {
		for _, cur := range cursors {
			cur.paused = paused
		}
		c.core.changed.Notify()
		return nil
	})
}
