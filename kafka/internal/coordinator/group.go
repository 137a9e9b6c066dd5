package coordinator

import (
	"bytes"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	local "github.com/streambed/streambed/internal/engine/group"
)

// A group is under the coordinator's lock. It exists while it has members or commits, and
// for so long the database's own consumers are kept out of it.
type group struct {
	*Coordinator
	name        string
	reservation *local.Reservation
	commits     int        // in progress
	consumers   *consumers // nil unless it has members of the consumer protocol

	// The rest is the classic protocol's.
	state                  string
	generation             int32
	protocolType, protocol string
	members                []*member          // oldest first; the first is the leader
	pending                map[string]*member // have been given an id, but have not joined with it
	deadline               *time.Timer        // of Preparing or Completing
}

func (g *group) hasMembers() bool { return len(g.members) > 0 || g.consumers != nil }

func (g *group) all() []*member {
	return slices.AppendSeq(slices.Clone(g.members), maps.Values(g.pending))
}

func (g *group) static(instance *string) *member {
	for _, m := range g.members {
		if instance != nil && m.instance != nil && *m.instance == *instance {
			return m
		}
	}
	return nil
}

func (g *group) find(id string, instance *string) (*member, *kerr.Error) {
	if m := g.static(instance); m != nil && m.id != id {
		return nil, kerr.FencedInstanceID
	}
	for _, m := range g.members {
		if m.id == id {
			return m, nil
		}
	}
	return nil, kerr.UnknownMemberID
}

// isForConsumers reports whether the group has consumers, and no classic member goes by these names.
func (g *group) isForConsumers(id string, instance *string) bool {
	if g.consumers == nil || g.pending[id] != nil {
		return false
	}
	_, refusal := g.find(id, instance)
	return refusal == kerr.UnknownMemberID
}

// remove removes m, and tells its waiting request why.
func (g *group) remove(m *member, why *kerr.Error) {
	m.refuseJoin(why)
	m.refuseSync(why)
	m.timer.Stop()
	m.removed = true
	g.bytes -= m.size + len(m.assignment)
	delete(g.pending, m.id)
	if g.consumers != nil {
		_ = g.consumers.Remove(m.id, nil) // It is known there only once it has had an assignment.
	}
	g.members = slices.DeleteFunc(g.members, func(other *member) bool { return other == m })
}

// removeAndRebalance removes m, and has the others share its work.
func (g *group) removeAndRebalance(m *member) {
	wasMember := g.pending[m.id] == nil
	g.remove(m, kerr.UnknownMemberID)
	if wasMember {
		g.rebalance()
	}
	g.settle()
}

// settle follows every change to the group. It ends the reservation if nobody is using the group.
func (g *group) settle() {
	if len(g.members) == 0 && g.state != Empty {
		g.emptied.add(g.name, ClassicType, g.protocolType)
		g.enter(Empty)
	}
	if g.consumers != nil {
		g.settleConsumers()
	}
	if !g.hasMembers() && len(g.pending) == 0 && g.commits == 0 {
		g.reservation.Release()
		delete(g.groups, g.name)
	}
}

// enter changes the state. Those that wait for members get a deadline.
func (g *group) enter(state string) {
	if g.deadline != nil {
		g.deadline.Stop()
	}
	g.state = state
	g.deadline = nil
	g.publishMembers()
	if state != Preparing && state != Completing {
		return
	}
	var longest time.Duration
	for _, m := range g.members {
		longest = max(longest, m.rebalance)
	}
	var deadline *time.Timer
	deadline = time.AfterFunc(longest, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.deadline == deadline {
			g.removeLateMembers()
		}
	})
	g.deadline = deadline
}

func (g *group) removeLateMembers() {
	for _, m := range slices.Clone(g.members) {
		if m.joining == nil && m.syncing == nil {
			g.remove(m, kerr.UnknownMemberID)
		}
	}
	g.rebalance()
	g.settle()
}

// rebalance has all members join again, and starts a generation once they have.
func (g *group) rebalance() {
	if len(g.members) == 0 {
		return
	}
	if g.state != Preparing {
		g.enter(Preparing)
		for _, m := range g.members {
			m.refuseSync(kerr.RebalanceInProgress)
		}
	}
	if slices.ContainsFunc(g.members, func(m *member) bool { return m.joining == nil }) {
		return
	}
	g.generation++
	g.protocol = g.vote()
	g.enter(Completing)
	for _, m := range g.members {
		m.answerJoin(g.joinResponse(m))
	}
}

// vote returns the protocol that most members prefer, of those that all have.
func (g *group) vote() string {
	candidates := common(g.members[0].protocols, g.members)
	votes := map[string]int{}
	for _, m := range g.members {
		preferred := slices.MinFunc(candidates, func(a, b protocol) int { return m.index(a.name) - m.index(b.name) })
		votes[preferred.name]++
	}
	return slices.MaxFunc(candidates, func(a, b protocol) int { return votes[a.name] - votes[b.name] }).name
}

func (g *group) joinResponse(m *member) kmsg.JoinGroupResponse {
	leader := g.members[0]
	resp := kmsg.JoinGroupResponse{
		Generation: g.generation, ProtocolType: new(g.protocolType), Protocol: new(g.protocol), LeaderID: leader.id, MemberID: m.id,
	}
	if g.consumers != nil {
		resp.LeaderID = ""
	}
	if m.id != resp.LeaderID {
		return resp
	}
	for _, other := range g.members {
		resp.Members = append(resp.Members, kmsg.JoinGroupResponseMember{
			MemberID: other.id, InstanceID: other.instance, ProtocolMetadata: other.metadata(g.protocol),
		})
	}
	return resp
}

// assign takes the leader's assignment, and passes it on to those who wait.
func (g *group) assign(assignments []kmsg.SyncGroupRequestGroupAssignment) {
	byMember := map[string][]byte{}
	for _, a := range assignments {
		byMember[a.MemberID] = a.MemberAssignment
	}
	growth := 0
	for _, m := range g.members {
		growth += len(byMember[m.id]) - len(m.assignment)
	}
	if growth > 0 && g.bytes+growth > maxBytes {
		g.members[0].refuseSync(kerr.GroupMaxSizeReached)
		return
	}
	g.bytes += growth
	for _, m := range g.members {
		m.assignment = bytes.Clone(byMember[m.id])
		g.sendAssignment(m)
	}
	g.enter(Stable)
}

func (g *group) sendAssignment(m *member) {
	m.answerSync(kmsg.SyncGroupResponse{ProtocolType: new(g.protocolType), Protocol: new(g.protocol), MemberAssignment: m.assignment})
}
