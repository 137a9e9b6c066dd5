package group

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/wake"
	"github.com/streambed/streambed/log"
)

// MemberOptions configure a member.
type MemberOptions struct {
	// Name labels the member in descriptions. Empty means a number.
	Name string
	// Partitions, if there are any, are the member's in each of its topics. It
	// then gets no others, and is never evicted.
	Partitions []int
	// MaxPollInterval is how long the member may go without polling or committing.
	MaxPollInterval time.Duration
	// Changed is notified when the member has a new Assignment.
	Changed wake.Signal
}

// A Member is one consumer in a group. It is safe for concurrent use.
type Member struct {
	membership *membership
	opts       MemberOptions

	// Under Groups.mu.
	topics     []*sharedTopic
	registered int // how many of those topics the assignor has been told of
	subscriber subscriber
	assignment *Assignment
	queued     bool // it is in membership.changed
	upToDate   bool // its assignment reflects every change that was queued
	evicted    bool // it was overdue, and has not polled since
	left       bool // Leave has been called
	activity   activity
}

// An Assignment is the leases that one rebalance left a member with. It is
// replaced, never changed.
type Assignment struct {
	Leases []*Lease
}

// Join adds a member, as yet of no topic, to a group that is not reserved.
func (g *Groups) Join(name string, c clock.Clock, logger *slog.Logger, opts MemberOptions) (*Member, error) {
	if err := ValidateName(name); err != nil {
		return nil, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if reservation := g.reserved[name]; reservation != nil {
		return nil, reservation.errInUse()
	}
	if g.pending[name] > 0 {
		return nil, errPending(name)
	}
	if err := g.refuseApplication(name); err != nil {
		return nil, err
	}
	ms := g.memberships[name]
	if ms == nil {
		ms = newMembership(g, name, c, logger)
		g.memberships[name] = ms
	}
	ms.joins++
	if opts.Name == "" {
		opts.Name = fmt.Sprintf("consumer-%d", ms.joins)
	}
	m := &Member{
		membership: ms,
		opts:       opts,
		subscriber: subscriber{id: ms.joins},
		assignment: &Assignment{},
		upToDate:   true,
		activity:   activity{lastSeen: c.Now()},
	}
	ms.members = append(ms.members, m)
	ms.setTimer(m)
	return m, nil
}

// manual reports whether the member has chosen its partitions itself.
func (m *Member) manual() bool { return len(m.opts.Partitions) > 0 }

func (m *Member) active() bool { return !m.evicted && !m.left }

// partitions yields those that the rebalances so far have given to m.
func (m *Member) partitions(yield func(*sharedTopic, int) bool) {
	for i, t := range m.topics[:m.registered] {
		owned := m.opts.Partitions
		if !m.manual() {
			owned = m.subscriber.shares[i].partitions
		}
		for _, partition := range owned {
			if !yield(t, partition) {
				return
			}
		}
	}
}

// Subscribe adds a topic to the member's. If the group is new to the topic it first
// commits start there, unless that is zero. A partition with no offset is read from
// its oldest record, so one that is added later loses nothing.
func (m *Member) Subscribe(ctx context.Context, t *topiclog.Topic, start log.Start) error {
	ms := m.membership
	if err := ms.lockChanges(ctx); err != nil {
		return err
	}
	defer ms.unlockChanges()
	if err := m.checkManual(t); err != nil {
		return err
	}
	if err := m.commitStart(ctx, t, start); err != nil {
		return err
	}
	ms.groups.mu.Lock()
	defer ms.groups.mu.Unlock()
	shared := ms.addTopic(t)
	for _, p := range m.opts.Partitions {
		shared.manualOwners[p] = m
	}
	m.topics = append(m.topics, shared)
	ms.noteChange(m)
	return nil
}

// checkManual refuses a partition that another member has chosen too.
func (m *Member) checkManual(t *topiclog.Topic) error {
	ms := m.membership
	ms.groups.mu.Lock()
	defer ms.groups.mu.Unlock()
	shared := ms.topics[t]
	if shared == nil {
		return nil
	}
	for _, p := range m.opts.Partitions {
		if other := shared.manualOwners[p]; other != nil {
			return errs.New(errs.InUse, "%s/%d is in use by %s of group %s; close that first, or choose another partition",
				t.Name(), p, other.opts.Name, ms.name)
		}
	}
	return nil
}

// Assignment returns the member's leases. It rebalances first if the member is new
// or back from eviction, or its topics have grown.
func (m *Member) Assignment(ctx context.Context) (*Assignment, error) {
	ms := m.membership
	ms.groups.mu.Lock()
	grown := slices.ContainsFunc(m.topics, func(t *sharedTopic) bool { return t.knownPartitions != t.Partitions() })
	stale := m.active() && (grown || !m.upToDate)
	if stale {
		ms.noteChange(m)
	}
	assignment := m.assignment
	ms.groups.mu.Unlock()
	if !stale {
		return assignment, nil
	}
	if err := ms.rebalance(ctx); err != nil {
		return nil, err
	}
	ms.groups.mu.Lock()
	defer ms.groups.mu.Unlock()
	return m.assignment, nil
}

// Leave commits what the member has handled and hands its partitions on. The member
// is gone even if that fails. Call it once.
func (m *Member) Leave() error {
	ms := m.membership
	g := ms.groups
	m.storeFinalDeliveries()
	g.mu.Lock()
	m.left = true
	for _, t := range m.topics {
		for _, p := range m.opts.Partitions {
			delete(t.manualOwners, p)
		}
	}
	subscribed := len(m.topics) > 0
	if subscribed {
		ms.noteChange(m)
	}
	g.mu.Unlock()

	var err error
	if subscribed {
		err = ms.rebalanceForOthers()
	}

	// The member is removed only now, so that whoever reserves the group next sees its last offsets.
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, t := range m.topics {
		ms.dropTopic(t)
	}
	i := ms.indexOf(m.subscriber.id)
	ms.members = slices.Delete(ms.members, i, i+1)
	if len(ms.members) == 0 {
		delete(g.memberships, ms.name)
		ms.watchdog.stopTimer()
	}
	return err
}
