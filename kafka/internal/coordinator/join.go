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
)

const (
	// Kafka's shortest session is 6 s, which only makes tests slow.
	minSession = 100 * time.Millisecond
	maxSession = 30 * time.Minute

	maxProtocols = 32
	// maxBytes bounds what all members take. They outlive their connections.
	maxBytes    = 64 << 20
	memberBytes = 2 << 10
)

// A Client is where a member's requests come from.
type Client struct{ ID, Host string }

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
	terms := termsOf(req, from)
	m, refusal := g.admit(req, terms)
	if refusal != nil {
		return req.MemberID, refusal
	}
	if m == nil {
		m = g.invite(req.InstanceID, terms)
		// A client that knows its id can leave, or try again without doubling itself.
		if req.Version >= 4 && req.InstanceID == nil {
			return m.id, kerr.MemberIDRequired
		}
	}
	changed := g.invited[m.id] != nil || !slices.EqualFunc(m.protocols, terms.protocols, sameProtocol)
	if g.invited[m.id] != nil {
		g.enrol(m)
	}
	g.bytes += terms.size - m.size
	m.terms = terms
	g.protocolType = req.ProtocolType

	if !changed && (g.state == Completing || g.state == Stable && m != g.members[0]) {
		m.touch() // it missed the response
		answer <- g.joined(m)
		return m.id, nil
	}
	m.refuseJoin(kerr.RebalanceInProgress)
	m.joining = answer
	g.rebalance()
	return m.id, nil
}

// admit returns the member that is joining again, or nil for a new one.
func (g *group) admit(req *kmsg.JoinGroupRequest, terms terms) (m *member, refusal *kerr.Error) {
	m = g.invited[req.MemberID]
	if m == nil && req.MemberID != "" {
		if m, refusal = g.find(req.MemberID, req.InstanceID); refusal != nil {
			return nil, refusal
		}
	}
	former := cmp.Or(m, g.static(req.InstanceID))
	others := slices.DeleteFunc(slices.Clone(g.members), func(other *member) bool { return other == former })
	switch {
	case terms.session < minSession || terms.session > maxSession:
		return nil, kerr.InvalidSessionTimeout
	case req.ProtocolType == "" || len(others) > 0 && req.ProtocolType != g.protocolType,
		len(terms.protocols) > maxProtocols || len(common(terms.protocols, others)) == 0:
		return nil, kerr.InconsistentGroupProtocol
	case g.bytes+terms.size > maxBytes && (m == nil || terms.size > m.size):
		return nil, kerr.GroupMaxSizeReached
	}
	return m, nil
}

func termsOf(req *kmsg.JoinGroupRequest, from Client) terms {
	t := terms{client: from, session: time.Duration(req.SessionTimeoutMillis) * time.Millisecond}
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
		return slices.ContainsFunc(members, func(m *member) bool { return !m.speaks(p.name) })
	})
}

// invite gives out an id, which is forgotten unless it is used within the session.
func (g *group) invite(instance *string, terms terms) *member {
	m := &member{id: fmt.Sprintf("%.100s-%s", terms.client.ID, topiclog.NewUID()), instance: instance, terms: terms}
	m.timer = time.AfterFunc(m.session, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if !m.gone && m.joining == nil && m.syncing == nil && !time.Now().Before(m.expires) {
			g.expel(m)
		}
	})
	m.touch()
	if g.invited == nil {
		g.invited = map[string]*member{}
	}
	g.invited[m.id] = m
	g.bytes += m.size
	return m
}

// enrol makes a member of an invited one. A static one takes the place of its former self.
func (g *group) enrol(m *member) {
	if former := g.static(m.instance); former != nil {
		g.forget(former, kerr.FencedInstanceID)
	}
	delete(g.invited, m.id)
	g.members = append(g.members, m)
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
		if g.state == Stable {
			g.synced(m)
		} else if m == g.members[0] {
			g.assign(req.GroupAssignment)
		}
		return answer
	}
	answer <- kmsg.SyncGroupResponse{ErrorCode: refusal.Code}
	return answer
}
