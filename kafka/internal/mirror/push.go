package mirror

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/errs"
	"github.com/streambed/streambed/internal/group"
	"github.com/streambed/streambed/internal/wake"
	"github.com/streambed/streambed/log"
)

// One transaction ends at either of these.
const (
	transactionRecords = 50_000
	transactionBytes   = 8 << 20
)

// A push is one session of pushing. Each transaction holds records and, as the offsets of
// a group in the cluster, how far they reach in the topics here. A group here gets the
// same offsets afterwards. It shows the lag, keeps tombstones until they are pushed, and
// outlasts the cluster's, which expire.
type push struct {
	*Mirror
	client *kgo.Client
	// name is that of the transactions and of the group there, and localGroup that of the one here.
	name, localGroup string
	topics           []*log.Topic
	cursors          []*cursor
}

// A cursor is one partition.
type cursor struct {
	topic     *log.Topic
	partition int
	reader    *log.Reader
	goal      int64  // where the partition ended when the session began
	pushed    int64  // the offset that is committed
	note      string // goes with it: see progress
}

// Push is the Session of kafka.Push.
func Push(ctx context.Context, m *Mirror) error {
	id, err := m.DB.ClusterID(ctx)
	if err != nil {
		return err
	}
	p := &push{Mirror: m, name: "streambed-" + id}
	changed := wake.New()
	defer m.DB.Log().Watch(changed, m.Topics...)()
	if p.topics, err = p.localTopics(); err != nil {
		return err
	}
	target, err := p.prepareTarget(ctx)
	if err != nil {
		return err
	}
	p.localGroup = "push-" + target.cluster
	release, err := m.DB.Groups().Hold(p.localGroup)
	if err != nil {
		return errs.New(errs.InUse, "this database is already being pushed to that cluster; give one push all the topics")
	}
	defer release()

	p.client, err = m.connect(kgo.TransactionalID(p.name), kgo.TransactionTimeout(stepTime), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MaxBufferedRecords(transactionRecords), kgo.ProducerBatchMaxBytesFn(func(topic string) int32 { return target.batchBytes[topic] }))
	if err != nil {
		return err
	}
	defer p.client.Close()
	if err := p.resume(ctx, target.layout); err != nil {
		return err
	}
	return p.run(ctx, changed)
}

func (p *push) localTopics() ([]*log.Topic, error) {
	for _, name := range p.Topics {
		if _, err := p.DB.Log().Topic(name); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(p.DB.Log().Topics(), func(t *log.Topic) bool { return !p.covers(t.Name()) }), nil
}

func (p *push) run(ctx context.Context, changed wake.Signal) error {
	for ticks := time.Tick(statusEvery); ; {
		if p.Once && !slices.ContainsFunc(p.cursors, func(c *cursor) bool { return c.pushed < c.goal }) {
			p.working(p.lag())
			return nil
		}
		moved, err := p.round(ctx)
		if err != nil {
			return err
		}
		if moved {
			p.failures = 0
			changed.Notify() // there may be more
		}
		select {
		case <-changed:
		case <-ticks:
			p.failures = 0
			p.working(p.lag())
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (p *push) lag() map[string]int64 {
	lag := map[string]int64{}
	for _, c := range p.cursors {
		if bounds, err := c.topic.Bounds(c.partition); err == nil {
			lag[c.topic.Name()] += bounds.End - c.pushed
		}
	}
	return lag
}

// round pushes one transaction, if there is anything to push.
func (p *push) round(ctx context.Context) (moved bool, _ error) {
	topics, err := p.localTopics()
	partitions := 0
	for _, t := range topics {
		partitions += t.Partitions()
	}
	if err != nil || !slices.Equal(topics, p.topics) || partitions != len(p.cursors) {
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
	for _, c := range p.cursors {
		c.pushed = c.reader.Offset()
	}
	return true, p.DB.Store().Commit(ctx, p.DB.Groups().Commit(p.localGroup, offsets))
}

// read takes the next records from each partition in turn, and goes on next time with the
// one after the last.
func (p *push) read() (records []*kgo.Record, offsets []group.Offset, _ error) {
	size, turns := 0, 0
	full := func() bool { return len(records) == transactionRecords || size >= transactionBytes }
	for ; turns < len(p.cursors) && !full(); turns++ {
		c := p.cursors[turns]
		bounds, err := c.topic.Bounds(c.partition)
		for err == nil && !full() {
			var r *log.Record
			if r, err = c.reader.Next(bounds.End); r == nil {
				break
			}
			records, size = append(records, c.outgoing(r)), size+r.Size()
			if full() || r.Offset == bounds.End-1 {
				c.note = progress{c.topic.UID().String(), r.Offset, fingerprint(&r.Record)}.String()
			}
		}
		if errors.Is(err, errs.Trimmed) {
			err = fmt.Errorf("%w; it was not pushed, and to go on without it, reset group %s", err, p.localGroup)
		}
		if err != nil {
			return nil, nil, err
		}
		if c.reader.Offset() != c.pushed {
			offsets = append(offsets, c.offset())
		}
	}
	p.cursors = slices.Concat(p.cursors[turns:], p.cursors[:turns])
	return records, offsets, nil
}

func (c *cursor) offset() group.Offset {
	return group.Offset{Topic: c.topic, Partition: c.partition, Next: c.reader.Offset(), HoldsTombstones: true, Note: c.note}
}

func (c *cursor) outgoing(r *log.Record) *kgo.Record {
	out := &kgo.Record{
		Topic: c.topic.Name(), Partition: int32(c.partition), Timestamp: time.UnixMilli(r.Time),
		Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value),
	}
	for _, h := range r.Headers {
		out.Headers = append(out.Headers, kgo.RecordHeader{Key: h.Key, Value: bytes.Clone(h.Value)})
	}
	return out
}

// transact leaves a transaction that fails to the next session, whose start aborts it.
func (p *push) transact(ctx context.Context, records []*kgo.Record, offsets []group.Offset) error {
	ctx, cancel := context.WithTimeout(ctx, stepTime)
	defer cancel()
	if err := p.client.BeginTransaction(); err != nil {
		return remote(err, "beginning a transaction")
	}
	failures := make(chan error, 1)
	for _, r := range records {
		p.client.Produce(ctx, r, func(r *kgo.Record, err error) {
			if err != nil && len(failures) == 0 { // promises are called one at a time
				failures <- remote(err, "writing to %s/%d", r.Topic, r.Partition)
			}
		})
	}
	err := remote(p.client.Flush(ctx), "writing records")
	if len(failures) > 0 {
		return <-failures
	}
	if err == nil {
		err = remote(p.commitProgress(ctx, offsets), "storing the progress")
	}
	if err == nil {
		err = remote(p.client.EndTransaction(ctx, kgo.TryCommit), "committing a transaction")
	}
	return err
}

func (p *push) commitProgress(ctx context.Context, offsets []group.Offset) error {
	id, epoch, err := p.client.ProducerID(ctx)
	if err != nil {
		return err
	}
	add := kmsg.AddOffsetsToTxnRequest{TransactionalID: p.name, Group: p.name, ProducerID: id, ProducerEpoch: epoch}
	added, err := add.RequestWith(ctx, p.client)
	if err == nil {
		err = kerr.ErrorForCode(added.ErrorCode)
	}
	if err != nil {
		return err
	}
	req := kmsg.TxnOffsetCommitRequest{TransactionalID: p.name, Group: p.name, ProducerID: id, ProducerEpoch: epoch, Generation: -1}
	for _, o := range offsets {
		i := slices.IndexFunc(req.Topics, func(t kmsg.TxnOffsetCommitRequestTopic) bool { return t.Topic == o.Topic.Name() })
		if i < 0 {
			i, req.Topics = len(req.Topics), append(req.Topics, kmsg.TxnOffsetCommitRequestTopic{Topic: o.Topic.Name()})
		}
		req.Topics[i].Partitions = append(req.Topics[i].Partitions,
			kmsg.TxnOffsetCommitRequestTopicPartition{Partition: int32(o.Partition), Offset: o.Next, LeaderEpoch: -1, Metadata: &o.Note})
	}
	resp, err := req.RequestWith(ctx, p.client)
	if err != nil {
		return err
	}
	for _, t := range resp.Topics {
		for _, partition := range t.Partitions {
			err = cmp.Or(err, kerr.ErrorForCode(partition.ErrorCode))
		}
	}
	return err
}
