package broker

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/ground/batch"
)

// gapFor returns the batch that takes a client over a last stretch of offsets with no records,
// as erasure, compaction or an aborted transaction leaves it. No one batch suits all clients.
// first says that the response has nothing else of the partition.
func gapFor(req *kmsg.FetchRequest, p kmsg.FetchRequestTopicPartition, empty batch.Batch, first bool) batch.Batch {
	end := empty.LastOffset() + 1
	switch {
	case req.Version >= 11:
		// Kafka ends a partition with a transaction's marker often, and with an empty batch
		// never. KafkaJS passes only the marker. Clients of older versions may deliver one.
		return batch.ControlGap(end)
	case first && likeKafkaGo(req, p):
		// If a response begins with an empty batch, kafka-go's Reader goes back to offset 1. It takes
		// a batch's last offset only once it has read a record, so it gets one that it skips.
		return batch.PaddedGap(p.FetchOffset-1, end)
	}
	return empty
}

// likeKafkaGo goes by the shape of that Reader's requests, since its client id is the user's
// to choose. Another client that matches reads a padded gap just as well.
func likeKafkaGo(req *kmsg.FetchRequest, p kmsg.FetchRequestTopicPartition) bool {
	return req.Version == 10 && req.MaxBytes == p.PartitionMaxBytes
}
