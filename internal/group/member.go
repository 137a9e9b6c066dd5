package group

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/streambed/streambed/internal/clock"
	"github.com/streambed/streambed/internal/errs"
	"github.com/streambed/streambed/internal/wake"
	"github.com/streambed/streambed/log"
)

// Terms are what a member asks of its group.
type Terms struct {
	// Name labels the member in descriptions. Empty means a number.
	Name string
	// Partitions, if there are any, are the member's in each of its topics. It
	// then gets no others, and is never evicted.
	Partitions []int
	// MaxIdle is how long the member may go without polling.
	MaxIdle time.Duration
	// Changed is notified when the member has a new Assignment.
	Changed wake.Signal
}

// A Member is one consumer's place in a group. It is safe for concurrent use.
type Member struct {
	roster *roster
	terms  Terms

	// Under Groups.mu.
	topics     []*log.Topic
	assignment *Assignment
	polls      int // in progress
	idleSince  time.Time
	evicted    bool // until its next poll
	left       bool
}

// An Assignment is the leases that one rebalance left a member with. It is
// replaced, never changed.
type Assignment struct {
	Leases []*Lease
	// covers is how many partitions the member's topics had, or -1 if it took no part.
	covers int
}

// Join adds a member, as yet of no topic, to a group that is not held.
func (g *Groups) Join(name string, c clock.Clock, terms Terms) (*Member, error) {
	if err := ValidateName(name); err != nil {
		return nil, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if h := g.held[name]; h != nil {
		return nil, h.refusal()
	}
	if err := g.openToConsumers(name); err != nil {
		return nil, err
	}
	r := g.rosters[name]
	if r == nil {
		r = &roster{groups: g, name: name, clock: c, turn: make(chan struct{}, 1)}
		g.rosters[name] = r
	}
	if r.joins++; terms.Name == "" {
		terms.Name = fmt.Sprintf("consumer-%d", r.joins)
	}
	m := &Member{roster: r, terms: terms, assignment: &Assignment{}, idleSince: c.Now()}
	r.members = append(r.members, m)
	return m, nil
}

func (m *Member) byHand() bool { return len(m.terms.Partitions) > 0 }
func (m *Member) active() bool { return !m.evicted && !m.left }

// Subscribe adds a topic to the member's. If the group is new to the topic it first
// commits pin there, unless that is zero. A partition with no offset is read from
// its oldest record, so one that is added later loses nothing.
func (m *Member) Subscribe(ctx context.Context, t *log.Topic, pin Start) error {
	r, g := m.roster, m.roster.groups
	if err := r.takeTurn(ctx); err != nil {
		return err
	}
	defer r.endTurn()
	if err := m.checkClaim(t); err != nil {
		return err
	}
	if pin != (Start{}) {
		offsets, err := pin.offsets(ctx, t, m.unstarted(t))
		if err == nil && len(offsets) > 0 {
			err = g.store.Commit(ctx, g.Commit(r.name, offsets))
		}
		if err != nil {
			return err
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	m.topics = append(m.topics, t)
	return nil
}

// checkClaim refuses a partition that another member chose by hand too.
func (m *Member) checkClaim(t *log.Topic) error {
	r := m.roster
	r.groups.mu.Lock()
	defer r.groups.mu.Unlock()
	for _, p := range m.terms.Partitions {
		if other := r.claimant(t, p); other != nil {
			return errs.New(errs.InUse, "%s/%d is in use by %s of group %s; close that first, or choose another partition",
				t.Name(), p, other.terms.Name, r.name)
		}
	}
	return nil
}

// unstarted returns the partitions of t in which m decides where the group starts.
func (m *Member) unstarted(t *log.Topic) []int {
	r, g := m.roster, m.roster.groups
	g.store.RLock()
	defer g.store.RUnlock()
	g.mu.Lock()
	defer g.mu.Unlock()
	started := func(p int) bool {
		_, committed := g.offsets[r.name][place{t.ID(), p}]
		return committed || r.leases[place{t.ID(), p}] != nil
	}
	partitions := OrAll(m.terms.Partitions, t)
	if !m.byHand() && slices.ContainsFunc(partitions, started) {
		return nil
	}
	return slices.DeleteFunc(partitions, started)
}

// Assignment returns the member's leases. It rebalances first if the member is new
// or back from eviction, or its topics have grown.
func (m *Member) Assignment(ctx context.Context) (*Assignment, error) {
	a, current := m.current()
	if current {
		return a, nil
	}
	if err := m.roster.rebalance(ctx); err != nil {
		return nil, err
	}
	a, _ = m.current()
	return a, nil
}

func (m *Member) current() (_ *Assignment, upToDate bool) {
	m.roster.groups.mu.Lock()
	defer m.roster.groups.mu.Unlock()
	partitions := 0
	for _, t := range m.topics {
		partitions += t.Partitions()
	}
	return m.assignment, m.evicted || m.assignment.covers == partitions
}

// BeginPoll keeps the member alive until EndPoll, and undoes an eviction.
func (m *Member) BeginPoll() {
	m.roster.groups.mu.Lock()
	defer m.roster.groups.mu.Unlock()
	m.polls++
	m.evicted = false
}

// EndPoll starts the time in which the member must poll again.
func (m *Member) EndPoll() {
	r := m.roster
	r.groups.mu.Lock()
	defer r.groups.mu.Unlock()
	m.polls--
	m.idleSince = r.clock.Now()
	r.watch(m)
}

// Leave commits what the member has handled and hands its partitions on. The member
// is gone even if that fails. Call it once.
func (m *Member) Leave() error {
	r, g := m.roster, m.roster.groups
	g.mu.Lock()
	m.left = true
	subscribed := len(m.topics) > 0
	g.mu.Unlock()

	var err error
	if subscribed {
		err = r.rebalance(context.Background())
	}

	// Only now, with its last offsets visible, may the group fall to a holder.
	g.mu.Lock()
	defer g.mu.Unlock()
	r.members = slices.DeleteFunc(r.members, func(other *Member) bool { return other == m })
	if len(r.members) == 0 {
		delete(g.rosters, r.name)
	}
	r.watchAll()
	return err
}
