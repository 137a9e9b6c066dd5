package coordinator

import (
	"iter"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	local "github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/kafka/internal/coordinator/consumergroup"
)

// Names returns the database's groups and those that were lately emptied, in order.
func (c *Coordinator) Names() []string {
	names := c.db.Groups().Names()
	c.mu.Lock()
	defer c.mu.Unlock()
	names = append(names, c.emptied.names()...)
	slices.Sort(names)
	return slices.Compact(names)
}

// Emptied returns the types of a group whose last member has lately gone. The program may have used it since.
func (c *Coordinator) Emptied(name string) (groupType, protocolType string, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	g, ok := c.emptied.get(name)
	return g.groupType, g.protocolType, ok
}

// Describe fills in the group that d names, and returns its type. That is empty if it has no members here.
func (c *Coordinator) Describe(d *kmsg.DescribeGroupsResponseGroup) (groupType string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch g := c.groups[d.Group]; {
	case g == nil || !g.hasMembers():
		return ""
	case g.consumers != nil:
		g.describeAsClassic(d)
		return ConsumerType
	default:
		g.describe(d)
		return ClassicType
	}
}

func (g *group) describe(d *kmsg.DescribeGroupsResponseGroup) {
	d.State = g.state
	d.ProtocolType = g.protocolType
	for _, m := range g.members {
		described := kmsg.DescribeGroupsResponseGroupMember{
			MemberID: m.id, InstanceID: m.instance, ClientID: m.client.ID, ClientHost: m.client.Host,
		}
		if g.state == Stable {
			d.Protocol = g.protocol
			described.ProtocolMetadata = m.metadata(g.protocol)
			described.MemberAssignment = m.assignment
		}
		d.Members = append(d.Members, described)
	}
}

// describeAsClassic shows members of the consumer protocol to the tools that do not know it.
func (g *group) describeAsClassic(d *kmsg.DescribeGroupsResponseGroup) {
	d.State = g.consumers.state()
	d.ProtocolType = Consumer
	d.Protocol = g.consumers.Assignor()
	for _, m := range g.consumers.Members() {
		subscription := kmsg.ConsumerMemberMetadata{Topics: m.Names}
		d.Members = append(d.Members, kmsg.DescribeGroupsResponseGroupMember{
			MemberID: m.ID, InstanceID: m.Instance, ClientID: m.Client.ID, ClientHost: m.Client.Host,
			ProtocolMetadata: subscription.AppendTo(nil), MemberAssignment: g.encodeAssignment(m.Held()),
		})
	}
}

func (cs *consumers) state() string {
	if cs.Stable() {
		return Stable
	}
	return Reconciling
}

// DescribeConsumers fills in the group that d names, and reports whether it has members of the consumer protocol.
func (c *Coordinator) DescribeConsumers(d *kmsg.ConsumerGroupDescribeResponseGroup) bool {
	const classicMember, consumerMember = 0, 1
	c.mu.Lock()
	defer c.mu.Unlock()
	g := c.groups[d.Group]
	if g == nil || g.consumers == nil {
		return false
	}
	d.State = g.consumers.state()
	d.Epoch = g.consumers.Epoch()
	d.AssignmentEpoch = d.Epoch
	d.AssignorName = g.consumers.Assignor()
	for _, m := range g.consumers.Members() {
		described := kmsg.ConsumerGroupDescribeResponseGroupMember{
			MemberID: m.ID, InstanceID: m.Instance, RackID: m.Rack, MemberEpoch: m.Epoch, MemberType: consumerMember,
			ClientID: m.Client.ID, ClientHost: m.Client.Host, SubscribedTopics: m.Names,
			Assignment: c.named(m.Held()), TargetAssignment: c.named(m.Target),
		}
		if m.Classic {
			described.MemberType = classicMember
		}
		if pattern := m.Pattern.String(); pattern != "" {
			described.SubscribedTopicRegex = &pattern
		}
		d.Members = append(d.Members, described)
	}
	return true
}

// named groups partitions by topic, and leaves out the topics that are gone.
func (c *Coordinator) named(partitions []consumergroup.Partition) (a kmsg.Assignment) {
	for id, indexes := range byTopic(partitions) {
		if name := c.topics.Name(id); name != "" {
			a.TopicPartitions = append(a.TopicPartitions, kmsg.AssignmentTopicPartition{TopicID: id, Topic: name, Partitions: indexes})
		}
	}
	return a
}

// byTopic yields the indexes of each topic's partitions, which are in order.
func byTopic(partitions []consumergroup.Partition) iter.Seq2[consumergroup.TopicID, []int32] {
	return func(yield func(consumergroup.TopicID, []int32) bool) {
		var indexes []int32
		for i, p := range partitions {
			indexes = append(indexes, p.Index)
			if i+1 < len(partitions) && partitions[i+1].Topic == p.Topic {
				continue
			}
			if !yield(p.Topic, indexes) {
				return
			}
			indexes = nil
		}
	}
}

// publishMembers tells the database which member has which partitions, for DB.Groups and the console.
func (g *group) publishMembers() {
	if g.consumers != nil {
		g.publishConsumers()
		return
	}
	members := make([]local.RemoteMember, len(g.members))
	for i, m := range g.members {
		members[i] = local.RemoteMember{Name: m.id, Partitions: map[*topiclog.Topic][]int{}}
		if g.state != Stable || g.protocolType != Consumer {
			continue
		}
		for _, t := range m.lastAssignment().Topics {
			g.addPartitions(members[i], t.Topic, t.Partitions)
		}
	}
	g.reservation.SetMembers(members)
}

// publishConsumers is publishMembers for the consumer protocol.
func (g *group) publishConsumers() {
	var members []local.RemoteMember
	for _, m := range g.consumers.Members() {
		member := local.RemoteMember{Name: m.ID, Partitions: map[*topiclog.Topic][]int{}}
		for _, t := range g.named(m.Held()).TopicPartitions {
			g.addPartitions(member, t.Topic, t.Partitions)
		}
		members = append(members, member)
	}
	g.reservation.SetMembers(members)
}

func (c *Coordinator) addPartitions(m local.RemoteMember, topic string, partitions []int32) {
	if t, err := c.db.Log().Topic(topic); err == nil {
		for _, p := range partitions {
			m.Partitions[t] = append(m.Partitions[t], int(p))
		}
	}
}
