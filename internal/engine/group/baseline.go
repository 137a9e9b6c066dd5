package group

import (
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/log"
)

// Baseline returns the baseline with which a reader of a group begins in a partition:
// the one that it committed or was given records with, or else the one that suits from. A
// reader that has no group gives an empty name.
//
// A program that starts at an offset has probably saved it along with what it read
// before, so it needs every later tombstone.
func (g *Groups) Baseline(name string, t *topiclog.Topic, partition int, from log.Start) topiclog.Baseline {
	deletions := t.Deletions(partition)
	bounds, _ := t.Bounds(partition) // without the partition, the read fails anyway
	g.store.RLock()
	defer g.store.RUnlock()
	offset, committed := g.offsets[name][partitionID{t.ID(), partition}]
	delivery, delivered := g.deliveries[name][partitionID{t.ID(), partition}]
	delivery.Given = min(delivery.Given, bounds.End)
	_, fromOffset := from.Offset()
	switch {
	case delivered && committed && !offset.baseline.Unread:
		offset.baseline.Given = delivery.Given
		return offset.baseline
	case delivered:
		return delivery
	case committed && offset.next == 0 && !offset.baseline.Unread:
		return topiclog.Baseline{From: offset.baseline.From, Misplaced: offset.baseline.Misplaced, Unread: true}
	case committed:
		return offset.baseline
	case from == log.Earliest() || from == log.AtOffset(0):
		return g.unreadBaseline(name, t, deletions)
	case fromOffset:
		return topiclog.Baseline{}
	}
	return deletions.SkipExpired(topiclog.Baseline{})
}

// unreadBaseline returns the baseline for a partition in which a group has no offset. If the
// group has read other partitions, it may have met keys there whose tombstones are in this one.
func (g *Groups) unreadBaseline(name string, t *topiclog.Topic, deletions topiclog.Deletions) topiclog.Baseline {
	if deletions.Misplaced == 0 {
		return deletions.ForNewReader()
	}
	for at, offset := range g.offsets[name] {
		if at.topic == t.ID() && !offset.baseline.Unread && offset.baseline.Misplaced < deletions.Misplaced {
			return topiclog.Baseline{}
		}
	}
	for at, delivery := range g.deliveries[name] {
		if at.topic == t.ID() && delivery.Misplaced < deletions.Misplaced {
			return topiclog.Baseline{}
		}
	}
	return deletions.ForNewReader()
}

// BaselineAfterSeek returns the baseline of a reader that has been sent to start on purpose. The
// tombstones that have expired so far are then no error for it.
func BaselineAfterSeek(start log.Start, r *topiclog.Reader) topiclog.Baseline {
	if start == log.Earliest() || start == log.AtOffset(0) {
		return r.Deletions().ForNewReader()
	}
	return r.Deletions().SkipExpired(r.Baseline())
}

// movedBaseline is BaselineAfterSeek for a group that is moved to o while it has no reader here.
func movedBaseline(o Offset, before topiclog.Baseline) topiclog.Baseline {
	deletions := o.Topic.Deletions(o.Partition)
	bounds, err := o.Topic.Bounds(o.Partition)
	if err == nil && o.Next <= bounds.Start {
		return deletions.ForNewReader()
	}
	return deletions.SkipExpired(before)
}
