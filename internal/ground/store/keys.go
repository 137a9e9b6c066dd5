package store

import (
	"bytes"
	"encoding/binary"
)

// A Space is the first byte of a key. Numbers in keys are big-endian.
type Space byte

// The key spaces, each with the rest of its key and the package that owns it.
const (
	Batches    Space = 'b' // topic, partition, last offset (log)
	Cleaner    Space = 'c' // topic, partition (compact)
	Pulls      Space = 'f' // topic, partition (kafka)
	Offsets    Space = 'g' // topic, partition, group name (group)
	Receipts   Space = 'G' // topic, partition, group name (group)
	KeyIndex   Space = 'i' // topic, key hash, offset (log)
	Meta       Space = 'm' // a name (store)
	Sequences  Space = 'n' // topic, producer name (producer)
	Partitions Space = 'p' // topic, partition (log)
	Producers  Space = 'q' // topic, partition, producer id (kafka)
	Topics     Space = 't' // topic (log)
	Apps       Space = 'u' // application name (streams)
	State      Space = 'v' // application, store, part, key (streams)
)

// TopicSpaces are the spaces whose keys go when their topic is deleted.
var TopicSpaces = []Space{Receipts, Batches, Cleaner, Pulls, Offsets, KeyIndex, Sequences, Partitions, Producers, Topics}

var commitKey = append(Meta.Key(), "commit"...)

const (
	topicKeyLen     = 1 + 8
	partitionKeyLen = topicKeyLen + 4
)

// Key returns the prefix of the whole space.
func (s Space) Key() []byte { return []byte{byte(s)} }

// Topic returns the prefix of one topic's keys, with room to append to.
func (s Space) Topic(id uint64) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, 40), byte(s)), id)
}

// Partition returns the prefix of one partition's keys, with room to append to.
func (s Space) Partition(topic uint64, partition int) []byte {
	return binary.BigEndian.AppendUint32(s.Topic(topic), uint32(partition))
}

// SplitPartition undoes Partition, and returns what follows the prefix.
func SplitPartition(key []byte) (topic uint64, partition int, rest []byte, ok bool) {
	if len(key) < partitionKeyLen {
		return 0, 0, nil, false
	}
	partition = int(int32(binary.BigEndian.Uint32(key[topicKeyLen:])))
	return binary.BigEndian.Uint64(key[1:]), partition, key[partitionKeyLen:], partition >= 0
}

// After returns the first key past all those that begin with prefix, or nil if
// there is none.
func After(prefix []byte) []byte {
	for i := len(prefix) - 1; i >= 0; i-- {
		if prefix[i] != 0xff {
			end := bytes.Clone(prefix[:i+1])
			end[i]++
			return end
		}
	}
	return nil
}
