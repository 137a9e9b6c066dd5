// Package coordinator runs Kafka's two group protocols. migrate.go lets a group change between them.
//
// In the consumer protocol the server assigns the partitions. Package consumergroup makes its
// decisions, and consumers.go gives that a lock, a clock and the database's topics.
//
// In the classic protocol the members choose a leader among themselves, who assigns the
// partitions; the coordinator only runs the rebalances, and fences members of an earlier generation.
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
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/kafka/internal/coordinator/consumergroup"
)

// The states of a group, as the protocol names them.
const (
	Empty      = "Empty"
	Preparing  = "PreparingRebalance"
	Completing = "CompletingRebalance"
	Stable     = "Stable"
	Dead       = "Dead"
	// Reconciling is the consumer protocol's state while members move to their targets.
	Reconciling = "Reconciling"
)

// The types of a group, by the protocol that its members speak.
const (
	ClassicType  = "classic"
	ConsumerType = "consumer"
)

// Consumer is the type of protocol whose assignments are partitions.
const Consumer = "consumer"

// A Coordinator has the groups that Kafka clients are using. It is safe for concurrent
// use, and keeps nothing of a request's memory.
type Coordinator struct {
	// Session is how long a member of the consumer protocol may be silent. Set it before any call.
	Session time.Duration

	db *engine.DB

	// mu is taken under the commit lock, so nothing commits while holding it.
	mu       sync.Mutex
	groups   map[string]*group
	deleting map[string]bool
	bytes    int // the memory that members take, up to maxBytes
	emptied  emptied

	topics     *consumergroup.Topics
	topicsRead time.Time
}

// New returns a coordinator with no groups.
func New(db *engine.DB) *Coordinator {
	return &Coordinator{
		Session: DefaultSession, db: db, groups: map[string]*group{}, deleting: map[string]bool{}, topics: consumergroup.NewTopics(nil),
	}
}

// Close gives up every group. No other call may be in progress.
func (c *Coordinator) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, g := range c.groups {
		for _, m := range g.all() {
			g.remove(m, kerr.NotCoordinator)
		}
		g.dropConsumers()
		g.settle()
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
	if g := c.groups[name]; g != nil && !g.hasMembers() {
		if g.commits > 0 {
			return nil, errDeleting
		}
		for _, m := range g.all() { // Ids that were given out and not used keep no group alive.
			g.remove(m, kerr.UnknownMemberID)
		}
		g.settle()
		if _, known := c.emptied.get(name); !known {
			c.emptied.add(name, ClassicType, "")
		}
	}
	c.deleting[name] = true
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.deleting, name)
	}, nil
}

// Delete removes a group that has no members, with its offsets.
func (c *Coordinator) Delete(ctx context.Context, name string) error {
	done, err := c.Deleting(name)
	if err != nil {
		return err
	}
	defer done()
	err = c.db.Groups().Remove(ctx, name)
	c.mu.Lock()
	defer c.mu.Unlock()
	if errors.Is(err, errs.NotFound) {
		if _, known := c.emptied.get(name); !known {
			return kerr.GroupIDNotFound
		}
	} else if err != nil {
		return err
	}
	c.emptied.forget(name)
	return nil
}

// open returns a group, which it reserves in the database if need be. settle must follow.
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
	if g.isForConsumers(id, instance) {
		defer g.settle()
		if refusal := g.consumers.Remove(id, instance); refusal != nil {
			return refusal
		}
		return nil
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
