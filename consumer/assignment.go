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

	topic        *topiclog.Topic // nil until it exists
	partitions   int             // how many it had at the latest refresh
	typesChecked bool            // the poll in progress has found that it can read its types
	awaited      bool            // its absence has been logged
	// readers is in the order of the partitions. A revoked one stays until it is replaced.
	readers []*partitionReader
}

// assigned returns the readers of the partitions that the consumer has now.
func assigned(subs []*subscription) (readers []*partitionReader) {
	for _, s := range subs {
		for _, r := range s.readers {
			if !r.lease.Revoked() {
				readers = append(readers, r)
			}
		}
	}
	return readers
}

// refresh checks that the consumer is open, and brings its readers up to date with
// its topics and its group. What is new by now is read from its beginning.
func (c *core) refresh(ctx context.Context) error { return c.refreshFrom(ctx, streambed.Earliest()) }

func (c *core) refreshFrom(ctx context.Context, start streambed.Start) error {
	if c.mu.closed {
		return c.errClosed()
	}
	for _, s := range c.subs {
		if err := c.findTopic(ctx, s, start); err != nil {
			return err
		}
		if s.topic == nil {
			continue
		}
		s.partitions = s.topic.Partitions()
		if c.member == nil {
			if err := c.addUnshared(ctx, s, start); err != nil {
				return err
			}
		}
	}
	if c.member == nil {
		return nil
	}
	return c.followAssignment(ctx)
}

// findTopic looks up a subscription's topic, if it exists by now.
func (c *core) findTopic(ctx context.Context, s *subscription, start streambed.Start) error {
	if s.topic != nil {
		return s.topic.Err()
	}
	t, err := s.find(ctx, c.db.Log())
	if t == nil {
		if err == nil && !s.awaited {
			err = c.noteMissing(ctx, s)
		}
		return err
	}
	for _, p := range c.opts.Partitions {
		if _, err := t.Bounds(p); err != nil {
			return err
		}
	}
	if c.member != nil {
		// The group commits its start, since Latest means another offset each time. Earliest
		// needs no commit: a partition without an offset is read from there anyway.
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

// noteMissing notes that a subscription's topic is missing.
func (c *core) noteMissing(ctx context.Context, s *subscription) error {
	if c.member != nil && c.opts.Start != streambed.Earliest() {
		if err := c.member.Await(ctx, s.name); err != nil {
			return err
		}
	}
	s.awaited = true
	c.db.Logger().Info("waiting for a topic that does not exist", "group", c.opts.Group, "topic", s.name)
	return nil
}

// addUnshared adds the missing readers of a consumer that shares its topics with nobody.
func (c *core) addUnshared(ctx context.Context, s *subscription, start streambed.Start) error {
	if len(s.readers) == s.topic.Partitions() || len(c.opts.Partitions) > 0 && len(s.readers) > 0 {
		return nil
	}
	partitions := group.OrAll(c.opts.Partitions, s.topic)
	if len(c.opts.Partitions) == 0 && len(c.db.Groups().Offsets(c.opts.Group, s.topic)) > 0 {
		start = streambed.Earliest() // Options.Start is only for a topic that is new to the group
	}
	for _, p := range partitions[len(s.readers):] {
		lease := &group.Lease{Topic: s.topic, Partition: p, From: start}
		if offset, ok := c.db.Groups().Committed(c.opts.Group, s.topic, p); ok {
			lease.From = streambed.AtOffset(offset)
		}
		if err := c.addReader(ctx, s, lease); err != nil {
			return err
		}
	}
	return nil
}

// followAssignment makes the readers match a member's leases. Those that it keeps are untouched.
func (c *core) followAssignment(ctx context.Context) error {
	next, err := c.member.Assignment(ctx)
	if err != nil || next == c.mu.assignment {
		return err
	}
	for _, s := range c.subs {
		for _, r := range s.readers {
			if r.announced && r.lease.Revoked() && !r.lost {
				r.lost = true
				c.mu.hooksDue = true
				c.mu.lost = append(c.mu.lost, r)
			}
		}
		for _, lease := range next.Leases {
			old := s.reader(lease.Partition)
			if lease.Topic == s.topic && (old == nil || old.lease != lease) {
				if err := c.addReader(ctx, s, lease); err != nil {
					return err
				}
			}
		}
	}
	c.mu.assignment = next
	return nil
}

// addReader makes the reader for a new lease, in place of any earlier one of its partition.
func (c *core) addReader(ctx context.Context, s *subscription, lease *group.Lease) error {
	r, err := c.newReader(ctx, s, lease)
	if err != nil {
		return err
	}
	i, regained := s.search(lease.Partition)
	if regained {
		s.readers[i] = r
	} else {
		s.readers = slices.Insert(s.readers, i, r)
	}
	r.regained = regained
	c.mu.hooksDue = true
	return nil
}

func (s *subscription) search(partition int) (i int, found bool) {
	return slices.BinarySearchFunc(s.readers, partition, func(r *partitionReader, p int) int {
		return cmp.Compare(r.partition(), p)
	})
}

// reader returns a partition's latest reader, which may be revoked, or nil.
func (s *subscription) reader(partition int) *partitionReader {
	if i, found := s.search(partition); found {
		return s.readers[i]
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

// owned returns the reader of a partition that the consumer has now.
func (s *subscription) owned(partition int) (*partitionReader, error) {
	if r := s.reader(partition); r != nil && !r.lease.Revoked() {
		return r, nil
	}
	return nil, cmp.Or(s.check(partition), group.NotOwner(s.name, partition))
}
