// Package group keeps consumer groups: their committed offsets, and who is
// using them.
//
// A group is either held by one user, or shared by members. A [Member] owns a
// partition through a [Lease], which a rebalance grants and revokes.
package group

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"sync"
	"unicode/utf8"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

const maxNameLen = 249

// Groups is all of a database's groups. It is safe for concurrent use.
type Groups struct {
	store        *store.Store
	applications Applications

	// These are under the publish lock.
	offsets  map[string]map[place]stored            // by group
	receipts map[string]map[place]topiclog.Baseline // by group
	readers  map[uint64]set                         // by topic: the groups that have had an offset or a receipt in it
	holdings holdings

	// mu is taken last: ops take it under the commit and publish locks.
	mu       sync.Mutex
	reserved map[string]*Reservation
	rosters  map[string]*roster // of the groups with an open consumer; none is held
}

// A set has the names of groups.
type set = map[string]struct{}

type place struct {
	topic     uint64
	partition int
}

// A stored offset is 8 bytes of offset, one of flags, 16 of its baseline if it has
// one, and its note.
type stored struct {
	next     int64
	pushed   bool
	baseline topiclog.Baseline
	note     string
}

const (
	flagPushed = 1 << iota
	flagBaseline
	flagUnread
)

func (s stored) encode() []byte {
	value := append(binary.BigEndian.AppendUint64(make([]byte, 0, 25+len(s.note)), uint64(s.next)), 0)
	if s.pushed {
		value[8] |= flagPushed
	}
	if s.baseline.Unread {
		value[8] |= flagUnread
	}
	if s.baseline.From != 0 || s.baseline.Strays != 0 {
		value[8] |= flagBaseline
		value = binary.BigEndian.AppendUint64(value, uint64(s.baseline.From))
		value = binary.BigEndian.AppendUint64(value, s.baseline.Strays)
	}
	return append(value, s.note...)
}

func decodeStored(value []byte) (s stored, ok bool) {
	if len(value) < 9 {
		return s, false
	}
	flags, rest := value[8], value[9:]
	s.next = int64(binary.BigEndian.Uint64(value))
	s.pushed = flags&flagPushed != 0
	s.baseline.Unread = flags&flagUnread != 0
	if flags&flagBaseline != 0 {
		if len(rest) < 16 {
			return s, false
		}
		s.baseline.From, s.baseline.Strays = int64(binary.BigEndian.Uint64(rest)), binary.BigEndian.Uint64(rest[8:])
		rest = rest[16:]
	}
	s.note = string(rest)
	return s, s.next >= 0
}

// An Offset is how far a group has come in one partition.
type Offset struct {
	Topic     *topiclog.Topic
	Partition int
	// Next is the next offset to read.
	Next int64
	// Pushed marks the offset of a push.
	Pushed bool
	// Baseline is that of the reader, which tells whether it misses a deletion later.
	Baseline topiclog.Baseline
	// Note is what a Kafka client keeps with the offset, as its metadata.
	Note string
}

func (o Offset) stored() stored { return stored{o.Next, o.Pushed, o.Baseline, o.Note} }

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

// Open loads the offsets that s holds.
func Open(s *store.Store, applications Applications) (*Groups, error) {
	g := &Groups{
		store:        s,
		applications: applications,
		offsets:      map[string]map[place]stored{},
		readers:      map[uint64]set{},
		holdings:     newHoldings(),
		reserved:     map[string]*Reservation{},
		rosters:      map[string]*roster{},
	}
	err := store.ScanPrefix(s, keyspace.Offsets.Key(), func(key, value []byte) error {
		topic, partition, name, ok := keyspace.SplitPartition(key)
		offset, sound := decodeStored(value)
		if !ok || !sound || ValidateName(string(name)) != nil {
			return errs.New(errs.Corrupt, "an offset of group %.300q is damaged", name)
		}
		g.set(string(name), place{topic, partition}, offset)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if err := g.loadReceipts(); err != nil {
		return nil, err
	}
	return g, g.loadHoldings()
}

func (g *Groups) set(name string, p place, m stored) {
	if g.offsets[name] == nil {
		g.offsets[name] = map[place]stored{}
	}
	g.offsets[name][p] = m
	g.noteReader(name, p.topic)
}

func (g *Groups) noteReader(name string, topic uint64) {
	if g.readers[topic] == nil {
		g.readers[topic] = set{}
	}
	g.readers[topic][name] = struct{}{}
}

// ValidateName reports why name cannot be a group's.
func ValidateName(name string) error {
	if name == "" || len(name) > maxNameLen || !utf8.ValidString(name) {
		return errs.New(errs.Invalid, "%.300q is not a group name; use 1 to %d bytes of UTF-8", name, maxNameLen)
	}
	return nil
}

// Committed returns a group's durable offset in one partition.
func (g *Groups) Committed(name string, t *topiclog.Topic, partition int) (next int64, ok bool) {
	g.store.RLock()
	defer g.store.RUnlock()
	m, ok := g.offsets[name][place{t.ID(), partition}]
	return m.next, ok
}

// Offsets returns a group's durable offsets in a topic, by partition.
func (g *Groups) Offsets(name string, t *topiclog.Topic) (offsets []Offset) {
	g.store.RLock()
	defer g.store.RUnlock()
	marks := g.offsets[name]
	for p := 0; p < t.Partitions() && len(marks) > 0; p++ {
		if m, ok := marks[place{t.ID(), p}]; ok {
			offsets = append(offsets, Offset{t, p, m.next, m.pushed, m.baseline, m.note})
		}
	}
	return offsets
}

// Move is Commit for someone who has no baselines to give: an operator, a Kafka client
// or a mirror. The group is excused the deletions that it has missed so far, and where
// it is moved to the oldest record it begins afresh.
func (g *Groups) Move(name string, offsets []Offset) store.Op {
	var afresh []place // whose receipts go
	for i, o := range offsets {
		g.store.RLock()
		before := g.offsets[name][place{o.Topic.ID(), o.Partition}]
		g.store.RUnlock()
		offsets[i].Pushed = before.pushed
		offsets[i].Baseline = movedBaseline(o, before.baseline)
		if at := (place{o.Topic.ID(), o.Partition}); offsets[i].Baseline.Unread && g.hasReceipt(name, at) {
			afresh = append(afresh, at)
		}
	}
	commit := g.Commit(name, offsets)
	return store.Funcs{
		OnCheck: commit.Check,
		OnApply: func(w *store.Writer) {
			commit.Apply(w)
			for _, at := range afresh {
				w.Delete(receiptKey(name, at))
			}
		},
		OnPublish: func() {
			commit.Publish()
			for _, at := range afresh {
				g.setReceipt(name, at, topiclog.Baseline{Unread: true})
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
				w.Set(append(keyspace.Offsets.Partition(o.Topic.ID(), o.Partition), name...), o.stored().encode())
			}
		},
		OnPublish: func() {
			for _, o := range offsets {
				g.set(name, place{o.Topic.ID(), o.Partition}, o.stored())
			}
		},
	}
}

// Delete returns the op that removes all of a group's offsets, receipts and holding, whether
// or not the group is in use.
func (g *Groups) Delete(name string) store.Op {
	var keys [][]byte
	return store.Funcs{
		OnCheck: func(*store.Writer) error {
			keys = [][]byte{holdingKey(name)}
			// The store, unlike g.offsets, has the commits that are not yet visible.
			collect := func(key, _ []byte) error {
				if _, _, owner, _ := keyspace.SplitPartition(key); string(owner) == name {
					keys = append(keys, bytes.Clone(key))
				}
				return nil
			}
			return cmp.Or(store.ScanPrefix(g.store, keyspace.Offsets.Key(), collect), store.ScanPrefix(g.store, keyspace.Receipts.Key(), collect))
		},
		OnApply: func(w *store.Writer) {
			for _, key := range keys {
				w.Delete(key)
			}
		},
		OnPublish: func() {
			for at := range g.offsets[name] {
				delete(g.readers[at.topic], name)
			}
			delete(g.offsets, name)
			for at := range g.receipts[name] {
				delete(g.readers[at.topic], name)
			}
			delete(g.receipts, name)
			g.holdings.remove(name)
		},
	}
}

// DeleteOffset returns the op that removes a group's offset in one partition.
func (g *Groups) DeleteOffset(name string, t *topiclog.Topic, partition int) store.Op {
	return store.Funcs{
		OnApply: func(w *store.Writer) { w.Delete(append(keyspace.Offsets.Partition(t.ID(), partition), name...)) },
		OnPublish: func() {
			delete(g.offsets[name], place{t.ID(), partition})
			if len(g.offsets[name]) == 0 {
				delete(g.offsets, name)
			}
		},
	}
}

// Forget returns the op that goes with a topic's deletion, which removes the
// stored offsets itself.
func (g *Groups) Forget(t *topiclog.Topic) store.Op {
	return store.Funcs{OnPublish: func() {
		for name := range g.readers[t.ID()] {
			for p := range t.Partitions() {
				delete(g.offsets[name], place{t.ID(), p})
				g.setReceipt(name, place{t.ID(), p}, topiclog.Baseline{Unread: true})
			}
			if len(g.offsets[name]) == 0 {
				delete(g.offsets, name)
			}
		}
		delete(g.readers, t.ID())
	}}
}
