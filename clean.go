package streambed

import (
	"context"

	"github.com/streambed/streambed/internal/ground/errs"
)

// Compact cleans a topic now, and returns when that is done and the disk space is
// back. It applies retention, merges small batches and, if the topic has Compact,
// removes superseded records and expired tombstones. It disregards MinDirtyRatio,
// but honours MinCompactionLag and RetainTombstonesFor.
//
// The same work is done in the background, so most programs need not call it.
// After an error, what was done stays done.
func (db *DB) Compact(ctx context.Context, topic string) error {
	t, err := db.topic(topic)
	if err != nil {
		return err
	}
	return db.engine().Cleaner().Compact(ctx, t)
}

// Trim removes the records that come before each position in its partition. The
// record at the position stays, and the partition's End empties it. An offset
// that is already trimmed is fine; one past the end is [ErrInvalid].
//
// Readers that have not come so far get [ErrTrimmed]. The disk space comes back
// in the background. A long trim is several commits, so after an error a part of
// it may be done.
func (db *DB) Trim(ctx context.Context, topic string, before ...Position) error {
	t, err := db.topic(topic)
	if err != nil {
		return err
	}
	offsets := make(map[int]int64, len(before))
	for _, p := range before {
		if other, twice := offsets[p.Partition]; twice && other != p.Offset {
			return errs.New(errs.Invalid, "%s/%d: cannot trim before both offset %d and %d; give one position for each partition",
				topic, p.Partition, other, p.Offset)
		}
		offsets[p.Partition] = p.Offset
	}
	return db.engine().Cleaner().Trim(ctx, t, offsets)
}
