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
	// settleFor is how long the background leaves a record alone, so that readers
	// who keep up see every one, and how long it rests between rewrites of a partition.
	settleFor = 10 * time.Second
	// repackAfter is how many small batches make repacking worth a commit.
	repackAfter = 256
	// floorEvery is how often a partition that a holder is behind in is looked at again.
	// Nothing tells the cleaner of a committed offset.
	floorEvery = time.Minute
)

// A partition is the rewriting job's memory of one. It is under Cleaner.rewriting.
type partition struct {
	topic *topic
	index int
	mark  mark // at or ahead of the stored one

	rest    rest // after a rewrite
	blocked rest // after a holder in another partition kept a tombstone from being applied
	warned  rest // after the topic's holders were logged
	// The records whose ageing makes work due.
	waits waits
	// searched is how far the partition is known to hold no tombstone that is yet to be applied.
	searched int64
}

type waits struct{ dirty, deletion, tombstone, unpacked, held arrival }

// withPartitions holds the rewriting lock, and calls do with all of t's partitions.
func (t *topic) withPartitions(ctx context.Context, p policy, lag time.Duration, do func([]*compaction) error) error {
	select {
	case t.cleaner.rewriting <- struct{}{}:
		defer func() { <-t.cleaner.rewriting }()
	case <-ctx.Done():
		return ctx.Err()
	}
	var all []*compaction
	for i, bounds := range t.bounds() {
		if i == len(t.partitions) {
			t.partitions = append(t.partitions, &partition{topic: t, index: i, mark: t.storedMark(i)})
		}
		all = append(all, &compaction{partition: t.partitions[i], policy: p, bounds: bounds, lag: lag})
	}
	return do(all)
}

// each calls do for every partition. One that is damaged does not keep the others from
// being cleaned.
func each(all []*compaction, do func(*compaction) error) error {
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

// rewriteAll does all the compacting and repacking that p and the holders allow.
func (t *topic) rewriteAll(ctx context.Context, p policy) error {
	return t.withPartitions(ctx, p, p.MinCompactionLag, func(all []*compaction) error {
		err := each(all, func(c *compaction) error {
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
		if err != nil || !p.Compact {
			return err
		}
		t.logHolders(func(h compact.Holder) bool { return !h.Running })
		return applyAcross(ctx, all)
	})
}

func (t *topic) rewriteIfDue(ctx context.Context) (instant, error) {
	p := t.policy()
	next := never
	err := t.withPartitions(ctx, p, max(p.MinCompactionLag, settleFor), func(all []*compaction) error {
		err := each(all, func(c *compaction) error {
			heldDue, err := c.stopAtHolders(all)
			if err != nil {
				return err
			}
			due, err := c.step(ctx)
			next = min(next, due, heldDue)
			return err
		})
		if err != nil || !slices.ContainsFunc(all, func(c *compaction) bool { return c.deletionsDue }) {
			return err
		}
		return applyAcross(ctx, all)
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
	c.deletionsDue = deletion <= now
	c.rest = rest{now, settleFor}
	c.waits = waits{}
	c.searched = 0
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

// deletionDue returns when the first tombstone that is yet to be applied is half way
// through its time, or some earlier time that is still to come. What it deletes must go
// then, whatever the dirty ratio: if both went in one pass, a reader who had just begun
// would fail.
func (c *compaction) deletionDue(ctx context.Context) (instant, error) {
	if !c.policy.Compact || c.policy.RetainTombstonesFor < 0 {
		return never, nil
	}
	if until := c.blocked.until(c.policy.now); until > c.policy.now {
		return until, nil
	}
	for from := max(c.searched, c.mark.applied(c.topic.Topic), c.bounds.Start); from < c.bounds.End; from = c.searched {
		arrived, err := c.waits.deletion.of(c.topic, c.index, from)
		due := arrived.plus(max(c.policy.RetainTombstonesFor/2, c.lag))
		if err != nil || due > c.policy.now {
			return due, err
		}
		c.searched, err = c.find(ctx, from, c.bounds.End, isTombstone)
		if err != nil || c.searched == from {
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
	for from := max(c.mark.Tombstone, c.bounds.Start); from < c.bounds.End; from = c.mark.Tombstone {
		arrived, err := c.waits.tombstone.of(c.topic, c.index, from)
		if due := arrived.plus(c.tombstoneAge()); err != nil || due > now {
			return due, err
		}
		first, err := c.find(ctx, from, c.bounds.End, isTombstone)
		if err != nil {
			return never, err
		}
		c.mark.Tombstone = first
		switch {
		case first > from:
		case first >= c.mark.applied(c.topic.Topic):
			return max(now, c.blocked.until(now)), nil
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
