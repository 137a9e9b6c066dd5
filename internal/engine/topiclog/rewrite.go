package topiclog

import (
	"context"
	"math"
	"slices"

	"github.com/streambed/streambed/internal/ground/batch"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

const (
	// smallBytes is the uncompressed size under which a batch is worth merging
	// with its neighbours.
	smallBytes = batchBytes / 4
	// maxRewriteBytes is about how much one edit of a rewrite reads, uncompressed.
	maxRewriteBytes = 2 << 20
)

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
	// Strays says that what Keep refuses was deleted by tombstones in other partitions.
	Strays bool
	Guard  Guard
}

// Rewrite removes the records that r does not keep, and merges small batches that
// are neighbours. It writes no other batch. Nothing about a record that stays
// changes, not even its Seq or arrival.
//
// It makes many small commits, in offset order. So after an error or a crash, no
// record is gone while an earlier one that should go is left.
func (t *Topic) Rewrite(ctx context.Context, r Rewrite) (Removed, error) {
	p, err := t.part(r.Partition)
	if err != nil {
		return Removed{}, err
	}
	k := packer{keep: r.Keep, expire: r.Expire}
	return p.edit(ctx, r.Guard, func(e *edit, bounds log.Bounds) (bool, error) {
		e.strays = r.Strays
		k.begin(e, span{max(r.From, bounds.Start), min(r.To, bounds.End)})
		r.From = k.within.to
		err := p.scan(k.within.from, bounds.End, func(key, value []byte) error {
			b, err := p.unwrap(key, value, &k.envelope)
			switch {
			case err != nil:
				return err
			case b.BaseOffset() >= k.within.to:
				return store.Stop
			case k.read >= maxRewriteBytes || e.keys+len(k.group.sources) >= maxEditKeys:
				r.From = b.BaseOffset()
				return store.Stop
			}
			return k.add(b, len(value))
		})
		k.flush()
		return r.From >= k.within.to, err
	})
}

// A packer is given neighbouring stored batches, and fills an edit with the
// batches that take their place.
type packer struct {
	keep   func(*log.Record) bool
	expire func(*log.Record) bool
	edit   *edit
	within span // the offsets that keep is asked about
	read   int  // bytes, since begin

	// The batch in hand.
	envelope envelope
	records  batch.Reader
	kept     []log.Record

	// The batches that will become one.
	group struct {
		sources  []source
		changed  bool // one of them has lost a record
		base     int64
		envelope envelope
		builder  batch.Builder
	}
}

type source struct {
	last int64
	size int
}

func (k *packer) begin(e *edit, within span) {
	k.edit = e
	k.within = within
	k.read = 0
}

// add takes the next batch, whose envelope is in k.envelope.
func (k *packer) add(b batch.Batch, storedSize int) error {
	size, changed := len(b), false
	if k.keep != nil || size < smallBytes {
		var err error
		if size, err = k.sift(b); err != nil {
			return err
		}
		changed = len(k.kept) < b.Count()
	} else {
		k.read += size
	}
	if !changed && size >= smallBytes {
		k.flush()
		k.edit.spare()
		return nil
	}

	g := &k.group
	if g.builder.Len() > 0 && (g.builder.Size()+size > batchBytes || b.LastOffset()-g.base > math.MaxInt32) {
		k.flush()
	}
	g.sources = append(g.sources, source{b.LastOffset(), storedSize})
	g.changed = g.changed || changed
	g.envelope.maxTime = k.envelope.maxTime
	for i := range k.kept {
		r := &k.kept[i]
		if g.builder.Len() == 0 {
			g.base = r.Offset
		}
		g.builder.Add(&r.Entry)
		g.envelope.extend(r)
	}
	return nil
}

// sift leaves in k.kept the records of b that stay, and returns about how many
// bytes they take in a batch.
func (k *packer) sift(b batch.Batch) (size int, _ error) {
	const framingBytes = 8
	k.kept = k.kept[:0]
	_ = k.records.Reset(b) // Err reports it
	runs := k.envelope.runReader()
	for r := k.edit.part.newRecord(); k.records.Next(&r.Entry); {
		runs.complete(r)
		n := r.Size() + framingBytes + 2*len(r.Headers)
		k.read += n
		if k.keep != nil && k.within.has(r.Offset) && k.removes(r) {
			k.edit.forget(r)
			continue
		}
		size += n
		k.kept = append(k.kept, *r)
		k.kept[len(k.kept)-1].Headers = slices.Clone(r.Headers) // the reader reuses their array
	}
	if err := k.records.Err(); err != nil {
		return 0, k.edit.part.damaged(b.LastOffset(), err)
	}
	return size, nil
}

func (k *packer) removes(r *log.Record) bool {
	if !k.keep(r) {
		return true
	}
	if k.expire == nil || !k.expire(r) {
		return false
	}
	k.edit.expire(r)
	return true
}

// flush replaces the group with one batch, or with none if no record is left.
func (k *packer) flush() {
	g, e := &k.group, k.edit
	switch {
	case g.changed || len(g.sources) > 1:
		for _, s := range g.sources {
			e.drop(s.last, s.size)
		}
		if g.builder.Len() > 0 {
			compression := compressions[e.part.topic.Config().Compression]
			e.packed = append(e.packed, packed{g.envelope, g.builder.Finish(nil, compression)})
		}
	case len(g.sources) == 1:
		e.spare()
	}
	g.sources = g.sources[:0]
	g.changed = false
	g.envelope = envelope{}
	g.builder.Reset()
}
