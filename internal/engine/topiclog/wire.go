package topiclog

import (
	"context"
	"math"

	"github.com/streambed/streambed/internal/ground/batch"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// maxForeignBytes is the uncompressed size up to which someone else's batch is stored
// as it is. Readers hold a batch whole, so a larger one is cut up. It leaves room for
// what Kafka takes by default, which is 1 MiB once compressed.
const maxForeignBytes = 4 << 20

// AddBatch admits and copies the records of a batch that a Kafka client wrote, and
// returns the slot of the first. It decodes with records. After an error the Append
// must not be committed.
func (a *Append) AddBatch(partition int, b batch.Batch, records *batch.Reader) (first Slot, _ error) {
	if b.Count() == 0 || b.LastOffset()-b.BaseOffset() != int64(b.Count()-1) {
		return first, errs.New(errs.Invalid, "topic %s: a new batch must have records, and no gaps between them", a.topic.name)
	}
	if err := records.Reset(b); err != nil {
		return first, err
	}
	keys, latest, err := a.admitBatch(partition, b, records)
	if err != nil {
		return first, err
	}
	size, _ := records.Size()
	encoding := a.topic.encodingOf(b.Compression(), true)
	fits := encoding.fromClient || b.Compression() == compressions[a.topic.Config().Compression]
	// Seeking by time relies on the header's latest time, which some clients misstate.
	if fits && size <= maxForeignBytes && !b.LogAppendTime() && latest == b.MaxTime() {
		return a.addWhole(partition, b, size, keys, encoding), nil
	}
	_ = records.Reset(b) // it has just worked
	for r := new(log.Entry); records.Next(r); {
		slot := a.Add(partition, r)
		slot.pendingBatch.encoding = encoding
		if first.pendingBatch == nil {
			first = slot
		}
	}
	return first, records.Err()
}

// admitBatch checks the records of b. It returns their index entries, and their latest time.
func (a *Append) admitBatch(partition int, b batch.Batch, records *batch.Reader) (keys []indexed, latest int64, _ error) {
	var refused RefusedRecords
	config := a.topic.Config()
	times := a.topic.allowedTimes(&config)
	latest = math.MinInt64
	for r := new(log.Entry); records.Next(r); {
		index := int32(r.Offset - b.BaseOffset())
		switch {
		case r.Key == nil && config.Compact:
			refused.add(index, a.topic.needsKey)
		case !times.has(r.Time):
			refused.add(index, func() error { return times.refuse(a.topic, r.Time) })
		default:
			if err := a.topic.Admit(partition, r); err != nil {
				return nil, 0, err
			}
		}
		latest = max(latest, r.Time)
		a.keyless = a.keyless || r.Key == nil
		if a.indexes && r.Key != nil {
			keys = append(keys, indexed{hashKey(r.Key), index})
		}
	}
	if records.Err() == nil && len(refused.Indexes) > 0 {
		return nil, 0, new(refused)
	}
	return keys, latest, records.Err()
}

// addWhole takes b without encoding it again. size is that of its records, uncompressed.
func (a *Append) addWhole(partition int, b batch.Batch, size int, keys []indexed, e encoding) Slot {
	pending := a.start(partition)
	pending.sealing.Do(func() {
		builders.Put(pending.builder)
		pending.builder = nil
		pending.keys = keys
		pending.full = true
		pending.small = size < a.topic.smallBytes()
		pending.sealed = buffers.Get()
		*pending.sealed = append((*pending.sealed)[:0], b...)
		pending.sealed.SetFromClient(e.fromClient)
	})
	a.size += size
	a.order.count += uint64(b.Count())
	pending.run.seq.Index = a.order.count - 1
	return Slot{pendingBatch: pending}
}

// Batches calls visit with a partition's stored batches, from the one that has offset
// from up to the last that begins before end, until it returns false. If the offsets
// just before end have no records, a last batch without any covers them. A copy that is sent
// to a client must have FromClient cleared.
//
// A batch is valid during the call. The store's files are held meanwhile, so visit
// must be quick. end is as for Reader.Next, and a batch may reach past it.
func (t *Topic) Batches(partition int, from, end int64, visit func(batch.Batch) bool) error {
	p, err := t.partition(partition)
	if err != nil {
		return err
	}
	var e envelope
	next, more := from, true
	if from < end {
		err = p.scan(from, math.MaxInt64, func(key, value []byte) error {
			b, err := p.unwrap(key, value, &e)
			if err != nil {
				return err
			}
			if b.BaseOffset() >= end {
				return store.Stop
			}
			next = b.LastOffset() + 1
			more = visit(b)
			if !more || next >= end {
				return store.Stop
			}
			return nil
		})
	}
	if err != nil && next == from { // otherwise the next call meets it
		return err
	}
	if err == nil && more && next < end {
		visit(batch.Gap(next, end))
	}
	return p.checkPresent(from)
}

// LatestRecord returns the offset and time of the first record before end that has the largest
// timestamp. The offset is -1 if there is no record.
func (t *Topic) LatestRecord(ctx context.Context, partition int, end int64) (offset, time int64, _ error) {
	p, err := t.partition(partition)
	if err != nil {
		return -1, -1, err
	}
	visible := p.published()
	// The largest time that the partition has ever had is nearly always still there.
	from, err := t.OffsetAt(ctx, partition, visible.maxTime)
	if err != nil {
		return -1, -1, err
	}
	if from >= end {
		from = visible.Start
	}
	r := Reader{partition: p, next: from, oldest: true}
	defer r.release()
	offset, time = -1, -1
	for ctx.Err() == nil {
		record, err := r.Peek(end)
		if record == nil {
			return offset, time, err
		}
		if offset < 0 || record.Time > time {
			offset = record.Offset
			time = record.Time
		}
		if time == visible.maxTime {
			return offset, time, nil
		}
		r.Pass()
		r.oldest = true // a trim that overtakes the search moves it on
	}
	return -1, -1, ctx.Err()
}

// LastOffset returns the offset of a partition's last record, or -1 if it has none.
func (t *Topic) LastOffset(partition int) (int64, error) {
	bounds, err := t.Bounds(partition)
	if err != nil || bounds.Start == bounds.End {
		return -1, err
	}
	p := t.visible.Load().partitions[partition]
	it, err := t.log.store.Iter(p.batchKey(bounds.Start), p.batchKey(bounds.End))
	if err != nil {
		return -1, err
	}
	last := int64(-1)
	if it.Last() {
		last = lastOffset(it.Key())
	}
	return last, it.Close()
}
