package main

import (
	"bytes"
	"context"
	"fmt"

	"github.com/streambed/streambed/cmd/streambed/internal/load"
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
// first keys show that it had other than n. If the keys fit no number of partitions, their
// writer placed them by a rule of its own, and the dump is accepted.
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
	if len(keys) < 2 || keys.fits(n) { // a single key fits some number of partitions by chance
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
