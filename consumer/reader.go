package consumer

import (
	"context"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/log"
)

// A partitionReader is the consumer's place in one partition, for the length of one lease.
// It is the log.Reader that the cursor merges, and is under core.mu.
type partitionReader struct {
	topiclog.RangeReader // its End is that of the cut
	core                 *core
	sub                  *subscription
	lease                *group.Lease

	rewinds  int64            // how often it has been sought backwards
	first    int64            // the lowest offset that it has been at
	fallback group.Checkpoint // where it began or was sought to; see resumeAt
	regained bool             // the consumer had the partition before, under another lease

	// peeked is the Seq of the latest record that Peek returned, or zero after moving back. The
	// cursor need not read the partition again until it has come that far.
	peeked   log.Seq
	returned int64 // the offset after the latest record that a poll returned

	announced bool // OnAssigned has been called, and OnRevoked has not
	readable  bool // OnAssigned has returned
	lost      bool // it is, or was, in core.mu.lost
	paused    bool

	inHand   bool             // it is in core.mu.inHand
	handFrom group.Checkpoint // where the records in hand begin
	// lastRead is core.mu.reads as of the latest poll that took records from it, which began at
	// the offset lastReadFrom.
	lastRead     uint64
	lastReadFrom int64

	failed bool // what it returned was not handled, so the next poll goes back
	redo   redo
}

func (c *core) newReader(ctx context.Context, s *subscription, lease *group.Lease) (*partitionReader, error) {
	offset, err := group.Resolve(ctx, lease.From, lease.Topic, lease.Partition)
	if err != nil {
		return nil, err
	}
	reader, err := lease.Topic.NewReader(lease.Partition, offset)
	if err != nil {
		return nil, err
	}
	if lease.From == streambed.Earliest() {
		reader.FromOldest()
	}
	reader.SetBaseline(c.db.Groups().Baseline(c.opts.Group, lease.Topic, lease.Partition, lease.From))
	r := &partitionReader{
		RangeReader: topiclog.RangeReader{Reader: *reader},
		core:        c,
		sub:         s,
		lease:       lease,
		first:       reader.Offset(),
	}
	r.fallback = r.checkpoint()
	return r, nil
}

func (r *partitionReader) partition() int { return r.lease.Partition }

func (r *partitionReader) checkpoint() group.Checkpoint { return r.checkpointAt(r.Offset()) }

func (r *partitionReader) checkpointAt(next int64) group.Checkpoint {
	return group.Checkpoint{Rewinds: r.rewinds, Next: next, Baseline: r.Baseline()}
}

// mayRead reports whether a poll may read the partition.
func (r *partitionReader) mayRead() bool { return r.readable && !r.paused && !r.lease.Revoked() }

// Peek implements log.Reader. A reader that is paused or revoked has no record, and so drops
// out of the cursor. At the cut it marks its place as handled, so that offsets whose records
// compaction has removed are committed too.
func (r *partitionReader) Peek() (*log.Record, error) {
	if !r.mayRead() {
		r.Shrink(0)
		return nil, nil
	}
	record, err := r.Reader.Peek(r.End)
	if record != nil {
		r.peeked = record.Seq
	} else if err == nil && !r.inHand {
		r.core.markHandled(r) // it may have crossed a gap, where there is nothing to handle
	}
	return record, err
}

// Warm adds what Peek and a poll look at.
func (r *partitionReader) Warm() byte {
	if !r.mayRead() {
		return 0
	}
	return r.Reader.Warm() + byte(r.lastRead) + byte(r.returned)
}

// moveTo is MoveTo that keeps the consumer's cursor right.
func (r *partitionReader) moveTo(offset int64) {
	if offset < r.Offset() {
		r.peeked = log.Seq{}
		r.core.resetCursor()
	}
	r.MoveTo(offset)
}

// resumeAt returns where to read again from after a failure: the first offset that was
// polled and is not committed.
func (r *partitionReader) resumeAt() int64 {
	if committed := r.lease.Committed(); committed.After(r.fallback) {
		return committed.Next
	}
	return r.fallback.Next
}

// seek moves the reader to offset, which is what the Start to stands for.
func (r *partitionReader) seek(to streambed.Start, offset int64) {
	fallback := offset
	if resume := r.resumeAt(); resume < r.Offset() {
		fallback = min(resume, offset) // if the records in hand fail, they still come again
	}
	if offset < r.Offset() {
		r.rewinds++
	}
	if offset < r.lease.Handled().Next {
		r.lease.SetHandled(r.checkpointAt(offset))
	}
	r.fallback = r.checkpointAt(fallback)
	r.handFrom = r.checkpointAt(min(r.handFrom.Next, offset))
	r.first = min(r.first, offset)
	r.failed = false
	r.redo.next = 0
	r.moveTo(offset)
	if to == streambed.Earliest() {
		r.FromOldest()
	}
}
