package settings

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/engine/topiclog"
)

// DeletionsTag numbers a tagged field of our own in Fetch, far from Kafka's. A mirror sets
// it, empty, on its request, which Kafka ignores. A Streambed sets it on its response too,
// and gives the topiclog.Deletions of each partition that has any in that partition's field.
const DeletionsTag = 0x5342

// Tagged returns the field with DeletionsTag, and whether there is one.
func Tagged(tags *kmsg.Tags) (field []byte, found bool) { return Field(tags, DeletionsTag) }

// SetDeletions puts d among a partition's tags.
func SetDeletions(tags *kmsg.Tags, d topiclog.Deletions) {
	if d.Applied > 0 || d.Expired > 0 || d.Misplaced > 0 {
		field, _ := binary.Append(nil, binary.BigEndian, d) // it has a fixed size
		tags.Set(DeletionsTag, field)
	}
}

// Deletions undoes SetDeletions.
func Deletions(tags *kmsg.Tags) (d topiclog.Deletions, err error) {
	if field, found := Tagged(tags); found {
		_, err = binary.Decode(field, binary.BigEndian, &d)
	}
	return d, err
}
