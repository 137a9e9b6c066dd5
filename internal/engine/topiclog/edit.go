package topiclog

import (
	"context"
	"encoding/binary"
	"math"

	"github.com/streambed/streambed/internal/ground/batch"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

const (
	// maxEditKeys is about how many batches and index entries one edit removes.
	// With the bounds on bytes, it keeps an edit's turn at the commit lock short.
	maxEditKeys = 4096
	// Neighbouring batches are deleted one by one up to these bounds, and as a range
	// beyond. A range lets Pebble drop whole files, but many small ones slow reads down.
	maxPointDeletes     = 64
	maxPointDeleteBytes = 512 << 10
)

// A Guard may refuse each commit of a trim or a rewrite, because what it was
// decided on no longer holds. It runs under the commit lock, and is given the
// topic's settings as of that commit. A nil Guard refuses nothing.
type Guard func(log.Config) error

// Removed counts what left a topic. Bytes is the fall in its stored size.
type Removed struct{ Records, Bytes int64 }

// An edit is one commit's change to the stored batches of one partition.
//
// Long work is a series of edits in offset order, each of which leaves the
// partition whole. An edit is prepared from visible batches, outside the commit
// lock. Only appends can come between that and its commit, for the partition's
// editing lock is held, and appends touch nothing that is already stored.
type edit struct {
	partition *partitionLog
	guard     Guard

	stable    int64 // the partition's stable end; no batch from there on may be merged with another
	aborts    bool  // the batches that go are an aborted transaction's
	trimmedTo int64 // the offset after the last record that is trimmed

	start       int64        // the partition's, afterwards
	dropping    []batchGroup // the batches that go
	afterDrop   bool         // the next batch to go would extend the last batchGroup
	entries     [][]byte     // the keys of the index entries that go
	packed      []packed     // the batches that come
	intact      int64        // the offset of the first value that goes
	expired     int64        // the offset after the last tombstone that expires, or zero
	lost        log.Seq      // of the last record that is trimmed or expires
	lostUnknown bool         // a batch goes that is too damaged to tell its Seqs
	misplaced   bool         // the records that go were deleted in other partitions

	bodies        map[int64]store.Body // those of the batches that were scanned, by last offset
	droppedBodies []store.Body
	droppedSpan   bodySpan  // covers droppedBodies
	ingestion     ingestion // of the batches that come

	marks     map[keyHash]int64 // the trim marks that come; nil unless it is a trim
	forgotten int64             // the largest version whose trim mark goes
	end       int64             // the partition's, before those marks were chosen

	keys    int   // how many batches and index entries go
	dropped int64 // the size of the batches that go
	removed Removed
	state   partitionState // the partition's, once accepted
}

// A batchGroup is stored batches that are neighbours.
type batchGroup struct {
	lasts []int64 // their last offsets
	bytes int
}

func (s batchGroup) offsetRange() offsetRange {
	return offsetRange{s.lasts[0], s.lasts[len(s.lasts)-1] + 1}
}

type packed struct {
	envelope envelope
	batch    batch.Batch
	body     store.Body
}

// edit commits one edit after another, until prepare reports that it has filled
// in the last. It returns what they removed, even with an error.
func (p *partitionLog) edit(ctx context.Context, guard Guard, prepare func(*edit, log.Bounds) (last bool, _ error)) (Removed, error) {
	var total Removed
	for {
		e := &edit{partition: p, guard: guard, intact: math.MaxInt64}
		last, err := e.run(ctx, prepare)
		if err != nil {
			return total, err
		}
		total.Records += e.removed.Records
		total.Bytes += e.removed.Bytes
		if last {
			return total, nil
		}
	}
}

func (e *edit) run(ctx context.Context, prepare func(*edit, log.Bounds) (bool, error)) (last bool, _ error) {
	p := e.partition
	if err := ctx.Err(); err != nil {
		return false, err
	}
	select {
	case p.editing <- struct{}{}:
		defer func() { <-p.editing }()
	case <-ctx.Done():
		return false, ctx.Err()
	}
	bounds, stable, err := p.topic.StableBounds(p.index)
	if err != nil {
		return false, err
	}
	e.stable = stable
	e.start = bounds.Start
	e.end = bounds.End
	if last, err = prepare(e, bounds); err != nil {
		return false, err
	}
	if e.keys == 0 && e.start == bounds.Start {
		return last, p.topic.Err() // a deleted topic reads as empty
	}
	return last, p.topic.log.store.Commit(ctx, e)
}

// drop removes a stored batch. Batches are dropped or kept in offset order.
func (e *edit) drop(last int64, size int) {
	if !e.afterDrop {
		e.dropping = append(e.dropping, batchGroup{})
	}
	s := &e.dropping[len(e.dropping)-1]
	s.lasts = append(s.lasts, last)
	s.bytes += size
	if body, ok := e.bodies[last]; ok {
		e.droppedBodies = append(e.droppedBodies, body)
		e.droppedSpan.add(bodySpan{body, body, int64(size)})
	}
	e.afterDrop = true
	e.keys++
	e.dropped += int64(size)
}

// keep notes that a stored batch stays as it is.
func (e *edit) keep() { e.afterDrop = false }

// remove accounts for a record that is left out of the batches that come.
func (e *edit) remove(r *log.Record) {
	e.removed.Records++
	if e.marks != nil {
		e.trimmedTo = r.Offset + 1
		e.lost = r.Seq
		e.lostUnknown = false
	}
	if r.Value != nil {
		e.intact = min(e.intact, r.Offset)
	}
	if t := e.partition.topic; r.Key != nil && t.indexed() {
		hash := hashKey(r.Key)
		e.entries = append(e.entries, t.indexKey(hash, r.Offset))
		e.keys++
		if e.marks != nil {
			e.marks[hash] = r.Offset + 1
		}
	}
}

// expire accounts for a tombstone's end, after which nothing is known of its key.
func (e *edit) expire(r *log.Record) {
	e.expired = r.Offset + 1
	e.lost = r.Seq
	if t := e.partition.topic; t.indexed() {
		e.entries = append(e.entries, t.trimMarkKey(hashKey(r.Key)))
		e.keys++
	}
}

// Check implements store.Op.
func (e *edit) Check(w *store.Writer) error {
	t := e.partition.topic
	if err := t.Err(); err != nil {
		return err
	}
	if e.aborts || e.start > e.partition.accepted.Start {
		w.Frees() // a full disk still takes an abort or a trim
	}
	if e.aborts {
		w.Unprompted()
	}
	w.Reserve(40 * (e.keys + len(e.droppedBodies) + len(e.marks)))
	for _, b := range e.packed {
		w.Reserve(len(b.batch) + 64 + 16*len(b.envelope.runs) + b.batch.Count())
	}
	e.ingestion.check(w)
	if e.guard == nil {
		return nil
	}
	return e.guard(t.accepted.Config)
}

// Apply implements store.Op.
func (e *edit) Apply(w *store.Writer) {
	p := e.partition
	p.accepted.intact = min(p.accepted.intact, e.intact)
	p.accepted.expired = max(p.accepted.expired, e.expired)
	if e.misplaced && e.removed.Records > 0 {
		p.accepted.misplaced = int64(w.Number)
	}
	if p.accepted.forgotten == 0 && e.forgotten > 0 {
		p.accepted.remembered = e.end
		p.remembered.Store(e.end)
	}
	p.accepted.forgotten = max(p.accepted.forgotten, e.forgotten)
	p.forgotten.Store(p.accepted.forgotten)
	if e.lostUnknown {
		e.lost = beforeCommit(w.Number)
	}
	p.accepted.lost = laterSeq(p.accepted.lost, e.lost)
	p.noteLost(p.accepted.lost)
	p.start.Store(e.start)
	p.accepted.vacant = e.vacant(&p.accepted)
	p.trimmed.Store(e.start - p.accepted.vacant)
	p.expiring.Store(p.accepted.expired)
	p.edits.Add(1)

	for _, s := range e.dropping {
		if len(s.lasts) > maxPointDeletes || s.bytes > maxPointDeleteBytes {
			w.DeleteRange(p.batchKey(s.offsetRange().from), p.batchKey(s.offsetRange().to))
			continue
		}
		for _, last := range s.lasts {
			w.Delete(p.batchKey(last))
		}
	}
	w.DeleteBodies(e.droppedBodies)
	e.ingestion.apply(w)
	for _, key := range e.entries {
		w.Delete(key)
	}
	for hash, version := range e.marks {
		w.Set(p.topic.trimMarkKey(hash), binary.BigEndian.AppendUint64(nil, uint64(version)))
	}
	e.removed.Bytes = e.dropped
	for _, b := range e.packed {
		e.removed.Bytes -= p.put(w, b.envelope, b.batch, b.body)
	}
	p.accepted.Start = e.start
	p.accepted.Bytes -= e.removed.Bytes
	e.state = p.save(w)
}

// vacant returns what becomes of partitionState.vacant.
func (e *edit) vacant(before *partitionState) int64 {
	from := max(before.Start-before.vacant, e.trimmedTo)
	if before.aborted <= from {
		return 0
	}
	return e.start - from
}

// Publish implements store.Op.
func (e *edit) Publish() {
	p := e.partition
	p.visible = e.state
	p.expired.Store(e.state.expired)
	p.topic.misplaced.Store(max(p.topic.misplaced.Load(), uint64(e.state.misplaced)))
	p.edits.Add(1) // a reader may have read ahead between Apply and the write itself
	for _, s := range e.dropping {
		p.topic.garbage.add(p, s.offsetRange(), int64(s.bytes))
	}
	p.topic.garbage.addBodies(e.droppedSpan)
	p.topic.log.notify(p.topic.name)
}
