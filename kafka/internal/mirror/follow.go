package mirror

import (
	"cmp"
	"context"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/engine/topiclog"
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
			followers = slices.DeleteFunc(followers, func(f *follower) bool { return f.next >= f.endAtStart })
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
		c, err := f.newCopy(answer, d)
		if err != nil {
			return err
		}
		before := f.deletionState
		if err := p.checkAnswer(f, answer, fromStreambed); err != nil {
			return err
		}
		if f.deletionState != before {
			ops = append(ops, f.saveDeletionState())
		}
		if c.End() > f.end.Load() {
			c.Seal()
			ops = append(ops, c, store.Funcs{OnPublish: func() { f.end.Store(c.End()) }})
			size += c.Size()
		}
	}
	if len(ops) == 0 {
		return nil
	}
	return p.DB.Store().Commit(ctx, ops...)
}

// newCopy returns what a response adds to the partition.
func (f *follower) newCopy(answer *kmsg.FetchResponseTopicPartition, d kgo.Decompressor) (*topiclog.Copy, error) {
	fetched, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{
		Offset: f.next, IsolationLevel: kgo.ReadCommitted(), Topic: f.source.name, Partition: f.partition,
	}, answer, d, nil)
	if fetched.Err != nil {
		return nil, clusterError(fetched.Err, "fetching %s/%d", f.source.name, f.partition)
	}
	end := f.end.Load()
	c, err := f.topic.NewCopy(int(f.partition), end)
	if err != nil {
		return nil, err
	}
	var headers []log.Header
	for _, r := range fetched.Records {
		record := entryOf(r, headers[:0])
		headers = record.Headers
		switch {
		case r.Offset >= end:
			if err := c.Add(record); err != nil {
				return nil, err
			}
		case f.last != nil && r.Offset == f.last.Offset && fingerprint(&record) != fingerprint(&f.last.Entry):
			return nil, f.diverged("the record at offset %d is another", r.Offset)
		}
	}
	f.next = next
	if f.last != nil && next > f.last.Offset {
		f.last = nil
		f.next = max(next, end) // what lies between, such as an aborted transaction, was read before
	}
	c.SkipTo(next)
	f.sourceEnd.Store(fetched.LastStableOffset)
	return c, nil
}

// entryOf shares r's bytes, and appends its headers to the given ones.
func entryOf(r *kgo.Record, headers []log.Header) log.Entry {
	for _, h := range r.Headers {
		headers = append(headers, log.Header(h))
	}
	return log.Entry{Offset: r.Offset, Time: millisOf(r.Timestamp), Key: r.Key, Value: r.Value, Headers: headers}
}
