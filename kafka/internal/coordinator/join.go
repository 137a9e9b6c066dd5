package coordinator

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/kafka/internal/coordinator/consumergroup"
)

// The bounds of a session's timeout. Kafka's shortest is 6 s, which only makes tests slow.
const (
	MinSession = 100 * time.Millisecond
	MaxSession = 30 * time.Minute
)

const (
	maxProtocols = 32
	// maxBytes bounds what all members take. They outlive their connections.
	maxBytes    = 64 << 20
	memberBytes = 2 << 10
)

// A Client is where a member's requests come from.
type Client = consumergroup.Client

// Join returns a channel that gets the response once the rebalance has gathered all members.
func (c *Coordinator) Join(req *kmsg.JoinGroupRequest, from Client) <-chan kmsg.JoinGroupResponse {
	answer := make(chan kmsg.JoinGroupResponse, 1)
	c.mu.Lock()
	defer c.mu.Unlock()
	g, err := c.open(req.Group)
	switch {
	case errors.Is(err, errDeleting):
		answer <- notJoined(req.MemberID, errDeleting)
	case errors.Is(err, errs.InUse):
		// The response has no room for the reason.
		c.db.Logger().Warn("refused a Kafka client", "client", from.ID, "error", err)
		answer <- notJoined(req.MemberID, kerr.InconsistentGroupProtocol)
	case err != nil:
		answer <- notJoined(req.MemberID, kerr.InvalidGroupID)
	default:
		if id, refusal := g.join(req, from, answer); refusal != nil {
			answer <- notJoined(id, refusal)
		}
		g.settle()
	}
	return answer
}

func notJoined(id string, why *kerr.Error) kmsg.JoinGroupResponse {
	return kmsg.JoinGroupResponse{ErrorCode: why.Code, Generation: -1, MemberID: id}
}

func (g *group) join(req *kmsg.JoinGroupRequest, from Client, answer chan<- kmsg.JoinGroupResponse) (id string, _ *kerr.Error) {
	params := paramsOf(req, from)
	m, refusal := g.checkJoin(req, params)
	if refusal != nil {
		return req.MemberID, refusal
	}
	if m == nil {
		m = g.addPending(req.InstanceID, params)
		// A client that knows its id can leave, or try again without being counted twice.
		if req.Version >= 4 && req.InstanceID == nil {
			return m.id, kerr.MemberIDRequired
		}
	}
	changed := g.pending[m.id] != nil || !slices.EqualFunc(m.protocols, params.protocols, sameProtocol)
	if former := g.static(m.instance); g.pending[m.id] != nil && g.canResume(former, params) {
		changed = false
		g.resume(m, former)
	} else if g.pending[m.id] != nil {
		g.addMember(m)
	}
	g.bytes += params.size - m.size
	m.joinParams = params
	g.protocolType = req.ProtocolType

	if !changed && (g.state == Completing || g.state == Stable && m != g.members[0]) {
		m.renewSession() // it missed the response
		answer <- g.joinResponse(m)
		return m.id, nil
	}
	m.refuseJoin(kerr.RebalanceInProgress)
	m.joining = answer
	g.rebalance()
	return m.id, nil
}

// checkJoin returns the member that is joining again, or nil for a new one.
func (g *group) checkJoin(req *kmsg.JoinGroupRequest, params joinParams) (m *member, refusal *kerr.Error) {
	m = g.pending[req.MemberID]
	if m == nil && req.MemberID != "" {
		m, refusal = g.find(req.MemberID, req.InstanceID)
		if refusal != nil {
			return nil, refusal
		}
	}
	former := cmp.Or(m, g.static(req.InstanceID))
	others := slices.DeleteFunc(slices.Clone(g.members), func(other *member) bool { return other == former })
	switch {
	case params.session < MinSession || params.session > MaxSession:
		return nil, kerr.InvalidSessionTimeout
	case req.ProtocolType == "" || len(others) > 0 && req.ProtocolType != g.protocolType,
		g.consumers != nil && !readsPartitions(req.ProtocolType, params.protocols),
		len(params.protocols) > maxProtocols || len(common(params.protocols, others)) == 0:
		return nil, kerr.InconsistentGroupProtocol
	case g.bytes+params.size > maxBytes && (m == nil || params.size > m.size):
		return nil, kerr.GroupMaxSizeReached
	}
	return m, nil
}

func paramsOf(req *kmsg.JoinGroupRequest, from Client) joinParams {
	t := joinParams{client: from, session: time.Duration(req.SessionTimeoutMillis) * time.Millisecond}
	t.rebalance = time.Duration(req.RebalanceTimeoutMillis) * time.Millisecond
	if t.rebalance <= 0 {
		t.rebalance = t.session // version 0 has none
	}
	t.size = memberBytes + len(from.ID) + len(req.ProtocolType)
	if req.InstanceID != nil {
		t.size += len(*req.InstanceID)
	}
	for _, p := range req.Protocols {
		t.protocols = append(t.protocols, protocol{p.Name, bytes.Clone(p.Metadata)})
		t.size += len(p.Name) + len(p.Metadata)
	}
	return t
}

func sameProtocol(a, b protocol) bool { return a.name == b.name && bytes.Equal(a.metadata, b.metadata) }

// common returns those of protocols that all the members have.
func common(protocols []protocol, members []*member) []protocol {
	return slices.DeleteFunc(slices.Clone(protocols), func(p protocol) bool {
		return slices.ContainsFunc(members, func(m *member) bool { return !m.supports(p.name) })
	})
}

// addPending gives out an id, which is forgotten unless it is used within the session.
func (g *group) addPending(instance *string, params joinParams) *member {
	m := &member{id: fmt.Sprintf("%.100s-%s", params.client.ID, topiclog.NewUID()), instance: instance, joinParams: params}
	m.timer = time.AfterFunc(m.session, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if !m.removed && m.joining == nil && m.syncing == nil && !time.Now().Before(m.expires) {
			g.removeAndRebalance(m)
		}
	})
	m.renewSession()
	if g.pending == nil {
		g.pending = map[string]*member{}
	}
	g.pending[m.id] = m
	g.bytes += m.size
	return m
}

// addMember makes a pending member a full one. A static one replaces the member of the same instance.
func (g *group) addMember(m *member) {
	if former := g.static(m.instance); former != nil {
		g.remove(former, kerr.FencedInstanceID)
	}
	if g.consumers != nil && m.instance != nil && g.consumers.Remove("", m.instance) == nil {
		g.settleConsumers() // It has changed protocol, and may have been the last.
	}
	delete(g.pending, m.id)
	g.members = append(g.members, m)
}

// canResume reports whether a static member that has restarted can take over its former self's
// assignment with no rebalance. A leader cannot, since it may have missed a change to the topics.
func (g *group) canResume(former *member, params joinParams) bool {
	if former == nil || g.state != Stable || former == g.members[0] || g.consumers != nil {
		return false
	}
	return slices.EqualFunc(former.protocols, params.protocols, func(a, b protocol) bool {
		return sameProtocol(a, b) || g.protocolType == Consumer && a.name == b.name && sameTopics(a, b)
	})
}

// sameTopics compares two subscriptions without what a restart loses, such as the owned partitions.
func sameTopics(a, b protocol) bool {
	before, readBefore := a.subscription()
	after, readAfter := b.subscription()
	slices.Sort(before.Topics)
	slices.Sort(after.Topics)
	return readBefore && readAfter && slices.Equal(before.Topics, after.Topics)
}

func (g *group) resume(m, former *member) {
	m.assignment = former.assignment
	g.bytes += len(m.assignment)
	g.addMember(m)
	g.publishMembers()
}

// Sync returns a channel that gets the member's assignment once the leader has sent them all.
func (c *Coordinator) Sync(req *kmsg.SyncGroupRequest) <-chan kmsg.SyncGroupResponse {
	answer := make(chan kmsg.SyncGroupResponse, 1)
	c.mu.Lock()
	defer c.mu.Unlock()
	g, m, refusal := c.current(req.Group, req.MemberID, req.InstanceID, req.Generation)
	switch {
	case refusal != nil:
	case g.state == Preparing:
		refusal = kerr.RebalanceInProgress
	case req.ProtocolType != nil && *req.ProtocolType != g.protocolType, req.Protocol != nil && *req.Protocol != g.protocol:
		refusal = kerr.InconsistentGroupProtocol
	default:
		m.refuseSync(kerr.RebalanceInProgress)
		m.syncing = answer
		switch {
		case g.state == Stable:
			g.sendAssignment(m)
		case g.consumers != nil:
			g.assignInLeadersPlace()
		case m == g.members[0]:
			g.assign(req.GroupAssignment)
		}
		g.settle()
		return answer
	}
	answer <- kmsg.SyncGroupResponse{ErrorCode: refusal.Code}
	return answer
}
