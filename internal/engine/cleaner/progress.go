package cleaner

import (
	"context"
	"encoding/binary"

	"github.com/streambed/streambed/compact"
	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// progress is how far the cleaning of a partition has come. It is stored as big-endian numbers,
// in a commit after the work that it describes. After a crash it may therefore be out of date,
// and that work is done again. The zero value is always safe.
type progress struct {
	// Clean is where the clean part ends: no key occurs twice before that offset.
	Clean int64
	// CleanRecords is about how many records the clean part has.
	CleanRecords int64
	// FirstTombstone is an offset before which there is no tombstone.
	FirstTombstone int64
	// Packed is the offset up to which small batches have been merged.
	Packed int64
	// SmallBatches is what topiclog.Topic.SmallBatches returned when they were.
	SmallBatches int64

	// The other fields are for topics that can have misplaced keys. Format 1 did not store them.

	// Applied is the offset up to which tombstones have been applied to the other partitions.
	Applied int64
	// Checked is the offset up to which keys have been checked for being misplaced.
	Checked int64
	// MisplacedEnd is the offset after the last misplaced key that was found.
	MisplacedEnd int64
	// Partitions is how many partitions the topic had during that check.
	Partitions int64
}

const (
	progressLen        = 9 * 8
	format1ProgressLen = 5 * 8
)

func decodeProgress(value []byte) (p progress, ok bool) {
	var whole [progressLen]byte
	copy(whole[:], value)
	_, err := binary.Decode(whole[:], binary.BigEndian, &p)
	return p, err == nil && (len(value) == progressLen || len(value) == format1ProgressLen)
}

// applied returns the offset up to which the partition's tombstones have been applied. That
// means that no earlier record of their keys is left, in any partition of t.
func (p progress) applied(t *topiclog.Topic) int64 {
	if !canMisplaceKeys(t) {
		return p.Clean
	}
	return min(p.Clean, max(p.Applied, p.FirstTombstone))
}

// dirty returns how many offsets compaction has yet to cover.
func (p progress) dirty(b log.Bounds) int64 { return max(b.End-max(p.Clean, b.Start), 0) }

// dirtyEnough returns the offset of the record with which the partition is dirty enough
// to be compacted, or the partition's end if it has no such record yet.
func (p progress) dirtyEnough(b log.Bounds, policy compact.Policy) int64 {
	from := max(p.Clean, b.Start)
	needed, ok := policy.MinDirtyRecords(min(p.CleanRecords, from-b.Start))
	if !ok || needed > p.dirty(b) {
		return b.End
	}
	return from + needed - 1
}

// fits reports whether stored progress can be that of a partition with these bounds.
func (p progress) fits(b log.Bounds) bool {
	noneNegative := min(p.Clean, p.CleanRecords, p.FirstTombstone, p.Packed, p.SmallBatches, p.Applied, p.Checked, p.MisplacedEnd) >= 0
	return noneNegative && max(p.Clean, p.FirstTombstone, p.Packed, p.Applied, p.Checked, p.MisplacedEnd) <= b.End
}

func (c *Cleaner) loadProgress() error {
	for _, t := range c.topics() {
		allBounds := t.bounds()
		err := store.ScanPrefix(c.store, keyspace.Cleaner.Topic(t.ID()), func(key, value []byte) error {
			_, partition, _, ok := keyspace.SplitPartition(key)
			p, decoded := decodeProgress(value)
			if ok && decoded && partition < len(allBounds) && p.fits(allBounds[partition]) {
				t.mu.progress[partition] = p
				t.SetApplied(partition, p.applied(t.Topic))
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

func (t *topic) storedProgress(partition int) progress {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.mu.progress[partition]
}

// save stores the partition's progress, if that has changed.
func (p *partition) save(ctx context.Context) error {
	t := p.topic
	if p.progress == t.storedProgress(p.index) {
		return nil
	}
	value, err := binary.Append(nil, binary.BigEndian, p.progress)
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
	t.SetApplied(p.index, p.progress.applied(t.Topic))
	t.mu.Lock()
	defer t.mu.Unlock()
	t.mu.progress[p.index] = p.progress
	return nil
}
