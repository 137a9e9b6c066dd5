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
	p, err := t.partition(partition)
	if err != nil {
		return 0, err
	}
	inBatch := func(e *envelope) bool { return e.maxTime >= time }
	return p.search(ctx, p.published().Bounds, inBatch, func(r *log.Record) bool { return r.Time >= time })
}

// OffsetAfter returns the offset of the first record that the partition has after a Seq, or
// the partition's end if there is none. The Seq need not be a record's.
func (t *Topic) OffsetAfter(ctx context.Context, partition int, seq log.Seq) (int64, error) {
	p, err := t.partition(partition)
	if err != nil {
		return 0, err
	}
	visible := p.published()
	if !visible.newest.IsZero() && visible.newest.Compare(seq) <= 0 {
		return visible.End, nil
	}
	inBatch := func(e *envelope) bool { return e.lastRun().seq.Compare(seq) > 0 }
	return p.search(ctx, visible.Bounds, inBatch, func(r *log.Record) bool { return r.Seq.Compare(seq) > 0 })
}

// search returns the offset of the first record that is wanted, or the end. inBatch says
// whether a batch, or one before it, may have such a record.
func (p *partitionLog) search(ctx context.Context, bounds log.Bounds, inBatch func(*envelope) bool, wanted func(*log.Record) bool) (int64, error) {
	from, err := p.bisect(bounds, inBatch)
	if err != nil {
		return 0, err
	}
	r := Reader{partition: p, next: from, oldest: true}
	defer r.release()
	for ctx.Err() == nil {
		record, err := r.Peek(bounds.End)
		if record == nil || wanted(record) {
			return r.next, err
		}
		r.Pass()
		r.oldest = true // a trim that overtakes the search moves it on
	}
	return 0, ctx.Err()
}

// bisect returns an offset before which inBatch is false of every batch.
func (p *partitionLog) bisect(bounds log.Bounds, inBatch func(*envelope) bool) (int64, error) {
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
			reaches = inBatch(&e)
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
