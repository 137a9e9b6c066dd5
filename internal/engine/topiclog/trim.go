package topiclog

import (
	"context"
	"math"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// maxTrimBytes is about how much one edit of a trim removes. It is large because
// the commit is not: a range of batches goes with one deletion.
const maxTrimBytes = 64 << 20

// Trim removes a partition's records before an offset, which becomes its Start
// unless that is already later. A long trim moves Start in several commits. Retention
// gives a guard, and leaves no trim mark for a key that has no record left.
func (t *Topic) Trim(ctx context.Context, partition int, before int64, guard Guard) (Removed, error) {
	p, err := t.partition(partition)
	if err != nil {
		return Removed{}, err
	}
	rw := rewriter{keep: func(*log.Record) bool { return false }}
	return p.edit(ctx, guard, func(e *edit, bounds log.Bounds) (bool, error) {
		if before > bounds.End {
			return false, errs.New(errs.Invalid, "%s: cannot trim before offset %d; use at most the end, %d", p, before, bounds.End)
		}
		if before <= bounds.Start {
			return true, nil
		}
		rw.begin(e, offsetRange{bounds.Start, before})
		e.intact = bounds.Start // whole batches go unread
		e.start = before
		e.marks = map[keyHash]int64{}
		err := e.scan(bounds.Start, bounds.End, rw.trim)
		rw.flush()
		if err == nil && guard != nil {
			err = e.dropSpentMarks()
		}
		return e.start == before, err
	})
}

// trim takes the next stored batch of a trim. If that fills the edit, it brings
// the edit's start back to the batch's end.
func (rw *rewriter) trim(key, value []byte) error {
	e := rw.edit
	end := lastOffset(key) + 1
	b, err := e.partition.unwrap(key, value, &rw.envelope)
	switch {
	case end <= e.start && !e.partition.topic.indexed():
		// Nothing in it is needed, so a trim gets past a damaged batch.
		e.drop(end-1, len(value))
		e.trimmedTo = end
		if err == nil {
			e.removed.Records += int64(b.Count())
			e.lost = rw.envelope.lastRun().seq
		}
		e.lostUnknown = err != nil
	case err != nil:
		return err
	case b.BaseOffset() >= e.start:
		return store.Stop
	default:
		if err := rw.add(b, len(value)); err != nil {
			return err
		}
		rw.flush()
	}
	if end >= e.start || e.keys >= maxEditKeys || max(e.dropped, int64(rw.read)) >= maxTrimBytes {
		e.start = min(e.start, end)
		return store.Stop
	}
	return nil
}

// A Run is records of one commit that are stored together.
type Run struct {
	// End is the offset after the last of them.
	End int64
	// Commit is the number of their commit, and Arrival is as in log.Record.
	Commit  uint64
	Arrival int64
	// Bytes is their stored size. It is an estimate if their batch has other runs.
	Bytes int64
}

// Runs calls visit with a partition's runs that end after offset from, in order,
// until it returns false. It decompresses nothing. The store's files are held
// while it runs, so visit must be quick and stop soon.
func (t *Topic) Runs(partition int, from int64, visit func(Run) bool) error {
	bounds, err := t.Bounds(partition)
	if err != nil {
		return err
	}
	p := t.visible.Load().partitions[partition]
	var e envelope
	// The last visible batch may be merged with later ones meanwhile.
	err = p.scan(max(from, bounds.Start), math.MaxInt64, func(key, value []byte) error {
		b, err := p.unwrap(key, value, &e)
		if err != nil {
			return err
		}
		base := b.BaseOffset()
		counted := int64(0)
		for _, r := range e.runs {
			through := int64(len(value)) * (r.last + 1 - base) / (b.LastOffset() + 1 - base)
			if r.last >= bounds.End || r.last >= from && !visit(Run{r.last + 1, r.seq.Commit, r.arrival, through - counted}) {
				return store.Stop
			}
			counted = through
		}
		return nil
	})
	if err != nil {
		return err
	}
	return t.Err()
}
