package broker

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// logDir is the name of the one log directory. It does not give away the database's path.
const logDir = "streambed"

// serveReplicas adds the requests about replicas and leaders. Each is answered as by a Kafka
// of one node: a partition is already where it can be, and under the only leader it can have.
func serveReplicas(all apis) {
	serve(all, 0, 1, (*call).reassignPartitions)
	serve(all, 0, 0, func(*call, *kmsg.ListPartitionReassignmentsRequest, *kmsg.ListPartitionReassignmentsResponse) {})
	serve(all, 0, 2, (*call).alterReplicaLogDirs)
	serve(all, 0, 2, (*call).electLeaders)
	serve(all, 0, 4, (*call).offsetForLeaderEpoch)
}

// partitionCode is the error for a partition that does not exist, or else zero.
func (c *call) partitionCode(topic string, index int32) int16 {
	_, err := c.partition(topic, index)
	return code(err, kerr.UnknownTopicOrPartition)
}

func (c *call) reassignPartitions(req *kmsg.AlterPartitionAssignmentsRequest, resp *kmsg.AlterPartitionAssignmentsResponse) {
	resp.AllowReplicationFactorChange = req.AllowReplicationFactorChange
	elsewhere, message := codeAndMessage(errReplicas, nil)
	for _, asked := range req.Topics {
		topic := kmsg.AlterPartitionAssignmentsResponseTopic{Topic: asked.Topic}
		for _, p := range asked.Partitions {
			answer := kmsg.AlterPartitionAssignmentsResponseTopicPartition{Partition: p.Partition}
			switch missing := c.partitionCode(asked.Topic, p.Partition); {
			case missing != 0:
				answer.ErrorCode = missing
			case p.Replicas == nil: // which cancels one
				answer.ErrorCode = kerr.NoReassignmentInProgress.Code
			case !slices.Equal(p.Replicas, replicas):
				answer.ErrorCode = elsewhere
				answer.ErrorMessage = message
			}
			topic.Partitions = append(topic.Partitions, answer)
		}
		resp.Topics = append(resp.Topics, topic)
	}
}

func (c *call) alterReplicaLogDirs(req *kmsg.AlterReplicaLogDirsRequest, resp *kmsg.AlterReplicaLogDirsResponse) {
	for _, dir := range req.Dirs {
		var wrongDir int16
		if dir.Dir != logDir {
			wrongDir = kerr.LogDirNotFound.Code
		}
		for _, asked := range dir.Topics {
			topic := kmsg.AlterReplicaLogDirsResponseTopic{Topic: asked.Topic}
			for _, p := range asked.Partitions {
				topic.Partitions = append(topic.Partitions, kmsg.AlterReplicaLogDirsResponseTopicPartition{
					Partition: p, ErrorCode: cmp.Or(wrongDir, c.partitionCode(asked.Topic, p)),
				})
			}
			resp.Topics = append(resp.Topics, topic)
		}
	}
}

// electLeaders has nothing to report to a request for all partitions, which lists only those that needed an election.
func (c *call) electLeaders(req *kmsg.ElectLeadersRequest, resp *kmsg.ElectLeadersResponse) {
	for _, asked := range req.Topics {
		topic := kmsg.ElectLeadersResponseTopic{Topic: asked.Topic}
		for _, p := range asked.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.ElectLeadersResponseTopicPartition{
				Partition: p, ErrorCode: cmp.Or(c.partitionCode(asked.Topic, p), kerr.ElectionNotNeeded.Code),
			})
		}
		resp.Topics = append(resp.Topics, topic)
	}
}

// offsetForLeaderEpoch tells a client that has an epoch, such as one stored with its offsets,
// how far the log that it read is still valid. No new leader ever cut it, so that is to its end.
func (c *call) offsetForLeaderEpoch(req *kmsg.OffsetForLeaderEpochRequest, resp *kmsg.OffsetForLeaderEpochResponse) {
	for _, asked := range req.Topics {
		topic := kmsg.OffsetForLeaderEpochResponseTopic{Topic: asked.Topic}
		for _, p := range asked.Partitions {
			answer := kmsg.OffsetForLeaderEpochResponseTopicPartition{Partition: p.Partition, LeaderEpoch: noEpoch, EndOffset: -1}
			end, err := c.endOf(asked.Topic, p.Partition)
			answer.ErrorCode = code(err, kerr.UnknownTopicOrPartition)
			if err == nil && p.LeaderEpoch >= 0 {
				answer.LeaderEpoch = p.LeaderEpoch
				answer.EndOffset = end
			}
			topic.Partitions = append(topic.Partitions, answer)
		}
		resp.Topics = append(resp.Topics, topic)
	}
}

func (c *call) endOf(topic string, index int32) (int64, error) {
	t, err := c.partition(topic, index)
	if err != nil {
		return 0, err
	}
	bounds, err := t.Bounds(int(index))
	return bounds.End, err
}
