package topiclog

import (
	"math"

	"github.com/streambed/streambed/internal/ground/batch"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// maxForeignBytes is the uncompressed size up to which someone else's batch is stored
// as it is. Readers hold a batch whole, so a larger one is cut up.
const maxForeignBytes = 1 << 20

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
	size, _ := records.Size()
	if size <= maxForeignBytes && !b.LogAppendTime() && b.Compression() == compressions[a.topic.Config().Compression] {
		if first, ok, err := a.addWhole(partition, b, records); ok || err != nil {
			return first, err
		}
		_ = records.Reset(b) // it has just worked
	}
	for r := new(log.Entry); records.Next(r); {
		if err := a.topic.Admit(partition, r); err != nil {
			return first, err
		}
		if slot := a.Add(partition, r); first.pendingBatch == nil {
			first = slot
		}
	}
	return first, records.Err()
}

// addWhole takes b without encoding it again, unless its header misstates the latest
// time, on which seeking by time relies.
func (a *Append) addWhole(partition int, b batch.Batch, records *batch.Reader) (first Slot, ok bool, _ error) {
	var keys []indexed
	latest := int64(math.MinInt64)
	for r := new(log.Entry); records.Next(r); {
		if err := a.topic.Admit(partition, r); err != nil {
			return first, false, err
		}
		latest = max(latest, r.Time)
		a.keyless = a.keyless || r.Key == nil
		if a.indexes && r.Key != nil {
			keys = append(keys, indexed{hashKey(r.Key), int32(r.Offset - b.BaseOffset())})
		}
	}
	if records.Err() != nil || latest != b.MaxTime() {
		return first, false, records.Err()
	}
	size, _ := records.Size()
	pending := a.start(partition)
	pending.sealing.Do(func() {
		builders.Put(pending.builder)
		pending.builder = nil
		pending.keys = keys
		pending.full = true
		pending.small = size < a.topic.smallBytes()
		pending.sealed = buffers.Get()
		*pending.sealed = append((*pending.sealed)[:0], b...)
		pending.sealed.ClearLeaderEpoch()
	})
	a.size += size
	a.order.count += uint64(b.Count())
	pending.run.seq.Index = a.order.count - 1
	return Slot{pendingBatch: pending}, true, nil
}

// Batches calls visit with a partition's stored batches, from the one that has offset
// from up to the last that begins before end, until it returns false. If the offsets
// just before end have no records, a last batch without any covers them.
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
