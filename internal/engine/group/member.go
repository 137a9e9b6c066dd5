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

// Terms are what a member asks of its group.
type Terms struct {
	// Name labels the member in descriptions. Empty means a number.
	Name string
	// Partitions, if there are any, are the member's in each of its topics. It
	// then gets no others, and is never evicted.
	Partitions []int
	// MaxIdle is how long the member may go without polling or committing.
	MaxIdle time.Duration
	// Changed is notified when the member has a new Assignment.
	Changed wake.Signal
}

// A Member is one consumer's place in a group. It is safe for concurrent use.
type Member struct {
	roster *roster
	terms  Terms

	// Under Groups.mu.
	topics     []*sharedTopic
	enrolled   int // how many of them the assignor knows it to read
	subscriber subscriber
	assignment *Assignment
	queued     bool // it is in roster.changed
	settled    bool // its assignment reflects every change that was queued
	evicted    bool // until its next poll
	left       bool
	activity   activity
}

// An Assignment is the leases that one rebalance left a member with. It is
// replaced, never changed.
type Assignment struct {
	Leases []*Lease
}

// Join adds a member, as yet of no topic, to a group that is not held.
func (g *Groups) Join(name string, c clock.Clock, logger *slog.Logger, terms Terms) (*Member, error) {
	if err := ValidateName(name); err != nil {
		return nil, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if h := g.reserved[name]; h != nil {
		return nil, h.errInUse()
	}
	if err := g.refuseApplication(name); err != nil {
		return nil, err
	}
	r := g.rosters[name]
	if r == nil {
		r = newRoster(g, name, c, logger)
		g.rosters[name] = r
	}
	r.joins++
	if terms.Name == "" {
		terms.Name = fmt.Sprintf("consumer-%d", r.joins)
	}
	m := &Member{roster: r, terms: terms, subscriber: subscriber{id: r.joins}, assignment: &Assignment{}, settled: true}
	m.activity.lastSeen = c.Now()
	r.members = append(r.members, m)
	r.watch(m)
	return m, nil
}

func (m *Member) byHand() bool { return len(m.terms.Partitions) > 0 }
func (m *Member) active() bool { return !m.evicted && !m.left }

// partitions yields those that the rebalances so far have given to m.
func (m *Member) partitions(yield func(*sharedTopic, int) bool) {
	for i, t := range m.topics[:m.enrolled] {
		owned := m.terms.Partitions
		if !m.byHand() {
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
// commits pin there, unless that is zero. A partition with no offset is read from
// its oldest record, so one that is added later loses nothing.
func (m *Member) Subscribe(ctx context.Context, t *topiclog.Topic, pin log.Start) error {
	r := m.roster
	if err := r.takeTurn(ctx); err != nil {
		return err
	}
	defer r.endTurn()
	if err := m.checkClaim(t); err != nil {
		return err
	}
	if err := m.pin(ctx, t, pin); err != nil {
		return err
	}
	r.groups.mu.Lock()
	defer r.groups.mu.Unlock()
	shared := r.addTopic(t)
	for _, p := range m.terms.Partitions {
		shared.claims[p] = m
	}
	m.topics = append(m.topics, shared)
	r.noteChange(m)
	return nil
}

// checkClaim refuses a partition that another member chose by hand too.
func (m *Member) checkClaim(t *topiclog.Topic) error {
	r := m.roster
	r.groups.mu.Lock()
	defer r.groups.mu.Unlock()
	shared := r.topics[t]
	if shared == nil {
		return nil
	}
	for _, p := range m.terms.Partitions {
		if other := shared.claims[p]; other != nil {
			return errs.New(errs.InUse, "%s/%d is in use by %s of group %s; close that first, or choose another partition",
				t.Name(), p, other.terms.Name, r.name)
		}
	}
	return nil
}

// Assignment returns the member's leases. It rebalances first if the member is new
// or back from eviction, or its topics have grown.
func (m *Member) Assignment(ctx context.Context) (*Assignment, error) {
	r := m.roster
	r.groups.mu.Lock()
	grown := slices.ContainsFunc(m.topics, func(t *sharedTopic) bool { return t.granted != t.Partitions() })
	stale := m.active() && (grown || !m.settled)
	if stale {
		r.noteChange(m)
	}
	assignment := m.assignment
	r.groups.mu.Unlock()
	if !stale {
		return assignment, nil
	}
	if err := r.rebalance(ctx); err != nil {
		return nil, err
	}
	r.groups.mu.Lock()
	defer r.groups.mu.Unlock()
	return m.assignment, nil
}

// Leave commits what the member has handled and hands its partitions on. The member
// is gone even if that fails. Call it once.
func (m *Member) Leave() error {
	r, g := m.roster, m.roster.groups
	m.closeReceipts()
	g.mu.Lock()
	m.left = true
	for _, t := range m.topics {
		for _, p := range m.terms.Partitions {
			delete(t.claims, p)
		}
	}
	subscribed := len(m.topics) > 0
	if subscribed {
		r.noteChange(m)
	}
	g.mu.Unlock()

	var err error
	if subscribed {
		err = r.rebalanceForOthers()
	}

	// Only now, with its last offsets visible, may the group fall to a holder.
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, t := range m.topics {
		r.dropTopic(t)
	}
	i := r.indexOf(m.subscriber.id)
	r.members = slices.Delete(r.members, i, i+1)
	if len(r.members) == 0 {
		delete(g.rosters, r.name)
		r.watchdog.silence()
	}
	return err
}
