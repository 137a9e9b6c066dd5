package schedule

import (
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

// A Salvaged is a message that was found in a damaged store.
type Salvaged struct {
	Topic uint64
	// Partition may be AnyPartition.
	Partition int
	// Commit is the one that scheduled it.
	Commit uint64

	key, value []byte
	entry      entry
}

// Salvage decodes a key of keyspace.Schedules. The result aliases the arguments. It is nil unless the key
// is a message's: only those carry a checksum, so a Rebuilder makes the others again.
func Salvage(key, value []byte) (*Salvaged, error) {
	topic, which, id, ok := splitKey(key)
	if !ok || which != partMessages {
		return nil, nil //nolint:nilnil // the key is of no use, and no damage
	}
	at, m, ok := decodeMessage(key, value)
	if !ok {
		return nil, errs.New(errs.Corrupt, "the scheduled message %q of the topic with id %d is damaged", id, topic)
	}
	return &Salvaged{Topic: topic, Partition: m.Partition, Commit: at.commit, key: key, value: value, entry: entry{at, string(id)}}, nil
}

// A Rebuilder writes messages into a new store, with queues and counts. The zero value is ready.
type Rebuilder struct{ waiting map[uint64]int64 }

// Put writes a message, as one that waits. If it was blocked, its delivery finds that out again.
func (r *Rebuilder) Put(m *Salvaged, put store.Put) error {
	if r.waiting == nil {
		r.waiting = map[uint64]int64{}
	}
	r.waiting[m.Topic]++
	if err := put(partWaiting.key(m.Topic, m.entry.position), []byte(m.entry.id)); err != nil {
		return err
	}
	return put(m.key, m.value)
}

// Finish writes the counts.
func (r *Rebuilder) Finish(put store.Put) error {
	for topic, waiting := range r.waiting {
		if err := put(partCounts.prefix(topic), counts{waiting: waiting}.encode()); err != nil {
			return err
		}
	}
	return nil
}
