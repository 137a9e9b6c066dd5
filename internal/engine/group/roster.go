package group

import (
	"context"
	"log/slog"
	"slices"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// A roster is a group's members and what they own.
//
// A rebalance is a commit, which puts it in one order with the members' commits.
// Its Apply revokes leases, so a former owner's commit either came before it or is
// refused. Its Publish grants them, so a new owner sees every commit that came
// before. No member is asked or waited for, and only those that gain or lose a
// partition are looked at.
type roster struct {
	groups *Groups
	name   string
	clock  clock.Clock
	logger *slog.Logger
	turn   chan struct{} // a lock, held across a rebalance or a subscription

	// Under Groups.mu.
	members  []*Member // oldest first
	joins    int
	changed  []*Member // those that the next rebalance must look at
	topics   map[*topiclog.Topic]*sharedTopic
	pools    map[*pool]*sharedTopic
	assignor assignor
	watchdog watchdog
}

// A sharedTopic is a topic that some member subscribes to.
type sharedTopic struct {
	*topiclog.Topic
	pool    *pool
	members int
	claims  map[int]*Member // the partitions that were chosen by hand
	leases  []*Lease        // by partition; nil or not revoked
	granted int             // how many partitions the latest visible rebalance knew of
}

func newRoster(g *Groups, name string, c clock.Clock, logger *slog.Logger) *roster {
	return &roster{
		groups: g, name: name, clock: c, logger: logger, turn: make(chan struct{}, 1),
		topics: map[*topiclog.Topic]*sharedTopic{}, pools: map[*pool]*sharedTopic{},
	}
}

func (r *roster) takeTurn(ctx context.Context) error {
	select {
	case r.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *roster) endTurn() { <-r.turn }

// addTopic counts one more member of t.
func (r *roster) addTopic(t *topiclog.Topic) *sharedTopic {
	shared := r.topics[t]
	if shared == nil {
		shared = &sharedTopic{Topic: t, pool: newPool(int(t.ID())), claims: map[int]*Member{}}
		r.topics[t] = shared
		r.pools[shared.pool] = shared
	}
	shared.members++
	return shared
}

func (r *roster) dropTopic(t *sharedTopic) {
	t.members--
	if t.members == 0 {
		delete(r.topics, t.Topic)
		delete(r.pools, t.pool)
	}
}

// noteChange has the next rebalance look at m.
func (r *roster) noteChange(m *Member) {
	m.settled = false
	if !m.queued {
		m.queued = true
		r.changed = append(r.changed, m)
	}
}

func (r *roster) rebalance(ctx context.Context) error {
	if err := r.takeTurn(ctx); err != nil {
		return err
	}
	defer r.endTurn()
	return r.groups.store.Commit(ctx, &rebalance{roster: r, affected: map[*Member]bool{}})
}

// rebalanceForOthers is rebalance for a caller that will not try again. If it fails, as
// on a full disk, each member does so in its turn, or partitions would have no reader.
func (r *roster) rebalanceForOthers() error {
	err := r.rebalance(context.Background())
	if err != nil {
		r.groups.mu.Lock()
		defer r.groups.mu.Unlock()
		for _, m := range r.members {
			m.settled = false
			m.terms.Changed.Notify()
		}
	}
	return err
}

// A rebalance is the op that brings the leases up to date with the members that changed.
type rebalance struct {
	*roster
	affected map[*Member]bool // those that need a new Assignment
	issued   []*Lease
	handled  []Offset // by former owners, and not yet committed
	handOver store.Op // stores those
}

// Check implements store.Op.
func (*rebalance) Check(*store.Writer) error { return nil }

// Apply implements store.Op.
func (r *rebalance) Apply(w *store.Writer) {
	r.groups.mu.Lock()
	defer r.groups.mu.Unlock()
	// Those that go come first, since a newcomer may have chosen one of their partitions.
	for _, m := range r.changed {
		m.queued, r.affected[m] = false, true
		if !m.active() {
			r.withdraw(m)
		}
	}
	for _, m := range r.changed {
		if m.active() {
			r.enrol(m)
		}
	}
	r.changed = nil
	for _, moved := range r.assignor.rebalance() {
		owner := moved.pool.owners[moved.partition].subscriber
		r.handTo(r.member(owner.id), r.pools[moved.pool], moved.partition)
	}
	r.handOver = r.groups.Commit(r.name, r.handled)
	r.handOver.Apply(w)
}

func (r *roster) indexOf(id int) int {
	i, _ := slices.BinarySearchFunc(r.members, id, func(m *Member, id int) int { return m.subscriber.id - id })
	return i
}

func (r *roster) member(id int) *Member { return r.members[r.indexOf(id)] }

// withdraw takes all partitions from a member that has left or was evicted.
func (r *rebalance) withdraw(m *Member) {
	for t, partition := range m.partitions {
		r.handTo(nil, t, partition)
		if m.byHand() {
			r.assignor.release(t.pool, partition)
		}
	}
	r.assignor.unsubscribe(&m.subscriber)
	m.enrolled = 0
}

// enrol tells the assignor of a member's new topics, and of its topics' new partitions.
func (r *rebalance) enrol(m *Member) {
	for _, t := range m.topics {
		count := t.Partitions()
		r.assignor.grow(t.pool, count)
		t.leases = append(t.leases, make([]*Lease, count-len(t.leases))...)
	}
	for _, t := range m.topics[m.enrolled:] {
		if !m.byHand() {
			r.assignor.subscribe(&m.subscriber, t.pool)
		}
		for _, partition := range m.terms.Partitions {
			r.assignor.withhold(t.pool, partition)
			r.handTo(m, t, partition)
		}
	}
	m.enrolled = len(m.topics)
}

// handTo makes m, which may be nil, the owner of a partition. One that stays with its
// owner keeps its lease.
func (r *rebalance) handTo(m *Member, t *sharedTopic, partition int) {
	if old := t.leases[partition]; old != nil {
		if old.owner == m {
			return
		}
		old.revoked.Store(true)
		t.leases[partition] = nil
		r.affected[old.owner] = true
		if t.Err() == nil {
			r.handled = old.advance(r.handled, old.Handled())
		}
	}
	if m != nil {
		lease := &Lease{Topic: t.Topic, Partition: partition, owner: m}
		t.leases[partition] = lease
		r.affected[m] = true
		r.issued = append(r.issued, lease)
	}
}

// Publish implements store.Op. It shows members their assignments.
func (r *rebalance) Publish() {
	r.handOver.Publish()
	r.groups.mu.Lock()
	defer r.groups.mu.Unlock()
	for _, l := range r.issued {
		l.From = log.Earliest()
		if offset, ok := r.groups.offsets[r.name][place{l.Topic.ID(), l.Partition}]; ok {
			l.From = log.AtOffset(offset.next)
			l.mu.committed = Mark{Next: offset.next}
		}
	}
	for m := range r.affected {
		m.assignment = &Assignment{}
		m.settled = !m.queued
		for t, partition := range m.partitions {
			m.assignment.Leases = append(m.assignment.Leases, t.leases[partition])
		}
		for _, t := range m.topics {
			t.granted = len(t.leases)
		}
		m.terms.Changed.Notify()
	}
}
