package broker

import (
	"errors"
	"maps"
	"net"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/kafka/internal/coordinator"
	"github.com/streambed/streambed/log"
)

func (c *call) client() coordinator.Client {
	host, _, _ := net.SplitHostPort(c.socket.RemoteAddr().String())
	return coordinator.Client{ID: c.clientID, Host: "/" + host}
}

func (c *call) joinGroup(req *kmsg.JoinGroupRequest, resp *kmsg.JoinGroupResponse) {
	answer := c.groups.Join(req, c.client())
	c.share.resize(0) // the wait can be long, and the coordinator has copied what it keeps
	select {
	case *resp = <-answer:
		resp.Version = req.Version
	case <-c.ctx.Done():
		resp.ErrorCode = kerr.NotCoordinator.Code
	}
}

func (c *call) syncGroup(req *kmsg.SyncGroupRequest, resp *kmsg.SyncGroupResponse) {
	answer := c.groups.Sync(req)
	c.share.resize(0)
	select {
	case *resp = <-answer:
		resp.Version = req.Version
	case <-c.ctx.Done():
		resp.ErrorCode = kerr.NotCoordinator.Code
	}
}

func (c *call) heartbeat(req *kmsg.HeartbeatRequest, resp *kmsg.HeartbeatResponse) {
	resp.ErrorCode = code(c.groups.Heartbeat(req), nil)
}

func (c *call) leaveGroup(req *kmsg.LeaveGroupRequest, resp *kmsg.LeaveGroupResponse) {
	if req.Version < 3 {
		resp.ErrorCode = code(c.groups.Leave(req.Group, req.MemberID, nil), nil)
	}
	for _, m := range req.Members {
		resp.Members = append(resp.Members, kmsg.LeaveGroupResponseMember{
			MemberID: m.MemberID, InstanceID: m.InstanceID, ErrorCode: code(c.groups.Leave(req.Group, m.MemberID, m.InstanceID), nil),
		})
	}
}

func (c *call) listGroups(req *kmsg.ListGroupsRequest, resp *kmsg.ListGroupsResponse) {
	passes := func(filter []string, value string) bool {
		return len(filter) == 0 || slices.ContainsFunc(filter, func(s string) bool { return strings.EqualFold(s, value) })
	}
	for _, name := range c.groups.Names() {
		if c.hidesGroup(req, name) {
			continue
		}
		g, groupType := c.describeGroup(name)
		if g.State != coordinator.Dead && passes(req.StatesFilter, g.State) && passes(req.TypesFilter, groupType) {
			resp.Groups = append(resp.Groups, kmsg.ListGroupsResponseGroup{
				Group: name, ProtocolType: g.ProtocolType, GroupState: g.State, GroupType: groupType,
			})
		}
	}
}

func (c *call) describeGroups(req *kmsg.DescribeGroupsRequest, resp *kmsg.DescribeGroupsResponse) {
	for _, name := range distinct(req.Groups, itself) {
		described, _ := c.describeGroup(name)
		if described.State == coordinator.Reconciling {
			described.State = coordinator.Completing // This request knows only the classic states.
		}
		resp.Groups = append(resp.Groups, described)
	}
}

// describeGroup shows the program's own consumers and applications as members too.
func (c *call) describeGroup(name string) (_ kmsg.DescribeGroupsResponseGroup, groupType string) {
	described := kmsg.NewDescribeGroupsResponseGroup()
	described.Group = name
	if groupType := c.groups.Describe(&described); groupType != "" {
		return described, groupType
	}
	info, err := c.db.Groups().Describe(c.db.Log(), name)
	if info.Held {
		info.Members = []string{name}
	}
	described.State = coordinator.Empty
	described.ProtocolType = coordinator.Consumer
	switch formerType, protocolType, emptied := c.groups.Emptied(name); {
	case err != nil && !errors.Is(err, errs.NotFound):
		described.ErrorCode = code(err, kerr.InvalidGroupID)
	case emptied && len(info.Members) == 0:
		described.ProtocolType = protocolType
		return described, formerType
	}
	if err != nil {
		described.State = coordinator.Dead
		described.ProtocolType = ""
	}
	for _, member := range info.Members {
		described.State = coordinator.Stable
		described.Protocol = "streambed"
		described.Members = append(described.Members, describeLocal(info, member))
	}
	return described, coordinator.ClassicType
}

func describeLocal(info log.GroupInfo, member string) kmsg.DescribeGroupsResponseGroupMember {
	owned := map[string][]int32{}
	for _, p := range info.Partitions {
		if info.Held || p.Member == member {
			owned[p.Topic] = append(owned[p.Topic], int32(p.Partition))
		}
	}
	subscription := kmsg.ConsumerMemberMetadata{Topics: slices.Sorted(maps.Keys(owned))}
	var assignment kmsg.ConsumerMemberAssignment
	for _, topic := range subscription.Topics {
		assignment.Topics = append(assignment.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: topic, Partitions: owned[topic]})
	}
	return kmsg.DescribeGroupsResponseGroupMember{
		MemberID: member, ClientID: member, ClientHost: "in-process",
		ProtocolMetadata: subscription.AppendTo(nil), MemberAssignment: assignment.AppendTo(nil),
	}
}

func (c *call) deleteGroups(req *kmsg.DeleteGroupsRequest, resp *kmsg.DeleteGroupsResponse) {
	for _, name := range distinct(req.Groups, itself) {
		err := c.groups.Delete(c.ctx, name)
		resp.Groups = append(resp.Groups, kmsg.DeleteGroupsResponseGroup{Group: name, ErrorCode: code(err, kerr.InvalidGroupID)})
	}
}
