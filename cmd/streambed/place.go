package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/engine/topiclog"
)

// A place is where in each partition a command is to act. The zero place was not given.
type place struct{ streambed.Start }

var earliest, latest = place{streambed.Earliest()}, place{streambed.Latest()}

func (p place) given() bool { return p != place{} }

// placeFlag gives cmd a flag that takes earliest, latest, an offset or a time.
func placeFlag(cmd *cobra.Command, name, usage string) *place {
	p := new(place)
	cmd.Flags().Func(name, usage, func(text string) (err error) {
		*p, err = parsePlace(text)
		return err
	})
	return p
}

func parsePlace(text string) (place, error) {
	switch text {
	case "earliest":
		return earliest, nil
	case "latest":
		return latest, nil
	}
	if offset, err := parseCount(text); err == nil {
		return place{streambed.AtOffset(offset)}, nil
	}
	if t, err := parseInstant(text); err == nil {
		return place{streambed.AtTime(t)}, nil
	}
	return place{}, errors.New("use earliest, latest, an offset, a time such as 2024-05-01T09:30:00Z, or how long ago, such as 7d")
}

func parseCount(text string) (int64, error) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil && n >= 0 {
		return n, nil
	}
	return 0, errors.New("use a whole number from 0 up")
}

// partitionFlag gives cmd the flag --partition.
func partitionFlag(cmd *cobra.Command) *[]int {
	return cmd.Flags().IntSliceP("partition", "p", nil, "only these `partitions`, such as 3 or 0,2 (default all)")
}

// A span is the offsets of a partition from from up to end. start is its oldest, and may lie after from.
type span struct {
	partition        int
	start, from, end int64
}

// spansFrom returns a span from a place to the end of each of the partitions, or of all, in order.
func spansFrom(ctx context.Context, t *topiclog.Topic, partitions []int, from place) ([]span, error) {
	partitions = slices.Compact(slices.Sorted(slices.Values(group.OrAll(partitions, t))))
	if _, isOffset := from.Offset(); isOffset && len(partitions) > 1 {
		return nil, fmt.Errorf("each partition of topic %s has its own offsets; choose one with --partition", t.Name())
	}
	spans := make([]span, len(partitions))
	for i, p := range partitions {
		bounds, err := t.Bounds(p)
		if err != nil {
			return nil, err
		}
		offset, err := group.Resolve(ctx, from.Start, t, p)
		if err != nil {
			return nil, err
		}
		spans[i] = span{partition: p, start: bounds.Start, from: offset, end: bounds.End}
	}
	return spans, nil
}
