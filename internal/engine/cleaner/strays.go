package cleaner

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/log"
	keyhash "github.com/streambed/streambed/partition"
)

// A key is stray in any partition but that of its hash. A custom partitioner or a Kafka
// client can put it there, so a tombstone and the values that it deletes may lie in
// different partitions. Those values must go before the tombstone does, or the key would
// come back. Other values are left to their own partitions, since tables take the
// latest commit's anyway.
//
// A topic that has no stray key pays for one hash of each key.

// blockedFor is how long a tombstone waits after a holder kept it from being applied,
// since each attempt may read the whole topic.
const blockedFor = time.Hour

func canStray(t *topiclog.Topic) bool { return t.Partitions() > 1 && !t.Config().IndexKeys }

// beginCheck says that checkPlace is about to be shown every record from an offset on.
func (c *compaction) beginCheck(from int64) {
	if partitions := int64(c.topic.Partitions()); c.mark.Partitions != partitions {
		c.mark.Checked = 0
		c.mark.Stray = 0
		c.mark.Partitions = partitions
	}
	c.checking = canStray(c.topic.Topic) && from <= max(c.mark.Checked, c.bounds.Start)
}

// checkPlace notes whether r's key is stray.
func (c *compaction) checkPlace(r *log.Record) {
	if !c.checking || r.Offset < c.mark.Checked {
		return
	}
	c.mark.Checked = r.Offset + 1
	if c.isStray(r) {
		c.mark.Stray = r.Offset + 1
	}
}

func (c *compaction) isStray(r *log.Record) bool {
	return r.Key != nil && keyhash.Hash(r.Key, int(c.mark.Partitions)) != c.index
}

// checkRest checks the keys that no pass has read, up to end.
func (c *compaction) checkRest(ctx context.Context, end int64) error {
	c.beginCheck(0)
	_, err := c.find(ctx, max(c.mark.Checked, c.bounds.Start), end, func(r *log.Record) bool {
		c.checkPlace(r)
		return false
	})
	if err == nil {
		c.mark.Checked = max(c.mark.Checked, end)
	}
	return err
}

func (c *compaction) hasStrays() bool { return c.mark.Stray > c.bounds.Start }

// unapplied returns the offsets of the clean part that may have tombstones to apply.
func (c *compaction) unapplied() (from, to int64) {
	return max(c.mark.applied(c.topic.Topic), c.bounds.Start), c.mark.Clean
}

func (c *compaction) hasUnapplied() bool {
	from, to := c.unapplied()
	return from < to
}

// applyAcross applies the tombstones in the clean parts of a topic to its other
// partitions, and then removes those that have expired.
func applyAcross(ctx context.Context, all []*compaction) error {
	if !slices.ContainsFunc(all, (*compaction).hasUnapplied) {
		return nil
	}
	// The bounds in hand may stop at a holder.
	ends := all[0].topic.bounds()
	if len(ends) != len(all) {
		return errChanged
	}
	for _, c := range all {
		if err := c.checkRest(ctx, ends[c.index].End); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(all, (*compaction).hasStrays) {
		if err := applyToStrays(ctx, all); err != nil {
			return err
		}
	} else {
		for _, c := range all {
			c.mark.Applied = c.mark.Clean
		}
	}
	return each(all, func(c *compaction) error {
		if err := c.save(ctx); err != nil {
			return err
		}
		return c.expireTombstones(ctx)
	})
}

// applyToStrays reads much of the topic, so it takes every partition's tombstones at once.
func applyToStrays(ctx context.Context, all []*compaction) error {
	var offsets int64
	for _, c := range all {
		if err := c.compact(ctx); err != nil {
			return err
		}
		from, to := c.unapplied()
		offsets += max(to-from, 0)
	}
	// A tombstone takes up to three times the room of a key in a pass.
	d := newDeletions(all, int(min(offsets, int64(all[0].topic.cleaner.tableKeys/3+1))))
	for _, c := range all {
		for from, to := c.unapplied(); from < to; {
			var err error
			from, err = c.find(ctx, from, to, func(r *log.Record) bool { return isTombstone(r) && !d.add(c, r) })
			if err == nil && from < to {
				err = d.apply(ctx)
			}
			if err != nil {
				return err
			}
		}
	}
	if err := d.apply(ctx); err != nil {
		return err
	}
	for _, c := range all {
		c.mark.Applied = d.applied[c.index]
		c.blocked = rest{}
		if c.mark.Applied < c.mark.Clean {
			c.blocked = rest{c.policy.now, blockedFor}
		}
	}
	return nil
}

// A position is a record's place in the order in which a table reads a topic.
type position struct {
	commit       uint64
	time, offset int64
	partition    int32
	copied       bool // from a mirror's source
}

// before compares records of different partitions. A mirror copies each partition by
// itself, so only their times tell the order of two records that it wrote. If those are equal,
// neither is before the other, so that no value is removed on a guess.
func (p position) before(other position) bool {
	byCommit := cmp.Compare(p.commit, other.commit)
	byTime := cmp.Compare(p.time, other.time)
	if p.copied && other.copied {
		return byTime < 0
	}
	return cmp.Or(byCommit, byTime, cmp.Compare(p.partition, other.partition)) < 0
}

// deletions is a bounded set of tombstones, from any of a topic's partitions.
type deletions struct {
	all        []*compaction
	keys       *table // of indexes into tombstones
	tombstones []position
	anyStray   bool // one of the tombstones is

	// These are by partition.
	copied  []int64 // topiclog.Topic.Copied
	applied []int64 // the first tombstone that a holder blocks, or else the clean part's end
}

func newDeletions(all []*compaction, keys int) *deletions {
	d := &deletions{all: all, keys: newTable(keys)}
	d.keys.reset(0)
	for _, c := range all {
		d.copied = append(d.copied, c.topic.Copied(c.index))
		d.applied = append(d.applied, c.mark.Clean)
	}
	return d
}

func (d *deletions) position(c *compaction, r *log.Record) position {
	return position{commit: r.Seq.Commit, time: r.Time, offset: r.Offset, partition: int32(c.index), copied: r.Offset < d.copied[c.index]}
}

// add takes a tombstone, unless there is no room for it. Of a key's, the latest counts.
func (d *deletions) add(c *compaction, r *log.Record) bool {
	at := d.position(c, r)
	i, known := d.keys.get(r.Key)
	switch {
	case known && d.tombstones[i].before(at):
		d.tombstones[i] = at
	case known:
	case d.keys.put(r.Key, int64(len(d.tombstones))):
		d.tombstones = append(d.tombstones, at)
	default:
		return false
	}
	d.anyStray = d.anyStray || c.isStray(r)
	return true
}

// apply removes the values that the tombstones delete, and empties the set.
func (d *deletions) apply(ctx context.Context) error {
	if len(d.tombstones) == 0 {
		return nil
	}
	for _, c := range d.all {
		if err := d.applyTo(ctx, c); err != nil {
			return err
		}
	}
	d.keys.reset(0)
	d.tombstones = d.tombstones[:0]
	d.anyStray = false
	return nil
}

func (d *deletions) applyTo(ctx context.Context, c *compaction) error {
	// A tombstone in its key's own partition can delete only stray values elsewhere.
	end := c.mark.Stray
	if d.anyStray {
		end = c.mark.Checked
	}
	if end <= c.bounds.Start {
		return nil
	}
	floor := c.floor()
	lastRemoved := int64(-1)
	keep := func(r *log.Record) bool {
		if r.Key == nil || isTombstone(r) {
			return true
		}
		i, known := d.keys.get(r.Key)
		if !known {
			return true
		}
		switch tombstone := d.tombstones[i]; {
		case int(tombstone.partition) == c.index || !d.position(c, r).before(tombstone):
			return true
		case r.Offset >= floor:
			d.applied[tombstone.partition] = min(d.applied[tombstone.partition], tombstone.offset)
			return true
		}
		lastRemoved = r.Offset
		return false
	}
	return c.rewrite(ctx, "removed values that other partitions deleted",
		topiclog.Rewrite{From: c.bounds.Start, To: end, Keep: keep, Strays: true, Guard: c.guard(&lastRemoved)})
}
