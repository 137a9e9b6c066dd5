package group

import (
	"context"
	"slices"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/log"
)

// CheckStart returns an error if start can be a place in no partition.
func CheckStart(start log.Start) error {
	if start == (log.Start{}) {
		return errs.New(errs.Invalid, "the zero Start is no place; use Earliest, Latest, AtOffset or AtTime")
	}
	if offset, _ := start.Offset(); offset < 0 {
		return errs.New(errs.Invalid, "offset %d is negative; for the ends of a partition use Earliest or Latest", offset)
	}
	return nil
}

// Resolve returns the offset that start now stands for in one partition.
func Resolve(ctx context.Context, start log.Start, t *topiclog.Topic, partition int) (int64, error) {
	if err := CheckStart(start); err != nil {
		return 0, err
	}
	bounds, stable, err := t.StableBounds(partition)
	if err != nil {
		return 0, err
	}
	switch start {
	case log.Earliest():
		return bounds.Start, nil
	case log.Latest():
		return stable, nil // what an open transaction has written is yet to come
	}
	if at, ok := start.Time(); ok {
		return t.OffsetAt(ctx, partition, at.UnixMilli())
	}
	offset, _ := start.Offset()
	if offset > bounds.End { // once committed, it would skip records not yet written
		return 0, errs.New(errs.Invalid, "%s/%d: offset %d is past the end; use %d to %d",
			t.Name(), partition, offset, bounds.Start, bounds.End)
	}
	return offset, nil
}

// resolveEach is Resolve for several partitions.
func resolveEach(ctx context.Context, start log.Start, t *topiclog.Topic, partitions []int) ([]Offset, error) {
	offsets := make([]Offset, len(partitions))
	for i, p := range partitions {
		next, err := Resolve(ctx, start, t, p)
		if err != nil {
			return nil, err
		}
		offsets[i] = Offset{Topic: t, Partition: p, Next: next}
	}
	return offsets, nil
}

// OrAll returns a copy of partitions or, if there are none, all those of t.
func OrAll(partitions []int, t *topiclog.Topic) []int {
	if len(partitions) > 0 {
		return slices.Clone(partitions)
	}
	all := make([]int, t.Partitions())
	for p := range all {
		all[p] = p
	}
	return all
}
