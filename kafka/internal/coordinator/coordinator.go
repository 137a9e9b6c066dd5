// Package coordinator runs Kafka's classic group protocol. The members choose a leader
// among themselves, who assigns the partitions; the coordinator only runs the
// rebalances, and fences members of an earlier generation.
//
//	           a member comes, goes or changes
//	Stable ──────────────────────────────────────> PreparingRebalance
//	   ^                                                  │ all have joined, or time is up
//	   └── the leader's assignment ── CompletingRebalance <┘
//
// Membership is in memory, since after a restart clients join again. Timeouts run on the
// real clock, as the clients do.
package coordinator

import (
	"context"
	"errors"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

// The states of a group, as the protocol names them.
const (
	Empty      = "Empty"
	Preparing  = "PreparingRebalance"
	Completing = "CompletingRebalance"
	Stable     = "Stable"
	Dead       = "Dead"
)

// Consumer is the type of protocol whose assignments are partitions.
const Consumer = "consumer"

// A Coordinator has the groups that Kafka clients are using. It is safe for concurrent
// use, and keeps nothing of a request's memory.
type Coordinator struct {
	db *engine.DB

	// mu is taken under the commit lock, so nothing commits while holding it.
	mu       sync.Mutex
	groups   map[string]*group
	deleting map[string]bool
	bytes    int // the memory that members take, up to maxBytes
}

// New returns a coordinator with no groups.
func New(db *engine.DB) *Coordinator {
	return &Coordinator{db: db, groups: map[string]*group{}, deleting: map[string]bool{}}
}

// Close gives up every group. No other call may be in progress.
func (c *Coordinator) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, g := range c.groups {
		for _, m := range g.all() {
			g.remove(m, kerr.NotCoordinator)
		}
		g.releaseIfUnused()
	}
}

// errDeleting has a client try again shortly.
var errDeleting = kerr.CoordinatorLoadInProgress

// Deleting notes that a client deletes a group, or offsets of it, until done is called. The group
// is reserved meanwhile. Other clients are told to try again, and are not refused for good as
// they are from a group that the program uses.
func (c *Coordinator) Deleting(name string) (done func(), _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.deleting[name] {
		return nil, errDeleting
	}
	c.deleting[name] = true
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.deleting, name)
	}, nil
}

// open returns a group, which it reserves in the database if need be. releaseIfUnused must follow.
func (c *Coordinator) open(name string) (*group, error) {
	if g := c.groups[name]; g != nil {
		return g, nil
	}
	if c.deleting[name] {
		return nil, errDeleting
	}
	reservation, err := c.db.Groups().ReserveRemote(name)
	if err != nil {
		return nil, err
	}
	c.groups[name] = &group{Coordinator: c, name: name, reservation: reservation, state: Empty}
	return c.groups[name], nil
}

// current returns the member, if it is of the present generation, and renews its session.
func (c *Coordinator) current(name, id string, instance *string, generation int32) (*group, *member, *kerr.Error) {
	g := c.groups[name]
	if g == nil {
		return nil, nil, kerr.UnknownMemberID
	}
	m, refusal := g.find(id, instance)
	switch {
	case refusal != nil:
		return nil, nil, refusal
	case generation != g.generation:
		return nil, nil, kerr.IllegalGeneration
	}
	m.renewSession()
	return g, m, nil
}

// Heartbeat returns the error that tells a member what to do next, if anything.
func (c *Coordinator) Heartbeat(req *kmsg.HeartbeatRequest) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch g, _, refusal := c.current(req.Group, req.MemberID, req.InstanceID, req.Generation); {
	case refusal != nil:
		return refusal
	case g.state == Preparing:
		return kerr.RebalanceInProgress
	}
	return nil
}

// Leave removes a member. A static one may be named by its instance alone.
func (c *Coordinator) Leave(name, id string, instance *string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := c.groups[name]
	if g == nil {
		return kerr.UnknownMemberID
	}
	m := g.pending[id]
	if id == "" {
		m = g.static(instance)
	}
	if m == nil {
		var refusal *kerr.Error
		m, refusal = g.find(id, instance)
		if refusal != nil {
			return refusal
		}
	}
	g.removeAndRebalance(m)
	return nil
}

// Commit commits offsets for a member, or for an outsider if the group has none. The right
// to do so is checked as part of the commit, so a member that has lost its partitions
// cannot overwrite their next owner's offsets.
func (c *Coordinator) Commit(ctx context.Context, req *kmsg.OffsetCommitRequest, offsets ...store.Op) error {
	c.mu.Lock()
	g, err := c.open(req.Group)
	if err == nil {
		g.commits++
	}
	c.mu.Unlock()
	if errors.Is(err, errs.InUse) {
		return kerr.UnknownMemberID // as for any outsider to a group with members
	} else if err != nil {
		return err
	}
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		g.commits--
		g.releaseIfUnused()
	}()
	mayCommit := func(*store.Writer) error {
		c.mu.Lock()
		defer c.mu.Unlock()
		if req.Generation < 0 && len(g.members) == 0 {
			return nil
		}
		if _, _, refusal := c.current(req.Group, req.MemberID, req.InstanceID, req.Generation); refusal != nil {
			return refusal
		}
		if g.state == Completing {
			return kerr.RebalanceInProgress
		}
		return nil
	}
	return c.db.Store().Commit(ctx, append(offsets, store.Funcs{OnCheck: mayCommit})...)
}

// Describe fills in the group that d names, and reports whether it has members here.
func (c *Coordinator) Describe(d *kmsg.DescribeGroupsResponseGroup) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := c.groups[d.Group]
	if g == nil || len(g.members) == 0 {
		return false
	}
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
	return true
}
