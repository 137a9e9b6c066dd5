package group

import (
	"context"
	"time"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
)

// Start is streambed.Start, which documents it.
type Start struct {
	kind  startKind
	value int64 // an offset, or Unix milliseconds
}

type startKind int

const (
	unset startKind = iota
	earliest
	latest
	atOffset
	atTime
)

// The two ends of a partition.
var (
	Earliest = Start{kind: earliest}
	Latest   = Start{kind: latest}
)

// AtOffset returns the Start at an offset.
func AtOffset(offset int64) Start { return Start{atOffset, offset} }

// AtTime returns the Start at the first record stamped t or later.
func AtTime(t time.Time) Start { return Start{atTime, t.UnixMilli()} }

// IsOffset reports whether AtOffset made s.
func (s Start) IsOffset() bool { return s.kind == atOffset }

// Check reports why s is a place in no partition.
func (s Start) Check() error {
	switch {
	case s.kind == unset:
		return errs.New(errs.Invalid, "the zero Start is no place; use Earliest, Latest, AtOffset or AtTime")
	case s.kind == atOffset && s.value < 0:
		return errs.New(errs.Invalid, "offset %d is negative; for the ends of a partition use Earliest or Latest", s.value)
	}
	return nil
}

// Resolve returns the offset that s now stands for in one partition.
func (s Start) Resolve(ctx context.Context, t *topiclog.Topic, partition int) (int64, error) {
	if err := s.Check(); err != nil {
		return 0, err
	}
	bounds, err := t.Bounds(partition)
	switch {
	case err != nil:
		return 0, err
	case s.kind == earliest:
		return bounds.Start, nil
	case s.kind == latest:
		return bounds.End, nil
	case s.kind == atTime:
		return t.OffsetAt(ctx, partition, s.value)
	case s.value > bounds.End: // once committed, it would skip records not yet written
		return 0, errs.New(errs.Invalid, "%s/%d: offset %d is past the end; use %d to %d",
			t.Name(), partition, s.value, bounds.Start, bounds.End)
	}
	return s.value, nil
}

// offsets resolves s in several partitions.
func (s Start) offsets(ctx context.Context, t *topiclog.Topic, partitions []int) ([]Offset, error) {
	offsets := make([]Offset, len(partitions))
	for i, p := range partitions {
		next, err := s.Resolve(ctx, t, p)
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
		return append([]int(nil), partitions...)
	}
	all := make([]int, t.Partitions())
	for p := range all {
		all[p] = p
	}
	return all
}
