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

func (c *call) joinGroup(req *kmsg.JoinGroupRequest, resp *kmsg.JoinGroupResponse) {
	host, _, _ := net.SplitHostPort(c.socket.RemoteAddr().String())
	answer := c.groups.Join(req, coordinator.Client{ID: c.clientID, Host: "/" + host})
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
	const classic = "classic"
	passes := func(filter []string, value string) bool {
		return len(filter) == 0 || slices.ContainsFunc(filter, func(s string) bool { return strings.EqualFold(s, value) })
	}
	for _, name := range c.db.Groups().Names() {
		g := c.describeGroup(name)
		if g.State != coordinator.Dead && passes(req.StatesFilter, g.State) && passes(req.TypesFilter, classic) {
			resp.Groups = append(resp.Groups, kmsg.ListGroupsResponseGroup{
				Group: name, ProtocolType: g.ProtocolType, GroupState: g.State, GroupType: classic,
			})
		}
	}
}

func (c *call) describeGroups(req *kmsg.DescribeGroupsRequest, resp *kmsg.DescribeGroupsResponse) {
	for _, name := range distinct(req.Groups, itself) {
		resp.Groups = append(resp.Groups, c.describeGroup(name))
	}
}

// describeGroup shows the program's own consumers and applications as members too.
func (c *call) describeGroup(name string) kmsg.DescribeGroupsResponseGroup {
	described := kmsg.NewDescribeGroupsResponseGroup()
	described.Group = name
	if c.groups.Describe(&described) {
		return described
	}
	info, err := c.db.Groups().Describe(c.db.Log(), name)
	described.State = coordinator.Dead
	if err != nil {
		if !errors.Is(err, errs.NotFound) {
			described.ErrorCode = code(err, kerr.InvalidGroupID)
		}
		return described
	}
	described.State = coordinator.Empty
	described.ProtocolType = coordinator.Consumer
	if info.Held {
		info.Members = []string{name}
	}
	for _, member := range info.Members {
		described.State = coordinator.Stable
		described.Protocol = "streambed"
		described.Members = append(described.Members, describeLocal(info, member))
	}
	return described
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
		done, err := c.groups.Deleting(name)
		if err == nil {
			err = c.db.Groups().Remove(c.ctx, name)
			done()
		}
		if errors.Is(err, errs.NotFound) {
			err = kerr.GroupIDNotFound
		}
		resp.Groups = append(resp.Groups, kmsg.DeleteGroupsResponseGroup{Group: name, ErrorCode: code(err, kerr.InvalidGroupID)})
	}
}
