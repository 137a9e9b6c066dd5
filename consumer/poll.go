package consumer

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/errs"
	"github.com/streambed/streambed/internal/group"
	"github.com/streambed/streambed/internal/typed"
)

// Poll blocks until there is at least one record. A record that cannot be
// decoded gives the records before it, and then a [streambed.DecodeError] until
// [Consumer.Skip] moves past it.
//
// Calling Poll, even with a context that has ended, tells automatic commits that
// the records of earlier polls have been handled.
func (c *Consumer[K, V]) Poll(ctx context.Context) ([]streambed.Record[K, V], error) {
	core := c.core
	core.mu.Lock()
	defer core.mu.Unlock()
	core.beginPoll()
	defer core.endPoll()
	for {
		if err := core.prepare(ctx); err != nil {
			return nil, err
		}
		b := batch[K, V]{Consumer: c}
		err := b.fill(ctx)
		switch {
		case len(b.records) > 0: // the next poll meets err, if there was one
			if err = core.beforeDelivery(ctx); err == nil {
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

func (c *core) beginPoll() {
	c.mu.polls++
	if c.member != nil {
		c.member.BeginPoll()
	}
	c.settleInHand()
}

func (c *core) endPoll() {
	if c.member != nil {
		c.member.EndPoll()
	}
	// A change wakes one poll, which may leave records or an error for the next.
	if c.mu.polls--; c.mu.polls > 0 {
		c.changed.Notify()
	}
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
		if err := cmp.Or(c.refresh(ctx), ctx.Err()); err != nil {
			return err
		}
		if !c.mu.news || c.mu.announcing {
			c.rewind()
			return c.autoCommit(ctx)
		}
		c.announce()
	}
}

// wait releases c.mu until something changes, or an automatic commit is due.
func (c *core) wait(ctx context.Context) {
	if c.mu.uncommitted {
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
		bounds := c.db.Log().Cut(s.topic)[0]
		for p, cur := range s.cursors {
			if cur != nil && cur.Offset() < bounds[p].End && cur.open() {
				cur.end = bounds[p].End
				c.mu.round = append(c.mu.round, cur)
			}
		}
	}
}

// A batch is the records of one poll.
type batch[K, V any] struct {
	*Consumer[K, V]
	records []streambed.Record[K, V]
	size    int
}

func (b *batch[K, V]) full() bool {
	return len(b.records) == b.core.opts.MaxPollRecords || b.size >= b.core.opts.MaxPollBytes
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
		if cur := c.mu.round[0]; cur.open() {
			if err := b.takeTurn(ctx, cur); err != nil {
				return err
			}
		}
		c.mu.round = c.mu.round[1:]
	}
	return nil
}

func (b *batch[K, V]) takeTurn(ctx context.Context, cur *cursor) error {
	c, before := b.core, len(b.records)
	err := b.read(cur)
	if to := group.Start(c.opts.IfTrimmed); errors.Is(err, errs.Trimmed) && to != (group.Start{}) {
		c.db.Logger().Warn("a consumer skips records that were trimmed",
			"group", c.opts.Group, "topic", cur.sub.name, "partition", cur.partition(), "offset", cur.Offset())
		err = c.seek(ctx, to, []*cursor{cur})
	}
	if len(b.records) > before {
		c.hold(cur)
	} else if !cur.inHand {
		c.settle(cur) // it has crossed a gap, where there is nothing to handle
	}
	c.mu.stale = c.mu.stale || cur.Offset() < cur.end
	return err
}

func (b *batch[K, V]) read(cur *cursor) error {
	topic, p := &b.topics[cur.sub.index], cur.partition()
	// A writer may have changed the topic's types since the last poll.
	if err := cur.sub.topic.CheckReader(topic.Spec.Types); err != nil {
		return err
	}
	for ; !b.full(); cur.Pass() {
		stored, err := cur.Peek(cur.end)
		if stored == nil {
			return err
		}
		if b.records == nil {
			// A high MaxPollRecords is no promise that MaxPollBytes lets so many in.
			room := min(b.core.opts.MaxPollRecords, defaultMaxPollRecords)
			b.records = make([]streambed.Record[K, V], 0, min(cur.end-stored.Offset, int64(room)))
		}
		// It is decoded where it stays, in memory that is still zero.
		grown := slices.Grow(b.records, 1)[:len(b.records)+1]
		r := &grown[len(b.records)]
		if failure := topic.Decode(p, &stored.Record, (*typed.Message[K, V])(&r.Message)); failure != nil {
			*r = streambed.Record[K, V]{}
			return (*streambed.DecodeError)(failure)
		}
		r.Topic, r.Partition, r.Offset = topic.Spec.Name, p, stored.Offset
		b.records, b.size = grown, b.size+stored.Size()
	}
	return nil
}
