package mirror

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/wake"
)

// A push is one session of pushing. Each transaction holds records and, as the offsets of
// a group in the cluster, how far they reach in the topics here. A group here gets the
// same offsets afterwards. It shows the lag, holds compaction back, and keeps the offsets
// after the cluster's have expired.
type push struct {
	*Mirror
	client, producer *kgo.Client
	admin            *kadm.Client
	// name is the transactional id, and the name of the group in the cluster. localGroup is
	// the name of the group here.
	name, localGroup string
	topics           []*topiclog.Topic
	target           layout
	limits           map[string]limits // by topic
	partitions       []*pushedPartition
	// These are what the cluster gave the producer when the session began.
	producerID    int64
	producerEpoch int16
}

// Push is the Session of kafka.Push.
func Push(ctx context.Context, m *Mirror) error {
	id, err := m.DB.ClusterID(ctx)
	if err != nil {
		return err
	}
	p := &push{Mirror: m, name: "streambed-" + id}
	changed := wake.New()
	unwatch := m.DB.Log().Watch(changed, m.Topics...)
	defer unwatch()
	p.topics, err = p.localTopics()
	if err != nil {
		return err
	}
	p.client, p.target, err = m.reach(ctx, p.names())
	if err != nil {
		return err
	}
	defer p.client.Close()
	p.admin = kadm.NewClient(p.client)
	if err := p.checkTarget(ctx, id); err != nil {
		return err
	}
	p.localGroup = group.PushPrefix + p.target.cluster
	release, err := m.DB.Groups().Reserve(p.localGroup)
	if errors.Is(err, errs.InUse) {
		return errs.New(errs.InUse, "this database is already being pushed to that cluster; give one push all the topics")
	} else if err != nil {
		return err
	}
	defer release()
	holding := group.Holding{Kind: group.Push, Topics: m.Topics, Read: true, All: len(m.Topics) == 0}
	if err := m.DB.Groups().SetHolding(ctx, p.localGroup, holding); err != nil {
		return err
	}
	return changedIfDeleted(p.run(ctx, changed), p.topics)
}

func (p *push) localTopics() ([]*topiclog.Topic, error) {
	for _, name := range p.Topics {
		if _, err := p.DB.Log().Topic(name); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(p.DB.Log().Topics(), func(t *topiclog.Topic) bool { return !p.covers(t.Name()) }), nil
}

func (p *push) run(ctx context.Context, changed wake.Signal) (err error) {
	if err := p.prepareTarget(ctx); err != nil {
		return err
	}
	p.producer, err = p.connect(kgo.TransactionalID(p.name), kgo.TransactionTimeout(stepTimeout), kgo.RequestTimeoutOverhead(stepTimeout),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MaxBufferedRecords(transactionRecords),
		kgo.ProducerBatchMaxBytesFn(func(topic string) int32 { return cmp.Or(p.limits[topic].batchBytes, 1<<20) }))
	if err != nil {
		return err
	}
	defer p.producer.Close()
	if err := p.resume(ctx); err != nil {
		return err
	}

	work, groupCtx := errgroup.WithContext(ctx)
	done := make(chan struct{})
	work.Go(func() error { return p.watch(groupCtx, done) })
	work.Go(func() error {
		err := p.pushAll(groupCtx, changed)
		if err == nil {
			close(done)
		}
		return err
	})
	return work.Wait()
}

// watch reports the lag. It also notices an outage, or a topic that was deleted in the
// cluster, while there is nothing to push or a transaction hangs.
func (p *push) watch(ctx context.Context, done <-chan struct{}) error {
	ticks := time.Tick(statusInterval)
	for last := false; !last; {
		select {
		case <-ticks:
		case <-done:
			last = true
		case <-ctx.Done():
			return ctx.Err()
		}
		now, err := p.fetchLayout(ctx, p.client, p.names())
		if err != nil {
			return err
		}
		if !now.has(p.target) {
			return errChanged
		}
		p.reportLag(p.lag())
	}
	return nil
}

func (p *push) lag() map[string]int64 {
	lag := map[string]int64{}
	for _, part := range p.partitions {
		if bounds, err := part.topic.Bounds(part.partition); err == nil {
			lag[part.topic.Name()] += max(bounds.End-part.pushed.Load(), 0)
		}
	}
	return lag
}

func (p *push) pushAll(ctx context.Context, changed wake.Signal) error {
	for !p.Once || slices.ContainsFunc(p.partitions, func(part *pushedPartition) bool { return part.pushed.Load() < part.endAtStart }) {
		moved, err := p.pushNext(ctx)
		err = cmp.Or(err, ctx.Err())
		if err != nil {
			return err
		}
		p.failures = 0
		if moved {
			continue
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// pushNext pushes one transaction, if there is anything to push.
func (p *push) pushNext(ctx context.Context) (moved bool, _ error) {
	topics, err := p.localTopics()
	count := 0
	for _, t := range topics {
		count += t.Partitions()
	}
	if err != nil || !slices.Equal(topics, p.topics) || count != len(p.partitions) {
		return false, cmp.Or(err, errChanged)
	}
	records, offsets, err := p.read()
	if err != nil || len(offsets) == 0 {
		return false, err
	}
	// What a Buffered database could still lose must not reach the cluster.
	if err := p.DB.Store().Sync(); err != nil {
		return false, err
	}
	if len(records) > 0 {
		if err := p.transact(ctx, records, offsets); err != nil {
			return false, err
		}
	}
	for _, part := range p.partitions {
		part.pushed.Store(part.Offset())
	}
	return true, p.DB.Store().Commit(context.WithoutCancel(ctx), p.DB.Groups().Commit(p.localGroup, offsets))
}
