// Package keyspace divides the store's keys among the parts of the database, and has the
// layout that the keys of topics and partitions share. Numbers in keys are big-endian.
package keyspace

import (
	"encoding/binary"

	"github.com/streambed/streambed/internal/ground/store"
)

// A Space is the first byte of a key.
type Space byte

// The key spaces, each with the rest of its key and the package that owns it.
const (
	Batches    Space = 'b' // topic, partition, last offset (topiclog)
	Cleaner    Space = 'c' // topic, partition (cleaner)
	Pulls      Space = 'f' // topic, partition (kafka)
	Offsets    Space = 'g' // topic, partition, group name (group)
	Deliveries Space = 'G' // topic, partition, group name (group)
	Copies     Space = 'h' // topic, application name, partition, offset (streams)
	KeyIndex   Space = 'i' // topic, key hash, offset (topiclog)
	Sequences  Space = 'n' // topic, producer name (producer)
	Partitions Space = 'p' // topic, partition (topiclog)
	Producers  Space = 'q' // topic, partition, producer id (kafka)
	Schedules  Space = 's' // topic, part, a position or an id (schedule)
	Topics     Space = 't' // topic (topiclog)
	Apps       Space = 'u' // application name (streams)
	State      Space = 'v' // application, store, part, key (streams)
	Work       Space = 'w' // topic, partition, group name, part (work)
	Shares     Space = 'x' // topic, partition, transaction, perhaps a range's number (topiclog)

	Bodies      Space = store.BodyPrefix // topic, ingest, index (store, for topiclog's batches); it is 'B'
	Coordinator Space = 'X'              // a part, then a transactional id or an open transaction (transaction)
	Meta        Space = store.MetaPrefix // a name (any package); it is 'm'
)

// TopicSpaces are the spaces whose keys are deleted with their topic.
var TopicSpaces = []Space{Deliveries, Batches, Cleaner, Pulls, Offsets, Copies, KeyIndex, Sequences, Partitions, Producers, Schedules, Topics, Work, Shares}

// The keys in Meta that more than one package uses.
var (
	// ClockKey holds the history of the clock's steps.
	ClockKey = append(Meta.Key(), "clock"...)
	// OffsetsLostKey marks a database that was salvaged without its applications' state, and
	// perhaps without their offsets.
	OffsetsLostKey = append(Meta.Key(), "offsets lost"...)
)

// Bulk tells the store that batches are most of the data, and that each partition's are one series.
var Bulk = store.BulkKeys{Prefix: Batches.Key(), SeriesLen: partitionKeyLen}

// StatePart returns the prefix of a key in State up to and including its part, and nil for any other key.
func StatePart(key []byte) []byte {
	if len(key) == 0 || Space(key[0]) != State {
		return nil
	}
	size := 1
	for range 2 { // the ids of the application and of the store
		_, n := binary.Uvarint(key[size:])
		size += n
		if n <= 0 || size == len(key) {
			return nil
		}
	}
	return key[:size+1]
}

const (
	topicKeyLen     = 1 + 8
	partitionKeyLen = topicKeyLen + 4
)

// Key returns the prefix of the whole space.
func (s Space) Key() []byte { return []byte{byte(s)} }

// Topic returns the prefix of one topic's keys, with spare capacity for the rest of a key.
func (s Space) Topic(id uint64) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, 40), byte(s)), id)
}

// Partition returns the prefix of one partition's keys, with spare capacity for the rest of a key.
func (s Space) Partition(topic uint64, partition int) []byte {
	return binary.BigEndian.AppendUint32(s.Topic(topic), uint32(partition))
}

// SplitTopic undoes Topic, and returns what follows the prefix.
func SplitTopic(key []byte) (topic uint64, rest []byte, ok bool) {
	if len(key) < topicKeyLen {
		return 0, nil, false
	}
	return binary.BigEndian.Uint64(key[1:]), key[topicKeyLen:], true
}

// SplitPartition undoes Partition, and returns what follows the prefix.
func SplitPartition(key []byte) (topic uint64, partition int, rest []byte, ok bool) {
	if len(key) < partitionKeyLen {
		return 0, 0, nil, false
	}
	partition = int(int32(binary.BigEndian.Uint32(key[topicKeyLen:])))
	return binary.BigEndian.Uint64(key[1:]), partition, key[partitionKeyLen:], partition >= 0
}
