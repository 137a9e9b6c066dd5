package broker

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/kafka/internal/settings"
	"github.com/streambed/streambed/log"
)

var (
	errReplicas   = refuse(kerr.InvalidReplicaAssignment, fmt.Errorf("every partition has one replica, on broker %d", nodeID))
	errNamedTwice = refuse(kerr.InvalidRequest, errors.New("the request names the topic more than once"))
)

// eachOnce yields one item for each key, with errNamedTwice if the request has that key again.
// Kafka acts on none of such items, since it cannot tell which was meant.
func eachOnce[T any, K comparable](items []T, key func(T) K) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		count := map[K]int{}
		for _, item := range items {
			count[key(item)]++
		}
		for _, item := range distinct(items, key) {
			var err error
			if count[key(item)] > 1 {
				err = errNamedTwice
			}
			if !yield(item, err) {
				return
			}
		}
	}
}

func (c *call) createTopics(req *kmsg.CreateTopicsRequest, resp *kmsg.CreateTopicsResponse) {
	for asked, twice := range eachOnce(req.Topics, func(t kmsg.CreateTopicsRequestTopic) string { return t.Topic }) {
		answer := kmsg.NewCreateTopicsResponseTopic()
		config, err := c.newConfig(asked)
		err = cmp.Or(twice, err)
		if err == nil && !req.ValidateOnly {
			err = c.db.Log().Create(c.ctx, asked.Topic, config)
		}
		answer.Topic = asked.Topic
		answer.ErrorCode, answer.ErrorMessage = codeAndMessage(err, kerr.InvalidConfig)
		if err == nil {
			answer.NumPartitions = int32(config.Partitions)
			answer.ReplicationFactor = 1
			for _, e := range describe(settings.Describe(config), nil) {
				answer.Configs = append(answer.Configs, kmsg.CreateTopicsResponseTopicConfig{Name: e.Name, Value: e.Value, Source: int8(e.Source)})
			}
			if t, err := c.db.Log().Topic(asked.Topic); err == nil {
				answer.TopicID = t.UID()
			}
		}
		resp.Topics = append(resp.Topics, answer)
	}
}

func (c *call) newConfig(asked kmsg.CreateTopicsRequestTopic) (log.Config, error) {
	const unset = -1
	config := c.Defaults.WithDefaults()
	if len(asked.ReplicaAssignment) > 0 {
		config.Partitions = len(asked.ReplicaAssignment)
	} else if asked.NumPartitions != unset {
		config.Partitions = int(asked.NumPartitions)
	}
	switch _, err := c.db.Log().Topic(asked.Topic); {
	case err == nil:
		return config, refuse(kerr.TopicAlreadyExists, fmt.Errorf("topic %s already exists", asked.Topic))
	case errors.Is(err, errs.Invalid):
		return config, refuse(kerr.InvalidTopicException, errs.Bare(err))
	case config.Partitions < 1 || config.Partitions > topiclog.MaxPartitions:
		return config, refuse(kerr.InvalidPartitions, fmt.Errorf("a topic has 1 to %d partitions", topiclog.MaxPartitions))
	case asked.ReplicationFactor != unset && asked.ReplicationFactor != 1:
		return config, refuse(kerr.InvalidReplicationFactor, errors.New("there is one broker, so the replication factor must be 1"))
	case len(asked.ReplicaAssignment) > 0 && asked.NumPartitions > 0 && int(asked.NumPartitions) != config.Partitions:
		return config, refuse(kerr.InvalidRequest, errors.New("give a number of partitions or an assignment of replicas, not both"))
	}
	assigned := make([]bool, len(asked.ReplicaAssignment))
	for _, a := range asked.ReplicaAssignment {
		if !slices.Equal(a.Replicas, replicas) {
			return config, errReplicas
		}
		if a.Partition < 0 || int(a.Partition) >= len(assigned) || assigned[a.Partition] {
			return config, refuse(kerr.InvalidReplicaAssignment, errors.New("an assignment must name each partition once, counting from 0"))
		}
		assigned[a.Partition] = true
	}
	configs := map[string]string{}
	for _, e := range asked.Configs {
		if e.Value != nil {
			configs[e.Name] = *e.Value
		}
	}
	config, err := c.applyConfigs(config, configs)
	if err != nil {
		return config, err
	}
	return config, topiclog.Validate(asked.Topic, config)
}

func (c *call) deleteTopics(req *kmsg.DeleteTopicsRequest, resp *kmsg.DeleteTopicsResponse) {
	for _, name := range req.TopicNames {
		req.Topics = append(req.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	identity := func(t kmsg.DeleteTopicsRequestTopic) string {
		if t.Topic != nil {
			return "name " + *t.Topic
		}
		return "id " + string(t.TopicID[:])
	}
	find := c.topicsByID()
	for asked, err := range eachOnce(req.Topics, identity) {
		answer := kmsg.DeleteTopicsResponseTopic{Topic: asked.Topic, TopicID: asked.TopicID}
		var t *topiclog.Topic
		switch {
		case err != nil:
		case asked.Topic != nil && asked.TopicID != (topiclog.UID{}):
			err = refuse(kerr.InvalidRequest, errors.New("give a topic's name or its id, not both"))
		case asked.Topic != nil:
			t, err = c.db.Log().Topic(*asked.Topic)
		default:
			t, err = find(asked.TopicID)
		}
		if err == nil {
			answer.Topic = new(t.Name())
			answer.TopicID = t.UID()
			err = c.db.Store().Commit(c.ctx, c.db.Deletion(t)...)
		}
		answer.ErrorCode, answer.ErrorMessage = codeAndMessage(err, kerr.UnknownTopicOrPartition)
		resp.Topics = append(resp.Topics, answer)
	}
}

func (c *call) createPartitions(req *kmsg.CreatePartitionsRequest, resp *kmsg.CreatePartitionsResponse) {
	for asked, err := range eachOnce(req.Topics, func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic }) {
		if err == nil {
			err = c.configure(asked.Topic, req.ValidateOnly, func(config log.Config) (log.Config, error) { return grow(config, asked) })
		}
		answer := kmsg.CreatePartitionsResponseTopic{Topic: asked.Topic}
		answer.ErrorCode, answer.ErrorMessage = codeAndMessage(err, kerr.InvalidPartitions)
		resp.Topics = append(resp.Topics, answer)
	}
}

func grow(config log.Config, asked kmsg.CreatePartitionsRequestTopic) (log.Config, error) {
	total := int(asked.Count)
	if total <= config.Partitions {
		return config, errs.New(errs.Invalid, "topic %s already has %d partitions", asked.Topic, config.Partitions)
	}
	if added := total - config.Partitions; len(asked.Assignment) > 0 && len(asked.Assignment) != added {
		return config, refuse(kerr.InvalidReplicaAssignment, fmt.Errorf("%d partitions are added, but %d are assigned", added, len(asked.Assignment)))
	}
	for _, a := range asked.Assignment {
		if !slices.Equal(a.Replicas, replicas) {
			return config, errReplicas
		}
	}
	// A client takes retention.bytes to be for each partition.
	if each := config.RetainBytes / int64(config.Partitions); each > 0 {
		config.RetainBytes = min(each, math.MaxInt64/int64(total)) * int64(total)
	}
	config.Partitions = total
	return config, nil
}

// configure changes a topic's settings to what edit returns, or only finds out whether it could.
func (c *call) configure(name string, validateOnly bool, edit func(log.Config) (log.Config, error)) error {
	if validateOnly {
		t, err := c.db.Log().Topic(name)
		if err != nil {
			return err
		}
		config, err := edit(t.Config())
		if err != nil {
			return err
		}
		return t.Allows(config)
	}
	var refused error
	err := c.db.Log().Configure(c.ctx, name, func(config *log.Config) {
		var edited log.Config
		edited, refused = edit(*config)
		if refused == nil {
			*config = edited
		}
	})
	return errors.Join(refused, err)
}

func (c *call) deleteRecords(req *kmsg.DeleteRecordsRequest, resp *kmsg.DeleteRecordsResponse) {
	for _, asked := range req.Topics {
		topic := kmsg.DeleteRecordsResponseTopic{Topic: asked.Topic}
		for _, p := range asked.Partitions {
			start, err := c.trim(asked.Topic, p)
			topic.Partitions = append(topic.Partitions, kmsg.DeleteRecordsResponseTopicPartition{
				Partition: p.Partition, LowWatermark: start, ErrorCode: code(err, kerr.OffsetOutOfRange),
			})
		}
		resp.Topics = append(resp.Topics, topic)
	}
}

func (c *call) trim(topic string, p kmsg.DeleteRecordsRequestTopicPartition) (start int64, _ error) {
	const everything = -1
	t, err := c.partition(topic, p.Partition)
	if err != nil {
		return -1, err
	}
	bounds, err := t.Bounds(int(p.Partition))
	if p.Offset == everything {
		p.Offset = bounds.End
	}
	if err == nil {
		err = c.db.Cleaner().Trim(c.ctx, t, map[int]int64{int(p.Partition): p.Offset})
	}
	if err != nil {
		return -1, err
	}
	return max(bounds.Start, p.Offset), nil
}

// describeLogDirs is how tools learn the sizes of partitions.
func (c *call) describeLogDirs(req *kmsg.DescribeLogDirsRequest, resp *kmsg.DescribeLogDirsResponse) {
	asked := map[string][]int32{}
	for _, topic := range req.Topics {
		asked[topic.Topic] = append(asked[topic.Topic], topic.Partitions...)
	}
	dir := kmsg.NewDescribeLogDirsResponseDir()
	dir.Dir = logDir
	topics := c.db.Log().Topics()
	for i, partitions := range c.db.Log().AllBounds(topics...) {
		topic := kmsg.DescribeLogDirsResponseDirTopic{Topic: topics[i].Name()}
		wanted := slices.Sorted(slices.Values(asked[topic.Topic]))
		for p, bounds := range partitions {
			if _, ok := slices.BinarySearch(wanted, int32(p)); ok || req.Topics == nil {
				topic.Partitions = append(topic.Partitions, kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: int32(p), Size: bounds.Bytes})
			}
		}
		if len(topic.Partitions) > 0 {
			dir.Topics = append(dir.Topics, topic)
		}
	}
	resp.Dirs = append(resp.Dirs, dir)
}
