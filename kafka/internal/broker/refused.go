package broker

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/engine/topiclog"
)

// refusedRecords lists the records for which a batch was refused. A client can then tell its
// caller which records were at fault, and which were only in their batch.
func refusedRecords(err error) (list []kmsg.ProduceResponseTopicPartitionErrorRecord) {
	if refused, ok := errors.AsType[*topiclog.RefusedRecords](err); ok {
		for _, index := range refused.Indexes {
			list = append(list, kmsg.ProduceResponseTopicPartitionErrorRecord{RelativeOffset: index})
		}
	}
	return list
}
