package broker

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/ground/store"
)

// maxNoteBytes bounds an offset's metadata, as Kafka does.
const maxNoteBytes = 4096

func (c *call) offsetCommit(req *kmsg.OffsetCommitRequest, resp *kmsg.OffsetCommitResponse) {
	var offsets []group.Offset
	var ops []store.Op
	var pending []*int16 // the error codes that the commit decides
	for _, asked := range req.Topics {
		answers := make([]kmsg.OffsetCommitResponseTopicPartition, len(asked.Partitions))
		for i, p := range asked.Partitions {
			offset, err := c.committable(asked.Topic, p)
			answers[i].Partition = p.Partition
			answers[i].ErrorCode = code(err, kerr.UnknownTopicOrPartition)
			if err != nil {
				continue
			}
			pending = append(pending, &answers[i].ErrorCode)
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
	ops = append(ops, c.db.Groups().Move(req.Group, offsets))
	outcome := code(c.groups.Commit(c.ctx, req, ops...), kerr.InvalidGroupID)
	if outcome == kerr.KafkaStorageError.Code {
		outcome = kerr.NotCoordinator.Code // as Kafka answers; Java's consumer would not try again
	}
	for _, code := range pending {
		*code = outcome
	}
}

func (c *call) committable(topic string, p kmsg.OffsetCommitRequestTopicPartition) (o group.Offset, err error) {
	o.Topic, err = c.partition(topic, p.Partition)
	if err != nil {
		return o, err
	}
	o.Partition = int(p.Partition)
	o.Next = p.Offset
	if p.Metadata != nil {
		o.Metadata = *p.Metadata
	}
	bounds, err := o.Topic.Bounds(o.Partition)
	switch {
	case err != nil:
		return o, err
	case o.Next > bounds.End: // Kafka would take it, and the group would skip records not yet written
		return o, kerr.OffsetOutOfRange
	case len(o.Metadata) > maxNoteBytes:
		return o, kerr.OffsetMetadataTooLarge
	}
	return o, nil
}

func (c *call) offsetFetch(req *kmsg.OffsetFetchRequest, resp *kmsg.OffsetFetchResponse) {
	if req.Topics == nil && req.Version >= 2 {
		for _, t := range c.db.Log().Topics() {
			topic := kmsg.OffsetFetchResponseTopic{Topic: t.Name()}
			for _, o := range c.db.Groups().Offsets(req.Group, t) {
				topic.Partitions = append(topic.Partitions, committed(o))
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
		if t, err := c.db.Log().Topic(topic.Topic); err == nil {
			offsets = c.db.Groups().Offsets(req.Group, t)
		}
		answer := kmsg.OffsetFetchResponseTopic{Topic: topic.Topic}
		for _, p := range distinct(asked[topic.Topic], itself) {
			o := group.Offset{Partition: int(p), Next: -1}
			if i, ok := slices.BinarySearchFunc(offsets, o.Partition, func(o group.Offset, p int) int { return o.Partition - p }); ok {
				o = offsets[i]
			}
			answer.Partitions = append(answer.Partitions, committed(o))
		}
		resp.Topics = append(resp.Topics, answer)
	}
}

func committed(o group.Offset) kmsg.OffsetFetchResponseTopicPartition {
	return kmsg.OffsetFetchResponseTopicPartition{Partition: int32(o.Partition), Offset: o.Next, LeaderEpoch: noEpoch, Metadata: &o.Metadata}
}

func (c *call) offsetDelete(req *kmsg.OffsetDeleteRequest, resp *kmsg.OffsetDeleteResponse) {
	groups := c.db.Groups()
	if !slices.Contains(groups.Names(), req.Group) {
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
