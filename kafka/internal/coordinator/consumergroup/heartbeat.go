package consumergroup

import (
	"cmp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// The epochs that have a meaning of their own in a heartbeat.
const (
	Join  = 0
	Leave = -1
	// LeaveForNow keeps a static member's target for its next self, until the session ends.
	LeaveForNow = -2
)

// LastEpoch is where a group's epochs begin anew. They must stay below 1<<24, because librdkafka
// takes the first byte of a response's epoch for the end of the member's id, which comes before it.
const LastEpoch = 1<<24 - 1<<20

// A Heartbeat is a member's request. A field that is nil or zero is as it was before.
type Heartbeat struct {
	Member         string
	Epoch          int32
	Instance, Rack *string
	Client         Client

	RebalanceTimeout time.Duration
	Names            []string // in order
	Pattern          *Pattern
	Assignor         string
	// Owned has the partitions that the member is using.
	Owned []Partition
}

// A Reply is what a member is told.
type Reply struct {
	Epoch int32
	// Assigned has the partitions that the member may use, in order. It is nil if the member knows them.
	Assigned []Partition
	// Waiting is set while other members hold some of its target.
	Waiting bool
}

// Heartbeat takes a member's request, given the topics that there are now.
func (g *Group) Heartbeat(now time.Time, topics *Topics, h Heartbeat) (Reply, *kerr.Error) {
	if g.epoch >= LastEpoch { // Each member is fenced, and joins again.
		g.epoch = 0
		g.outdated = true
		for _, m := range g.members {
			m.Epoch = min(m.Epoch, Join)
			m.sentEpoch = Join
		}
	}
	m, refusal := g.admit(h)
	if refusal != nil {
		return Reply{}, refusal
	}
	defer g.watch(m)
	m.expires = now.Add(g.session)
	if h.Epoch < Join {
		g.leave(m, h.Epoch)
		return Reply{Epoch: h.Epoch}, nil
	}
	m.sentEpoch = h.Epoch
	m.rebalanceTimeout = cmp.Or(h.RebalanceTimeout, m.rebalanceTimeout)
	g.setTopics(topics)
	g.subscribe(m, h)
	g.retarget()

	changed := g.reconcile(now, m, h.Owned)
	reply := Reply{Epoch: m.Epoch, Waiting: m.revokeBy.IsZero() && len(m.held) < len(m.Target)}
	// A client sends every field when it may have missed a response.
	if changed || h.Epoch == Join || h.RebalanceTimeout != 0 && h.Owned != nil {
		reply.Assigned = m.assigned()
	}
	return reply, nil
}

// admit returns the member that a heartbeat comes from, unless that is fenced.
func (g *Group) admit(h Heartbeat) (*Member, *kerr.Error) {
	if m := g.byID[h.Member]; m != nil && m.Classic {
		return nil, kerr.UnknownMemberID
	}
	if h.Epoch == Join {
		return g.join(h)
	}
	m, refusal := g.find(h.Member, h.Instance)
	if refusal != nil || h.Epoch < Join || h.Epoch == m.Epoch {
		return m, refusal
	}
	missedResponse := h.Epoch == m.sentEpoch && m.Epoch != LeaveForNow
	claimsMore := h.Owned == nil || slices.ContainsFunc(h.Owned, func(p Partition) bool { return g.holders[p] != m })
	if !missedResponse || claimsMore {
		return nil, kerr.FencedMemberEpoch
	}
	return m, nil
}

// join adds a member. One that was there before, by its id or its instance, keeps its target.
// It has dropped its partitions, so it gets them anew in an epoch that fences its earlier commits.
func (g *Group) join(h Heartbeat) (*Member, *kerr.Error) {
	m := g.byID[h.Member]
	if former := g.static(h.Instance); former != nil && former != m {
		if former.Epoch != LeaveForNow {
			return nil, kerr.UnreleasedInstanceID
		}
		if m != nil {
			g.remove(m)
		}
		m = former
	}
	if m == nil {
		m = g.add()
	}
	g.reset(m, h)
	return m, nil
}

func (g *Group) add() *Member {
	m := &Member{held: map[Partition]holding{}}
	g.members = append(g.members, m)
	return m
}

// reset gives a member the identity that it joins with, and leaves it nothing else but its target.
func (g *Group) reset(m *Member, h Heartbeat) {
	g.releaseAll(m)
	delete(g.byID, m.ID)
	*m = Member{ID: h.Member, Instance: h.Instance, Rack: h.Rack, Client: h.Client, Target: m.Target, held: m.held}
	g.byID[m.ID] = m
	g.outdated = true
}

func (g *Group) leave(m *Member, epoch int32) {
	if epoch == LeaveForNow && m.Instance != nil {
		g.releaseAll(m)
		m.Epoch = LeaveForNow
		return
	}
	g.remove(m)
	g.retarget()
}

func (m *Member) isRevoking(p Partition) bool { return m.held[p].revoking }

// assigned returns the partitions that the member may use, and is never nil.
func (m *Member) assigned() []Partition {
	return append([]Partition{}, slices.DeleteFunc(m.Held(), m.isRevoking)...)
}

// reconcile moves a member towards its target, and reports whether what it may use has changed.
func (g *Group) reconcile(now time.Time, m *Member, owned []Partition) (changed bool) {
	wasRevoking := !m.revokeBy.IsZero()
	if !g.finishRevoking(m, owned) {
		return false
	}
	if m.Epoch != g.epoch {
		changed = m.beginRevoking(now)
		if !g.finishRevoking(m, owned) {
			if wasRevoking {
				m.Epoch++ // It has more to give up, but its commits for what it just gave up are fenced now.
			}
			return changed
		}
		m.Epoch = g.epoch
	}
	for _, p := range m.Target {
		if g.holders[p] == nil {
			g.hold(m, p)
			changed = true
		}
	}
	return changed
}

// beginRevoking marks the partitions that are not in the member's target, and reports whether there are any.
func (m *Member) beginRevoking(now time.Time) bool {
	for p, h := range m.held {
		if _, stays := slices.BinarySearchFunc(m.Target, p, comparePartitions); !stays {
			h.revoking = true
			m.held[p] = h
			m.revokeBy = now.Add(m.rebalanceTimeout)
		}
	}
	return !m.revokeBy.IsZero()
}

// finishRevoking frees the partitions that the member has to give up, once it reports none of
// them as owned. It reports whether it has none left to give up.
func (g *Group) finishRevoking(m *Member, owned []Partition) bool {
	if m.revokeBy.IsZero() {
		return true
	}
	if owned == nil || slices.ContainsFunc(owned, m.isRevoking) {
		return false
	}
	for p := range m.held {
		if m.isRevoking(p) {
			g.release(m, p)
		}
	}
	m.revokeBy = time.Time{}
	return true
}
