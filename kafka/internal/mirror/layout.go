package mirror

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/engine/topiclog"
)

// A layout is a cluster's topics that a mirror covers.
type layout struct {
	cluster string
	brokers []string      // their addresses
	topics  []remoteTopic // by name
}

type remoteTopic struct {
	name    string
	id      topiclog.UID // zero before Kafka 2.8
	leaders []int32      // by partition
	epochs  []int32      // of the leaders
}

// identity tells the topic from an earlier one of its name, as far as the cluster can.
func (l layout) identity(t remoteTopic) string {
	if t.id == (topiclog.UID{}) {
		return "cluster " + l.cluster
	}
	return t.id.String()
}

func (l layout) topic(name string) (_ remoteTopic, ok bool) {
	i, ok := slices.BinarySearchFunc(l.topics, name, func(t remoteTopic, name string) int { return cmp.Compare(t.name, name) })
	if !ok {
		return remoteTopic{}, false
	}
	return l.topics[i], true
}

// has reports whether none of the earlier layout's topics was deleted or recreated.
func (l layout) has(earlier layout) bool {
	return l.cluster == earlier.cluster && !slices.ContainsFunc(earlier.topics, func(t remoteTopic) bool {
		now, ok := l.topic(t.name)
		return !ok || now.id != t.id
	})
}

func (l layout) equal(other layout) bool {
	return l.cluster == other.cluster && slices.EqualFunc(l.topics, other.topics, func(a, b remoteTopic) bool {
		return a.name == b.name && a.id == b.id && slices.Equal(a.leaders, b.leaders)
	})
}

// fetchLayout describes those of the named topics that the cluster has. Nil names them all.
func (m *Mirror) fetchLayout(ctx context.Context, client *kgo.Client, names []string) (l layout, _ error) {
	req := kmsg.NewPtrMetadataRequest()
	if names != nil {
		req.Topics = []kmsg.MetadataRequestTopic{}
	}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
		return l, clusterError(err, "reaching the cluster")
	}
	if resp.ClusterID != nil {
		l.cluster = *resp.ClusterID
	}
	for _, b := range resp.Brokers {
		l.brokers = append(l.brokers, net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port))))
	}
	for _, t := range resp.Topics {
		if t.Topic == nil || !m.covers(*t.Topic) || t.ErrorCode == kerr.UnknownTopicOrPartition.Code {
			continue
		}
		topic := remoteTopic{*t.Topic, t.TopicID, make([]int32, len(t.Partitions)), make([]int32, len(t.Partitions))}
		err := kerr.ErrorForCode(t.ErrorCode)
		for _, p := range t.Partitions {
			if p.Leader < 0 || p.Partition < 0 || int(p.Partition) >= len(t.Partitions) {
				err = fmt.Errorf("partition %d: %w", p.Partition, kerr.LeaderNotAvailable)
				break
			}
			topic.leaders[p.Partition] = p.Leader
			topic.epochs[p.Partition] = p.LeaderEpoch
		}
		if err != nil { // Read implies Describe, and both mirrors need it.
			return l, clusterError(needs(err, "Read on topic "+topic.name), "topic %s", topic.name)
		}
		l.topics = append(l.topics, topic)
	}
	slices.SortFunc(l.topics, func(a, b remoteTopic) int { return cmp.Compare(a.name, b.name) })
	return l, nil
}

// offsetsOf returns what one of kadm's calls lists for each of a topic's partitions.
func offsetsOf(ctx context.Context, t remoteTopic, list func(context.Context, ...string) (kadm.ListedOffsets, error)) ([]int64, error) {
	listed, err := list(ctx, t.name)
	err = cmp.Or(err, listed.Error())
	offsets := make([]int64, len(t.leaders))
	for p := range offsets {
		found, ok := listed.Lookup(t.name, int32(p))
		offsets[p] = found.Offset
		if !ok && err == nil {
			err = kerr.UnknownTopicOrPartition
		}
	}
	return offsets, clusterError(needs(err, "Read on topic "+t.name), "listing the offsets of topic %s", t.name)
}
