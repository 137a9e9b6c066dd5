package coordinator

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/kafka/internal/coordinator/consumergroup"
)

// A committer is who commits offsets, and for which partitions.
type committer struct {
	member        string
	instance      *string
	epoch         int32 // or generation; negative for an outsider
	transactional bool
	partitions    []consumergroup.Partition
}

// Commit commits offsets for a member, or for an outsider if the group has none. The right
// to do so is checked as part of the commit, so a member that has lost its partitions
// cannot overwrite their next owner's offsets.
func (c *Coordinator) Commit(ctx context.Context, req *kmsg.OffsetCommitRequest, offsets ...store.Op) error {
	who := committer{member: req.MemberID, instance: req.InstanceID, epoch: req.Generation}
	held := c.HeldTopics(req.Group, req.MemberID)
	for _, t := range req.Topics {
		id := c.topicID(t.Topic)
		if held.Replaced(t.Topic, id) {
			continue
		}
		for _, p := range t.Partitions {
			who.partitions = append(who.partitions, consumergroup.Partition{Topic: id, Index: p.Partition})
		}
	}
	return c.commit(ctx, req.Group, who, offsets)
}

// CommitInTransaction is Commit for the ops that add offsets to a transaction. A producer that
// names no member passes, since its transactional id fences it.
func (c *Coordinator) CommitInTransaction(ctx context.Context, req *kmsg.TxnOffsetCommitRequest, offsets ...store.Op) error {
	who := committer{member: req.MemberID, instance: req.InstanceID, epoch: req.Generation, transactional: true}
	held := c.HeldTopics(req.Group, req.MemberID)
	for _, t := range req.Topics {
		id := c.topicID(t.Topic)
		if held.Replaced(t.Topic, id) {
			continue
		}
		for _, p := range t.Partitions {
			who.partitions = append(who.partitions, consumergroup.Partition{Topic: id, Index: p.Partition})
		}
	}
	err := c.commit(ctx, req.Group, who, offsets)
	if errors.Is(err, kerr.StaleMemberEpoch) {
		return kerr.IllegalGeneration // Producers know only the classic protocol's errors.
	}
	return err
}

// HeldTopics is nil unless the group speaks the consumer protocol. The callers of Commit and
// CommitInTransaction must leave out the offsets for topics that are Replaced.
func (c *Coordinator) HeldTopics(group, member string) consumergroup.HeldTopics {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := c.groups[group]
	if g == nil || g.consumers == nil {
		return nil
	}
	return g.consumers.HeldTopics(member)
}

// topicID is zero for a topic that is not there, whose partitions nobody holds.
func (c *Coordinator) topicID(name string) (id consumergroup.TopicID) {
	if t, err := c.db.Log().Topic(name); err == nil {
		id = t.UID()
	}
	return id
}

func (c *Coordinator) commit(ctx context.Context, name string, who committer, offsets []store.Op) error {
	c.mu.Lock()
	g, err := c.open(name)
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
		g.settle()
	}()
	mayCommit := func(*store.Writer) error {
		c.mu.Lock()
		defer c.mu.Unlock()
		if refusal := g.checkCommit(who); refusal != nil {
			return refusal
		}
		return nil
	}
	return c.db.Store().Commit(ctx, append(offsets, store.Funcs{OnCheck: mayCommit})...)
}

func (g *group) checkCommit(who committer) *kerr.Error {
	anonymous := who.member == "" && who.instance == nil
	if who.epoch < 0 && (!g.hasMembers() || who.transactional && anonymous) {
		return nil
	}
	if g.isForConsumers(who.member, who.instance) {
		return g.consumers.CheckCommit(who.member, who.instance, who.epoch, who.partitions)
	}
	if _, _, refusal := g.current(g.name, who.member, who.instance, who.epoch); refusal != nil {
		return refusal
	}
	if g.state == Completing && !who.transactional {
		return kerr.RebalanceInProgress
	}
	return nil
}
