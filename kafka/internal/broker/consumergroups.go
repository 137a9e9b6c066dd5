package broker

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/kafka/internal/coordinator"
	"github.com/streambed/streambed/kafka/internal/coordinator/consumergroup"
)

func (c *call) consumerGroupHeartbeat(req *kmsg.ConsumerGroupHeartbeatRequest, resp *kmsg.ConsumerGroupHeartbeatResponse) {
	resp.ErrorCode, resp.ErrorMessage = codeAndMessage(c.groups.ConsumerHeartbeat(req, c.client(), resp), nil)
}

func (c *call) consumerGroupDescribe(req *kmsg.ConsumerGroupDescribeRequest, resp *kmsg.ConsumerGroupDescribeResponse) {
	for _, name := range distinct(req.Groups, itself) {
		described := kmsg.NewConsumerGroupDescribeResponseGroup()
		described.Group = name
		if !c.groups.DescribeConsumers(&described) {
			c.describeWithoutConsumers(&described)
		}
		resp.Groups = append(resp.Groups, described)
	}
}

func (c *call) describeWithoutConsumers(d *kmsg.ConsumerGroupDescribeResponseGroup) {
	switch classic, groupType := c.describeGroup(d.Group); {
	case classic.ErrorCode != 0:
		d.ErrorCode = classic.ErrorCode
	case groupType == coordinator.ConsumerType:
		d.State = coordinator.Empty
		d.AssignorName = consumergroup.Uniform
	default: // Clients then ask by DescribeGroups.
		d.ErrorCode = kerr.GroupIDNotFound.Code
		d.ErrorMessage = new(fmt.Sprintf("there is no group %s of the consumer protocol", d.Group))
	}
}

// offsetFetchGroups is offsetFetch in any version. From 8 on a request has several groups, and
// from 9 on a member of the consumer protocol gives its epoch.
func (c *call) offsetFetchGroups(req *kmsg.OffsetFetchRequest, resp *kmsg.OffsetFetchResponse) {
	if req.Version < 8 {
		c.offsetFetch(req, resp)
		return
	}
	for _, asked := range distinct(req.Groups, func(g kmsg.OffsetFetchRequestGroup) string { return g.Group }) {
		answer := kmsg.OffsetFetchResponseGroup{Group: asked.Group}
		answer.ErrorCode = code(c.groups.CheckFetch(asked.Group, asked.MemberID, asked.MemberEpoch), nil)
		if answer.ErrorCode == 0 {
			answer = c.offsetFetchGroup(asked, req.RequireStable)
		}
		resp.Groups = append(resp.Groups, answer)
	}
}

func (c *call) offsetFetchGroup(asked kmsg.OffsetFetchRequestGroup, requireStable bool) kmsg.OffsetFetchResponseGroup {
	req := kmsg.OffsetFetchRequest{Version: 7, Group: asked.Group, RequireStable: requireStable}
	if asked.Topics != nil { // Nil asks for all.
		req.Topics = []kmsg.OffsetFetchRequestTopic{}
	}
	for _, t := range asked.Topics {
		req.Topics = append(req.Topics, kmsg.OffsetFetchRequestTopic{Topic: t.Topic, Partitions: t.Partitions})
	}
	var resp kmsg.OffsetFetchResponse
	c.offsetFetch(&req, &resp)
	answer := kmsg.OffsetFetchResponseGroup{Group: asked.Group, ErrorCode: resp.ErrorCode}
	for _, t := range resp.Topics {
		topic := kmsg.OffsetFetchResponseGroupTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetFetchResponseGroupTopicPartition(p))
		}
		answer.Topics = append(answer.Topics, topic)
	}
	return answer
}
