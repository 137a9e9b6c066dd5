package group

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// A Lease is a member's right to read a partition and to commit its offset. A revoked
// lease stays revoked: a member that gets the partition back gets a new one.
type Lease struct {
	Topic     *topiclog.Topic
	Partition int
	// From is where the owner begins to read.
	From log.Start

	owner   *Member     // nil in a lease that no group granted, which cannot be committed
	revoked atomic.Bool // set under the commit lock

	mu struct {
		sync.Mutex
		committed Checkpoint        // accepted, and perhaps not yet visible
		handled   Checkpoint        // see SetHandled
		delivered topiclog.Baseline // zero until a delivery is stored
	}
}

// A Checkpoint is how far the owner of a lease has read. Only a later one replaces a
// committed one, so commits may arrive in any order.
type Checkpoint struct {
	// Rewinds counts the times that the owner has deliberately gone back.
	Rewinds int64
	// Next is the next offset to read.
	Next int64
	// Baseline is the reader's, which is stored with the offset.
	Baseline topiclog.Baseline
}

// After reports whether m is the later checkpoint.
func (m Checkpoint) After(other Checkpoint) bool {
	return cmp.Or(cmp.Compare(m.Rewinds, other.Rewinds), cmp.Compare(m.Next, other.Next)) > 0
}

// Revoked reports whether the lease has ended.
func (l *Lease) Revoked() bool { return l.revoked.Load() }

// Committed returns the latest checkpoint whose commit was accepted, or else the offset
// that the group had when the lease began.
func (l *Lease) Committed() Checkpoint {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.mu.committed
}

// Handled returns what SetHandled was last given.
func (l *Lease) Handled() Checkpoint {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.mu.handled
}

// SetHandled says how far the owner has finished. The rebalance that revokes the
// lease commits that, without waiting for the owner.
func (l *Lease) SetHandled(m Checkpoint) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.mu.handled = m
}

// advance accepts m, if it is later than what is committed, and appends the offset to store for it.
func (l *Lease) advance(offsets []Offset, m Checkpoint) []Offset {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !m.After(l.mu.committed) {
		return offsets
	}
	l.mu.committed = m
	return append(offsets, Offset{Topic: l.Topic, Partition: l.Partition, Next: m.Next, Baseline: m.Baseline})
}

// NotOwner returns the error for the use of another member's partition.
func NotOwner(topic string, partition int) error {
	return errs.New(errs.NotOwner,
		"%s/%d is not, or no longer, assigned to this consumer; leave its records to its owner and poll again",
		topic, partition)
}

// errRevoked returns the error for a commit under a revoked lease.
func (l *Lease) errRevoked() error {
	g := l.owner.membership.groups
	g.mu.Lock()
	defer g.mu.Unlock()
	if l.owner.left {
		return errs.New(errs.Closed, "the consumer of %s/%d, or its database, was closed during the commit; make a new one",
			l.Topic.Name(), l.Partition)
	}
	return NotOwner(l.Topic.Name(), l.Partition)
}

// Progress is a checkpoint to commit under a lease.
type Progress struct {
	Lease      *Lease
	Checkpoint Checkpoint
}

// A Commit is the op that stores a member's progress.
type Commit struct {
	// Partial lets the commit go on without the leases that were revoked, unless the
	// member has left. Lost is then set, once the commit has been accepted.
	Partial bool
	Lost    error

	member   *Member
	progress []Progress
	store.Op // stores the offsets; made by Apply
}

// CommitOp returns the op that stores progress. It keeps the slice.
func (m *Member) CommitOp(progress []Progress) *Commit {
	return &Commit{member: m, progress: progress}
}

// Check implements store.Op.
func (c *Commit) Check(*store.Writer) error {
	for _, p := range c.progress {
		if err := p.Lease.Topic.Err(); err != nil {
			return err
		}
		if c.Lost == nil && p.Lease.Revoked() {
			c.Lost = p.Lease.errRevoked()
		}
	}
	if c.Partial && !errors.Is(c.Lost, errs.Closed) {
		return nil
	}
	return c.Lost
}

// Apply implements store.Op.
func (c *Commit) Apply(w *store.Writer) {
	var offsets []Offset
	for _, p := range c.progress {
		if !p.Lease.Revoked() {
			offsets = p.Lease.advance(offsets, p.Checkpoint)
		}
	}
	if len(offsets) > 0 {
		c.member.noteProgress()
	}
	ms := c.member.membership
	c.Op = ms.groups.Commit(ms.name, offsets)
	c.Op.Apply(w)
}
