package streambed

import (
	"time"

	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/partition"
)

// A Message is a record as it is written. A missing key, an empty key, a
// tombstone and an empty value are four different things.
type Message[K, V any] struct {
	Key   K
	Value V
	// NoKey says that the record has no key. Key is then ignored, or zero.
	NoKey bool
	// Tombstone says that the record deletes its key. Value is then ignored, or zero.
	Tombstone bool
	// Time is kept to the millisecond, and read back in UTC. Zero means now.
	Time    time.Time
	Headers []Header
	// To names the partition, with [partition.At]. Left zero, the topic's
	// partitioner chooses. It is zero in a record that was read.
	To partition.Choice `json:"-"`
}

// A Header is a Key and a Value that travel with a record.
type Header = log.Header

// A Position is a record's place in its topic. Offsets count from 0 in each
// partition, and are never reused.
type Position struct {
	Partition int
	Offset    int64
}

// A Record is a message as it is read. Its memory belongs to the caller.
type Record[K, V any] struct {
	Message[K, V]
	Position
	// Topic is the name of the topic that it came from.
	Topic string
}
