// Package consumergroup makes the decisions of Kafka's consumer group protocol (KIP-848), in
// which the server assigns the partitions. It has no clock, lock or goroutine.
//
// Whenever the members, their subscriptions or the topics change, the group's epoch grows and
// each member gets a new target. A member then moves to its target by its own heartbeats:
//
//  1. It is told to give up the partitions that are not in its target, and keeps its epoch.
//  2. Once it reports them gone, it takes the group's epoch.
//  3. It is given each partition of its target as soon as no other member holds that.
//
// So no partition has two holders, and a member keeps reading those that stay with it.
package consumergroup

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// partitionBytes is about how much memory a partition takes in a target and with its holder.
const partitionBytes = 128

// A Group is the state of one group. It is not safe for concurrent use.
type Group struct {
	session time.Duration
	topics  *Topics

	epoch    int32
	outdated bool      // the targets must be worked out again
	members  []*Member // oldest first
	byID     map[string]*Member
	holders  map[Partition]*Member

	due     time.Time // no member expires before it
	bytes   int
	changes int
}

// A Member is one consumer. Its exported fields are for reading.
type Member struct {
	ID       string
	Instance *string // of a static member
	Rack     *string
	Client   Client
	Classic  bool // it speaks the classic protocol
	// Epoch is LeaveForNow while a static member is away.
	Epoch int32
	Subscription
	Target []Partition

	topics    map[TopicID]bool // those that Subscription stands for
	held      map[Partition]holding
	sentEpoch int32 // that of its last heartbeat

	rebalanceTimeout time.Duration
	expires          time.Time
	revokeBy         time.Time // zero unless it has partitions to give up
}

// A Client is where a member's requests come from.
type Client struct{ ID, Host string }

// A holding is a member's right to a partition.
type holding struct {
	topic    string // its name, which another topic may have by now
	since    int32  // the member's epoch when it was given the partition
	revoking bool   // it has been told to give the partition up
}

// New returns an empty group, whose epochs follow epoch. A member that is silent for session is removed.
func New(epoch int32, session time.Duration) *Group {
	return &Group{session: session, topics: NewTopics(nil), epoch: epoch, byID: map[string]*Member{}, holders: map[Partition]*Member{}}
}

// Epoch returns the group's epoch, which is also that of the targets.
func (g *Group) Epoch() int32 { return g.epoch }

// Members returns the members, oldest first. The slice is valid until the group changes.
func (g *Group) Members() []*Member { return g.members }

// Bytes returns about how much memory the group takes.
func (g *Group) Bytes() int { return g.bytes }

// Changes returns a number that grows when a member or a partition's holder changes.
func (g *Group) Changes() int { return g.changes }

// Stable reports whether every member that is present has reached its target.
func (g *Group) Stable() bool {
	return !slices.ContainsFunc(g.members, func(m *Member) bool {
		atTarget := g.reached(m) == len(m.Target) && len(m.held) == len(m.Target)
		return m.Epoch != LeaveForNow && (!atTarget || m.Epoch != g.epoch && !m.Classic)
	})
}

// reached returns how many partitions of its target a member holds.
func (g *Group) reached(m *Member) (n int) {
	for _, p := range m.Target {
		if g.holders[p] == m {
			n++
		}
	}
	return n
}

// Held returns the member's partitions in order, with those that it has yet to give up.
func (m *Member) Held() []Partition { return slices.SortedFunc(maps.Keys(m.held), comparePartitions) }

// HeldTopics has, by name, the topics that a member has partitions of, even those that are gone.
type HeldTopics map[string]TopicID

// Replaced reports whether the member means an earlier topic by this name. A commit has only
// names, and the offsets of that topic would skip records of this one.
func (h HeldTopics) Replaced(name string, id TopicID) bool {
	held, ok := h[name]
	return ok && held != id
}

// HeldTopics returns those of a member.
func (g *Group) HeldTopics(id string) HeldTopics {
	topics := HeldTopics{}
	if m := g.byID[id]; m != nil {
		for p, h := range m.held {
			topics[h.topic] = p.Topic
		}
	}
	return topics
}

func (m *Member) deadline() time.Time {
	if !m.revokeBy.IsZero() && m.revokeBy.Before(m.expires) {
		return m.revokeBy
	}
	return m.expires
}

// Due returns when Expire must next be called.
func (g *Group) Due() time.Time { return g.due }

// Expire removes the members that have been silent for a session, or have kept a partition for
// their rebalance timeout after they were told to give it up.
func (g *Group) Expire(now time.Time) {
	g.due = now.Add(g.session)
	for _, m := range slices.Clone(g.members) {
		switch {
		case m.Classic:
		case now.Before(m.deadline()):
			g.watch(m)
		default:
			g.remove(m)
		}
	}
	g.retarget()
}

// watch brings Due forward to the member's deadline.
func (g *Group) watch(m *Member) {
	if g.due.IsZero() || m.deadline().Before(g.due) {
		g.due = m.deadline()
	}
}

// Remove removes a member on an operator's word. A static one may be named by its instance alone.
func (g *Group) Remove(id string, instance *string) *kerr.Error {
	if m := g.static(instance); m != nil && id == "" {
		id = m.ID
	}
	m, refusal := g.find(id, instance)
	if refusal != nil {
		return refusal
	}
	g.remove(m)
	g.retarget()
	return nil
}

func (g *Group) remove(m *Member) {
	g.releaseAll(m)
	delete(g.byID, m.ID)
	g.members = slices.DeleteFunc(g.members, func(other *Member) bool { return other == m })
	g.outdated = true
}

func (g *Group) releaseAll(m *Member) {
	for p := range m.held {
		g.release(m, p)
	}
	m.revokeBy = time.Time{}
}

func (g *Group) hold(m *Member, p Partition) {
	m.held[p] = holding{topic: g.topics.Name(p.Topic), since: m.Epoch}
	g.holders[p] = m
	g.changes++
}

func (g *Group) release(m *Member, p Partition) {
	delete(m.held, p)
	delete(g.holders, p)
	g.changes++
}

func (g *Group) static(instance *string) *Member {
	if instance == nil {
		return nil
	}
	for _, m := range g.members {
		if m.Instance != nil && *m.Instance == *instance {
			return m
		}
	}
	return nil
}

func (g *Group) find(id string, instance *string) (*Member, *kerr.Error) {
	m := g.byID[id]
	if static := g.static(instance); static != nil && static != m {
		return nil, kerr.FencedInstanceID
	}
	if m == nil {
		return nil, kerr.UnknownMemberID
	}
	return m, nil
}

// retarget begins an epoch with new targets, if anything that they depend on has changed.
func (g *Group) retarget() {
	if !g.outdated {
		return
	}
	g.outdated = false
	g.epoch++
	g.changes++
	assignors[g.Assignor()](g.members, g.subscribed())
	g.bytes = 0
	for _, m := range g.members {
		g.bytes += m.bytes() + partitionBytes*len(m.Target)
	}
}

// CheckCommit reports why a member may not commit offsets for partitions. An earlier epoch will do
// for a partition that it has held ever since, because a commit can cross a heartbeat's response.
func (g *Group) CheckCommit(id string, instance *string, epoch int32, partitions []Partition) *kerr.Error {
	m, refusal := g.find(id, instance)
	if refusal != nil {
		return refusal
	}
	if epoch <= Join || epoch > m.Epoch {
		return kerr.StaleMemberEpoch
	}
	for _, p := range partitions {
		holder := g.holders[p]
		heldSince := holder == m && m.held[p].since <= epoch
		free := holder == nil && epoch == m.Epoch
		if !heldSince && !free {
			return kerr.StaleMemberEpoch
		}
	}
	return nil
}

// CheckFetch reports why a member may not fetch the group's offsets.
func (g *Group) CheckFetch(id string, epoch int32) *kerr.Error {
	m, refusal := g.find(id, nil)
	if refusal == nil && epoch != m.Epoch && !m.Classic {
		return kerr.StaleMemberEpoch
	}
	return refusal
}
