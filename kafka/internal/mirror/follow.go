package mirror

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/kafka/internal/settings"
	"github.com/streambed/streambed/log"
)

const (
	fetchWait           = time.Second
	fetchBytes          = 8 << 20
	fetchPartitionBytes = 1 << 20
	// fetchTimeout is for a whole response to arrive, however slow the link. The session's other
	// client notices an outage sooner.
	fetchTimeout = 5 * time.Minute
	// commitBytes is about the most that one commit copies, uncompressed.
	commitBytes = 64 << 20
)

// A dialCounter counts a client's connections. Even for a bare request, the client silently replaces
// one that was idle or reset, and the source may have been restarted or replaced in between.
type dialCounter struct{ total, atLastFetch atomic.Int64 }

func (d *dialCounter) OnBrokerConnect(kgo.BrokerMetadata, time.Duration, net.Conn, error) {
	d.total.Add(1)
}

func (d *dialCounter) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if key == kmsg.Fetch.Int16() {
		d.atLastFetch.Store(d.total.Load())
	}
}

// follow copies the partitions that one broker leads. It sends the requests itself, because
// franz-go's consumer would hide the offsets that have no records. It would also hide a
// reconnection, and so fail TestPullChecksItsSourceOnEveryNewConnection.
func (p *pull) follow(ctx context.Context, leader int32, followers []*follower) error {
	var dials dialCounter
	client, err := p.connect(kgo.RequestTimeoutOverhead(fetchTimeout), kgo.WithHooks(&dials))
	if err != nil {
		return err
	}
	defer client.Close()
	broker := client.Broker(int(leader))
	decompressor := kgo.DefaultDecompressor()
	for first := true; ; first = false {
		if p.Once {
			followers = slices.DeleteFunc(followers, func(f *follower) bool { return f.checked && f.next >= f.endAtStart })
			if len(followers) == 0 {
				return nil
			}
		}
		before := dials.total.Load()
		resp, err := fetchRequest(followers).RequestWith(ctx, broker)
		if err == nil {
			err = kerr.ErrorForCode(resp.ErrorCode)
		}
		if err != nil {
			return clusterError(err, "fetching records")
		}
		if !first && dials.atLastFetch.Load() != before {
			return errChanged
		}
		if err := p.copyResponse(ctx, resp, followers, decompressor); err != nil {
			return err
		}
		followers = append(followers[1:], followers[0]) // Only the first is sure to fit into the response, so they take turns.
	}
}

func fetchRequest(followers []*follower) *kmsg.FetchRequest {
	const readCommitted = 1
	req := kmsg.NewPtrFetchRequest()
	req.MaxWaitMillis = int32(fetchWait.Milliseconds())
	req.MinBytes = 1
	req.MaxBytes = fetchBytes
	req.IsolationLevel = readCommitted
	req.UnknownTags.Set(settings.DeletionsTag, nil)
	for _, f := range followers {
		if len(req.Topics) == 0 || req.Topics[len(req.Topics)-1].Topic != f.source.name {
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: f.source.name, TopicID: f.source.id})
		}
		partition := kmsg.NewFetchRequestTopicPartition()
		topic := &req.Topics[len(req.Topics)-1]
		partition.Partition = f.partition
		partition.FetchOffset = f.next
		partition.PartitionMaxBytes = fetchPartitionBytes
		if f.last == nil {
			f.history.addTo(&partition)
			if !f.checked { // It may have nothing to wait for.
				req.MaxWaitMillis = 0
			}
		}
		topic.Partitions = append(topic.Partitions, partition)
	}
	return req
}

func (p *pull) copyResponse(ctx context.Context, resp *kmsg.FetchResponse, followers []*follower, d kgo.Decompressor) error {
	// A response names topics by id or by name, according to its version.
	type place struct {
		name      string
		id        topiclog.UID
		partition int32
	}
	answers := map[place]*kmsg.FetchResponseTopicPartition{}
	for _, t := range resp.Topics {
		for i := range t.Partitions {
			answers[place{t.Topic, t.TopicID, t.Partitions[i].Partition}] = &t.Partitions[i]
		}
	}
	var ops []store.Op
	size := 0
	_, fromStreambed := settings.Tagged(&resp.UnknownTags)
	for _, f := range followers {
		answer := cmp.Or(answers[place{id: f.source.id, partition: f.partition}], answers[place{name: f.source.name, partition: f.partition}])
		if answer == nil || size >= commitBytes {
			continue
		}
		if f.last != nil {
			if err := f.compareLast(answer, d); err != nil {
				return err
			}
			continue
		}
		more, bytes, err := p.copyAnswer(f, answer, d, fromStreambed)
		if err != nil {
			return err
		}
		ops = append(ops, more...)
		size += bytes
	}
	if len(ops) == 0 {
		return nil
	}
	return p.DB.Store().Commit(ctx, ops...)
}

// copyAnswer returns the ops that add an answer to a partition, and the size of its records.
func (p *pull) copyAnswer(
	f *follower, answer *kmsg.FetchResponseTopicPartition, d kgo.Decompressor, fromStreambed bool,
) (ops []store.Op, size int, _ error) {
	if err := f.checkHistory(answer); err != nil {
		return nil, 0, err
	}
	from := f.next
	c, err := f.newCopy(answer, d)
	if err != nil {
		return nil, 0, err
	}
	f.checked = true
	deletions := f.deletionState
	if err := p.checkAnswer(f, answer, fromStreambed); err != nil {
		return nil, 0, err
	}
	if f.deletionState != deletions {
		ops = append(ops, f.save(f.deletionStateKey(), f.deletionState))
	}
	history, err := f.history.after(answer, from, f.next)
	if err != nil {
		return nil, 0, clusterError(err, "reading the source's account of %s/%d", f.source.name, f.partition)
	}
	if history != f.history {
		f.history = history
		ops = append(ops, f.save(f.historyKey(), history))
	}
	if c.End() > f.end.Load() {
		c.Seal()
		ops = append(ops, c, store.Funcs{OnPublish: func() { f.end.Store(c.End()) }})
	}
	return ops, c.Size(), nil
}

// decode returns an answer's committed records, and the offset to fetch after them.
func (f *follower) decode(answer *kmsg.FetchResponseTopicPartition, d kgo.Decompressor) (_ []*kgo.Record, next int64, _ error) {
	fetched, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{
		Offset: f.next, IsolationLevel: kgo.ReadCommitted(), Topic: f.source.name, Partition: f.partition,
	}, answer, d, nil)
	if errors.Is(fetched.Err, kerr.OffsetOutOfRange) && f.next < f.start {
		return nil, 0, errs.New(errs.Trimmed, "%s/%d: the source removed offsets %d to %d before they were mirrored; "+
			"to mirror it afresh, delete the topic here", f.topic.Name(), f.partition, f.next, f.start-1)
	}
	if fetched.Err != nil {
		return nil, 0, clusterError(needs(fetched.Err, "Read on topic "+f.source.name), "fetching %s/%d", f.source.name, f.partition)
	}
	f.sourceEnd.Store(fetched.LastStableOffset)
	if _, fromStreambed := settings.Field(&answer.UnknownTags, settings.HistoryTag); fromStreambed {
		next = max(next, answer.LogStartOffset) // It lets a copy pass aborted offsets before its start.
	}
	return fetched.Records, next, nil
}

// newCopy returns what an answer adds to the partition.
func (f *follower) newCopy(answer *kmsg.FetchResponseTopicPartition, d kgo.Decompressor) (*topiclog.Copy, error) {
	records, next, err := f.decode(answer, d)
	if err != nil {
		return nil, err
	}
	c, err := f.topic.NewCopy(int(f.partition), f.end.Load())
	if err != nil {
		return nil, err
	}
	var headers []log.Header
	for _, r := range records {
		record := entryOf(r, headers[:0])
		headers = record.Headers
		if err := c.Add(record); err != nil {
			return nil, err
		}
	}
	f.next = next
	c.SkipTo(next)
	return c, nil
}

// entryOf shares r's bytes, and appends its headers to the given ones.
func entryOf(r *kgo.Record, headers []log.Header) log.Entry {
	for _, h := range r.Headers {
		headers = append(headers, log.Header(h))
	}
	return log.Entry{Offset: r.Offset, Time: millisOf(r.Timestamp), Key: r.Key, Value: r.Value, Headers: headers}
}
