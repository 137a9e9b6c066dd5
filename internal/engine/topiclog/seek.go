package topiclog

import (
	"context"
	"math"

	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// OffsetAt returns the offset of the partition's first record that is stamped at
// or after time, in Unix milliseconds, or the partition's end if there is none.
func (t *Topic) OffsetAt(ctx context.Context, partition int, time int64) (int64, error) {
	bounds, err := t.Bounds(partition)
	if err != nil {
		return 0, err
	}
	r := Reader{part: t.visible.Load().parts[partition], oldest: true}
	defer r.release()
	if r.next, err = r.part.firstReaching(time, bounds); err != nil {
		return 0, err
	}
	for ctx.Err() == nil {
		record, err := r.Peek(bounds.End)
		if record == nil || record.Time >= time {
			return r.next, err
		}
		r.Pass()
		r.oldest = true // a trim that overtakes the search moves it on
	}
	return 0, ctx.Err()
}

// firstReaching returns an offset before which every record is stamped earlier
// than time. It bisects the batches by their envelopes' running maximum.
func (p *part) firstReaching(time int64, bounds log.Bounds) (int64, error) {
	low, high := bounds.Start, bounds.End
	var e envelope
	for low < high {
		middle := low + (high-low)/2
		// With no batch from middle on, the answer is at or before it.
		reaches := true
		base := middle
		last := middle
		err := store.Scan(p.topic.log.store, p.batchKey(middle), p.batchKey(math.MaxInt64), func(key, value []byte) error {
			b, err := p.unwrap(key, value, &e)
			if err != nil {
				return err
			}
			reaches = e.maxTime >= time
			base = b.BaseOffset()
			last = b.LastOffset()
			return store.Stop
		})
		switch {
		case err != nil:
			return 0, err
		case reaches:
			high = min(middle, base)
		default:
			low = min(last+1, high)
		}
	}
	return low, nil
}
