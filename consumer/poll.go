package consumer

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/typed"
)

// Poll blocks until there is at least one record. It returns records in the order in
// which they were written, that of their Seq, across all of the consumer's topics and
// partitions. A record that cannot be decoded gives the records before it, and then a
// [streambed.DecodeError] until [Consumer.Skip] moves past it.
//
// Calling Poll tells automatic commits that the records of earlier polls have been
// handled, unless ctx has already ended or the consumer is closed.
func (c *Consumer[K, V]) Poll(ctx context.Context) ([]streambed.Record[K, V], error) {
	return c.poll(ctx, nil)
}

// A Buffer is memory that [Consumer.PollInto] uses again and again. Its zero value is ready to
// use. It serves one call at a time, so goroutines that poll need one each.
type Buffer[K, V any] struct {
	records []streambed.Record[K, V]
	memory  typed.Memory
}

// PollInto is [Consumer.Poll] that allocates less, because it only lends its result. The next
// call with the same buffer overwrites the slice of records, and the keys and values whose
// codec is that for []byte. Clone those to keep them. All else belongs to the caller, as after
// Poll: strings, headers, what other codecs decode, and errors.
func (c *Consumer[K, V]) PollInto(ctx context.Context, buffer *Buffer[K, V]) ([]streambed.Record[K, V], error) {
	if buffer == nil {
		return nil, errs.New(errs.Invalid, "consumer: PollInto has no buffer; pass the address of a Buffer, or call Poll")
	}
	records, err := c.poll(ctx, buffer)
	return slices.Clip(records), err
}

// poll gives its records for good if buffer is nil.
func (c *Consumer[K, V]) poll(ctx context.Context, buffer *Buffer[K, V]) (records []streambed.Record[K, V], err error) {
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
		result := pollResult[K, V]{Consumer: c, memory: &core.mu.memory, maxRecords: limit}
		if buffer != nil {
			result.borrow(buffer)
		}
		readErr := result.fill(ctx)
		if buffer != nil {
			buffer.records = result.records
		}
		switch {
		case len(result.records) > 0: // the next poll meets readErr, if there was one
			err := core.deliver(ctx)
			if err == nil {
				return result.records, nil
			}
			if !errors.Is(err, ErrNotOwner) { // after a rebalance, read the partitions that are left
				return nil, err
			}
		case readErr != nil:
			return nil, readErr
		case core.mu.needsCut: // something has changed meanwhile, so look again
		default:
			core.wait(ctx)
		}
	}
}

// deliver stores what must be stored before a poll returns its records.
func (c *core) deliver(ctx context.Context) error {
	if err := c.storeDelivery(ctx); err != nil {
		return err
	}
	return c.commitAtMostOnce(ctx)
}

// storeDelivery is for compacted topics, where whoever got a key's value must later get its
// deletion or an error. So the group stores that it was given these records, even if it never
// commits them. That takes a commit only for a lease's first records, or after its baseline has
// changed. After an error the records must not be returned.
func (c *core) storeDelivery(ctx context.Context) error {
	if c.member == nil {
		return nil
	}
	var delivery []group.Progress
	for _, r := range c.mu.inHand {
		if r.lease.Topic.Config().Compact && !r.Baseline().Unread {
			delivery = append(delivery, group.Progress{Lease: r.lease, Checkpoint: r.checkpoint()})
		}
	}
	err := c.member.StoreDelivery(ctx, delivery)
	if err != nil {
		c.putBack()
	}
	return err
}

// beginPoll counts what earlier polls returned as handled, and returns the most records to take.
func (c *core) beginPoll(ctx context.Context) (limit int, err error) {
	if c.mu.closing {
		return 0, c.errClosed()
	}
	// A program whose context has ended may have left its records half done before it polled.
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

// endPoll is told how many records the poll returns.
func (c *core) endPoll(records int) {
	if c.member != nil {
		c.member.EndPoll(records)
	}
	if c.member != nil && records > 0 {
		c.failedTxs.Delivered()
	}
	if records > 0 {
		c.mu.delivered = true
		c.mu.doubt.noteReturned()
	}
	// A change wakes one poll, which may leave records or an error for the next.
	c.mu.polls--
	if c.mu.polls > 0 {
		c.changed.Notify()
	}
}

// evictOverdue takes over from the members that stopped polling while no other was.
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
		// The signal is cleared before looking for changes, so that a later one sets it again.
		select {
		case <-c.changed:
			c.mu.needsCut = true
		default:
		}
		if err := cmp.Or(c.evictOverdue(), c.refresh(ctx), ctx.Err()); err != nil {
			return err
		}
		switch {
		case c.mu.runningHooks:
			// Another poll is calling them. The partitions that it announces may have
			// the earliest records, and cannot be read yet.
			c.waitForChange(ctx)
		case c.mu.hooksDue:
			c.runHooks()
		default:
			c.checkFailedTxs()
			c.mu.doubt.fresh = false // a failure so far cannot be about the records of this poll
			c.rewind()
			return c.autoCommit(ctx)
		}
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
	c.waitForChange(ctx)
}

// waitForChange releases c.mu until c.changed is notified or ctx ends.
func (c *core) waitForChange(ctx context.Context) {
	c.unlocked(func() {
		select {
		case <-c.changed:
		case <-ctx.Done():
		}
	})
	c.mu.needsCut = true
}
