package broker

import (
	"hash/crc32"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/ground/batch"
)

// A batch without records takes a client over offsets that have none. But when a response
// begins with one, kafka-go's Reader goes back to offset 1, and delivers the partition again
// for ever. It takes a batch's last offset only from a batch in which it has read a record.

// likeKafkaGo goes by the shape of that Reader's requests, since its client id is the user's
// to choose. Another client that matches reads a padded gap just as well.
func likeKafkaGo(req *kmsg.FetchRequest, p kmsg.FetchRequestTopicPartition) bool {
	return req.Version == 10 && req.MaxBytes == p.PartitionMaxBytes
}

// paddedGap returns a batch that covers the offsets up to last, or as many as it can. Its one
// record lies just before from, where the client fetches, and so is skipped.
func paddedGap(from, last int64) batch.Batch {
	const (
		emptyRecordBytes = 6
		atLeaderEpoch    = 12 // where the length counts from
		atAttributes     = 21 // where the CRC begins
	)
	b := kmsg.RecordBatch{
		FirstOffset: from - 1, LastOffsetDelta: int32(min(last-from+1, math.MaxInt32)), Magic: 2,
		PartitionLeaderEpoch: noEpoch, FirstTimestamp: -1, MaxTimestamp: -1, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		NumRecords: 1, Records: (&kmsg.Record{Length: emptyRecordBytes}).AppendTo(nil),
	}
	draft := b.AppendTo(nil)
	b.Length, b.CRC = int32(len(draft)-atLeaderEpoch), int32(crc32.Checksum(draft[atAttributes:], crc32.MakeTable(crc32.Castagnoli)))
	return b.AppendTo(draft[:0])
}
