package topiclog

import (
	"context"
	"iter"
	"slices"

	"github.com/streambed/streambed/log"
)

// A cut is how far a reader of some partitions may go: their ends, all as of one commit. That is
// the latest commit, unless a transaction is open in one of them. Then it is the commit before
// that transaction first wrote to any of them. A reader that went on in the other partitions would
// come to a later Seq, and would skip the transaction's records if it began again from there.

// Cut returns the bounds of every partition of topics, for a reader of them all. A commit's records
// are all inside or all outside. A nil topic has no partitions. An End may be less than that of
// a cut of fewer topics, so a reader that is past it must wait.
func (l *Log) Cut(topics ...*Topic) ([][]log.Bounds, error) {
	cut, _, err := l.HeldCut(topics...)
	return cut, err
}

// HeldCut is Cut that also says which open transaction it stops before, if any.
func (l *Log) HeldCut(topics ...*Topic) ([][]log.Bounds, Hold, error) {
	l.store.RLock()
	cut := boundsLocked(topics)
	hold := l.holdOn(func(p *partitionLog) bool { return slices.Contains(topics, p.topic) })
	l.store.RUnlock()
	for i := 0; i < len(topics) && !hold.IsZero(); i++ {
		if _, err := topics[i].lowerEnds(cut[i], hold); err != nil {
			return nil, Hold{}, err
		}
	}
	return cut, hold, nil
}

// Cut returns the bounds of all the topic's partitions, for a reader of only some, which are in order.
// None means all.
func (t *Topic) Cut(read ...int) ([]log.Bounds, error) {
	l := t.log
	l.store.RLock()
	cut := boundsLocked([]*Topic{t})[0]
	hold := l.holdOn(func(p *partitionLog) bool {
		_, isRead := slices.BinarySearch(read, p.index)
		return p.topic == t && (isRead || len(read) == 0)
	})
	l.store.RUnlock()
	if hold.IsZero() {
		return cut, nil
	}
	_, err := t.lowerEnds(cut, hold)
	return cut, err
}

// SetEnds moves the End of each reader to a cut of their partitions. Unlike Cut, it costs nothing
// for the partitions that are not read. It may range over readers several times, some under the
// publish lock. After an error they must not be read.
func (l *Log) SetEnds(readers iter.Seq[*RangeReader]) error {
	var hold Hold
	l.store.RLock()
	for r := range readers {
		r.End = r.partition.visible.End
	}
	if len(l.held) > 0 {
		hold = holdOnReaders(readers)
	}
	l.store.RUnlock()
	if hold.IsZero() {
		return nil
	}
	return lowerReaders(readers, hold)
}

func holdOnReaders(readers iter.Seq[*RangeReader]) (hold Hold) {
	for r := range readers {
		hold = earlierHold(hold, r.partition.visible.oldestHold())
	}
	return hold
}

func lowerReaders(readers iter.Seq[*RangeReader], hold Hold) (err error) {
	for r := range readers {
		if r.End, err = r.partition.endBefore(hold, r.End); err != nil {
			return err
		}
	}
	return nil
}

// StableBounds returns a partition's Bounds and its stable end, before which it has no record of an
// open transaction. That is the cut for a reader of this partition alone.
func (t *Topic) StableBounds(partition int) (_ log.Bounds, stable int64, _ error) {
	p, err := t.partition(partition)
	if err != nil {
		return log.Bounds{}, 0, err
	}
	visible := p.published()
	return visible.Bounds, visible.stable(), nil
}

// StableSeq returns a Seq that is after all that a reader of the named topics can read now, and
// before all that it can read later. No names means every topic.
func (l *Log) StableSeq(names ...string) log.Seq {
	l.store.RLock()
	defer l.store.RUnlock()
	if hold := l.holdOnNames(names); !hold.IsZero() {
		return hold.After
	}
	return l.seqAfter(l.store.VisibleLocked())
}

// AllBounds returns the Bounds of every partition of topics as of one commit. They include the
// records of open transactions, so they are for figures and for removals. To read, take a Cut.
func (l *Log) AllBounds(topics ...*Topic) [][]log.Bounds {
	l.store.RLock()
	defer l.store.RUnlock()
	return boundsLocked(topics)
}

// NamedBounds is AllBounds for the topics with some names, and gives nil for one that does not exist. It
// calls also under the publish lock, so that what that reads is as of the same commit.
func (l *Log) NamedBounds(also func(), names ...string) (topics []*Topic, _ [][]log.Bounds) {
	l.store.RLock()
	defer l.store.RUnlock()
	for _, name := range names {
		topics = append(topics, l.visible[name])
	}
	also()
	return topics, boundsLocked(topics)
}

func boundsLocked(topics []*Topic) [][]log.Bounds {
	all := make([][]log.Bounds, len(topics))
	for i, t := range topics {
		if t == nil {
			continue
		}
		partitions := t.visible.Load().partitions
		all[i] = make([]log.Bounds, len(partitions))
		for j, p := range partitions {
			all[i][j] = p.visible.Bounds
		}
	}
	return all
}

// holdOn returns the earliest hold on the partitions that are read. It needs the publish lock.
func (l *Log) holdOn(isRead func(*partitionLog) bool) (hold Hold) {
	for p := range l.held {
		if isRead(p) {
			hold = earlierHold(hold, p.visible.oldestHold())
		}
	}
	return hold
}

func (l *Log) holdOnNames(names []string) Hold {
	return l.holdOn(func(p *partitionLog) bool { return len(names) == 0 || slices.Contains(names, p.topic.name) })
}

// lowerEnds moves the ends in the topic's bounds back to a hold, and reports whether any moved.
func (t *Topic) lowerEnds(partitions []log.Bounds, hold Hold) (lowered bool, _ error) {
	for i := range partitions {
		bounds := &partitions[i]
		end, err := t.visible.Load().partitions[i].endBefore(hold, bounds.End)
		if err != nil {
			return false, err
		}
		end = max(end, bounds.Start)
		lowered = lowered || end < bounds.End
		bounds.End = end
	}
	return lowered, nil
}

// A heldEnd is an offset that follows a partition's records up to some commit, and precedes all later ones.
type heldEnd struct {
	commit uint64
	offset int64
}

// endBefore lowers an end to the offset that follows the partition's records before a hold. Those
// are all visible, and an offset never gets a record later, so the answer stays good.
func (p *partitionLog) endBefore(hold Hold, end int64) (int64, error) {
	cached := &p.heldEnds[hold.After.Commit%uint64(len(p.heldEnds))]
	known := cached.Load()
	if known == nil || known.commit != hold.After.Commit {
		visible := p.published()
		offset, err := p.topic.OffsetAfter(context.Background(), p.index, hold.After)
		if p.topic.deleted.Load() != nil {
			return end, nil // reading it will say that it was deleted
		}
		if err != nil {
			return 0, err
		}
		known = &heldEnd{hold.After.Commit, min(offset, visible.stable())}
		if own := visible.oldestHold(); own.IsZero() || own.After.Commit >= hold.After.Commit {
			cached.Store(known) // otherwise it would move on when the partition's own transaction ends
		}
	}
	return min(end, known.offset), nil
}
