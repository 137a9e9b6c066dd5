package cleaner

import (
	"context"
	"slices"
	"time"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/log"
	keyhash "github.com/streambed/streambed/partition"
)

// A key is misplaced in any partition but the one that its hash chooses. A custom partitioner
// or a Kafka client can put it there, so a tombstone and the values that it deletes may lie in
// different partitions. To apply a tombstone is to remove those values. That must happen
// before the tombstone expires, or the key would come back.
//
// A value that is only superseded by one in another partition stays, because an application's
// table takes the later one anyway. A topic without misplaced keys pays one hash for each key.

// blockedFor is how long a tombstone waits after a holder kept it from being applied,
// since each attempt may read the whole topic.
const blockedFor = time.Hour

func canMisplaceKeys(t *topiclog.Topic) bool { return t.Partitions() > 1 && !t.Config().IndexKeys }

// beginCheck prepares for calls of checkKey with every record from an offset on.
func (c *compaction) beginCheck(from int64) {
	if partitions := int64(c.topic.Partitions()); c.progress.Partitions != partitions {
		c.progress.Checked = 0
		c.progress.MisplacedEnd = 0
		c.progress.Partitions = partitions
	}
	c.checking = canMisplaceKeys(c.topic.Topic) && from <= max(c.progress.Checked, c.bounds.Start)
}

// checkKey notes whether r's key is misplaced.
func (c *compaction) checkKey(r *log.Record) {
	if !c.checking || r.Offset < c.progress.Checked {
		return
	}
	c.progress.Checked = r.Offset + 1
	if c.isMisplaced(r) {
		c.progress.MisplacedEnd = r.Offset + 1
	}
}

func (c *compaction) isMisplaced(r *log.Record) bool {
	return r.Key != nil && keyhash.Hash(r.Key, int(c.progress.Partitions)) != c.index
}

// checkRemainingKeys checks the keys that no pass has read, up to end.
func (c *compaction) checkRemainingKeys(ctx context.Context, end int64) error {
	c.beginCheck(0)
	_, err := c.find(ctx, max(c.progress.Checked, c.bounds.Start), end, func(r *log.Record) bool {
		c.checkKey(r)
		return false
	})
	if err == nil {
		c.progress.Checked = max(c.progress.Checked, end)
	}
	return err
}

func (c *compaction) hasMisplacedKeys() bool { return c.progress.MisplacedEnd > c.bounds.Start }

// unapplied returns the offsets of the clean part that may have tombstones to apply.
func (c *compaction) unapplied() (from, to int64) {
	return max(c.progress.applied(c.topic.Topic), c.bounds.Start), c.progress.Clean
}

func (c *compaction) hasUnapplied() bool {
	from, to := c.unapplied()
	return from < to
}

// applyToOtherPartitions applies the tombstones in the clean parts of a topic to its other
// partitions, and then removes those that have expired.
func applyToOtherPartitions(ctx context.Context, all []*compaction) error {
	if !slices.ContainsFunc(all, (*compaction).hasUnapplied) {
		return nil
	}
	// Read the bounds again, because stopAtHolders may have lowered those in all.
	ends, err := all[0].topic.Cut()
	if err != nil {
		return err
	}
	if len(ends) != len(all) {
		return errChanged
	}
	for _, c := range all {
		if err := c.checkRemainingKeys(ctx, ends[c.index].End); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(all, (*compaction).hasMisplacedKeys) {
		if err := applyToMisplacedKeys(ctx, all); err != nil {
			return err
		}
	} else {
		for _, c := range all {
			c.progress.Applied = c.progress.Clean
		}
	}
	return eachPartition(all, func(c *compaction) error {
		if err := c.save(ctx); err != nil {
			return err
		}
		return c.expireTombstones(ctx)
	})
}

// applyToMisplacedKeys reads much of the topic, so it takes every partition's tombstones at once.
func applyToMisplacedKeys(ctx context.Context, all []*compaction) error {
	var offsets int64
	for _, c := range all {
		if err := c.compact(ctx); err != nil {
			return err
		}
		from, to := c.unapplied()
		offsets += max(to-from, 0)
	}
	// A tombstone in the set takes up to three times the memory of a key in a key table.
	set := newTombstoneSet(all, int(min(offsets, int64(all[0].topic.cleaner.tableKeys/3+1))))
	for _, c := range all {
		for from, to := c.unapplied(); from < to; {
			var err error
			from, err = c.find(ctx, from, to, func(r *log.Record) bool { return isTombstone(r) && !set.add(c, r) })
			if err == nil && from < to {
				err = set.apply(ctx)
			}
			if err != nil {
				return err
			}
		}
	}
	if err := set.apply(ctx); err != nil {
		return err
	}
	for _, c := range all {
		c.progress.Applied = set.applied[c.index]
		c.blockedPause = pause{}
		if c.progress.Applied < c.progress.Clean {
			c.blockedPause = pause{c.now, blockedFor}
		}
	}
	return nil
}

// A recordOrder has what tells which of two records in different partitions is the earlier.
type recordOrder struct {
	seq          log.Seq
	time, offset int64
	partition    int32
	copied       bool // from a mirror's source
}

// before goes by the one order, unless a mirror wrote both records. A mirror copies each
// partition by itself, so only their times tell the order that they had in the source. If those
// are equal, neither is before the other, so that no value is removed on a guess. The order within
// a commit of format 1, whose partitions each have a timeline, is a guess too, so the times must agree.
func (r recordOrder) before(other recordOrder) bool {
	if r.copied && other.copied {
		return r.time < other.time
	}
	guessed := r.seq.Commit == other.seq.Commit && r.seq.Timeline != other.seq.Timeline
	return r.seq.Compare(other.seq) < 0 && (!guessed || r.time <= other.time)
}

// A tombstoneSet is a bounded set of tombstones, from any of a topic's partitions.
type tombstoneSet struct {
	all          []*compaction
	keys         *keyTable // holds indexes into tombstones, in place of offsets
	tombstones   []recordOrder
	anyMisplaced bool // whether one of the tombstones has a misplaced key

	// These are by partition.
	copied  []int64 // topiclog.Topic.Copied
	applied []int64 // the first tombstone that a holder blocks, or else the clean part's end
}

func newTombstoneSet(all []*compaction, keys int) *tombstoneSet {
	set := &tombstoneSet{all: all, keys: newKeyTable(keys)}
	set.keys.reset(0)
	for _, c := range all {
		set.copied = append(set.copied, c.topic.Copied(c.index))
		set.applied = append(set.applied, c.progress.Clean)
	}
	return set
}

func (set *tombstoneSet) orderOf(c *compaction, r *log.Record) recordOrder {
	return recordOrder{
		seq:       r.Seq,
		time:      r.Time,
		offset:    r.Offset,
		partition: int32(c.index),
		copied:    r.Offset < set.copied[c.index],
	}
}

// add puts a tombstone in the set, unless there is no room. It keeps each key's latest.
func (set *tombstoneSet) add(c *compaction, r *log.Record) bool {
	at := set.orderOf(c, r)
	i, known := set.keys.get(r.Key)
	switch {
	case known && set.tombstones[i].before(at):
		set.tombstones[i] = at
	case known: // the set has a later one
	case set.keys.put(r.Key, int64(len(set.tombstones))):
		set.tombstones = append(set.tombstones, at)
	default:
		return false
	}
	set.anyMisplaced = set.anyMisplaced || c.isMisplaced(r)
	return true
}

// apply removes the values that the tombstones delete, and empties the set.
func (set *tombstoneSet) apply(ctx context.Context) error {
	if len(set.tombstones) == 0 {
		return nil
	}
	for _, c := range set.all {
		if err := set.applyTo(ctx, c); err != nil {
			return err
		}
	}
	set.keys.reset(0)
	set.tombstones = set.tombstones[:0]
	set.anyMisplaced = false
	return nil
}

// applyTo removes from one partition the values that tombstones of the others delete.
func (set *tombstoneSet) applyTo(ctx context.Context, c *compaction) error {
	// A tombstone in its key's own partition can delete only misplaced values elsewhere.
	end := c.progress.MisplacedEnd
	if set.anyMisplaced {
		end = c.progress.Checked
	}
	if end <= c.bounds.Start {
		return nil
	}
	heldFrom := c.heldFrom()
	lastRemoved := int64(-1)
	keep := func(r *log.Record) bool {
		if r.Key == nil || isTombstone(r) {
			return true
		}
		i, known := set.keys.get(r.Key)
		if !known {
			return true
		}
		tombstone := set.tombstones[i]
		switch {
		case int(tombstone.partition) == c.index || !set.orderOf(c, r).before(tombstone):
			return true
		case r.Offset >= heldFrom:
			set.applied[tombstone.partition] = min(set.applied[tombstone.partition], tombstone.offset)
			return true
		}
		lastRemoved = r.Offset
		return false
	}
	return c.rewrite(ctx, "removed values that other partitions deleted",
		topiclog.Rewrite{From: c.bounds.Start, To: end, Keep: keep, Misplaced: true, Guard: c.guard(&lastRemoved)})
}
