package broker

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
)

// noEpoch stands for a leader's epoch. Leaders never change, so there is nothing for a
// client to validate.
const noEpoch = -1

var replicas = []int32{nodeID}

// partition returns a topic that has the partition with this index.
func (c *call) partition(name string, index int32) (*topiclog.Topic, error) {
	t, err := c.db.Log().Topic(name)
	if err == nil {
		err = hasPartition(t, index)
	}
	return t, err
}

func hasPartition(t *topiclog.Topic, index int32) error {
	if index < 0 || int(index) >= t.Partitions() {
		return refuse(kerr.UnknownTopicOrPartition, fmt.Errorf("topic %s has no partition %d", t.Name(), index))
	}
	return nil
}

// topicsByID returns a function that finds a topic by its id, for one request.
func (c *call) topicsByID() func(topiclog.UID) (*topiclog.Topic, error) {
	reloaded := false
	return func(id topiclog.UID) (*topiclog.Topic, error) {
		if c.byUID[id] == nil && !reloaded {
			c.byUID = map[topiclog.UID]*topiclog.Topic{}
			reloaded = true
			for _, t := range c.db.Log().Topics() {
				c.byUID[t.UID()] = t
			}
		}
		if t := c.byUID[id]; t != nil && t.Err() == nil {
			return t, nil
		}
		return nil, kerr.UnknownTopicID
	}
}

func (c *call) metadata(req *kmsg.MetadataRequest, resp *kmsg.MetadataResponse) {
	resp.Brokers = []kmsg.MetadataResponseBroker{{NodeID: nodeID, Host: c.host, Port: c.port}}
	resp.ClusterID = &c.clusterID
	resp.ControllerID = nodeID
	if req.Topics == nil || req.Version == 0 && len(req.Topics) == 0 {
		for _, t := range c.db.Log().Topics() {
			resp.Topics = append(resp.Topics, describeTopic(t))
		}
		return
	}
	find := c.topicsByID()
	described := map[*topiclog.Topic]bool{}
	for _, asked := range req.Topics {
		var t *topiclog.Topic
		var err error
		if asked.Topic == nil || *asked.Topic == "" && asked.TopicID != (topiclog.UID{}) {
			t, err = find(asked.TopicID)
		} else {
			t, err = c.topicOrNew(*asked.Topic, req.AllowAutoTopicCreation || req.Version < 4)
		}
		if err != nil {
			missing := kmsg.NewMetadataResponseTopic()
			missing.Topic = asked.Topic
			missing.TopicID = asked.TopicID
			missing.ErrorCode = code(err, kerr.InvalidTopicException)
			resp.Topics = append(resp.Topics, missing)
		} else if !described[t] {
			resp.Topics = append(resp.Topics, describeTopic(t))
			described[t] = true
		}
	}
}

func (c *call) topicOrNew(name string, mayCreate bool) (*topiclog.Topic, error) {
	t, err := c.db.Log().Topic(name)
	if !errors.Is(err, errs.NotFound) || !mayCreate || !c.AutoCreate || c.db.Log().ReadOnly() {
		return t, err
	}
	if err := c.db.Log().Create(c.ctx, name, c.Defaults); err != nil && !errors.Is(err, errs.TopicExists) {
		return nil, err
	}
	return c.db.Log().Topic(name)
}

func describeTopic(t *topiclog.Topic) kmsg.MetadataResponseTopic {
	described := kmsg.NewMetadataResponseTopic()
	described.Topic = new(t.Name())
	described.TopicID = t.UID()
	for p := range int32(t.Partitions()) {
		described.Partitions = append(described.Partitions, kmsg.MetadataResponseTopicPartition{
			Partition: p, Leader: nodeID, LeaderEpoch: noEpoch, Replicas: replicas, ISR: replicas,
		})
	}
	return described
}

// maxDescribedPartitions bounds one page of DescribeTopicPartitions, as Kafka does by default.
const maxDescribedPartitions = 2000

// describeTopicPartitions is Metadata in pages. The topics go by name.
func (c *call) describeTopicPartitions(req *kmsg.DescribeTopicPartitionsRequest, resp *kmsg.DescribeTopicPartitionsResponse) {
	from := cmp.Or(req.Cursor, &kmsg.DescribeTopicPartitionsRequestCursor{})
	room := min(max(req.ResponsePartitionLimit, 1), maxDescribedPartitions)
	for _, name := range c.namesFrom(req.Topics, from.Topic) {
		var next int32
		if name == from.Topic {
			next = max(from.Partition, 0)
		}
		if room == 0 {
			resp.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name}
			return
		}
		topic := kmsg.NewDescribeTopicPartitionsResponseTopic()
		topic.Topic = &name
		var end int32
		t, err := c.db.Log().Topic(name)
		topic.ErrorCode = code(err, kerr.InvalidTopicException)
		if err == nil {
			topic.TopicID = t.UID()
			end = int32(t.Partitions())
		}
		for ; next < end && room > 0; next++ {
			topic.Partitions = append(topic.Partitions, kmsg.DescribeTopicPartitionsResponseTopicPartition{
				Partition: next, LeaderID: nodeID, LeaderEpoch: noEpoch, Replicas: replicas, ISR: replicas,
				EligibleLeaderReplicas: []int32{}, LastKnownELR: []int32{},
			})
			room--
		}
		resp.Topics = append(resp.Topics, topic)
		if next < end {
			resp.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name, Partition: next}
			return
		}
	}
}

// namesFrom returns the names that were asked for, or those of all topics, in order and beginning with first.
func (c *call) namesFrom(asked []kmsg.DescribeTopicPartitionsRequestTopic, first string) (names []string) {
	for _, t := range asked {
		names = append(names, t.Topic)
	}
	if len(asked) == 0 {
		for _, t := range c.db.Log().Topics() {
			names = append(names, t.Name())
		}
	}
	slices.Sort(names)
	start, _ := slices.BinarySearch(names, first)
	return slices.Compact(names[start:])
}

func (c *call) describeCluster(req *kmsg.DescribeClusterRequest, resp *kmsg.DescribeClusterResponse) {
	const brokers = 1
	if req.EndpointType != brokers {
		resp.ErrorCode = kerr.MismatchedEndpointType.Code
		return
	}
	resp.Brokers = []kmsg.DescribeClusterResponseBroker{{NodeID: nodeID, Host: c.host, Port: c.port}}
	resp.ClusterID = c.clusterID
	resp.ControllerID = nodeID
}

// findCoordinator answers for one key, or from version 4 for several.
func (c *call) findCoordinator(req *kmsg.FindCoordinatorRequest, resp *kmsg.FindCoordinatorResponse) {
	const group, transaction = 0, 1
	if req.CoordinatorType == group || req.CoordinatorType == transaction {
		resp.NodeID = nodeID
		resp.Host = c.host
		resp.Port = c.port
	} else {
		resp.NodeID = -1
		resp.Port = -1
		resp.ErrorCode = kerr.InvalidRequest.Code
	}
	for _, key := range distinct(req.CoordinatorKeys, itself) {
		resp.Coordinators = append(resp.Coordinators, kmsg.FindCoordinatorResponseCoordinator{
			Key: key, NodeID: resp.NodeID, Host: resp.Host, Port: resp.Port, ErrorCode: resp.ErrorCode,
		})
	}
}
