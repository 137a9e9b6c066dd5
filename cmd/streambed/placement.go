package main

import (
	"bytes"
	"context"
	"fmt"

	"github.com/streambed/streambed/cmd/streambed/internal/load"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/partition"
)

// A placement is a sample of keys, each with the partition that it is in.
type placement map[string]int

// fits reports whether hashing over n partitions puts every key where it is.
func (p placement) fits(n int) bool {
	for key, at := range p {
		if partition.Hash([]byte(key), n) != at {
			return false
		}
	}
	return true
}

// checkPlacement refuses a dump that does not say how many partitions its topic had, if its
// first keys show that it had other than n. Keys that no number explains were placed by
// their writer's own rule.
func (l *loader) checkPlacement(ctx context.Context, t *loadTarget, n int) error {
	const mostPartitions = 4096
	head, err := load.Open(ctx, bytes.NewReader(l.in.reader.Head()), load.Options{Format: load.Records, Comment: l.opts.Comment})
	if err != nil {
		return err
	}
	defer head.Close()
	keys := placement{}
	for line, err := head.Next(); err == nil; line, err = head.Next() { // the load itself reports what is broken
		r, err := t.parse(line.Value)
		if at, isPlaced := r.To.Get(); err == nil && isPlaced && !r.NoKey && r.Partitions == 0 {
			keys[string(r.Key)] = at
		}
	}
	if len(keys) < 2 || keys.fits(n) { // some number explains almost any single key
		return nil
	}
	for old := 1; old <= mostPartitions; old++ {
		if keys.fits(old) {
			return fmt.Errorf("its keys lie as in a topic with %s, but this one has %d, so their later records would go elsewhere; "+
				"load into a topic with as many, or give --repartition, or --keep-partitions if their writer chose the partitions",
				counted(old, "partition"), n)
		}
	}
	return nil
}

// movesKeys reports whether a key among the first records of t's partitions hashes to
// another of n partitions. None does in a restored topic that gets its old number back.
func movesKeys(ctx context.Context, t *topiclog.Topic, n int) (bool, error) {
	const sampled = 1000
	spans, err := spansFrom(ctx, t, nil, earliest)
	if err != nil {
		return false, err
	}
	s := newScan(t)
	for _, in := range spans {
		seen := 0
		for r, err := range s.records(ctx, in) {
			if err != nil {
				return false, err
			}
			if r.Key != nil && partition.Hash(r.Key, n) != in.partition {
				return true, nil
			}
			seen++
			if seen == sampled {
				break
			}
		}
	}
	return false, nil
}
