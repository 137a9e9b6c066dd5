package topiclog

import (
	"context"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// maxAbortsAtOnce is how many partitions an abort edits at once, so that they wait for the disk together.
const maxAbortsAtOnce = 16

// AbortTransaction removes a transaction's records, in commits of bounded size that a full disk
// takes. A last commit lets the readers go on in all of its partitions, and has the ops in last.
// That one is made even if the transaction is not open.
//
// From the first commit on, the transaction takes no records and cannot be committed. After an
// error or a restart, call it again.
func (l *Log) AbortTransaction(ctx context.Context, id uint64, last ...store.Op) error {
	tx, shares, err := l.beginAbort(ctx, id)
	if err != nil {
		return err
	}
	if tx != nil {
		select {
		case tx.removing <- struct{}{}:
			defer func() { <-tx.removing }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	var removals errgroup.Group
	removals.SetLimit(maxAbortsAtOnce)
	for _, s := range shares {
		removals.Go(func() error {
			if err := s.removeRecords(ctx); s.partition.topic.Err() == nil {
				return err
			}
			return nil
		})
	}
	if err := removals.Wait(); err != nil {
		return err
	}
	return l.store.Commit(ctx, append([]store.Op{l.endAbort(tx)}, last...)...)
}

// announceAbort is the Check of an abort's commits. A transaction that times out in a backup, which
// was merely opened, is not that backup's first write.
func announceAbort(w *store.Writer) error {
	w.Frees()
	w.Unprompted()
	return nil
}

// beginAbort returns the transaction, or nil if it is not open. Its shares no longer change, and
// all of its records are visible.
func (l *Log) beginAbort(ctx context.Context, id uint64) (tx *transaction, shares []*share, _ error) {
	var changed stateChanges
	err := l.store.Commit(ctx, store.Funcs{
		OnCheck: announceAbort,
		OnApply: func(w *store.Writer) {
			tx = l.transactions[id]
			if tx == nil {
				return
			}
			shares = tx.liveShares()
			if tx.aborting {
				return
			}
			tx.aborting = true
			for _, s := range shares {
				changed = append(changed, s.markAborting(w))
			}
		},
		OnPublish: func() { changed.publish() },
	})
	return tx, shares, err
}

func (s *share) markAborting(w *store.Writer) stateChange {
	p := s.partition
	at := slices.Index(p.accepted.holds, s.Hold)
	s.aborting = true
	w.Set(s.key(), s.encode())
	p.accepted.holds = slices.Clone(p.accepted.holds)
	p.accepted.holds[at] = s.Hold
	return stateChange{p, p.accepted}
}

// removeRecords drops the batches in the share's ranges. It need not read them, since nothing merges
// an open batch with another. No reader has had their records, so none is told of a removal.
func (s *share) removeRecords(ctx context.Context) error {
	p := s.partition
	if !slices.Contains(p.published().holds, s.Hold) {
		return nil // another call has finished the abort
	}
	n, from := int64(0), int64(0) // the next range, and the next offset
	_, err := p.edit(ctx, nil, func(e *edit, _ log.Bounds) (last bool, _ error) {
		e.aborts = true
		for ; n <= s.earlier; n++ {
			offsets, err := s.rangeAt(p.topic.log.store, n)
			if err != nil {
				return false, err
			}
			full := false
			err = e.scan(max(from, offsets.from), offsets.to, func(key, value []byte) error {
				full = e.keys >= maxEditKeys || e.dropped >= maxTrimBytes
				if full {
					return store.Stop
				}
				e.drop(lastOffset(key), len(value))
				from = lastOffset(key) + 1
				return nil
			})
			if err != nil || full {
				return false, err
			}
			e.keep() // what others wrote before the next range
		}
		return true, nil
	})
	return err
}

// endAbort returns the op that ends a transaction whose records are gone, unless it has ended.
func (l *Log) endAbort(tx *transaction) store.Op {
	var changed stateChanges
	return store.Funcs{
		OnCheck: announceAbort,
		OnApply: func(w *store.Writer) {
			if tx == nil || l.transactions[tx.id] != tx {
				return
			}
			for _, s := range tx.liveShares() {
				s.partition.noteAborted(s.latest.to)
			}
			changed = l.endTransaction(w, tx)
		},
		OnPublish: func() { changed.publish() },
	}
}

// noteAborted takes what it can of an aborted transaction's Seqs and times out of the accepted state.
// They are only upper bounds, so they may stay if the last batch cannot be read.
func (p *partitionLog) noteAborted(end int64) {
	p.accepted.aborted = max(p.accepted.aborted, end)
	if p.accepted.Bytes == 0 {
		p.accepted.newest = log.Seq{}
		p.accepted.maxTime = math.MinInt64
	} else if e, ok := p.lastEnvelope(); ok {
		p.accepted.newest = e.lastRun().seq
		p.accepted.maxTime = e.maxTime
	}
}

// Trimmed returns how many offsets a reader that has come to one has lost to trimming. Those of
// aborted records just before the partition's start do not count.
func (t *Topic) Trimmed(partition int, offset int64) int64 {
	p, err := t.partition(partition)
	if err != nil {
		return 0
	}
	visible := p.published()
	return max(visible.Start-visible.vacant-offset, 0)
}
