package compact

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/streambed/streambed/internal/errs"
)

const (
	// settleFor is how long the background leaves a record alone, so that readers
	// who keep up see every one, and how long it rests between rewrites of a partition.
	settleFor = 10 * time.Second
	// repackAfter is how many small batches make repacking worth a commit.
	repackAfter = 256
	// floorEvery is how often an expired tombstone that an application holds is
	// looked at again. Nothing tells the cleaner of a committed offset.
	floorEvery = time.Minute
)

// A partition is the rewriting job's memory of one. It is under Cleaner.rewriting.
type partition struct {
	topic *topic
	index int
	mark  mark // at or ahead of the stored one

	rest rest // after a rewrite
	held rest // after finding that the first tombstone is held
	// The records whose ageing makes work due.
	waits struct{ dirty, deletion, tombstone, unpacked arrival }
	// searched is how far the dirty part is known to hold no tombstone.
	searched int64
}

// eachPartition holds the rewriting lock, and calls do for each of t's partitions.
// One that is damaged does not keep the others from being cleaned.
func (t *topic) eachPartition(ctx context.Context, p policy, lag time.Duration, do func(*compaction) error) error {
	select {
	case t.cleaner.rewriting <- struct{}{}:
		defer func() { <-t.cleaner.rewriting }()
	case <-ctx.Done():
		return ctx.Err()
	}
	var first error
	for i, bounds := range t.bounds() {
		if i == len(t.partitions) {
			t.partitions = append(t.partitions, &partition{topic: t, index: i, mark: t.storedMark(i)})
		}
		err := do(&compaction{partition: t.partitions[i], policy: p, bounds: bounds, lag: lag})
		if err != nil && !errors.Is(err, errs.Corrupt) {
			return err
		}
		first = cmp.Or(first, err)
	}
	return first
}

// rewriteAll does all the compacting and repacking that p allows.
func (t *topic) rewriteAll(ctx context.Context, p policy) error {
	return t.eachPartition(ctx, p, p.MinCompactionLag, func(c *compaction) error {
		if p.Compact {
			if err := c.compact(ctx); err != nil {
				return err
			}
			if err := c.expireTombstones(ctx); err != nil {
				return err
			}
		}
		return c.repack(ctx, c.bounds.Start)
	})
}

func (t *topic) rewriteIfDue(ctx context.Context) (instant, error) {
	p, next := t.policy(), never
	err := t.eachPartition(ctx, p, max(p.MinCompactionLag, settleFor), func(c *compaction) error {
		due, err := c.step(ctx)
		next = min(next, due)
		return err
	})
	return next, err
}

// step does what is due, and returns when to look again.
func (c *compaction) step(ctx context.Context) (instant, error) {
	now := c.policy.now
	if until := c.rest.until(now); until > now {
		return until, nil
	}
	dirty, dirtyErr := c.dirtyDue()
	tombstone, tombstoneErr := c.tombstoneDue(ctx)
	repack, repackErr := c.repackDue()
	deletion, deletionErr := c.deletionDue(ctx)
	err := cmp.Or(dirtyErr, tombstoneErr, repackErr, deletionErr)
	dirty = min(dirty, deletion)
	if due := min(dirty, tombstone, repack); err != nil || due > now {
		return due, err
	}

	switch {
	case dirty <= now || tombstone <= now && c.mark.Tombstone >= c.mark.Clean:
		err = c.compact(ctx)
		if err == nil {
			err = c.expireTombstones(ctx) // in case the lag left nothing to compact
		}
	case tombstone <= now:
		err = c.expireTombstones(ctx)
	}
	if err == nil && repack <= now {
		err = c.repack(ctx, c.mark.Packed)
	}
	if err != nil {
		return never, err
	}
	*c.partition = partition{topic: c.topic, index: c.index, mark: c.mark, rest: rest{now, settleFor}}
	return now.plus(settleFor), nil
}

// dirtyDue returns when enough of the partition is both dirty and past the lag.
func (c *compaction) dirtyDue() (instant, error) {
	offset := c.mark.dirtyEnough(c.bounds, c.policy.MinDirtyRatio)
	if !c.policy.Compact || offset >= c.bounds.End {
		return never, nil
	}
	arrived, err := c.waits.dirty.of(c.topic, c.index, offset)
	return arrived.plus(c.lag), err
}

// deletionDue returns when the dirty part's first tombstone is half way through its
// time, or some earlier time that is still to come. What it deletes must go then,
// whatever the dirty ratio: if both went in one pass, a reader who had just begun
// could get the value and miss the tombstone.
func (c *compaction) deletionDue(ctx context.Context) (instant, error) {
	if !c.policy.Compact || c.policy.RetainTombstonesFor < 0 {
		return never, nil
	}
	for from := max(c.searched, c.mark.Clean, c.bounds.Start); from < c.bounds.End; from = c.searched {
		arrived, err := c.waits.deletion.of(c.topic, c.index, from)
		due := arrived.plus(max(c.policy.RetainTombstonesFor/2, c.lag))
		if err != nil || due > c.policy.now {
			return due, err
		}
		if c.searched, err = c.find(ctx, from, c.bounds.End, isTombstone); err != nil || c.searched == from {
			return due, err
		}
	}
	return never, nil
}

// tombstoneDue returns when the first tombstone may go, or some earlier time that
// is still to come. It searches for one only among records that are old enough.
func (c *compaction) tombstoneDue(ctx context.Context) (instant, error) {
	now := c.policy.now
	if !c.policy.Compact {
		return never, nil
	}
	if until := c.held.until(now); until > now {
		return until, nil
	}
	for from := max(c.mark.Tombstone, c.bounds.Start); from < c.bounds.End; from = c.mark.Tombstone {
		arrived, err := c.waits.tombstone.of(c.topic, c.index, from)
		if due := arrived.plus(c.tombstoneAge()); err != nil || due > now {
			return due, err
		}
		first, err := c.find(ctx, from, c.bounds.End, isTombstone)
		if err != nil {
			return never, err
		}
		switch c.mark.Tombstone = first; {
		case first > from:
		case first >= c.floor():
			c.held = rest{now, floorEvery}
			return now.plus(floorEvery), nil
		default:
			return now, nil
		}
	}
	return never, nil
}

// repackDue returns when enough small batches have gathered and settled.
func (c *compaction) repackDue() (instant, error) {
	small, err := c.topic.SmallBatches(c.index)
	if err != nil || small-c.mark.Small < repackAfter || c.bounds.Bytes == 0 {
		return never, err
	}
	arrived, err := c.waits.unpacked.of(c.topic, c.index, c.mark.Packed)
	return arrived.plus(settleFor), err
}
