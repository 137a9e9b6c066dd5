package topiclog

import (
	"math"
	"slices"
	"unsafe"

	"github.com/streambed/streambed/internal/ground/batch"
	"github.com/streambed/streambed/internal/ground/pool"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

const (
	// A Reader takes batches out of the store until they add up to readAheadBytes, so that
	// small ones do not cost a seek each.
	readAheadBytes = 16 << 10
	// firstReadBytes is that for its first read, as a search or a short page wants only a record
	// or two of each partition.
	firstReadBytes   = 64
	maxAheadBatches  = 64
	maxPrefetchBytes = 256 << 10
	// topicPrefetchBytes is shared among a topic's partitions, so that a consumer of
	// thousands prefetches nothing.
	topicPrefetchBytes = 2 << 20
)

// A readAhead is neighbouring batches, out of the store and decompressed, and a reader's place
// in them.
type readAhead struct {
	batches []openBatch
	at      int       // the current batch
	runs    runReader // of that batch

	end    int64  // the offset after all that it has
	edits  uint64 // the partition's, before the batches were read
	bytes  int    // about how much memory it holds
	pooled bool

	record log.Record
	peeked bool // record is decoded and not yet passed
}

type openBatch struct {
	envelope envelope
	records  batch.Reader
}

var readAheads pool.Of[readAhead]

// readAhead opens batches from the one that has offset from, until they reach end or
// take so many bytes. An error is returned only if there are none before it.
func (p *partitionLog) readAhead(from, end int64, bytes int) (*readAhead, error) {
	a := readAheads.Get()
	*a = readAhead{batches: a.batches[:0], edits: p.edits.Load(), record: a.record, pooled: true}
	a.record.Topic = p.topic.name
	a.record.Partition = p.index
	err := store.Scan(p.topic.log.store, p.batchKey(from), p.batchKey(math.MaxInt64), func(key, value []byte) error {
		size, err := a.open(p, key, value)
		bytes -= size
		if err == nil && (bytes <= 0 || a.end >= end || len(a.batches) == maxAheadBatches) {
			return store.Stop
		}
		return err
	})
	a.measure()
	if len(a.batches) > 0 {
		a.runs = a.batches[0].envelope.runReader()
	} else if err != nil {
		a.free()
		return nil, err
	}
	return a, nil
}

// open adds a stored batch, and returns the size of its records.
func (a *readAhead) open(p *partitionLog, key, value []byte) (size int, _ error) {
	grown := slices.Grow(a.batches, 1)[:len(a.batches)+1] // with the buffers of its last use
	next := &grown[len(a.batches)]
	b, err := p.unwrap(key, value, &next.envelope)
	if err != nil {
		return 0, err
	}
	if err := next.records.Reset(b); err != nil {
		return 0, p.damaged(b.LastOffset(), err)
	}
	a.batches = grown
	a.end = b.LastOffset() + 1
	size, _ = next.records.Size()
	return size, nil
}

// measure counts the buffers of earlier uses too.
func (a *readAhead) measure() {
	all := a.batches[:cap(a.batches)]
	for i := range all {
		b := &all[i]
		_, held := b.records.Size()
		a.bytes += int(unsafe.Sizeof(*b)) + held + cap(b.envelope.deltas) + cap(b.envelope.runs)*int(unsafe.Sizeof(run{}))
	}
}

// advance makes the next record a.record, and reports whether there was one.
func (a *readAhead) advance(p *partitionLog) (found bool, _ error) {
	for a.at < len(a.batches) {
		b := &a.batches[a.at]
		if b.records.Next(&a.record.Entry) {
			a.runs.complete(&a.record)
			return true, nil
		}
		if err := b.records.Err(); err != nil {
			return false, p.damaged(b.envelope.lastRun().last, err)
		}
		a.at++
		if a.at < len(a.batches) {
			a.runs = a.batches[a.at].envelope.runReader()
		}
	}
	return false, nil
}

// smaller uses a up, and returns a readAhead with as many of its records from offset from on as
// fit in bytes, or nil if none does. They are packed into a batch of their own, which takes
// less memory than decoded records would.
func (a *readAhead) smaller(p *partitionLog, from int64, bytes int) *readAhead {
	const recordOverheadBytes, runBytes = 16, 2 * int(unsafe.Sizeof(run{})) // a slice may be half empty
	builder := builders.Get()
	defer freeBuilder(builder)
	var e envelope
	for found := a.peeked; ; found = false {
		if !found {
			found, _ = a.advance(p) // the reader meets an error again when it comes to it
		}
		r := &a.record
		if found && r.Offset < from {
			continue
		}
		size := builder.Size() + builder.Len() + len(e.runs)*runBytes + r.Size() + recordOverheadBytes
		if !found || size > bytes || r.Offset-from > math.MaxInt32 {
			break
		}
		builder.Add(&r.Entry)
		e.extend(r)
	}
	if builder.Len() == 0 {
		return nil
	}

	packed := buffers.Get()
	*packed = builder.Finish(*packed, batch.None)
	defer freeBuffer(packed)
	kept := &readAhead{batches: []openBatch{{envelope: e}}, end: e.lastRun().last + 1, edits: a.edits, record: *p.newRecord()}
	_ = kept.batches[0].records.Reset(*packed) // it has just been built
	kept.runs = e.runReader()
	kept.bytes = min(bytes, builder.Size()+len(e.runs)*runBytes)
	return kept
}

// prefetch has another core read and decompress, which is near half the work of a
// replay. The channel gets nil after an error, for the reader to meet by itself.
func (r *Reader) prefetch(from, end int64) {
	p := r.partition
	bytes := min(topicPrefetchBytes/p.topic.Partitions(), maxPrefetchBytes)
	if from >= end || bytes < batchBytes || r.maxBytes > 0 && r.maxBytes < 4*bytes {
		return
	}
	prefetched := make(chan *readAhead, 1)
	go func() {
		a, _ := p.readAhead(from, end, bytes)
		prefetched <- a
	}()
	r.prefetched = prefetched
	r.prefetchBytes = bytes + batchBytes
}

func (a *readAhead) free() {
	if a.pooled && a.bytes <= maxPooledBytes {
		readAheads.Put(a)
	}
}
