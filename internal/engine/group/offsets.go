package group

import (
	"encoding/binary"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

// A storedOffset is what the store keeps of an Offset. It is encoded as 8 bytes of offset,
// one of flags, 16 of the baseline and 8 of beyond if it has them, and then the metadata.
type storedOffset struct {
	next     int64
	pushed   bool
	baseline topiclog.Baseline
	metadata string
	beyond   int64
}

const (
	flagPushed = 1 << iota
	flagBaseline
	flagUnread
	flagBeyond
)

func (s storedOffset) encode() []byte {
	value := make([]byte, 9, 25+len(s.metadata))
	binary.BigEndian.PutUint64(value, uint64(s.next))
	if s.pushed {
		value[8] |= flagPushed
	}
	if s.baseline.Unread {
		value[8] |= flagUnread
	}
	if s.baseline.From != 0 || s.baseline.Misplaced != 0 {
		value[8] |= flagBaseline
		value = binary.BigEndian.AppendUint64(value, uint64(s.baseline.From))
		value = binary.BigEndian.AppendUint64(value, s.baseline.Misplaced)
	}
	if s.beyond != 0 {
		value[8] |= flagBeyond
		value = binary.BigEndian.AppendUint64(value, uint64(s.beyond))
	}
	return append(value, s.metadata...)
}

func decodeOffset(value []byte) (s storedOffset, ok bool) {
	if len(value) < 9 {
		return s, false
	}
	flags := value[8]
	rest := value[9:]
	s.next = int64(binary.BigEndian.Uint64(value))
	s.pushed = flags&flagPushed != 0
	s.baseline.Unread = flags&flagUnread != 0
	if flags&flagBaseline != 0 {
		if len(rest) < 16 {
			return s, false
		}
		s.baseline.From = int64(binary.BigEndian.Uint64(rest))
		s.baseline.Misplaced = binary.BigEndian.Uint64(rest[8:])
		rest = rest[16:]
	}
	if flags&flagBeyond != 0 {
		if len(rest) < 8 {
			return s, false
		}
		s.beyond = int64(binary.BigEndian.Uint64(rest))
		rest = rest[8:]
	}
	s.metadata = string(rest)
	return s, s.next >= 0
}

// An Offset is how far a group has come in one partition.
type Offset struct {
	Topic     *topiclog.Topic
	Partition int
	// Next is the next offset to read.
	Next int64
	// Pushed says that the offset is that of a mirror, which copies the topic to a Kafka cluster.
	Pushed bool
	// Baseline is that of the reader, which tells whether it misses a deletion later.
	Baseline topiclog.Baseline
	// Metadata is what a Kafka client keeps with the offset.
	Metadata string
	// Beyond is how far past the partition's end a Kafka client put the offset. Such clients get it
	// back as they gave it. For everyone else Next is that end, so that they skip no record.
	Beyond int64
}

func (o Offset) id() partitionID { return partitionID{o.Topic.ID(), o.Partition} }

func (o Offset) stored() storedOffset {
	return storedOffset{o.Next, o.Pushed, o.Baseline, o.Metadata, o.Beyond}
}

// check refuses what could be stored but never loaded or read from.
func (o Offset) check() error {
	if err := o.Topic.Err(); err != nil {
		return err
	}
	if o.Partition < 0 || o.Partition >= o.Topic.Partitions() || o.Next < 0 {
		return errs.New(errs.Invalid, "topic %s has no offset %d in partition %d; commit a position that was read",
			o.Topic.Name(), o.Next, o.Partition)
	}
	return nil
}

// Committed returns a group's durable offset in one partition.
func (g *Groups) Committed(name string, t *topiclog.Topic, partition int) (next int64, ok bool) {
	g.store.RLock()
	defer g.store.RUnlock()
	m, ok := g.offsets[name][partitionID{t.ID(), partition}]
	return m.next, ok
}

// Offsets returns a group's durable offsets in a topic, by partition.
func (g *Groups) Offsets(name string, t *topiclog.Topic) (offsets []Offset) {
	g.store.RLock()
	defer g.store.RUnlock()
	committed := g.offsets[name]
	for p := 0; p < t.Partitions() && len(committed) > 0; p++ {
		if m, ok := committed[partitionID{t.ID(), p}]; ok {
			offsets = append(offsets, Offset{t, p, m.next, m.pushed, m.baseline, m.metadata, m.beyond})
		}
	}
	return offsets
}

// Move is Commit for someone who has no baselines to give: an operator, a Kafka client
// or a mirror. The tombstones that have expired so far are then no error for the group.
// Where it is moved to the oldest record, it counts as a new reader. A work group forgets
// which of those partitions' records are done.
func (g *Groups) Move(name string, offsets []Offset) store.Op {
	var afresh []partitionID // the partitions whose deliveries are forgotten
	for i, o := range offsets {
		g.store.RLock()
		before := g.offsets[name][o.id()]
		g.store.RUnlock()
		offsets[i].Pushed = before.pushed
		offsets[i].Baseline = movedBaseline(o, before.baseline)
		if offsets[i].Baseline.Unread && g.hasDelivery(name, o.id()) {
			afresh = append(afresh, o.id())
		}
	}
	moveWork := func(*store.Writer) {}
	if g.hasLedgers(name) {
		moveWork, offsets = g.ledgers.Move(name, offsets)
	}
	commit := g.Commit(name, offsets)
	return store.Funcs{
		OnCheck: commit.Check,
		OnApply: func(w *store.Writer) {
			commit.Apply(w)
			for _, at := range afresh {
				w.Delete(deliveryKey(name, at))
			}
			moveWork(w)
		},
		OnPublish: func() {
			commit.Publish()
			for _, at := range afresh {
				g.removeDelivery(name, at)
			}
		},
	}
}

// Commit returns the op that stores offsets for a group. It keeps the slice.
func (g *Groups) Commit(name string, offsets []Offset) store.Op {
	return store.Funcs{
		OnCheck: func(*store.Writer) error {
			for _, o := range offsets {
				if err := o.check(); err != nil {
					return err
				}
			}
			return ValidateName(name)
		},
		OnApply: func(w *store.Writer) {
			for _, o := range offsets {
				w.Set(o.id().offsetKey(name), o.stored().encode())
			}
		},
		OnPublish: func() {
			for _, o := range offsets {
				g.setOffset(name, o.id(), o.stored())
			}
		},
	}
}
