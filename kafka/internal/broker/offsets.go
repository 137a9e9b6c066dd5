package broker

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/batch"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/kafka/internal/coordinator/consumergroup"
)

// maxNoteBytes bounds an offset's metadata, as Kafka does.
const maxNoteBytes = 4096

func (c *call) offsetCommit(req *kmsg.OffsetCommitRequest, resp *kmsg.OffsetCommitResponse) {
	var all, offsets []group.Offset
	var ops []store.Op
	var pending []*int16 // the error codes that the commit decides
	held := c.groups.HeldTopics(req.Group, req.MemberID)
	for _, asked := range req.Topics {
		answers := make([]kmsg.OffsetCommitResponseTopicPartition, len(asked.Partitions))
		for i, p := range asked.Partitions {
			offset, err := c.committable(held, asked.Topic, p.Partition, p.Offset, p.Metadata)
			answers[i].Partition = p.Partition
			answers[i].ErrorCode = code(err, kerr.UnknownTopicOrPartition)
			if err != nil {
				continue
			}
			pending = append(pending, &answers[i].ErrorCode)
			all = append(all, offset)
			if offset.Next < 0 { // which clients read as no offset
				ops = append(ops, c.db.Groups().Move(req.Group, offsets), c.db.Groups().DeleteOffset(req.Group, offset.Topic, offset.Partition))
				offsets = nil // The ops keep the request's order, so a partition's last entry counts.
			} else {
				offsets = append(offsets, offset)
			}
		}
		resp.Topics = append(resp.Topics, kmsg.OffsetCommitResponseTopic{Topic: asked.Topic, Partitions: answers})
	}
	if len(pending) == 0 {
		return
	}
	ops = append(ops, c.db.Groups().Move(req.Group, offsets), c.db.Transactions().Supersede(req.Group, all))
	outcome := code(c.groups.Commit(c.ctx, req, ops...), kerr.InvalidGroupID)
	if outcome == kerr.KafkaStorageError.Code {
		outcome = kerr.NotCoordinator.Code // as Kafka answers; Java's consumer would not try again
	}
	for _, code := range pending {
		*code = outcome
	}
}

func (c *call) committable(held consumergroup.HeldTopics, topic string, partition int32, next int64, metadata *string) (o group.Offset, err error) {
	o.Topic, err = c.partition(topic, partition)
	if err != nil {
		return o, err
	}
	if held.Replaced(topic, o.Topic.UID()) {
		return o, kerr.UnknownTopicOrPartition
	}
	o.Partition = int(partition)
	if metadata != nil {
		o.Metadata = *metadata
	}
	if len(o.Metadata) > maxNoteBytes {
		return o, kerr.OffsetMetadataTooLarge
	}
	bounds, err := o.Topic.Bounds(o.Partition)
	o.Next = min(next, bounds.End)
	o.Beyond = next - o.Next
	return o, err
}

func (c *call) offsetFetch(req *kmsg.OffsetFetchRequest, resp *kmsg.OffsetFetchResponse) {
	isUnstable := func(*topiclog.Topic, int32) bool { return false }
	if req.RequireStable {
		isUnstable = c.db.Transactions().Unstable(req.Group)
	}
	answer := func(o group.Offset) kmsg.OffsetFetchResponseTopicPartition {
		p := kmsg.OffsetFetchResponseTopicPartition{Partition: int32(o.Partition), Offset: -1, LeaderEpoch: noEpoch, Metadata: new("")}
		switch {
		case o.Topic != nil && isUnstable(o.Topic, p.Partition):
			p.ErrorCode = kerr.UnstableOffsetCommit.Code
		case o.Next >= 0:
			p.Offset = resumeAt(o)
			p.Metadata = &o.Metadata
		}
		return p
	}
	if req.Topics == nil && req.Version >= 2 {
		for _, t := range c.db.Log().Topics() {
			topic := kmsg.OffsetFetchResponseTopic{Topic: t.Name()}
			for _, o := range c.db.Groups().Offsets(req.Group, t) {
				topic.Partitions = append(topic.Partitions, answer(o))
			}
			if len(topic.Partitions) > 0 {
				resp.Topics = append(resp.Topics, topic)
			}
		}
		return
	}

	asked := map[string][]int32{}
	for _, topic := range req.Topics {
		asked[topic.Topic] = append(asked[topic.Topic], topic.Partitions...)
	}
	for _, topic := range distinct(req.Topics, func(t kmsg.OffsetFetchRequestTopic) string { return t.Topic }) {
		var offsets []group.Offset
		t, err := c.db.Log().Topic(topic.Topic)
		if err == nil {
			offsets = c.db.Groups().Offsets(req.Group, t)
		}
		answers := kmsg.OffsetFetchResponseTopic{Topic: topic.Topic}
		for _, p := range distinct(asked[topic.Topic], itself) {
			o := group.Offset{Topic: t, Partition: int(p), Next: -1}
			if i, ok := slices.BinarySearchFunc(offsets, o.Partition, func(o group.Offset, p int) int { return o.Partition - p }); ok {
				o = offsets[i]
			}
			answers.Partitions = append(answers.Partitions, answer(o))
		}
		resp.Topics = append(resp.Topics, answers)
	}
}

// resumeAt returns a committed offset for a client. If only a gap follows it, as an abort leaves,
// that is the gap's end. Tools take the distance from the partition's end as the lag, which would
// otherwise never come to zero. If only a gap lies between it and the partition's start, that is
// the start, or the client would be out of range and might skip to the end.
func resumeAt(o group.Offset) int64 {
	asked := o.Next + o.Beyond
	bounds, stable, err := o.Topic.StableBounds(o.Partition)
	if err != nil || asked >= stable || o.Beyond > 0 || o.Topic.Trimmed(o.Partition, asked) > 0 {
		return asked
	}
	asked = max(asked, bounds.Start)
	isGap := true
	err = o.Topic.Batches(o.Partition, asked, stable, func(b batch.Batch) bool {
		isGap = b.Count() == 0
		return isGap
	})
	if err != nil || !isGap {
		return asked
	}
	return stable
}

func (c *call) offsetDelete(req *kmsg.OffsetDeleteRequest, resp *kmsg.OffsetDeleteResponse) {
	groups := c.db.Groups()
	if !slices.Contains(c.groups.Names(), req.Group) {
		resp.ErrorCode = kerr.GroupIDNotFound.Code
		return
	}
	done, err := c.groups.Deleting(req.Group)
	resp.ErrorCode = code(err, nil)
	if err != nil {
		return
	}
	defer done()
	reservation, err := groups.ReserveRemote(req.Group) // This refuses an application's group.
	resp.ErrorCode = code(err, kerr.InvalidGroupID)
	if err != nil {
		return
	}
	defer reservation.Release()
	var ops []store.Op
	for _, asked := range req.Topics {
		topic := kmsg.OffsetDeleteResponseTopic{Topic: asked.Topic}
		for _, p := range asked.Partitions {
			t, err := c.partition(asked.Topic, p.Partition)
			if err == nil {
				ops = append(ops, groups.DeleteOffset(req.Group, t, int(p.Partition)))
			}
			topic.Partitions = append(topic.Partitions, kmsg.OffsetDeleteResponseTopicPartition{
				Partition: p.Partition, ErrorCode: code(err, kerr.UnknownTopicOrPartition),
			})
		}
		resp.Topics = append(resp.Topics, topic)
	}
	resp.ErrorCode = code(c.db.Store().Commit(c.ctx, ops...), kerr.InvalidRequest)
}
