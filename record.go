package streambed

import (
	"time"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/typed"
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

// A Position is a record's place in its topic: a Partition and an Offset.
type Position = log.Position

// A Record is a message as it is read. Its memory belongs to the caller.
type Record[K, V any] struct {
	Message[K, V]
	Position
	// Topic is the name of the topic that it came from.
	Topic string
	// Seq is its place among the records of all topics.
	Seq Seq

	// source is set in a record that was read as bytes, for [Topic.Decode].
	source *topiclog.Ref `json:"-"`
}

type rawRecord = Record[[]byte, []byte]

// Package consumer makes records too, and cannot reach their source by itself.
func init() {
	typed.SetSource = func(record any, from *topiclog.Topic) { record.(*rawRecord).source = from.Ref() }
}

// describe fills in all of r but its key and value.
func describe[K, V any](r *Record[K, V], stored *log.Record) {
	r.NoKey = stored.Key == nil
	r.Tombstone = stored.Value == nil
	r.Time = clock.Time(stored.Time)
	r.Headers = typed.CloneHeaders(stored.Headers)
	r.Position = stored.Position()
	r.Topic = stored.Topic
	r.Seq = stored.Seq
}

// decode returns a record that owns its memory. With a DecodeError, it says only where it is.
func decode[K, V any](t *typed.Topic[K, V], source *topiclog.Ref, stored *log.Record) (r Record[K, V], _ error) {
	if err := t.Decode(stored, &r.Key, &r.Value); err != nil {
		return Record[K, V]{Position: stored.Position(), Topic: stored.Topic, Seq: stored.Seq}, err
	}
	describe(&r, stored)
	if t.Spec.IsRaw() {
		r.source = source
	}
	return r, nil
}
