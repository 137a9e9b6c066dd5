package broker

import "github.com/twmb/franz-go/pkg/kmsg"

// A batch without records takes a client over offsets that have none. But when a response
// begins with one, kafka-go's Reader goes back to offset 1, and delivers the partition again
// for ever. It takes a batch's last offset only from a batch in which it has read a record.
// So it gets a batch.PaddedGap, whose one record lies just before the offset that it asked
// for, and is therefore skipped.

// likeKafkaGo goes by the shape of that Reader's requests, since its client id is the user's
// to choose. Another client that matches reads a padded gap just as well.
func likeKafkaGo(req *kmsg.FetchRequest, p kmsg.FetchRequestTopicPartition) bool {
	return req.Version == 10 && req.MaxBytes == p.PartitionMaxBytes
}
