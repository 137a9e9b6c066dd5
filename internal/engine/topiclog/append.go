package topiclog

import (
	"sync"

	"github.com/streambed/streambed/internal/ground/batch"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/pool"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/partition"
)

const (
	// batchBytes is the uncompressed size at which a batch is full. It leaves room
	// for a last record within 64 KiB, up to which snappy is at its fastest.
	batchBytes = 62 << 10
	// maxPooledBytes keeps the buffer of a rare large record from living on.
	maxPooledBytes = 1 << 20

	// About what a commit stores for a batch beside its records, and for a key's index entry.
	batchOverheadBytes = 160
	indexEntryBytes    = 40
)

// Admit reports why the topic cannot take r in the partition with that index.
func (t *Topic) Admit(index int, r *log.Entry) error {
	if _, err := t.partition(index); err != nil {
		return err
	}
	visible := t.visible.Load()
	config := &visible.Config
	switch size := r.Size(); {
	case visible.Source != "":
		return t.isMirror()
	case size > config.MaxRecordBytes:
		return errs.New(errs.TooLarge,
			"topic %s: a record of %d bytes is over the limit of %d; split it, or raise TopicConfig.MaxRecordBytes",
			t.name, size, config.MaxRecordBytes)
	case len(r.Headers) > maxHeaders:
		return errs.New(errs.TooLarge, "topic %s: a record has %d headers, over the limit of %d; move them into its value",
			t.name, len(r.Headers), maxHeaders)
	case r.Key == nil && config.Compact:
		return t.needsKey()
	case r.Key != nil && config.IndexKeys && index != partition.Hash(r.Key, config.Partitions):
		return errs.New(errs.Invalid,
			"topic %s has IndexKeys, so a key must go to the partition of its hash; leave Topic.Partitioner unset", t.name)
	}
	return nil
}

func (t *Topic) needsKey() error {
	return errs.New(errs.Invalid, "topic %s is compacted, so every record needs a key", t.name)
}

// An Append is the records that one commit adds to one topic. It is not safe
// for concurrent use. Add records, Seal it, then commit it as a store op.
type Append struct {
	topic   *Topic
	batches []*pendingBatch // in the order they were started
	// The newest batch of each partition. The array spares most topics the map's cost.
	few     [32]*pendingBatch
	many    map[int]*pendingBatch
	size    int
	keyless bool
	indexes bool
	copies  bool // it is part of a Copy, so its batches know their offsets
	// transaction is the one that the records belong to, or zero.
	transaction uint64
	// order is ownOrder, unless it is shared with other Appends.
	order    *commitOrder
	ownOrder commitOrder

	ingestion ingestion

	// What AddWriter was told. The array spares most commits an allocation.
	owner       Owner
	writers     []writerTypes
	firstWriter [1]writerTypes
	typeChange  *typeChange // nil unless the commit adds to the topic's types
}

// A pendingBatch is one batch on its way to the store.
type pendingBatch struct {
	partition *partitionLog
	builder   *batch.Builder // nil once sealed
	encoding  encoding
	sealing   sync.Once
	sealed    *batch.Batch // nil once stored
	body      store.Body   // zero unless its records have been ingested
	full      bool
	small     bool      // once sealed
	keys      []indexed // if the topic has IndexKeys
	// Until the commit, run.last counts from this batch's first record, and run.seq.Index from
	// the first record of the commitOrder. Append.store makes both absolute.
	run    run
	deltas *[]byte // the pooled memory of the run's deltas, if it has more than one record

	base  int64          // the first record's offset, once accepted
	state partitionState // the partition's, once the partition's last batch is accepted
}

type indexed struct {
	hash  keyHash
	index int32 // in the batch
}

var (
	builders     pool.Of[batch.Builder]
	buffers      pool.Of[batch.Batch]
	deltaBuffers pool.Of[[]byte]
)

func freeBuilder(b *batch.Builder) {
	if b.Size() <= maxPooledBytes {
		b.Reset()
		builders.Put(b)
	}
}

func freeBuffer(b *batch.Batch) {
	if cap(*b) <= maxPooledBytes {
		buffers.Put(b)
	}
}

// A Slot is a record's place in an Append.
type Slot struct {
	pendingBatch *pendingBatch
	index        int32
	fills        bool
}

// NewAppend returns an empty Append.
func (t *Topic) NewAppend() *Append {
	a := &Append{topic: t, indexes: t.indexed()}
	a.order = &a.ownOrder
	return a
}

// Beside returns an empty Append to another topic, for the same commit as a. Their records
// keep the order in which they are added to either.
func (a *Append) Beside(t *Topic) *Append {
	other := t.NewAppend()
	other.order = a.order
	return other
}

// Topic returns the topic that is appended to.
func (a *Append) Topic() *Topic { return a.topic }

// Size returns the uncompressed size of the records so far.
func (a *Append) Size() int { return a.size }

// Add copies r, which Admit has accepted for this partition. It sets r.Offset to the record's
// place in its batch: the true offset is known only in the commit.
func (a *Append) Add(partition int, r *log.Entry) Slot {
	pending := a.newest(partition)
	if pending == nil || pending.full {
		pending = a.start(partition)
	}
	r.Offset = int64(pending.builder.Len())
	return a.put(pending, r)
}

// put adds r, whose offset counts from the batch's first.
func (a *Append) put(pending *pendingBatch, r *log.Entry) Slot {
	before := pending.builder.Size()
	pending.builder.Add(r)
	a.size += pending.builder.Size() - before
	a.addToOrder(pending, r.Offset)
	a.keyless = a.keyless || r.Key == nil
	if a.indexes && r.Key != nil {
		pending.keys = append(pending.keys, indexed{hashKey(r.Key), int32(r.Offset)})
	}
	pending.full = pending.builder.Size() >= batchBytes
	return Slot{pendingBatch: pending, index: int32(r.Offset), fills: pending.full}
}

// addToOrder gives a batch's newest record the next place in the commit's order.
func (a *Append) addToOrder(pending *pendingBatch, offset int64) {
	if pending.run.count == 1 {
		pending.deltas = deltaBuffers.Get()
		pending.run.deltas = (*pending.deltas)[:0]
	}
	pending.run.add(offset, a.order.count)
	a.order.count++
}

func (a *Append) newest(partition int) *pendingBatch {
	if partition < len(a.few) {
		return a.few[partition]
	}
	return a.many[partition]
}

func (a *Append) isLastOfPartition(pending *pendingBatch) bool {
	return pending == a.newest(pending.partition.index)
}

func (a *Append) start(partition int) *pendingBatch {
	pending := &pendingBatch{partition: a.topic.visible.Load().partitions[partition], builder: builders.Get()}
	a.batches = append(a.batches, pending)
	switch {
	case partition < len(a.few):
		a.few[partition] = pending
	case a.many == nil:
		a.many = map[int]*pendingBatch{partition: pending}
	default:
		a.many[partition] = pending
	}
	return pending
}

// Compress starts to compress the slot's batch on another core, if this record
// filled it. It may run beside any other use of the Append. Seal waits for it.
func (s Slot) Compress() {
	if s.fills {
		go s.pendingBatch.seal()
	}
}

// Position returns where the record is, once its commit has been accepted.
func (s Slot) Position() (partition int, offset int64) {
	return s.pendingBatch.partition.index, s.pendingBatch.base + int64(s.index)
}

// Seal compresses what is left, so that the commit lock is not held for it. After the last
// Add, several goroutines may call it. Once any of those calls returns, the Append may be committed.
func (a *Append) Seal() {
	for _, pending := range a.batches {
		pending.seal()
	}
}

func (pending *pendingBatch) seal() {
	pending.sealing.Do(func() {
		pending.sealed = buffers.Get()
		pending.small = pending.builder.Size() < pending.partition.topic.smallBytes()
		*pending.sealed = pending.encoding.finish(pending.builder, *pending.sealed, pending.partition.topic)
		freeBuilder(pending.builder)
		pending.builder = nil
	})
}

// Check implements store.Op.
func (a *Append) Check(w *store.Writer) error {
	if err := a.topic.Err(); err != nil {
		return err
	}
	switch {
	case a.copies:
	case a.topic.accepted.Source != "":
		return a.topic.isMirror()
	case a.keyless && a.topic.accepted.Config.Compact:
		return a.topic.needsKey()
	}
	if err := a.topic.accepted.checkWriter(a.owner); err != nil {
		return err
	}
	if err := a.checkTransaction(w); err != nil {
		return err
	}
	for _, pending := range a.batches {
		w.Reserve(len(*pending.sealed) + len(pending.run.deltas) + batchOverheadBytes + indexEntryBytes*len(pending.keys))
	}
	a.ingestion.check(w)
	return a.checkTypes()
}

// Apply implements store.Op.
func (a *Append) Apply(w *store.Writer) {
	if a.typeChange != nil {
		a.typeChange.apply(a.topic, w)
	}
	a.topic.log.reserveSeqs(a.order, w)
	a.ingestion.apply(w)
	for _, pending := range a.batches {
		a.store(pending, w)
		pending.free()
	}
	for _, pending := range a.batches {
		if a.isLastOfPartition(pending) {
			pending.state = pending.partition.save(w)
		}
	}
}

// store gives a batch's records their offsets and Seqs, and writes it.
func (a *Append) store(pending *pendingBatch, w *store.Writer) {
	p, b := pending.partition, *pending.sealed
	if !a.copies {
		pending.base = p.accepted.End
		if a.topic.accepted.Config.ArrivalTime {
			b.StampAppendTime(w.Time)
		}
	}
	b.SetBaseOffset(pending.base)
	lastSeq := a.order.first
	lastSeq.Index += pending.run.seq.Index

	p.accepted.End = b.LastOffset() + 1
	p.accepted.newest = lastSeq
	p.accepted.maxTime = max(p.accepted.maxTime, b.MaxTime())
	// The cleaner repacks a partition once many small batches have followed one another.
	if pending.small && !p.endsLarge {
		p.accepted.small++
	}
	p.endsLarge = !pending.small
	runs := [1]run{{last: b.LastOffset(), seq: lastSeq, arrival: w.Time, deltas: pending.run.deltas}}
	p.accepted.Bytes += p.put(w, envelope{maxTime: p.accepted.maxTime, runs: runs[:]}, b, pending.body)
	if a.transaction != 0 {
		a.topic.log.transaction(a.transaction).add(w, p, offsetRange{pending.base, p.accepted.End})
	}
	for _, k := range pending.keys {
		w.Set(a.topic.indexKey(k.hash, pending.base+int64(k.index)))
	}
}

// free gives up the memory of a batch that has been stored.
func (pending *pendingBatch) free() {
	freeBuffer(pending.sealed)
	if pending.deltas != nil {
		*pending.deltas = pending.run.deltas
		deltaBuffers.Put(pending.deltas)
	}
	pending.sealed = nil
	pending.keys = nil
	pending.deltas = nil
	pending.run.deltas = nil
}

// Publish implements store.Op.
func (a *Append) Publish() {
	if a.typeChange != nil {
		a.topic.visible.Store(a.typeChange.description)
	}
	for _, pending := range a.batches {
		if a.isLastOfPartition(pending) {
			pending.partition.visible = pending.state
			if a.transaction != 0 {
				pending.partition.noteHolds()
			}
		}
	}
	a.topic.log.notify(a.topic.name)
}
