package cleaner

import (
	"context"
	"errors"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/log"
)

// A compaction is the cleaning of one partition with one set of settings.
type compaction struct {
	*partition
	*settings
	bounds log.Bounds
	// deletionsDue says that it is time to apply its tombstones to the other partitions.
	deletionsDue bool
	// checking says that checkKey should check the records that are being read, because
	// they follow the checked ones without a gap.
	checking bool
}

// compact makes the partition clean up to the first record that is too young to be
// compacted, or that a holder has yet to read.
func (c *compaction) compact(ctx context.Context) (err error) {
	from := max(c.progress.Clean, c.bounds.Start)
	end := c.bounds.End
	if dueBy(c.policy.CompactableAt, c.now) > c.now { // without a lag, ages need not be read
		end, err = c.topic.firstTooYoung(ctx, c.index, from, c.policy.CompactableAt, c.now)
		if err != nil {
			return err
		}
		end = min(end, c.bounds.End)
	}
	if from >= end {
		return nil
	}
	latest := newKeyTable(int(min(end-from, int64(c.topic.cleaner.tableKeys))))
	for from < end && c.heldFrom() > c.bounds.Start {
		c.beginCheck(from)
		latest.reset(from)
		to, err := c.find(ctx, from, end, func(r *log.Record) (tableIsFull bool) {
			c.checkKey(r)
			return r.Key != nil && !latest.put(r.Key, r.Offset)
		})
		if err != nil {
			return err
		}
		limit := min(to, c.heldFrom())
		result, err := c.removeObsolete(ctx, c.bounds.Start, limit, latest)
		if err != nil {
			return err
		}
		// If a holder cut an earlier pass short, keys still occur twice where it stands,
		// so this pass does not extend the clean part.
		if from <= max(c.progress.Clean, c.bounds.Start) && from < limit {
			c.progress.Clean = limit
			c.progress.CleanRecords = result.kept
			c.progress.FirstTombstone = result.firstTombstone
		}
		if err := c.save(ctx); err != nil {
			return err
		}
		from = to
	}
	return nil
}

// expireTombstones removes the tombstones that are old enough and have been applied. It needs
// no key table, because no earlier record of their keys is left.
func (c *compaction) expireTombstones(ctx context.Context) error {
	from := max(c.progress.FirstTombstone, c.bounds.Start)
	limit := min(c.progress.applied(c.topic.Topic), c.heldFrom())
	if from >= limit {
		return nil
	}
	to, err := c.topic.firstTooYoung(ctx, c.index, from, c.policy.TombstoneExpiresAt, c.now)
	if err != nil || to == from {
		return err
	}
	result, err := c.removeObsolete(ctx, from, min(to, limit), nil)
	if err != nil {
		return err
	}
	c.progress.CleanRecords = max(c.progress.CleanRecords-result.expired, 0)
	c.progress.FirstTombstone = result.firstTombstone
	return c.save(ctx)
}

// A passResult is what one call of removeObsolete found.
type passResult struct {
	kept           int64 // records
	expired        int64 // tombstones
	firstTombstone int64 // the offset of the first one that was kept, or else the end of the range
}

// removeObsolete removes from a range the tombstones that have expired. If latest is not nil,
// it also removes the records that a later one of their key supersedes.
func (c *compaction) removeObsolete(ctx context.Context, from, to int64, latest *keyTable) (passResult, error) {
	result := passResult{firstTombstone: to}
	expirable, err := c.expirable(ctx, from, to)
	if err != nil {
		return result, err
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
				result.expired++
				lastRemoved = r.Offset
				return true
			}
			result.firstTombstone = min(result.firstTombstone, r.Offset)
		}
		result.kept++
		return false
	}
	err = c.rewrite(ctx, "compacted", topiclog.Rewrite{From: from, To: to, Keep: keep, Expire: expire, Guard: c.guard(&lastRemoved)})
	return result, err
}

// expirable returns the offset before which tombstones may be removed. They must have been
// applied in an earlier commit. Otherwise a reader that began during this commit would be
// told that it had missed a deletion.
func (c *compaction) expirable(ctx context.Context, from, to int64) (int64, error) {
	to = min(to, c.progress.applied(c.topic.Topic))
	from = max(from, c.progress.FirstTombstone)
	if from >= to || !applies(c.policy.TombstoneExpiresAt) {
		return 0, nil
	}
	aged, err := c.topic.firstTooYoung(ctx, c.index, from, c.policy.TombstoneExpiresAt, c.now)
	return min(aged, to), err
}

// guard refuses a commit once the settings have changed, or a new holder has yet to read
// the last record that the commit removes.
func (c *compaction) guard(lastRemoved *int64) topiclog.Guard {
	return func(config log.Config) error {
		if c.heldFrom() <= *lastRemoved {
			return errChanged
		}
		return c.settings.guard(config)
	}
}

// repack merges the small batches from an offset on.
func (c *compaction) repack(ctx context.Context, from int64) error {
	small, err := c.topic.SmallBatches(c.index)
	if err != nil {
		return err
	}
	bounds, stable, err := c.topic.StableBounds(c.index) // read second, so that it covers every batch counted
	isHeld := stable < bounds.End
	if err != nil || isHeld && from >= stable {
		return err
	}
	if err := c.rewrite(ctx, "repacked", topiclog.Rewrite{From: from, To: stable}); err != nil {
		return err
	}
	c.progress.Packed = stable
	if !isHeld { // otherwise some of those batches are still to be merged
		c.progress.SmallBatches = small
	}
	return c.save(ctx)
}

func (c *compaction) rewrite(ctx context.Context, what string, r topiclog.Rewrite) error {
	t := c.topic
	r.Partition = c.index
	removed, err := t.Rewrite(ctx, r)
	t.recordWork(removed)
	t.cleaner.logger.Debug(what, "topic", t.Name(), "partition", c.index,
		"from", r.From, "to", r.To, "records", removed.Records, "bytes", removed.Bytes)
	return err
}

// heldFrom returns the first offset that some holder has yet to read.
func (c *compaction) heldFrom() int64 { return c.topic.cleaner.groups.HeldFrom(c.topic.Topic, c.index) }

// isTombstone is false for a record with neither key nor value, which deletes nothing.
func isTombstone(r *log.Record) bool { return r.Key != nil && r.Value == nil }

// find returns the offset of the first record in a range that matches, or else the range's end.
func (c *compaction) find(ctx context.Context, from, end int64, match func(*log.Record) bool) (int64, error) {
	reader, err := c.topic.NewReader(c.index, from)
	if err != nil {
		return 0, err
	}
	for ctx.Err() == nil {
		r, err := reader.Next(end)
		switch {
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
