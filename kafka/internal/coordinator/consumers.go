package coordinator

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/kafka/internal/coordinator/consumergroup"
)

const (
	// DefaultSession is how long a member of the consumer protocol may be silent, as in Kafka.
	DefaultSession = 45 * time.Second

	// A member learns of a change only by its heartbeat, so these set how long a rebalance takes.
	heartbeatInterval = 500 * time.Millisecond
	waitingInterval   = 100 * time.Millisecond

	// maxTopicsAge is how long the list of topics serves heartbeats that subscribe to nothing new.
	maxTopicsAge = 100 * time.Millisecond
)

// consumers are a group's side of the consumer protocol, which exists while it has a member of that.
type consumers struct {
	*consumergroup.Group
	timer     *time.Timer
	counted   int // its share of the coordinator's bytes
	published int // its Changes when the database was last told of its members
}

// ConsumerHeartbeat answers a member of the consumer protocol. The error wraps a *kerr.Error.
func (c *Coordinator) ConsumerHeartbeat(req *kmsg.ConsumerGroupHeartbeatRequest, from Client, resp *kmsg.ConsumerGroupHeartbeatResponse) error {
	h, err := heartbeatOf(req, from)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	g, err := c.openForConsumer(req.Group, h.Epoch)
	if errors.Is(err, kerr.GroupIDNotFound) { // Not every client shows the reason.
		c.db.Logger().Warn("refused a Kafka client", "client", from.ID, "error", err)
	}
	if err != nil {
		return err
	}
	defer g.settle()
	if growth := g.consumers.Growth(h); growth > 0 && c.bytes+growth > maxBytes {
		return refuse(kerr.GroupMaxSizeReached, "the members of all groups take %d MiB; close some, or subscribe to fewer topics", maxBytes>>20)
	}
	if former := g.static(h.Instance); former != nil && h.Epoch == consumergroup.Join { // It has changed protocol.
		g.remove(former, kerr.FencedInstanceID)
		g.rebalance()
	}
	topics := c.currentTopics(h.Names != nil || h.Pattern != nil)
	reply, refusal := g.consumers.Heartbeat(time.Now(), topics, h)
	if refusal != nil {
		return refusal
	}
	interval := min(heartbeatInterval, c.Session/3)
	if reply.Waiting {
		interval = min(interval, waitingInterval)
	}
	resp.MemberID = &h.Member
	resp.MemberEpoch = reply.Epoch
	resp.HeartbeatIntervalMillis = int32(interval.Milliseconds())
	if reply.Assigned != nil {
		resp.Assignment = &kmsg.ConsumerGroupHeartbeatResponseAssignment{}
		for id, partitions := range byTopic(reply.Assigned) {
			resp.Assignment.Topics = append(resp.Assignment.Topics,
				kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic{TopicID: id, Partitions: partitions})
		}
	}
	return nil
}

// An explained error is one of the protocol's, with a message of ours.
type explained struct {
	code    *kerr.Error
	message string
}

func (e explained) Error() string { return e.message }
func (e explained) Unwrap() error { return e.code }

func refuse(code *kerr.Error, format string, args ...any) error {
	return explained{code, fmt.Sprintf(format, args...)}
}

func checkHeartbeat(req *kmsg.ConsumerGroupHeartbeatRequest) error {
	joins := req.MemberEpoch == consumergroup.Join
	switch assignor := req.ServerAssignor; {
	case req.Group == "":
		return refuse(kerr.InvalidRequest, "the group's id is empty")
	case req.MemberID == "" && (req.Version > 0 || !joins):
		return refuse(kerr.InvalidRequest, "the member's id is empty")
	case req.InstanceID != nil && *req.InstanceID == "":
		return refuse(kerr.InvalidRequest, "the instance's id is empty; a member that is not static sends none")
	case len(req.MemberID) > math.MaxInt16 || req.InstanceID != nil && len(*req.InstanceID) > math.MaxInt16:
		return refuse(kerr.InvalidRequest, "an id is over %d bytes, which older responses cannot carry", math.MaxInt16)
	case req.MemberEpoch < consumergroup.LeaveForNow:
		return refuse(kerr.InvalidRequest, "%d is no member's epoch", req.MemberEpoch)
	case joins && req.RebalanceTimeoutMillis <= 0:
		return refuse(kerr.InvalidRequest, "a member that joins must give a rebalance timeout")
	case joins && len(req.Topics) > 0:
		return refuse(kerr.InvalidRequest, "a member that joins must own no partitions")
	case joins && req.SubscribedTopicNames == nil && req.SubscribedTopicRegex == nil:
		return refuse(kerr.InvalidRequest, "a member that joins must give topics or a regular expression")
	case assignor != nil && *assignor != consumergroup.Uniform && *assignor != consumergroup.Range:
		return refuse(kerr.UnsupportedAssignor, "there is no assignor %.100q; use uniform or range", *assignor)
	}
	return nil
}

func heartbeatOf(req *kmsg.ConsumerGroupHeartbeatRequest, from Client) (h consumergroup.Heartbeat, err error) {
	if err := checkHeartbeat(req); err != nil {
		return h, err
	}
	h = consumergroup.Heartbeat{
		Member: req.MemberID, Epoch: req.MemberEpoch, Instance: req.InstanceID, Rack: req.RackID, Client: from,
		RebalanceTimeout: time.Duration(max(req.RebalanceTimeoutMillis, 0)) * time.Millisecond,
		Assignor:         *cmp.Or(req.ServerAssignor, new("")),
		Names:            slices.Clone(req.SubscribedTopicNames),
	}
	slices.Sort(h.Names)
	if h.Member == "" { // In version 0 the server names it.
		h.Member = topiclog.NewUID().String()
	}
	if req.Topics != nil {
		h.Owned = []consumergroup.Partition{}
	}
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			h.Owned = append(h.Owned, consumergroup.Partition{Topic: t.TopicID, Index: p})
		}
	}
	if req.SubscribedTopicRegex != nil {
		h.Pattern, err = consumergroup.ParsePattern(*req.SubscribedTopicRegex)
		if err != nil {
			return h, refuse(kerr.InvalidRegularExpression, "the subscription's regular expression is refused: %.200v", err)
		}
	}
	return h, nil
}

// openForConsumer returns a group that has consumers, if only for now. settle must follow.
func (c *Coordinator) openForConsumer(name string, epoch int32) (*group, error) {
	if g := c.groups[name]; g != nil && g.consumers != nil {
		return g, nil
	}
	if epoch != consumergroup.Join {
		return nil, kerr.UnknownMemberID // which has it join again, as it must after a restart
	}
	g, err := c.open(name)
	switch {
	case errors.Is(err, errDeleting):
		return nil, err
	case errors.Is(err, errs.InUse):
		return nil, refuse(kerr.GroupIDNotFound, "%v", errs.Bare(err))
	case err != nil:
		return nil, refuse(kerr.InvalidRequest, "%v", errs.Bare(err))
	}
	if err := g.checkMigration(); err != nil {
		return nil, err
	}
	// Clients keep their ids when they join again. If epochs began at 1 after a restart, or after the
	// group was empty, a late commit could bear the id and the epoch of a present member.
	g.consumers = &consumers{Group: consumergroup.New(rand.Int32N(consumergroup.LastEpoch/2), c.Session)}
	g.consumers.timer = time.AfterFunc(c.Session, g.expireConsumers)
	g.adoptClassicMembers()
	return g, nil
}

func (g *group) expireConsumers() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.consumers != nil {
		g.consumers.Expire(time.Now())
		g.settle()
	}
}

// settleConsumers acts on what has happened to the consumers.
func (g *group) settleConsumers() {
	cs := g.consumers
	if !cs.HasConsumers() {
		if cs.published > 0 {
			g.emptied.add(g.name, ConsumerType, Consumer)
		}
		g.dropConsumers()
		g.rebalance() // Classic members need a leader again.
		g.publishMembers()
		return
	}
	if g.state == Stable && cs.NeedsRebalance() {
		g.rebalance()
	}
	cs.timer.Reset(time.Until(cs.Due()))
	g.bytes += cs.Bytes() - cs.counted
	cs.counted = cs.Bytes()
	if cs.published != cs.Changes() {
		cs.published = cs.Changes()
		g.publishConsumers()
	}
}

func (g *group) dropConsumers() {
	if g.consumers != nil {
		g.consumers.timer.Stop()
		g.bytes -= g.consumers.counted
		g.consumers = nil
	}
}

// currentTopics returns the database's topics. Unless fresh is set, they may be maxTopicsAge old.
func (c *Coordinator) currentTopics(fresh bool) *consumergroup.Topics {
	if !fresh && time.Since(c.topicsRead) < maxTopicsAge {
		return c.topics
	}
	var all []consumergroup.Topic
	for _, t := range c.db.Log().Topics() {
		all = append(all, consumergroup.Topic{ID: t.UID(), Name: t.Name(), Partitions: int32(t.Partitions())})
	}
	if !c.topics.Equal(all) {
		c.topics = consumergroup.NewTopics(all)
	}
	c.topicsRead = time.Now()
	return c.topics
}

// CheckFetch reports why someone may not fetch a group's offsets. Only a member of the consumer
// protocol says who it is.
func (c *Coordinator) CheckFetch(name string, member *string, epoch int32) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := c.groups[name]
	if g == nil || g.consumers == nil || member == nil || epoch < 0 {
		return nil
	}
	if refusal := g.consumers.CheckFetch(*member, epoch); refusal != nil {
		return refusal
	}
	return nil
}
