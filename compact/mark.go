package compact

import (
	"context"
	"encoding/binary"
	"math"

	"github.com/streambed/streambed/internal/store"
	"github.com/streambed/streambed/log"
)

// A mark is how far the cleaning of a partition has come. It is stored as five
// big-endian numbers, after the work that it describes. So a crash may leave it
// behind, which costs only that work again, and the zero mark is always true.
type mark struct {
	// No key occurs twice before Clean, where about Survivors records lie.
	Clean, Survivors int64
	// No tombstone lies before Tombstone.
	Tombstone int64
	// Repacking has come to Packed, and took in Small of log.Topic.SmallBatches.
	Packed, Small int64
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
	return min(m.Clean, m.Survivors, m.Tombstone, m.Packed, m.Small) >= 0 && max(m.Clean, m.Tombstone, m.Packed) <= b.End
}

func (c *Cleaner) loadMarks() error {
	for _, t := range c.topics() {
		cut := t.bounds()
		err := store.ScanPrefix(c.store, store.Cleaner.Topic(t.ID()), func(key, value []byte) error {
			var m mark
			_, partition, _, ok := store.SplitPartition(key)
			n, err := binary.Decode(value, binary.BigEndian, &m)
			if ok && err == nil && n == len(value) && partition < len(cut) && m.fits(cut[partition]) {
				t.mu.marks[partition] = m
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
		OnApply: func(w *store.Writer) { w.Set(store.Cleaner.Partition(t.ID(), p.index), value) },
	})
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.mu.marks[p.index] = p.mark
	return nil
}
