package cleaner

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/streambed/streambed/compact"
	"github.com/streambed/streambed/internal/ground/errs"
)

const (
	// backgroundDelay is how long the rewriting job leaves a new record alone, so that readers
	// who keep up see every one. It is also the pause between two rewrites of a partition.
	backgroundDelay = 10 * time.Second
	// repackAfter is how many small batches make repacking worth a commit.
	repackAfter = 256
	// checkHoldersEvery is how often the job looks again at a partition that a holder is
	// behind in. It has to poll, because nothing tells it of a committed offset.
	checkHoldersEvery = time.Minute
)

// A partition is the rewriting job's state for one partition. It is under Cleaner.rewriteLock.
type partition struct {
	topic    *topic
	index    int
	progress progress // as stored, or further

	rewritePause pause // after a rewrite
	blockedPause pause // after a holder in another partition kept a tombstone from being applied
	warningPause pause // after the topic's holders were logged
	arrivals     arrivals
	// searchedTo is the offset up to which a search found no tombstone that is yet to be applied.
	searchedTo int64
}

// arrivals caches, for each kind of work, the arrival of the record whose age makes it due.
type arrivals struct{ dirty, overdue, deletion, tombstone, unpacked, held cachedArrival }

// withPartitions holds Cleaner.rewriteLock, and calls do with all of t's partitions.
func (t *topic) withPartitions(ctx context.Context, s *settings, do func([]*compaction) error) error {
	select {
	case t.cleaner.rewriteLock <- struct{}{}:
		defer func() { <-t.cleaner.rewriteLock }()
	case <-ctx.Done():
		return ctx.Err()
	}
	// An open transaction stops all partitions, since a tombstone in one may delete what it wrote to another.
	cut, err := t.Cut()
	if err != nil {
		return err
	}
	var all []*compaction
	for i, bounds := range cut {
		if i == len(t.partitions) {
			t.partitions = append(t.partitions, &partition{topic: t, index: i, progress: t.storedProgress(i)})
		}
		all = append(all, &compaction{partition: t.partitions[i], settings: s, bounds: bounds})
	}
	return do(all)
}

// eachPartition calls do for every partition. One that is damaged does not keep the others from
// being cleaned.
func eachPartition(all []*compaction, do func(*compaction) error) error {
	var damage error
	for _, c := range all {
		err := do(c)
		if err != nil && !errors.Is(err, errs.Corrupt) {
			return err
		}
		damage = cmp.Or(damage, err)
	}
	return damage
}

// rewriteAll does all the compacting and repacking that the settings and the holders allow.
func (t *topic) rewriteAll(ctx context.Context, s *settings) error {
	return t.withPartitions(ctx, s, func(all []*compaction) error {
		err := eachPartition(all, func(c *compaction) error {
			if s.config.Compact {
				if err := c.compact(ctx); err != nil {
					return err
				}
				if err := c.expireTombstones(ctx); err != nil {
					return err
				}
			}
			return c.repack(ctx, c.bounds.Start)
		})
		if err != nil || !s.config.Compact {
			return err
		}
		t.logHolders(func(h compact.Holder) bool { return !h.Running })
		return applyToOtherPartitions(ctx, all)
	})
}

func (t *topic) rewriteIfDue(ctx context.Context) (millis, error) {
	s := t.settings(backgroundDelay)
	next := never
	err := t.withPartitions(ctx, s, func(all []*compaction) error {
		err := eachPartition(all, func(c *compaction) error {
			heldDue, err := c.stopAtHolders(all)
			if err != nil {
				return err
			}
			due, err := c.rewriteIfDue(ctx)
			next = min(next, due, heldDue)
			return err
		})
		if err != nil || !slices.ContainsFunc(all, func(c *compaction) bool { return c.deletionsDue }) {
			return err
		}
		return applyToOtherPartitions(ctx, all)
	})
	return next, err
}

// rewriteIfDue does what is due, and returns when to look again.
func (c *compaction) rewriteIfDue(ctx context.Context) (millis, error) {
	now := c.now
	if end := c.rewritePause.end(now); end > now {
		return end, nil
	}
	dirty, dirtyErr := c.dirtyDue()
	tombstone, tombstoneErr := c.tombstoneDue(ctx)
	repack, repackErr := c.repackDue()
	deletion, deletionErr := c.deletionDue(ctx)
	lagging, laggingErr := c.maxLagDue()
	err := cmp.Or(dirtyErr, tombstoneErr, repackErr, deletionErr, laggingErr)
	dirty = min(dirty, deletion, lagging)
	if due := min(dirty, tombstone, repack); err != nil || due > now {
		return due, err
	}

	switch {
	case dirty <= now || tombstone <= now && c.progress.FirstTombstone >= c.progress.Clean:
		err = c.compact(ctx)
		if err == nil {
			err = c.expireTombstones(ctx) // in case the lag left nothing to compact
		}
	case tombstone <= now:
		err = c.expireTombstones(ctx)
	}
	if err == nil && repack <= now {
		err = c.repack(ctx, c.progress.Packed)
	}
	if err != nil {
		return never, err
	}
	c.deletionsDue = deletion <= now
	c.rewritePause = pause{now, backgroundDelay}
	c.arrivals = arrivals{}
	c.searchedTo = 0
	return now.add(backgroundDelay), nil
}

// dirtyDue returns when enough of the partition is both dirty and old enough to be compacted.
func (c *compaction) dirtyDue() (millis, error) {
	offset := c.progress.dirtyEnough(c.bounds, c.policy)
	if offset >= c.bounds.End {
		return never, nil
	}
	arrived, err := c.arrivals.dirty.get(c.topic, c.index, offset)
	return dueBy(c.policy.CompactableAt, arrived), err
}

// maxLagDue returns when the first dirty record has waited for as long as it may.
func (c *compaction) maxLagDue() (millis, error) {
	if !applies(c.policy.CompactionDueAt) || c.progress.dirty(c.bounds) == 0 {
		return never, nil
	}
	arrived, err := c.arrivals.overdue.get(c.topic, c.index, max(c.progress.Clean, c.bounds.Start))
	return dueBy(c.policy.CompactionDueAt, arrived), err
}

// deletionDue returns when the first tombstone that is yet to be applied is half way to its
// expiry. The records that it deletes must go then, whatever the dirty ratio. If they went in the
// same pass as the tombstone, a reader that had just begun would be told that it missed a deletion.
// Like tombstoneDue, it may return an earlier time in the future.
func (c *compaction) deletionDue(ctx context.Context) (millis, error) {
	if !applies(c.policy.DeletionDueAt) {
		return never, nil
	}
	if end := c.blockedPause.end(c.now); end > c.now {
		return end, nil
	}
	for from := max(c.searchedTo, c.progress.applied(c.topic.Topic), c.bounds.Start); from < c.bounds.End; from = c.searchedTo {
		arrived, err := c.arrivals.deletion.get(c.topic, c.index, from)
		due := dueBy(c.policy.DeletionDueAt, arrived)
		if err != nil || due > c.now {
			return due, err
		}
		c.searchedTo, err = c.find(ctx, from, c.bounds.End, isTombstone)
		if err != nil || c.searchedTo == from {
			return due, err
		}
	}
	return never, nil
}

// tombstoneDue returns when the first tombstone may go. It does not search for one until the
// first record is old enough, so it may return an earlier time in the future.
func (c *compaction) tombstoneDue(ctx context.Context) (millis, error) {
	now := c.now
	if !applies(c.policy.TombstoneExpiresAt) {
		return never, nil
	}
	for from := max(c.progress.FirstTombstone, c.bounds.Start); from < c.bounds.End; from = c.progress.FirstTombstone {
		arrived, err := c.arrivals.tombstone.get(c.topic, c.index, from)
		if due := dueBy(c.policy.TombstoneExpiresAt, arrived); err != nil || due > now {
			return due, err
		}
		first, err := c.find(ctx, from, c.bounds.End, isTombstone)
		if err != nil {
			return never, err
		}
		c.progress.FirstTombstone = first
		switch {
		case first > from: // check the age of that one
		case first >= c.progress.applied(c.topic.Topic):
			return max(now, c.blockedPause.end(now)), nil
		default:
			return now, nil
		}
	}
	return never, nil
}

// repackDue returns when enough small batches have been written, and the first is old enough.
func (c *compaction) repackDue() (millis, error) {
	small, err := c.topic.SmallBatches(c.index)
	if err != nil || small-c.progress.SmallBatches < repackAfter || c.bounds.Bytes == 0 {
		return never, err
	}
	arrived, err := c.arrivals.unpacked.get(c.topic, c.index, c.progress.Packed)
	return arrived.add(backgroundDelay), err
}
