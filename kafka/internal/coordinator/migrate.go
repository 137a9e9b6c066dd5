package coordinator

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/kafka/internal/coordinator/consumergroup"
)

// A group that has members of both protocols is changing from one to the other. Its classic members
// keep their generations, sessions and rebalances, but have no leader: the server assigns in its place,
// by the targets that all members share. When the last consumer has gone, they get a leader again.

// readsPartitions reports whether a classic member's protocols all have a consumer's subscription.
func readsPartitions(protocolType string, protocols []protocol) bool {
	return protocolType == Consumer && !slices.ContainsFunc(protocols, func(p protocol) bool {
		_, ok := p.subscription()
		return !ok
	})
}

// subscription reads the protocol's metadata as a consumer's.
func (p protocol) subscription() (s kmsg.ConsumerMemberMetadata, ok bool) {
	if s.ReadFrom(p.metadata) == nil {
		return s, true
	}
	// kafka-go says version 1, and writes only the fields of version 0.
	s = kmsg.ConsumerMemberMetadata{}
	ok = len(p.metadata) >= 2 && s.ReadFrom(append([]byte{0, 0}, p.metadata[2:]...)) == nil
	return s, ok
}

// checkMigration reports why the server cannot assign for the group's classic members.
func (g *group) checkMigration() error {
	for _, m := range g.members {
		if !readsPartitions(g.protocolType, m.protocols) || len(m.lastAssignment().UserData) > 0 {
			return refuse(kerr.GroupIDNotFound,
				"group %s has classic members with an assignor of their own; close them all first, or set group.protocol=classic", g.name)
		}
	}
	return nil
}

// lastAssignment is empty if the member has none that can be read.
func (m *member) lastAssignment() (a kmsg.ConsumerMemberAssignment) {
	if a.ReadFrom(m.assignment) != nil {
		return kmsg.ConsumerMemberAssignment{}
	}
	return a
}

// asHeartbeat returns what the member last joined with.
func (m *member) asHeartbeat(topics *consumergroup.Topics, protocol string) consumergroup.Heartbeat {
	subscription, _ := m.protocols[max(m.index(protocol), 0)].subscription() // readsPartitions has read it
	h := consumergroup.Heartbeat{
		Member: m.id, Instance: m.instance, Rack: subscription.Rack, Client: m.client, Names: append([]string{}, subscription.Topics...),
	}
	slices.Sort(h.Names)
	for _, t := range subscription.OwnedPartitions {
		h.Owned = append(h.Owned, topics.Partitions(t.Topic, t.Partitions)...)
	}
	return h
}

// adoptClassicMembers tells the new consumers' side what the classic members may be reading.
func (g *group) adoptClassicMembers() {
	topics := g.currentTopics(true)
	for _, m := range g.members {
		h := m.asHeartbeat(topics, g.protocol)
		h.Owned = nil
		for _, t := range m.lastAssignment().Topics {
			h.Owned = append(h.Owned, topics.Partitions(t.Topic, t.Partitions)...)
		}
		g.consumers.Adopt(topics, h)
	}
	for _, m := range g.members { // It may still be giving up what it owned before that assignment.
		g.consumers.Adopt(topics, m.asHeartbeat(topics, g.protocol))
	}
	if g.state == Completing {
		g.rebalance() // so that the leader's assignment is refused
	}
}

// assignInLeadersPlace ends a rebalance, once every classic member waits for its assignment.
func (g *group) assignInLeadersPlace() {
	if slices.ContainsFunc(g.members, func(m *member) bool { return m.syncing == nil }) {
		return
	}
	topics := g.currentTopics(true)
	var joined []consumergroup.Heartbeat
	for _, m := range g.members {
		joined = append(joined, m.asHeartbeat(topics, g.protocol))
	}
	var assignments []kmsg.SyncGroupRequestGroupAssignment
	for i, partitions := range g.consumers.Rebalance(time.Now(), topics, joined) {
		assignments = append(assignments,
			kmsg.SyncGroupRequestGroupAssignment{MemberID: joined[i].Member, MemberAssignment: g.encodeAssignment(partitions)})
	}
	g.assign(assignments)
}

func (c *Coordinator) encodeAssignment(partitions []consumergroup.Partition) []byte {
	var assignment kmsg.ConsumerMemberAssignment
	for _, t := range c.named(partitions).TopicPartitions {
		assignment.Topics = append(assignment.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: t.Topic, Partitions: t.Partitions})
	}
	return assignment.AppendTo(nil)
}
