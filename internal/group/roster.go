package group

import (
	"context"
	"slices"
	"time"

	"github.com/streambed/streambed/internal/clock"
	"github.com/streambed/streambed/internal/store"
	"github.com/streambed/streambed/log"
)

// A roster is a group's members and what they own.
//
// A rebalance is a commit, which puts it in one order with the members' commits.
// Its Apply revokes leases, so a former owner's commit either came before it or is
// refused. Its Publish grants them, so a new owner sees every commit that came
// before. No member is asked or waited for.
type roster struct {
	groups *Groups
	name   string
	clock  clock.Clock
	turn   chan struct{} // a lock, held across a rebalance or a subscription

	// Under Groups.mu.
	members []*Member // oldest first
	joins   int
	leases  map[place]*Lease // none is revoked
	alarm   *alarm           // nil unless a member could be evicted
}

type alarm struct {
	due  time.Time
	stop func()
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

func (r *roster) rebalance(ctx context.Context) error {
	if err := r.takeTurn(ctx); err != nil {
		return err
	}
	defer r.endTurn()
	g := r.groups
	var (
		assignments map[*Member]*Assignment
		handOver    store.Op
	)
	return g.store.Commit(ctx, store.Funcs{
		OnApply: func(w *store.Writer) {
			g.mu.Lock()
			defer g.mu.Unlock()
			r.evictIdle()
			before := r.leases
			assignments = r.reassign()
			handOver = g.Commit(r.name, r.revoke(before))
			handOver.Apply(w)
		},
		OnPublish: func() {
			handOver.Publish()
			g.mu.Lock()
			defer g.mu.Unlock()
			r.grant(assignments)
			r.watchAll()
		},
	})
}

// reassign replaces r.leases. A partition that stays with its owner keeps its lease.
func (r *roster) reassign() map[*Member]*Assignment {
	assignments := map[*Member]*Assignment{}
	for _, m := range r.members {
		assignments[m] = &Assignment{covers: -1}
		if m.active() {
			assignments[m].covers = 0
		}
	}
	leases := map[place]*Lease{}
	give := func(m *Member, t *log.Topic, partition int) {
		at := place{t.ID(), partition}
		if leases[at] = r.leases[at]; leases[at] == nil || leases[at].owner != m {
			leases[at] = &Lease{Topic: t, Partition: partition, owner: m}
		}
		assignments[m].Leases = append(assignments[m].Leases, leases[at])
	}

	topics := r.topics()
	subscribers := make([][]int, len(topics))
	var shares []share
	var partitions []int // by share
	for i, t := range topics {
		count := t.Partitions()
		for j, m := range r.members {
			if m.active() && slices.Contains(m.topics, t) {
				assignments[m].covers += count
				if !m.byHand() {
					subscribers[i] = append(subscribers[i], j)
				}
			}
		}
		for p := range count {
			if m := r.claimant(t, p); m != nil {
				give(m, t, p)
			} else {
				shares, partitions = append(shares, share{i, r.ownerIndex(t, p)}), append(partitions, p)
			}
		}
	}
	for i, owner := range assign(len(r.members), subscribers, shares) {
		if owner != nobody {
			give(r.members[owner], topics[shares[i].topic], partitions[i])
		}
	}
	r.leases = leases
	return assignments
}

// topics returns those that some member subscribes to, unless they were deleted.
func (r *roster) topics() (topics []*log.Topic) {
	for _, m := range r.members {
		for _, t := range m.topics {
			if t.Err() == nil && !slices.Contains(topics, t) {
				topics = append(topics, t)
			}
		}
	}
	return topics
}

// claimant returns the member that chose a partition by hand, or nil.
func (r *roster) claimant(t *log.Topic, partition int) *Member {
	for _, m := range r.members {
		if m.active() && slices.Contains(m.terms.Partitions, partition) && slices.Contains(m.topics, t) {
			return m
		}
	}
	return nil
}

func (r *roster) ownerIndex(t *log.Topic, partition int) int {
	if l := r.leases[place{t.ID(), partition}]; l != nil {
		return slices.Index(r.members, l.owner)
	}
	return nobody
}

// revoke ends the leases that were not kept, and returns what their owners had
// handled and not committed.
func (r *roster) revoke(before map[place]*Lease) (offsets []Offset) {
	for at, l := range before {
		if r.leases[at] == l {
			continue
		}
		l.revoked.Store(true)
		if l.Topic.Err() == nil {
			offsets = l.advance(offsets, l.Handled())
		}
	}
	return offsets
}

// grant shows members their assignments. It runs under the publish lock.
func (r *roster) grant(assignments map[*Member]*Assignment) {
	for at, l := range r.leases {
		if l.From != (Start{}) {
			continue // kept
		}
		l.From = Earliest
		if offset, ok := r.groups.offsets[r.name][at]; ok {
			l.From, l.mu.committed = AtOffset(offset.next), Mark{Next: offset.next}
		}
	}
	for m, a := range assignments {
		m.assignment = a
		m.terms.Changed.Notify()
	}
}

// deadline returns when m is to be evicted, as things stand. A member on its own
// is in nobody's way.
func (r *roster) deadline(m *Member) (_ time.Time, ok bool) {
	if m.polls > 0 || !m.active() || m.byHand() {
		return time.Time{}, false
	}
	shared := slices.ContainsFunc(r.members, func(other *Member) bool { return other != m && other.active() })
	return m.idleSince.Add(m.terms.MaxIdle), shared
}

func (r *roster) overdue(m *Member) bool {
	due, ok := r.deadline(m)
	return ok && !r.clock.Now().Before(due)
}

func (r *roster) evictIdle() {
	for _, m := range r.members {
		m.evicted = m.evicted || r.overdue(m)
	}
}

// watch makes sure that the alarm rings no later than m's deadline. A poll only
// puts a deadline off, so it need not touch the timer.
func (r *roster) watch(m *Member) {
	due, ok := r.deadline(m)
	if !ok || r.alarm != nil && !r.alarm.due.After(due) {
		return
	}
	r.silence()
	r.alarm = &alarm{due, r.clock.AfterFunc(due.Sub(r.clock.Now()), r.ring)}
}

func (r *roster) watchAll() {
	r.silence()
	for _, m := range r.members {
		r.watch(m)
	}
}

func (r *roster) silence() {
	if r.alarm != nil {
		r.alarm.stop()
		r.alarm = nil
	}
}

func (r *roster) ring() {
	r.groups.mu.Lock()
	overdue := slices.ContainsFunc(r.members, r.overdue)
	if !overdue {
		r.watchAll()
	}
	r.groups.mu.Unlock()
	if overdue {
		_ = r.rebalance(context.Background()) // fails only if the store has, which every writer is told
	}
}
