package topiclog

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/streambed/streambed/internal/ground/batch"
	"github.com/streambed/streambed/internal/ground/store"
)

// An ingestion writes the records of an op's batches ahead of its commit, as the store's bodies.
// A batch's envelope and header stay with its key, since only the commit can fill them in.
type ingestion struct {
	once    sync.Once
	ingest  *store.Ingest // nil unless bodies were written
	batches []bulkBatch
}

// A bulkBatch is a batch that may be ingested, and where to note its body.
type bulkBatch struct {
	partition int
	batch     batch.Batch
	body      *store.Body
}

// write must run inside in.once.
func (in *ingestion) write(ctx context.Context, t *Topic, batches []bulkBatch) {
	_, minBodyBytes := t.log.store.IngestLimits()
	batches = slices.DeleteFunc(batches, func(b bulkBatch) bool { return len(b.batch)-batch.HeaderSize < minBodyBytes })
	// A partition's batches are read together and trimmed together.
	slices.SortStableFunc(batches, func(a, b bulkBatch) int { return cmp.Compare(a.partition, b.partition) })
	bodies := make([][]byte, len(batches))
	for i := range batches {
		bodies[i] = batches[i].batch[batch.HeaderSize:]
	}
	in.ingest = t.log.store.Ingest(ctx, t.id, bodies)
	if in.ingest == nil {
		return
	}
	in.batches = batches
	for i, b := range batches {
		*b.body = in.ingest.Body(i)
	}
}

func (in *ingestion) check(w *store.Writer) {
	if in.ingest != nil {
		in.ingest.Check(w)
	}
}

func (in *ingestion) apply(w *store.Writer) {
	if in.ingest != nil {
		in.ingest.Apply(w)
		in.ingest = nil
		in.batches = nil
	}
}

// discard waits for a write that has begun, and lets none begin. The op can still be committed.
func (in *ingestion) discard() {
	in.once.Do(func() {})
	if in.ingest == nil {
		return
	}
	in.ingest.Discard()
	for _, b := range in.batches {
		*b.body = store.Body{}
	}
	in.ingest = nil
	in.batches = nil
}

// Ingest implements store.BulkOp. After the last Add, any goroutine may call it to get the work
// done sooner. The Append must then be given to Store.Commit, or be discarded.
func (a *Append) Ingest(ctx context.Context) {
	if minBytes, _ := a.topic.log.store.IngestLimits(); a.size < minBytes {
		return
	}
	a.ingestion.once.Do(func() {
		a.Seal()
		batches := make([]bulkBatch, len(a.batches))
		for i, pending := range a.batches {
			batches[i] = bulkBatch{pending.partition.index, *pending.sealed, &pending.body}
		}
		a.ingestion.write(ctx, a.topic, batches)
	})
}

// Discard implements store.BulkOp.
func (a *Append) Discard() { a.ingestion.discard() }

// Ingest implements store.BulkOp.
func (c *Copy) Ingest(ctx context.Context) { c.append.Ingest(ctx) }

// Discard implements store.BulkOp.
func (c *Copy) Discard() { c.append.Discard() }

// Ingest implements store.BulkOp.
func (e *edit) Ingest(ctx context.Context) {
	e.ingestion.once.Do(func() {
		batches := make([]bulkBatch, len(e.packed))
		for i := range e.packed {
			batches[i] = bulkBatch{e.partition.index, e.packed[i].batch, &e.packed[i].body}
		}
		e.ingestion.write(ctx, e.partition.topic, batches)
	})
}

// Discard implements store.BulkOp.
func (e *edit) Discard() { e.ingestion.discard() }

// scan is partitionLog.scan for the batches that the edit may drop. It notes their bodies.
func (e *edit) scan(from, end int64, visit func(key, value []byte) error) error {
	if from >= end {
		return nil
	}
	p := e.partition
	return store.ScanWithBodies(p.topic.log.store, p.batchKey(from), p.batchKey(end), func(key, value []byte, body store.Body) error {
		if !body.IsZero() {
			if e.bodies == nil {
				e.bodies = map[int64]store.Body{}
			}
			e.bodies[lastOffset(key)] = body
		}
		return visit(key, value)
	})
}
