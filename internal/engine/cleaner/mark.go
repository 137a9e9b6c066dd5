package cleaner

import (
	"context"
	"encoding/binary"
	"math"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// A mark is how far the cleaning of a partition has come. It is stored as big-endian
// numbers, after the work that it describes. So a crash may leave it behind, which
// costs only that work again, and the zero mark is always true.
type mark struct {
	// No key occurs twice before Clean, where about Survivors records lie.
	Clean, Survivors int64
	// No tombstone lies before Tombstone.
	Tombstone int64
	// Packed is the offset up to which small batches have been merged, and Small what
	// topiclog.Topic.SmallBatches returned then.
	Packed, Small int64

	// The rest is for topics that can have stray keys. Format 1 did not store it.

	// The tombstones before Applied have been applied to the other partitions.
	Applied int64
	// The keys before Checked were compared with their hash among so many Partitions.
	// The last one that was stray lies just before Stray.
	Checked, Stray, Partitions int64
}

const format1MarkLen, markLen = 5 * 8, 9 * 8

func decodeMark(value []byte) (m mark, ok bool) {
	var whole [markLen]byte
	copy(whole[:], value)
	_, err := binary.Decode(whole[:], binary.BigEndian, &m)
	return m, err == nil && (len(value) == markLen || len(value) == format1MarkLen)
}

// applied returns the offset before which no tombstone of t's partition has an earlier
// record of its key left, in any partition.
func (m mark) applied(t *topiclog.Topic) int64 {
	if !canStray(t) {
		return m.Clean
	}
	return min(m.Clean, max(m.Applied, m.Tombstone))
}

// dirty returns how many offsets compaction has yet to cover.
func (m mark) dirty(b log.Bounds) int64 { return max(b.End-max(m.Clean, b.Start), 0) }

// dirtyEnough returns the offset of the record that brings the dirty part to ratio.
func (m mark) dirtyEnough(b log.Bounds, ratio float64) int64 {
	from := max(m.Clean, b.Start)
	survivors := min(m.Survivors, from-b.Start)
	if survivors == 0 {
		return from
	}
	needed := math.Ceil(float64(survivors) * ratio / (1 - ratio))
	if needed > float64(m.dirty(b)) {
		return b.End
	}
	return from + max(int64(needed), 1) - 1
}

func (m mark) fits(b log.Bounds) bool {
	noneNegative := min(m.Clean, m.Survivors, m.Tombstone, m.Packed, m.Small, m.Applied, m.Checked, m.Stray) >= 0
	return noneNegative && max(m.Clean, m.Tombstone, m.Packed, m.Applied, m.Checked, m.Stray) <= b.End
}

func (c *Cleaner) loadMarks() error {
	for _, t := range c.topics() {
		cut := t.bounds()
		err := store.ScanPrefix(c.store, keyspace.Cleaner.Topic(t.ID()), func(key, value []byte) error {
			_, partition, _, ok := keyspace.SplitPartition(key)
			m, sound := decodeMark(value)
			if ok && sound && partition < len(cut) && m.fits(cut[partition]) {
				t.mu.marks[partition] = m
				t.SetApplied(partition, m.applied(t.Topic))
			} else {
				c.logger.Warn("the cleaner's progress is damaged, so it starts over", "topic", t.Name(), "partition", partition)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *topic) storedMark(partition int) mark {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.mu.marks[partition]
}

// save stores the partition's mark, if it has moved.
func (p *partition) save(ctx context.Context) error {
	t := p.topic
	if p.mark == t.storedMark(p.index) {
		return nil
	}
	value, err := binary.Append(nil, binary.BigEndian, p.mark)
	if err != nil {
		return err
	}
	err = t.cleaner.store.Commit(ctx, store.Funcs{
		OnCheck: func(*store.Writer) error { return t.Err() },
		OnApply: func(w *store.Writer) { w.Set(keyspace.Cleaner.Partition(t.ID(), p.index), value) },
	})
	if err != nil {
		return err
	}
	t.SetApplied(p.index, p.mark.applied(t.Topic))
	t.mu.Lock()
	defer t.mu.Unlock()
	t.mu.marks[p.index] = p.mark
	return nil
}
