package topiclog

import (
	"context"
	"math"
	"slices"

	"github.com/streambed/streambed/internal/ground/batch"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// maxRewriteBytes is about how much one edit of a rewrite reads, uncompressed.
const maxRewriteBytes = 2 << 20

// repackBytes is the uncompressed size up to which small batches are merged. A reader of the
// one order has a batch of every partition open. If those did not fit in a log.Cursor together,
// it would have to decompress each of them many times.
func (t *Topic) repackBytes() int {
	const allPartitionsBytes, leastBytes = 16 << 20, 2 << 10
	return min(max(allPartitionsBytes/t.Partitions(), leastBytes), batchBytes)
}

// smallBytes is the uncompressed size under which a batch is worth merging with its neighbours.
func (t *Topic) smallBytes() int { return t.repackBytes() / 4 }

// A Rewrite says which records to remove from a range of one partition.
type Rewrite struct {
	Partition int
	// From and To bound the offsets; To itself is outside.
	From, To int64
	// Keep is asked once about each record in the range, in order. It must not
	// edit the partition. Nil keeps them all, which leaves only the merging.
	Keep func(*log.Record) bool
	// Expire, if set, is asked about each record that Keep kept, and removes it as a
	// tombstone that has expired. Readers who needed it then fail.
	Expire func(*log.Record) bool
	// Misplaced says that what Keep refuses was deleted by tombstones in other partitions.
	Misplaced bool
	Guard     Guard
}

// Rewrite removes the records that r does not keep, and merges small batches that
// are neighbours and have one encoding. It writes no other batch. Nothing about a record that stays
// changes, not even its Seq or arrival.
//
// It makes many small commits, in offset order. So after an error or a crash, no
// record is gone while an earlier one that should go is left.
func (t *Topic) Rewrite(ctx context.Context, r Rewrite) (Removed, error) {
	p, err := t.partition(r.Partition)
	if err != nil {
		return Removed{}, err
	}
	rw := rewriter{keep: r.Keep, expire: r.Expire}
	return p.edit(ctx, r.Guard, func(e *edit, bounds log.Bounds) (bool, error) {
		e.misplaced = r.Misplaced
		rw.begin(e, offsetRange{max(r.From, bounds.Start), min(r.To, bounds.End)})
		r.From = rw.within.to
		err := e.scan(rw.within.from, bounds.End, func(key, value []byte) error {
			b, err := p.unwrap(key, value, &rw.envelope)
			switch {
			case err != nil:
				return err
			case b.BaseOffset() >= rw.within.to:
				return store.Stop
			case rw.read >= maxRewriteBytes || e.keys+len(rw.group.sources) >= maxEditKeys:
				r.From = b.BaseOffset()
				return store.Stop
			}
			return rw.add(b, len(value))
		})
		rw.flush()
		return r.From >= rw.within.to, err
	})
}

// A rewriter is given neighbouring stored batches, and fills an edit with the
// batches that take their place.
type rewriter struct {
	keep   func(*log.Record) bool
	expire func(*log.Record) bool
	edit   *edit
	within offsetRange // the offsets that keep is asked about
	read   int         // bytes, since begin

	// The current batch.
	envelope envelope
	records  batch.Reader
	kept     []log.Record

	// The batches that will become one.
	group struct {
		sources  []source
		changed  bool // one of them has lost a record
		base     int64
		encoding encoding
		envelope envelope
		builder  batch.Builder
	}
}

type source struct {
	last int64
	size int
}

func (rw *rewriter) begin(e *edit, within offsetRange) {
	rw.edit = e
	rw.within = within
	rw.read = 0
}

// add takes the next batch, whose envelope is in rw.envelope.
func (rw *rewriter) add(b batch.Batch, storedSize int) error {
	topic := rw.edit.partition.topic
	size, changed := len(b), false
	if rw.keep != nil || size < topic.smallBytes() {
		var err error
		if size, err = rw.filter(b); err != nil {
			return err
		}
		changed = len(rw.kept) < b.Count()
	} else {
		rw.read += size
	}
	if !changed && size >= topic.smallBytes() {
		rw.flush()
		rw.edit.keep()
		return nil
	}

	g := &rw.group
	if b.LastOffset() >= rw.edit.stable { // an abort drops whole batches
		rw.flush()
		defer rw.flush()
	}
	encoding := topic.encodingOf(b.Compression(), b.FromClient())
	full := g.builder.Size()+size > topic.repackBytes() || b.LastOffset()-g.base > math.MaxInt32
	if g.builder.Len() > 0 && (full || len(rw.kept) > 0 && encoding != g.encoding) {
		rw.flush()
	}
	g.sources = append(g.sources, source{b.LastOffset(), storedSize})
	g.changed = g.changed || changed
	g.envelope.maxTime = rw.envelope.maxTime
	for i := range rw.kept {
		r := &rw.kept[i]
		if g.builder.Len() == 0 {
			g.base = r.Offset
			g.encoding = encoding
		}
		g.builder.Add(&r.Entry)
		g.envelope.extend(r)
	}
	return nil
}

// filter leaves in rw.kept the records of b that stay, and returns about how many
// bytes they take in a batch.
func (rw *rewriter) filter(b batch.Batch) (size int, _ error) {
	const framingBytes = 8
	rw.kept = rw.kept[:0]
	_ = rw.records.Reset(b) // Err reports it
	runs := rw.envelope.runReader()
	for r := rw.edit.partition.newRecord(); rw.records.Next(&r.Entry); {
		runs.complete(r)
		n := r.Size() + framingBytes + 2*len(r.Headers)
		rw.read += n
		if rw.keep != nil && rw.within.has(r.Offset) && rw.removes(r) {
			rw.edit.remove(r)
			continue
		}
		size += n
		rw.kept = append(rw.kept, *r)
		rw.kept[len(rw.kept)-1].Headers = slices.Clone(r.Headers) // the reader reuses their array
	}
	if err := rw.records.Err(); err != nil {
		return 0, rw.edit.partition.damaged(b.LastOffset(), err)
	}
	return size, nil
}

func (rw *rewriter) removes(r *log.Record) bool {
	if !rw.keep(r) {
		return true
	}
	if rw.expire == nil || !rw.expire(r) {
		return false
	}
	rw.edit.expire(r)
	return true
}

// flush replaces the group with one batch, or with none if no record is left.
func (rw *rewriter) flush() {
	g, e := &rw.group, rw.edit
	switch {
	case g.changed || len(g.sources) > 1:
		for _, s := range g.sources {
			e.drop(s.last, s.size)
		}
		if g.builder.Len() > 0 {
			e.packed = append(e.packed, packed{envelope: g.envelope, batch: g.encoding.finish(&g.builder, nil, e.partition.topic)})
		}
	case len(g.sources) == 1:
		e.keep()
	}
	g.sources = g.sources[:0]
	g.changed = false
	g.envelope = envelope{}
	g.builder.Reset()
}
