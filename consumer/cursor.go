package consumer

import (
	"context"

	"github.com/streambed/streambed/internal/group"
	"github.com/streambed/streambed/log"
)

// A cursor is the consumer's place in one partition, for the length of one lease.
type cursor struct {
	*log.Reader
	sub   *subscription
	lease *group.Lease

	era      int64      // counts the seeks backwards
	first    int64      // the lowest offset that it has been at
	fallback group.Mark // where it began or was sought to; see resumeAt
	regained bool       // the consumer has had the partition before

	end       int64 // the partition's, when the round began
	announced bool  // OnAssigned has been called, and OnRevoked has not
	readable  bool  // OnAssigned has returned
	paused    bool
	inHand    bool // it is in core.mu.inHand
	failed    bool // what it returned was not handled, so the next poll goes back
	// owed is, while failed, the offset that the first failed transaction would have
	// committed, or zero if none named this partition.
	owed int64
}

func newCursor(ctx context.Context, s *subscription, lease *group.Lease) (*cursor, error) {
	offset, err := lease.From.Resolve(ctx, lease.Topic, lease.Partition)
	if err != nil {
		return nil, err
	}
	reader, err := lease.Topic.NewReader(lease.Partition, offset)
	if err != nil {
		return nil, err
	}
	if lease.From == group.Earliest {
		reader.FromOldest()
	}
	cur := &cursor{Reader: reader, sub: s, lease: lease, first: reader.Offset()}
	cur.fallback = cur.mark()
	return cur, nil
}

func (cur *cursor) partition() int { return cur.lease.Partition }

func (cur *cursor) mark() group.Mark { return group.Mark{Era: cur.era, Next: cur.Offset()} }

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

// seek moves the cursor to offset, which to has been resolved to.
func (cur *cursor) seek(to group.Start, offset int64) {
	fallback := offset
	if resume := cur.resumeAt(); resume < cur.Offset() {
		fallback = min(resume, offset) // a seek forwards does not excuse the records in hand
	}
	if offset < cur.Offset() {
		cur.era++
	}
	if offset < cur.lease.Handled().Next {
		cur.lease.SetHandled(group.Mark{Era: cur.era, Next: offset})
	}
	cur.fallback = group.Mark{Era: cur.era, Next: fallback}
	cur.first, cur.failed, cur.owed = min(cur.first, offset), false, 0
	if cur.MoveTo(offset); to == group.Earliest {
		cur.FromOldest()
	}
}
