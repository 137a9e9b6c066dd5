package salvage

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/store"
)

// openOffsets are those of a partition's records that belonged to open Kafka transactions. A
// salvage aborts them all.
type openOffsets struct {
	// The partition's old state claimed that there were so many, from this one on.
	claimed, from int64
	// ranges add up to found. They are sorted when the first batch comes.
	ranges []offsetRange
	found  int64
	sorted bool
	// doubted says that records have been dropped, since the last one that was kept, which may have been committed.
	doubted bool
}

type offsetRange struct{ from, to int64 }

func (c *topicCopy) addOpenRange(key, value []byte) error {
	from, to, ok := topiclog.DecodeOpenRange(value)
	if !ok {
		return nil
	}
	if _, p, ok := c.partitionOf(key); ok {
		p.open.ranges = append(p.open.ranges, offsetRange{from, to})
		p.open.found += to - from
		p.knownEnd = max(p.knownEnd, to)
	}
	return nil
}

// dropsOpen reports whether the batch with a key is left behind, because it may not have been
// committed. If some of the ranges are lost, that is true of all from the first open offset on.
func (c *topicCopy) dropsOpen(p *partition, key []byte) bool {
	open := &p.open
	id, index, rest, _ := keyspace.SplitPartition(key)
	if len(rest) != 8 || open.claimed == 0 && open.found == 0 {
		return false
	}
	if !open.sorted {
		slices.SortFunc(open.ranges, func(a, b offsetRange) int { return cmp.Compare(a.from, b.from) })
		open.sorted = true
	}
	last := int64(binary.BigEndian.Uint64(rest))
	for len(open.ranges) > 0 && open.ranges[0].to <= last {
		open.ranges = open.ranges[1:]
	}
	isOpen := len(open.ranges) > 0 && open.ranges[0].from <= last
	if !isOpen && (open.found >= open.claimed || last < open.from) {
		return false
	}
	shares := keyspace.Shares.Partition(id, index)
	open.doubted = open.doubted || open.found != open.claimed || c.from.MayHaveLost(shares, store.After(shares))
	return true
}
