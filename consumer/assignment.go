package consumer

import (
	"cmp"
	"context"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
)

// A subscription is one of a consumer's topics. It is under core.mu.
type subscription struct {
	index int
	name  string
	find  func(context.Context, *topiclog.Log) (*topiclog.Topic, error)

	topic   *topiclog.Topic // nil until it exists
	awaited bool            // its absence has been logged
	// cursors is in the order of the partitions. A revoked one stays until it is replaced.
	cursors []*cursor
}

// assigned returns the cursors of the partitions that the consumer has now.
func assigned(subs []*subscription) (cursors []*cursor) {
	for _, s := range subs {
		for _, cur := range s.cursors {
			if !cur.lease.Revoked() {
				cursors = append(cursors, cur)
			}
		}
	}
	return cursors
}

// refresh checks that the consumer is open, and brings its cursors up to date with
// its topics and its group. What is new by now is read from its beginning.
func (c *core) refresh(ctx context.Context) error { return c.refreshFrom(ctx, streambed.Earliest()) }

func (c *core) refreshFrom(ctx context.Context, start streambed.Start) error {
	if c.mu.closed {
		return c.errClosed()
	}
	for _, s := range c.subs {
		if err := c.bind(ctx, s, start); err != nil {
			return err
		}
		if c.member == nil && s.topic != nil {
			if err := c.takeAll(ctx, s, start); err != nil {
				return err
			}
		}
	}
	if c.member == nil {
		return nil
	}
	return c.follow(ctx)
}

// bind finds a subscription's topic, if it exists by now.
func (c *core) bind(ctx context.Context, s *subscription, start streambed.Start) error {
	if s.topic != nil {
		return s.topic.Err()
	}
	t, err := s.find(ctx, c.db.Log())
	if t == nil {
		if err == nil && !s.awaited {
			err = c.await(ctx, s)
		}
		return err
	}
	for _, p := range c.opts.Partitions {
		if _, err := t.Bounds(p); err != nil {
			return err
		}
	}
	if c.member != nil {
		// Any start but the earliest moves with the log, so the group must remember it.
		if c.opts.Start == streambed.Earliest() {
			start = streambed.Start{}
		}
		if err := c.member.Subscribe(ctx, t, start); err != nil {
			return err
		}
	}
	s.topic = t
	return nil
}

// await notes that a subscription's topic is missing.
func (c *core) await(ctx context.Context, s *subscription) error {
	if c.member != nil && c.opts.Start != streambed.Earliest() {
		if err := c.member.Await(ctx, s.name); err != nil {
			return err
		}
	}
	s.awaited = true
	c.db.Logger().Info("waiting for a topic that does not exist", "group", c.opts.Group, "topic", s.name)
	return nil
}

// takeAll gives a consumer that is no member the partitions that it lacks.
func (c *core) takeAll(ctx context.Context, s *subscription, start streambed.Start) error {
	if len(s.cursors) == s.topic.Partitions() || len(c.opts.Partitions) > 0 && len(s.cursors) > 0 {
		return nil
	}
	partitions := group.OrAll(c.opts.Partitions, s.topic)
	committed := func(p int) (int64, bool) { return c.db.Groups().Committed(c.opts.Group, s.topic, p) }
	if len(c.opts.Partitions) == 0 && slices.ContainsFunc(partitions, func(p int) bool { _, ok := committed(p); return ok }) {
		start = streambed.Earliest()
	}
	for _, p := range partitions[len(s.cursors):] {
		lease := &group.Lease{Topic: s.topic, Partition: p, From: start}
		if offset, ok := committed(p); ok {
			lease.From = streambed.AtOffset(offset)
		}
		if err := c.take(ctx, s, lease); err != nil {
			return err
		}
	}
	return nil
}

// follow makes the cursors match a member's leases. Those that it keeps are untouched.
func (c *core) follow(ctx context.Context) error {
	next, err := c.member.Assignment(ctx)
	if err != nil || next == c.mu.assignment {
		return err
	}
	for _, s := range c.subs {
		for _, cur := range s.cursors {
			if cur.announced && cur.lease.Revoked() && !cur.lost {
				cur.lost = true
				c.mu.news = true
				c.mu.lost = append(c.mu.lost, cur)
			}
		}
		for _, lease := range next.Leases {
			if old := s.cursor(lease.Partition); lease.Topic == s.topic && (old == nil || old.lease != lease) {
				if err := c.take(ctx, s, lease); err != nil {
					return err
				}
			}
		}
	}
	c.mu.assignment = next
	return nil
}

func (c *core) take(ctx context.Context, s *subscription, lease *group.Lease) error {
	cur, err := c.newCursor(ctx, s, lease)
	if err != nil {
		return err
	}
	i, regained := s.search(lease.Partition)
	if regained {
		s.cursors[i] = cur
	} else {
		s.cursors = slices.Insert(s.cursors, i, cur)
	}
	cur.regained = regained
	c.mu.news = true
	return nil
}

func (s *subscription) search(partition int) (i int, found bool) {
	return slices.BinarySearchFunc(s.cursors, partition, func(cur *cursor, p int) int { return cmp.Compare(cur.partition(), p) })
}

// cursor returns a partition's latest cursor, which may be revoked, or nil.
func (s *subscription) cursor(partition int) *cursor {
	if i, found := s.search(partition); found {
		return s.cursors[i]
	}
	return nil
}

// check reports why the topic has no such partition.
func (s *subscription) check(partition int) error {
	if s.topic == nil {
		return errs.New(errs.NotFound, "there is no topic %s yet; create it, or write to it first", s.name)
	}
	_, err := s.topic.Bounds(partition)
	return err
}

// owned returns the cursor of a partition that the consumer has now.
func (s *subscription) owned(partition int) (*cursor, error) {
	if cur := s.cursor(partition); cur != nil && !cur.lease.Revoked() {
		return cur, nil
	}
	return nil, cmp.Or(s.check(partition), group.NotOwner(s.name, partition))
}
