package cleaner

import (
	"context"
	"errors"
	"time"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/log"
)

// A compaction is the cleaning of one partition under one policy.
type compaction struct {
	*partition
	policy policy
	bounds log.Bounds
	// lag is how old a record must be to be removed, or to supersede another.
	lag time.Duration
	// deletionsDue says that it is time to apply its tombstones to the other partitions.
	deletionsDue bool
	// checking says that the records being read continue those whose keys were checked.
	checking bool
}

// tombstoneAge is how old a tombstone must be to go. It is negative for never.
func (c *compaction) tombstoneAge() time.Duration {
	if c.policy.RetainTombstonesFor < 0 {
		return c.policy.RetainTombstonesFor
	}
	return max(c.policy.RetainTombstonesFor, c.lag)
}

// compact makes the partition clean up to the first record that is within the lag, or
// that a holder has yet to read.
func (c *compaction) compact(ctx context.Context) (err error) {
	from := max(c.mark.Clean, c.bounds.Start)
	end := c.bounds.End
	if c.lag > 0 {
		if end, err = c.topic.horizon(ctx, c.index, from, c.lag, c.policy.now); err != nil {
			return err
		}
		end = min(end, c.bounds.End)
	}
	if from >= end {
		return nil
	}
	latest := newTable(int(min(end-from, int64(c.topic.cleaner.tableKeys))))
	for from < end && c.floor() > c.bounds.Start {
		c.beginCheck(from)
		latest.reset(from)
		to, err := c.find(ctx, from, end, func(r *log.Record) bool {
			c.checkPlace(r)
			return r.Key != nil && !latest.put(r.Key, r.Offset)
		})
		if err != nil {
			return err
		}
		limit := min(to, c.floor())
		s, err := c.sweep(ctx, c.bounds.Start, limit, latest)
		if err != nil {
			return err
		}
		// Once a holder has cut one pass short, later passes leave duplicates behind it.
		if from <= max(c.mark.Clean, c.bounds.Start) && from < limit {
			c.mark.Clean = limit
			c.mark.Survivors = s.kept
			c.mark.Tombstone = s.tombstone
		}
		if err := c.save(ctx); err != nil {
			return err
		}
		from = to
	}
	return nil
}

// expireTombstones removes those that are old enough and have been applied. It needs
// no table, for no earlier record of their keys is left.
func (c *compaction) expireTombstones(ctx context.Context) error {
	from := max(c.mark.Tombstone, c.bounds.Start)
	limit := min(c.mark.applied(c.topic.Topic), c.floor())
	if from >= limit {
		return nil
	}
	to, err := c.topic.horizon(ctx, c.index, from, c.tombstoneAge(), c.policy.now)
	if err != nil || to == from {
		return err
	}
	s, err := c.sweep(ctx, from, min(to, limit), nil)
	if err != nil {
		return err
	}
	c.mark.Survivors = max(c.mark.Survivors-s.expired, 0)
	c.mark.Tombstone = s.tombstone
	return c.save(ctx)
}

// swept is what a sweep saw.
type swept struct {
	kept, expired int64
	tombstone     int64 // the first that was kept, or the end of the sweep
}

// sweep removes the records that latest supersedes, if it is not nil, and the
// tombstones that may go.
func (c *compaction) sweep(ctx context.Context, from, to int64, latest *table) (swept, error) {
	s := swept{tombstone: to}
	expirable, err := c.expirable(ctx, from, to)
	if err != nil {
		return s, err
	}
	lastRemoved := int64(-1)
	keep := func(r *log.Record) bool {
		superseded := latest != nil && r.Key != nil && latest.supersedes(r.Key, r.Offset)
		if superseded {
			lastRemoved = r.Offset
		}
		return !superseded
	}
	expire := func(r *log.Record) bool {
		if isTombstone(r) {
			if r.Offset < expirable {
				s.expired++
				lastRemoved = r.Offset
				return true
			}
			s.tombstone = min(s.tombstone, r.Offset)
		}
		s.kept++
		return false
	}
	err = c.rewrite(ctx, "compacted", topiclog.Rewrite{From: from, To: to, Keep: keep, Expire: expire, Guard: c.guard(&lastRemoved)})
	return s, err
}

// expirable returns the offset before which a sweep may remove tombstones. Readers must
// already know them as applied, or one that began during the commit would take itself
// for having missed them.
func (c *compaction) expirable(ctx context.Context, from, to int64) (int64, error) {
	to = min(to, c.mark.applied(c.topic.Topic))
	from = max(from, c.mark.Tombstone)
	if from >= to || c.tombstoneAge() < 0 {
		return 0, nil
	}
	aged, err := c.topic.horizon(ctx, c.index, from, c.tombstoneAge(), c.policy.now)
	return min(aged, to), err
}

// guard refuses a commit once the policy has changed, or a new holder has yet to read
// the last record that the commit removes.
func (c *compaction) guard(lastRemoved *int64) topiclog.Guard {
	return func(config log.Config) error {
		if c.floor() <= *lastRemoved {
			return errChanged
		}
		return c.policy.guard(config)
	}
}

// repack merges the small batches from an offset on.
func (c *compaction) repack(ctx context.Context, from int64) error {
	small, err := c.topic.SmallBatches(c.index)
	if err != nil {
		return err
	}
	bounds, err := c.topic.Bounds(c.index) // after small, so as to cover all that it counts
	if err != nil {
		return err
	}
	if err := c.rewrite(ctx, "repacked", topiclog.Rewrite{From: from, To: bounds.End}); err != nil {
		return err
	}
	c.mark.Packed = bounds.End
	c.mark.Small = small
	return c.save(ctx)
}

func (c *compaction) rewrite(ctx context.Context, what string, r topiclog.Rewrite) error {
	t := c.topic
	r.Partition = c.index
	removed, err := t.Rewrite(ctx, r)
	t.count(removed)
	t.cleaner.logger.Debug(what, "topic", t.Name(), "partition", c.index,
		"from", r.From, "to", r.To, "records", removed.Records, "bytes", removed.Bytes)
	return err
}

// floor returns the first offset that some holder has yet to read.
func (c *compaction) floor() int64 { return c.topic.cleaner.groups.Floor(c.topic.Topic, c.index) }

// A record with neither key nor value deletes nothing, and stays like any without a key.
func isTombstone(r *log.Record) bool { return r.Key != nil && r.Value == nil }

// find returns the offset of the first record from from up to end that matches, or end.
func (c *compaction) find(ctx context.Context, from, end int64, match func(*log.Record) bool) (int64, error) {
	reader, err := c.topic.NewReader(c.index, from)
	if err != nil {
		return 0, err
	}
	for ctx.Err() == nil {
		switch r, err := reader.Next(end); {
		case errors.Is(err, errs.Trimmed):
			reader.FromOldest()
		case r == nil:
			return end, err
		case match(r):
			return r.Offset, nil
		}
	}
	return 0, ctx.Err()
}
