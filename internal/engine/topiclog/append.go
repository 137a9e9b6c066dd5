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
)

// Admit reports why the topic cannot take r in the partition with that index.
func (t *Topic) Admit(index int, r *log.Entry) error {
	if _, err := t.part(index); err != nil {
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
	topic  *Topic
	chunks []*chunk // in the order they were started
	// The newest chunk of each partition. The array spares most topics the map's cost.
	few     [32]*chunk
	many    map[int]*chunk
	size    int
	keyless bool
	indexes bool
	copies  bool // it is part of a Copy, so its chunks know their offsets
	// numbering is ownNumbering, unless it is shared with other Appends.
	numbering    *numbering
	ownNumbering numbering

	// What WrittenBy was told. The array spares most commits an allocation.
	owner       Owner
	writers     []writer
	firstWriter [1]writer
	retyped     *retyping // nil unless the commit adds to the topic's types
}

// A chunk is one batch on its way to the store.
type chunk struct {
	part    *part
	builder *batch.Builder // nil once sealed
	sealing sync.Once
	sealed  *batch.Batch // nil once stored
	full    bool
	small   bool      // once sealed
	keys    []indexed // if the topic has IndexKeys
	// run counts offsets from the chunk's first, and indexes from the numbering's first.
	run   run
	steps *[]byte // the pooled memory of the run's steps, if it has more than one record

	base   int64  // the first record's offset, once accepted
	extent extent // the partition's, once the partition's last chunk is accepted
}

type indexed struct {
	hash  keyHash
	index int32 // in the chunk
}

var (
	builders    pool.Of[batch.Builder]
	buffers     pool.Of[batch.Batch]
	stepBuffers pool.Of[[]byte]
)

// A Slot is a record's place in an Append.
type Slot struct {
	chunk *chunk
	index int32
	fills bool
}

// NewAppend returns an empty Append.
func (t *Topic) NewAppend() *Append {
	a := &Append{topic: t, indexes: t.indexed()}
	a.numbering = &a.ownNumbering
	return a
}

// Beside returns an empty Append to another topic, for the same commit as a. Their records
// keep the order in which they are added to either.
func (a *Append) Beside(t *Topic) *Append {
	other := t.NewAppend()
	other.numbering = a.numbering
	return other
}

// Topic returns the topic that is appended to.
func (a *Append) Topic() *Topic { return a.topic }

// Size returns the uncompressed size of the records so far.
func (a *Append) Size() int { return a.size }

// Add copies r, which Admit has accepted for this partition. It overwrites
// r.Offset.
func (a *Append) Add(partition int, r *log.Entry) Slot {
	c := a.newest(partition)
	if c == nil || c.full {
		c = a.start(partition)
	}
	r.Offset = int64(c.builder.Len())
	return a.put(c, r)
}

// put adds r, whose offset counts from the chunk's first.
func (a *Append) put(c *chunk, r *log.Entry) Slot {
	before := c.builder.Size()
	c.builder.Add(r)
	a.size += c.builder.Size() - before
	a.number(c, r.Offset)
	a.keyless = a.keyless || r.Key == nil
	if a.indexes && r.Key != nil {
		c.keys = append(c.keys, indexed{hashKey(r.Key), int32(r.Offset)})
	}
	c.full = c.builder.Size() >= batchBytes
	return Slot{chunk: c, index: int32(r.Offset), fills: c.full}
}

// number gives a chunk's newest record the next place in the commit's order.
func (a *Append) number(c *chunk, offset int64) {
	if c.run.count == 1 {
		c.steps = stepBuffers.Get()
		c.run.steps = (*c.steps)[:0]
	}
	c.run.add(offset, a.numbering.count)
	a.numbering.count++
}

func (a *Append) newest(partition int) *chunk {
	if partition < len(a.few) {
		return a.few[partition]
	}
	return a.many[partition]
}

func (a *Append) start(partition int) *chunk {
	c := &chunk{part: a.topic.visible.Load().parts[partition], builder: builders.Get()}
	a.chunks = append(a.chunks, c)
	switch {
	case partition < len(a.few):
		a.few[partition] = c
	case a.many == nil:
		a.many = map[int]*chunk{partition: c}
	default:
		a.many[partition] = c
	}
	return c
}

// Compress starts to compress the slot's batch on another core, if this record
// filled it. It may run beside any other use of the Append. Seal waits for it.
func (s Slot) Compress() {
	if s.fills {
		go s.chunk.seal()
	}
}

// Position returns where the record is, once its commit has been accepted.
func (s Slot) Position() (partition int, offset int64) {
	return s.chunk.part.index, s.chunk.base + int64(s.index)
}

// Seal compresses what is left, so that the commit lock is not held for it. After the last
// Add, it may run beside another Seal, and beside the commit that follows that one.
func (a *Append) Seal() {
	for _, c := range a.chunks {
		c.seal()
	}
}

func (c *chunk) seal() {
	c.sealing.Do(func() {
		compression := compressions[c.part.topic.visible.Load().Config.Compression]
		c.sealed, c.small = buffers.Get(), c.builder.Size() < smallBytes
		*c.sealed = c.builder.Finish(*c.sealed, compression)
		if c.builder.Size() <= maxPooledBytes {
			c.builder.Reset()
			builders.Put(c.builder)
		}
		c.builder = nil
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
	if err := a.topic.accepted.admits(a.owner); err != nil {
		return err
	}
	for _, c := range a.chunks {
		w.Reserve(len(*c.sealed) + len(c.run.steps) + 160 + 40*len(c.keys))
	}
	return a.checkTypes()
}

// Apply implements store.Op.
func (a *Append) Apply(w *store.Writer) {
	if a.retyped != nil {
		a.retyped.apply(a.topic, w)
	}
	a.topic.log.place(a.numbering, w)
	for _, c := range a.chunks {
		a.store(c, w)
		c.free()
	}
	for _, c := range a.chunks {
		if c == a.newest(c.part.index) {
			c.extent = c.part.save(w)
		}
	}
}

// store gives a chunk's records their offsets and Seqs, and writes its batch.
func (a *Append) store(c *chunk, w *store.Writer) {
	p, b := c.part, *c.sealed
	if !a.copies {
		c.base = p.accepted.End
		if a.topic.accepted.Config.ArrivalTime {
			b.StampAppendTime(w.Time)
		}
	}
	b.SetBaseOffset(c.base)
	lastSeq := a.numbering.first
	lastSeq.Index += c.run.seq.Index

	p.accepted.End = b.LastOffset() + 1
	p.accepted.newest = lastSeq
	p.accepted.maxTime = max(p.accepted.maxTime, b.MaxTime())
	if c.small && !p.endsLarge {
		p.accepted.small++
	}
	p.endsLarge = !c.small
	runs := [1]run{{last: b.LastOffset(), seq: lastSeq, arrival: w.Time, steps: c.run.steps}}
	p.accepted.Bytes += p.put(w, envelope{maxTime: p.accepted.maxTime, runs: runs[:]}, b)
	for _, k := range c.keys {
		w.Set(a.topic.indexKey(k.hash, c.base+int64(k.index)))
	}
}

// free gives up the memory of a chunk that has been stored.
func (c *chunk) free() {
	if cap(*c.sealed) <= maxPooledBytes {
		buffers.Put(c.sealed)
	}
	if c.steps != nil {
		*c.steps = c.run.steps
		stepBuffers.Put(c.steps)
	}
	c.sealed = nil
	c.keys = nil
	c.steps = nil
	c.run.steps = nil
}

// Publish implements store.Op.
func (a *Append) Publish() {
	if a.retyped != nil {
		a.topic.visible.Store(a.retyped.description)
	}
	for _, c := range a.chunks {
		if c == a.newest(c.part.index) {
			c.part.visible = c.extent
		}
	}
	a.topic.log.notify(a.topic.name)
}
