package broker

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/engine/topiclog"
)

// What ListOffsets takes in place of a time.
const (
	atEnd          = -1
	atStart        = -2
	atLargestTime  = -3
	atLocalStart   = -4
	atLastUploaded = -5 // to remote storage, so there is none
)

func (c *call) listOffsets(req *kmsg.ListOffsetsRequest, resp *kmsg.ListOffsetsResponse) {
	for _, asked := range req.Topics {
		topic := kmsg.ListOffsetsResponseTopic{Topic: asked.Topic}
		for _, p := range asked.Partitions {
			answer := kmsg.ListOffsetsResponseTopicPartition{Partition: p.Partition, Timestamp: -1, Offset: -1, LeaderEpoch: noEpoch}
			t, err := c.partition(asked.Topic, p.Partition)
			if err == nil {
				err = c.locate(t, p.Timestamp, req.IsolationLevel, &answer)
			}
			answer.ErrorCode = code(err, kerr.UnknownTopicOrPartition)
			topic.Partitions = append(topic.Partitions, answer)
		}
		resp.Topics = append(resp.Topics, topic)
	}
}

// locate leaves the answer alone if there is no such record.
func (c *call) locate(t *topiclog.Topic, time int64, isolation int8, answer *kmsg.ListOffsetsResponseTopicPartition) error {
	partition := int(answer.Partition)
	ends, err := endsOf(t, partition, isolation)
	if err != nil {
		return err
	}
	switch time {
	case atEnd:
		answer.Offset = ends.readable
	case atStart, atLocalStart:
		answer.Offset = ends.Start
	case atLargestTime:
		answer.Offset, answer.Timestamp, err = t.LatestRecord(c.ctx, partition, ends.readable)
	case atLastUploaded:
	default:
		err = c.locateTime(t, time, ends.readable, answer)
	}
	return err
}

func (c *call) locateTime(t *topiclog.Topic, time, end int64, answer *kmsg.ListOffsetsResponseTopicPartition) error {
	if time < 0 {
		return kerr.UnsupportedVersion
	}
	partition := int(answer.Partition)
	offset, err := t.OffsetAt(c.ctx, partition, time)
	if err != nil || offset >= end {
		return err
	}
	reader, err := t.NewReader(partition, offset)
	if err != nil {
		return err
	}
	record, err := reader.Next(end)
	if record != nil {
		answer.Offset = record.Offset
		answer.Timestamp = record.Time
	}
	return err
}
