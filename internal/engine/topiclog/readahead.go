package topiclog

import (
	"math"
	"slices"

	"github.com/streambed/streambed/internal/ground/batch"
	"github.com/streambed/streambed/internal/ground/pool"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

const (
	// readAheadBytes is the least that a Reader takes out of the store at a time, so
	// that small batches do not cost a seek each.
	readAheadBytes   = 16 << 10
	maxAheadBatches  = 64
	maxPrefetchBytes = 256 << 10
	// topicPrefetchBytes is shared among a topic's partitions, so that a consumer of
	// thousands prefetches nothing.
	topicPrefetchBytes = 2 << 20
)

// A readAhead is neighbouring batches, out of the store and decompressed, and a
// reader's place in them.
type readAhead struct {
	batches []openBatch
	edits   uint64 // the partition's, before they were read

	at, run int // of batches, and of that one's envelope
	record  log.Record
	held    bool // record is decoded and not yet passed
}

type openBatch struct {
	envelope envelope
	records  batch.Reader
}

func (b *openBatch) last() int64 { return b.envelope.runs[len(b.envelope.runs)-1].last }

var readAheads pool.Of[readAhead]

// readAhead opens batches from the one that has offset from, until they reach end or
// take so many bytes. An error is returned only if there are none before it.
func (p *part) readAhead(from, end int64, bytes int) (*readAhead, error) {
	a := readAheads.Get()
	a.batches, a.edits, a.at, a.run, a.held = a.batches[:0], p.edits.Load(), 0, 0, false
	err := store.Scan(p.topic.log.store, p.batchKey(from), p.batchKey(math.MaxInt64), func(key, value []byte) error {
		grown := slices.Grow(a.batches, 1)[:len(a.batches)+1] // with the buffers of its last use
		next := &grown[len(a.batches)]
		b, err := p.unwrap(key, value, &next.envelope)
		if err != nil {
			return err
		}
		if err := next.records.Reset(b); err != nil {
			return p.damaged(b.LastOffset(), err)
		}
		size, _ := next.records.Size()
		a.batches = grown
		bytes -= size
		if bytes <= 0 || b.LastOffset()+1 >= end || len(grown) == maxAheadBatches {
			return store.Stop
		}
		return nil
	})
	if err != nil && len(a.batches) == 0 {
		a.free()
		return nil, err
	}
	return a, nil
}

// prefetch has another core read and decompress, which is near half the work of a
// replay. The channel gets nil after an error, for the reader to meet by itself.
func (p *part) prefetch(from, end int64) chan *readAhead {
	bytes := min(topicPrefetchBytes/p.topic.Partitions(), maxPrefetchBytes)
	if from >= end || bytes < batchBytes {
		return nil
	}
	coming := make(chan *readAhead, 1)
	go func() {
		a, _ := p.readAhead(from, end, bytes)
		coming <- a
	}()
	return coming
}

func (a *readAhead) free() {
	total := 0
	for _, b := range a.batches[:cap(a.batches)] {
		_, held := b.records.Size()
		total += held
	}
	if total <= maxPooledBytes {
		readAheads.Put(a)
	}
}
