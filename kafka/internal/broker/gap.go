package broker

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/ground/batch"
)

// gapFor returns the batch that takes a client over a last stretch of offsets with no records,
// as erasure, compaction or an aborted transaction leaves it. No one batch suits all clients.
func gapFor(req *kmsg.FetchRequest, empty batch.Batch) batch.Batch {
	// Kafka ends a partition with a transaction's marker often, and with an empty batch
	// never. KafkaJS passes only the marker. Clients of older versions may deliver one.
	if req.Version >= 11 {
		return batch.ControlGap(empty.LastOffset() + 1)
	}
	return empty
}

// waitsBeforeGaps reports whether the client is told that a partition ends where its last gap begins.
// No batch takes kafka-go over one. If a response begins with an empty batch it goes back to
// offset 1, and its Conn.Read delivers any record, even a marker.
//
// This goes by the shape of its requests, since its client id is the user's to choose.
// Another client that matches misses nothing by waiting.
func waitsBeforeGaps(req *kmsg.FetchRequest, p kmsg.FetchRequestTopicPartition) bool {
	return req.Version == 10 && req.MaxBytes == p.PartitionMaxBytes
}
