package group

import (
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// A rebalance is the op that brings the leases up to date with the members that changed.
//
// A rebalance is a commit, which puts it in one order with the members' commits.
// Its Apply revokes leases, so a former owner's commit either came before it or is
// refused. Its Publish grants them, so a new owner sees every commit that came
// before. No member is asked or waited for, and only those that gain or lose a
// partition are looked at.
type rebalance struct {
	*membership
	affected      map[*Member]bool // those that need a new Assignment
	granted       []*Lease
	handled       []Offset // what former owners had handled and not yet committed
	commitHandled store.Op // stores those offsets
}

// Check implements store.Op.
func (*rebalance) Check(*store.Writer) error { return nil }

// Apply implements store.Op.
func (r *rebalance) Apply(w *store.Writer) {
	r.groups.mu.Lock()
	defer r.groups.mu.Unlock()
	// Members that leave come first, since a new one may have chosen one of their partitions.
	for _, m := range r.changed {
		m.queued = false
		r.affected[m] = true
		if !m.active() {
			r.unregister(m)
		}
	}
	for _, m := range r.changed {
		if m.active() {
			r.register(m)
		}
	}
	r.changed = nil
	for _, moved := range r.assignor.rebalance() {
		owner := moved.pool.owners[moved.partition].subscriber
		r.setOwner(r.member(owner.id), r.pools[moved.pool], moved.partition)
	}
	r.commitHandled = r.groups.Commit(r.name, r.handled)
	r.commitHandled.Apply(w)
}

// unregister takes all partitions from a member that has left or was evicted.
func (r *rebalance) unregister(m *Member) {
	for t, partition := range m.partitions {
		r.setOwner(nil, t, partition)
		if m.manual() {
			r.assignor.release(t.pool, partition)
		}
	}
	r.assignor.unsubscribe(&m.subscriber)
	m.registered = 0
}

// register tells the assignor of a member's new topics, and of its topics' new partitions.
func (r *rebalance) register(m *Member) {
	for _, t := range m.topics {
		count := t.Partitions()
		r.assignor.grow(t.pool, count)
		t.leases = append(t.leases, make([]*Lease, count-len(t.leases))...)
	}
	for _, t := range m.topics[m.registered:] {
		if !m.manual() {
			r.assignor.subscribe(&m.subscriber, t.pool)
		}
		for _, partition := range m.opts.Partitions {
			r.assignor.withhold(t.pool, partition)
			r.setOwner(m, t, partition)
		}
	}
	m.registered = len(m.topics)
}

// setOwner makes m, which may be nil, the owner of a partition. One that stays with its
// owner keeps its lease.
func (r *rebalance) setOwner(m *Member, t *sharedTopic, partition int) {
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
		r.granted = append(r.granted, lease)
	}
}

// Publish implements store.Op. It shows members their assignments.
func (r *rebalance) Publish() {
	r.commitHandled.Publish()
	r.groups.mu.Lock()
	defer r.groups.mu.Unlock()
	for _, l := range r.granted {
		l.From = log.Earliest()
		if offset, ok := r.groups.offsets[r.name][l.id()]; ok {
			l.From = log.AtOffset(offset.next)
			l.mu.committed = Checkpoint{Next: offset.next}
		}
	}
	for m := range r.affected {
		m.assignment = &Assignment{}
		m.upToDate = !m.queued
		for t, partition := range m.partitions {
			m.assignment.Leases = append(m.assignment.Leases, t.leases[partition])
		}
		for _, t := range m.topics {
			t.knownPartitions = len(t.leases)
		}
		m.opts.Changed.Notify()
	}
}
