package crashtest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
)

const (
	autoGroup = "readers"
	copyGroup = "copiers"
)

// poll runs until there is an error, which in the end Close sees to.
func (l *life) poll(ctx context.Context, topics []topic, opts consumer.Options,
	handle func(*poller, []record) error,
) error {
	c, err := consumer.Subscribe(l.db, topics, &opts)
	for err == nil {
		var records []record
		if records, err = c.Poll(ctx); err == nil {
			err = handle(c, records)
		}
	}
	return err
}

// watch reports what it sees of every topic.
func (l *life) watch(ctx context.Context, random *rand.Rand) error {
	opts := consumer.Options{Start: streambed.Latest(), IfTrimmed: streambed.Earliest()}
	if random.IntN(8) == 0 {
		opts.Start = streambed.Earliest()
	}
	return l.poll(ctx, topics, opts, func(_ *poller, records []record) error {
		for _, r := range records {
			l.report(seen(r))
		}
		for _, t := range []topic{expiring, trimmed} {
			info, err := l.db.DescribeTopic(t.Name)
			if err != nil {
				return err
			}
			l.reach(oldestOf(t.Name), info.Partitions[0].Start)
		}
		return nil
	})
}

// query reports the count of a key that has just had an event.
func (l *life) query(ctx context.Context, _ *rand.Rand) error {
	opts := consumer.Options{Start: streambed.Latest()}
	return l.poll(ctx, []topic{events}, opts, func(_ *poller, records []record) error {
		n, _, err := l.app.counts.Get(l.app.App, records[0].Key)
		if err == nil {
			l.reach(countOf(records[0].Key), n)
		}
		return err
	})
}

// consume commits automatically, which must never cover the records in hand.
func (l *life) consume(ctx context.Context, random *rand.Rand) error {
	opts := consumer.Options{Group: autoGroup, AutoCommitEvery: tick, MaxPollRecords: 4 << random.IntN(4)}
	return l.poll(ctx, []topic{events}, opts, func(c *poller, records []record) error {
		first := records[0]
		offset, ok, err := c.Committed(first.Partition)
		if ok && offset > first.Offset {
			return fmt.Errorf("offset %d of events/%d is in hand, and %d is committed", first.Offset, first.Partition, offset)
		} else if ok {
			l.reach(offsetOf(autoGroup, first.Partition), offset)
		}
		for _, r := range records {
			l.allow(offsetOf(autoGroup, r.Partition), r.Offset+1)
		}
		return err
	})
}

// copy copies events exactly once, sharing them with another member of its group.
func (l *life) copy(ctx context.Context, random *rand.Rand) error {
	opts := consumer.Options{Group: copyGroup, ManualCommit: true, MaxPollRecords: 4 << random.IntN(4)}
	return l.poll(ctx, []topic{events}, opts, func(c *poller, records []record) error {
		follows := l.count()
		positions := make([]*streambed.Position, len(records))
		err := l.db.Update(ctx, func(tx *streambed.Tx) error {
			err := c.CommitIn(tx)
			for i := 0; i < len(records) && err == nil; i++ {
				positions[i], err = copies.Write(tx, records[i].Message)
			}
			return err
		})
		if errors.Is(err, consumer.ErrNotOwner) {
			return nil
		}
		for i := 0; i < len(records) && err == nil; i++ {
			l.acknowledge(follows, copies.Name, *positions[i], records[i].Message)
			l.reach(offsetOf(copyGroup, records[i].Partition), records[i].Offset+1)
		}
		return err
	})
}
