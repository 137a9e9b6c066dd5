package mirror

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/wake"
	"github.com/streambed/streambed/log"
)

// One transaction ends at either of these.
const (
	transactionRecords = 50_000
	transactionBytes   = 8 << 20
)

// A push is one session of pushing. Each transaction holds records and, as the offsets of
// a group in the cluster, how far they reach in the topics here. A group here gets the
// same offsets afterwards. It shows the lag, holds compaction back, and
// outlasts the cluster's, which expire.
type push struct {
	*Mirror
	client, producer *kgo.Client
	admin            *kadm.Client
	// name is that of the transactions and of the group there, and localGroup that of the one here.
	name, localGroup string
	topics           []*topiclog.Topic
	target           layout
	cursors          []*cursor
	turn             int // the cursor that the next transaction begins with
	// These are what the session began its transactions with.
	producerID    int64
	producerEpoch int16
}

// A cursor is one partition.
type cursor struct {
	topic      *topiclog.Topic
	partition  int
	reader     *topiclog.Reader
	progress   progress     // of what the reader has passed
	endAtStart int64        // where the partition ended when the session began
	pushed     atomic.Int64 // the offset that is committed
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
	p.topics, err = p.localTopics()
	if err != nil {
		return err
	}
	p.client, err = m.connect()
	if err != nil {
		return err
	}
	defer p.client.Close()
	p.admin = kadm.NewClient(p.client)
	if err := p.checkTarget(ctx); err != nil {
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

func (p *push) run(ctx context.Context, changed wake.Signal) error {
	batchBytes, err := p.prepareTarget(ctx)
	if err != nil {
		return err
	}
	p.producer, err = p.connect(kgo.TransactionalID(p.name), kgo.TransactionTimeout(stepTimeout), kgo.RequestTimeoutOverhead(stepTimeout),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MaxBufferedRecords(transactionRecords),
		kgo.ProducerBatchMaxBytesFn(func(topic string) int32 { return cmp.Or(batchBytes[topic], 1<<20) }))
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
	for ticks, last := time.Tick(statusInterval), false; !last; {
		select {
		case <-ticks:
		case <-done:
			last = true
		case <-ctx.Done():
			return ctx.Err()
		}
		now, err := p.fetchTargetLayout(ctx)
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
	for _, c := range p.cursors {
		if bounds, err := c.topic.Bounds(c.partition); err == nil {
			lag[c.topic.Name()] += max(bounds.End-c.pushed.Load(), 0)
		}
	}
	return lag
}

func (p *push) pushAll(ctx context.Context, changed wake.Signal) error {
	for !p.Once || slices.ContainsFunc(p.cursors, func(c *cursor) bool { return c.pushed.Load() < c.endAtStart }) {
		moved, err := p.round(ctx)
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
		c.pushed.Store(c.reader.Offset())
	}
	return true, p.DB.Store().Commit(context.WithoutCancel(ctx), p.DB.Groups().Commit(p.localGroup, offsets))
}

// A parcel is the records of one transaction.
type parcel struct {
	records []*kgo.Record
	size    int
}

func (p *parcel) full() bool {
	return len(p.records) == transactionRecords || p.size >= transactionBytes
}

// read takes the next records from each partition in turn, and goes on next time with the
// one after the last. What cannot be pushed is an error only once all before it has been,
// so that skipping it skips nothing else.
func (p *push) read() (_ []*kgo.Record, offsets []group.Offset, _ error) {
	var next parcel
	for n := 0; n < len(p.cursors) && !next.full(); n++ {
		c := p.cursors[p.turn]
		p.turn = (p.turn + 1) % len(p.cursors)
		err := c.fill(&next)
		if c.reader.Offset() != c.pushed.Load() {
			offsets = append(offsets, c.offset())
		}
		switch {
		case err == nil:
		case len(offsets) > 0:
			return next.records, offsets, nil
		case errors.Is(err, errs.Trimmed) || errors.Is(err, errs.Invalid):
			return nil, nil, fmt.Errorf("%w; it was not pushed, and to go on without it, reset group %s", err, p.localGroup)
		default:
			return nil, nil, err
		}
	}
	return next.records, offsets, nil
}

func (c *cursor) fill(next *parcel) error {
	bounds, err := c.topic.Bounds(c.partition)
	if err != nil {
		return err
	}
	var last *kgo.Record
	var lastOffset int64
	for !next.full() {
		var r *log.Record
		r, err = c.reader.Peek(bounds.End)
		if r == nil {
			break
		}
		if !clientCanWrite(r.Time) {
			err = errs.New(errs.Invalid, "%s/%d: the record at offset %d is of the year %d, and a push can write only those from 1678 to 2261",
				c.topic.Name(), c.partition, r.Offset, time.UnixMilli(r.Time).UTC().Year())
			break
		}
		last = c.outgoing(r)
		lastOffset = r.Offset
		next.records, next.size = append(next.records, last), next.size+r.Size()
		c.reader.Pass()
	}
	if last != nil {
		record := entryOf(last, nil)
		record.Offset = lastOffset
		c.progress.offset, c.progress.fingerprint = lastOffset, fingerprint(&record)
	}
	return err
}

func (c *cursor) offset() group.Offset {
	return group.Offset{Topic: c.topic, Partition: c.partition, Next: c.reader.Offset(), Pushed: true, Metadata: c.progress.String()}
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
