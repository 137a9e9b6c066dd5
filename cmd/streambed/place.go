package main

import (
	"context"
	"errors"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/internal/doors/command"
	"github.com/streambed/streambed/internal/doors/remote"
)

// placeFlag gives cmd a flag that takes earliest, latest, an offset or a time.
func placeFlag(cmd *cobra.Command, name, usage string) *streambed.Start {
	start := new(streambed.Start)
	cmd.Flags().Func(name, usage, func(text string) (err error) {
		*start, err = parsePlace(text)
		return err
	})
	return start
}

func isGiven(start streambed.Start) bool { return start != streambed.Start{} }

func parsePlace(text string) (streambed.Start, error) {
	switch text {
	case "earliest":
		return streambed.Earliest(), nil
	case "latest":
		return streambed.Latest(), nil
	}
	if offset, err := parseCount(text); err == nil {
		return streambed.AtOffset(offset), nil
	}
	if t, err := parseInstant(text); err == nil {
		return streambed.AtTime(t), nil
	}
	return streambed.Start{}, errors.New("use earliest, latest, an offset, a time such as 2024-05-01T09:30:00Z, or how long ago, such as 7d")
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

// findRanges returns the offsets from a start to the end of each of the partitions, or of all, in order.
func findRanges(ctx context.Context, service *admin.Service, t admin.Topic, partitions []int, from streambed.Start) ([]command.Range, error) {
	query := command.RangeQuery{Topic: refTo(t), Partitions: partitions, From: remote.PackStart(from)}
	return command.FindRanges.Call(ctx, conn(service), query)
}
