package command

import (
	"context"
	"fmt"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/doors/remote"
	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/log"
)

// A Range is the offsets of a partition from From up to To, which is outside.
type Range struct {
	Partition int
	From, To  int64
	// Oldest was the partition's oldest offset when the range was found. It may lie after From.
	Oldest int64
	// FromOldest says that a reader begins at the oldest record, even if retention moves that meanwhile.
	FromOldest bool
	// Baseline says which deletions a reader of the range can do without.
	Baseline topiclog.Baseline
}

// A RangeQuery asks for the offsets from a start to the end of some partitions, or of all.
type RangeQuery struct {
	Topic      TopicRef
	Partitions []int
	From       remote.Start
}

// FindRanges returns a range for each partition, in order. Their ends are those of one commit,
// which comes before any open transaction. So a range may end before it begins.
var FindRanges = remote.Define("command.FindRanges", func(ctx context.Context, db *streambed.DB, q RangeQuery) ([]Range, error) {
	t, err := q.Topic.find(db)
	if err != nil {
		return nil, err
	}
	return findRanges(ctx, t, q.Partitions, q.From.Unpack())
})

func findRanges(ctx context.Context, t *topiclog.Topic, partitions []int, from log.Start) ([]Range, error) {
	partitions = slices.Compact(slices.Sorted(slices.Values(group.OrAll(partitions, t))))
	if _, isOffset := from.Offset(); isOffset && len(partitions) > 1 {
		return nil, fmt.Errorf("each partition of topic %s has its own offsets; choose one with --partition", t.Name())
	}
	ranges := make([]Range, len(partitions))
	for i, p := range partitions {
		offset, err := group.Resolve(ctx, from, t, p)
		if err != nil {
			return nil, err
		}
		ranges[i] = Range{Partition: p, From: offset}
	}
	bounds, err := t.Cut(partitions...)
	if err != nil {
		return nil, err
	}
	for i := range ranges {
		r := &ranges[i]
		r.Oldest = bounds[r.Partition].Start
		r.FromOldest = from == log.Earliest()
		if r.FromOldest {
			r.From = r.Oldest
		}
		r.To = bounds[r.Partition].End
		// Without a group, a reader needs only the deletions that compaction removes from now on.
		r.Baseline = t.Deletions(r.Partition).ForNewReader()
	}
	return ranges, nil
}
