package consumer

import (
	"context"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/engine/topiclog"
)

// A partitionReader is the consumer's place in one partition, for the length of one lease.
// It is under core.mu.
type partitionReader struct {
	*topiclog.Reader
	sub   *subscription
	lease *group.Lease

	rewinds  int64            // how often it has been sought backwards
	first    int64            // the lowest offset that it has been at
	fallback group.Checkpoint // where it began or was sought to; see resumeAt
	regained bool             // the consumer had the partition before, under another lease

	end       int64 // the partition's, when the round began
	announced bool  // OnAssigned has been called, and OnRevoked has not
	readable  bool  // OnAssigned has returned
	lost      bool  // it is, or was, in core.mu.lost
	paused    bool

	inHand   bool             // it is in core.mu.inHand
	handFrom group.Checkpoint // where the records in hand begin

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
	r := &partitionReader{Reader: reader, sub: s, lease: lease, first: reader.Offset()}
	r.fallback = r.checkpoint()
	return r, nil
}

func (r *partitionReader) partition() int { return r.lease.Partition }

func (r *partitionReader) checkpoint() group.Checkpoint { return r.checkpointAt(r.Offset()) }

func (r *partitionReader) checkpointAt(next int64) group.Checkpoint {
	return group.Checkpoint{Rewinds: r.rewinds, Next: next, Baseline: r.Baseline()}
}

// open reports whether a poll may read from the reader.
func (r *partitionReader) open() bool { return r.readable && !r.paused && !r.lease.Revoked() }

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
	r.MoveTo(offset)
	if to == streambed.Earliest() {
		r.FromOldest()
	}
}
