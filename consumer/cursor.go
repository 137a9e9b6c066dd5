package consumer

import (
	"context"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/engine/topiclog"
)

// A cursor is the consumer's place in one partition, for the length of one lease.
type cursor struct {
	*topiclog.Reader
	sub   *subscription
	lease *group.Lease

	era      int64            // counts the seeks backwards
	first    int64            // the lowest offset that it has been at
	fallback group.Checkpoint // where it began or was sought to; see resumeAt
	regained bool             // the consumer has had the partition before

	end       int64 // the partition's, when the round began
	announced bool  // OnAssigned has been called, and OnRevoked has not
	readable  bool  // OnAssigned has returned
	lost      bool  // it is, or was, in core.mu.lost
	paused    bool
	inHand    bool             // it is in core.mu.inHand
	handFrom  group.Checkpoint // where the records in hand begin
	failed    bool             // what it returned was not handled, so the next poll goes back
	// owed is the offset that the first failed transaction would have committed, or
	// zero if there was none in this partition.
	owed int64
	// guessed says that it never reached CommitIn, so the first unhandled record is owed.
	guessed bool
	refused int64      // the offset of the latest commit that would have passed that record
	retry   *engine.Tx // an open transaction that names that record
}

func (c *core) newCursor(ctx context.Context, s *subscription, lease *group.Lease) (*cursor, error) {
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
	cur := &cursor{Reader: reader, sub: s, lease: lease, first: reader.Offset()}
	cur.fallback = cur.mark()
	return cur, nil
}

func (cur *cursor) partition() int { return cur.lease.Partition }

func (cur *cursor) mark() group.Checkpoint { return cur.markAt(cur.Offset()) }

func (cur *cursor) markAt(next int64) group.Checkpoint {
	return group.Checkpoint{Rewinds: cur.era, Next: next, Baseline: cur.Baseline()}
}

// open reports whether a poll may read from the cursor.
func (cur *cursor) open() bool { return cur.readable && !cur.paused && !cur.lease.Revoked() }

// resumeAt returns the offset from which what was polled is not committed.
func (cur *cursor) resumeAt() int64 {
	if committed := cur.lease.Committed(); committed.After(cur.fallback) {
		return committed.Next
	}
	return cur.fallback.Next
}

// owes reports whether the record of a failed transaction is still uncommitted.
func (cur *cursor) owes() bool { return cur.owed > cur.resumeAt() }

// oweFirstUnhandled has the cursor owe the first record, if there is one, that it has
// returned and that is neither committed nor handled.
func (cur *cursor) oweFirstUnhandled() {
	if handled := cur.lease.Handled(); handled.After(cur.fallback) {
		cur.fallback = handled
	}
	first := cur.resumeAt()
	if first >= cur.Offset() {
		return
	}
	// Compaction may have left a gap there. If that cannot be read, assume that it has not.
	if r, err := cur.lease.Topic.NewReader(cur.partition(), first); err == nil {
		_, _ = r.Peek(cur.Offset())
		first = r.Offset()
		r.MoveTo(first) // returns its buffer
	}
	if first < cur.Offset() {
		cur.owed = first + 1
		cur.guessed = true
	}
}

// seek moves the cursor to offset, which to has been resolved to.
func (cur *cursor) seek(to streambed.Start, offset int64) {
	fallback := offset
	if resume := cur.resumeAt(); resume < cur.Offset() {
		fallback = min(resume, offset) // a seek forwards does not excuse the records in hand
	}
	if offset < cur.Offset() {
		cur.era++
	}
	if offset < cur.lease.Handled().Next {
		cur.lease.SetHandled(cur.markAt(offset))
	}
	cur.fallback = cur.markAt(fallback)
	cur.handFrom = cur.markAt(min(cur.handFrom.Next, offset))
	cur.first = min(cur.first, offset)
	cur.failed = false
	cur.owed = 0
	cur.MoveTo(offset)
	if to == streambed.Earliest() {
		cur.FromOldest()
	}
}
