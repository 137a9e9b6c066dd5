package group

import (
	"bytes"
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
	ledgers      Ledgers

	// These are under the store's publish lock, so they show only what is durable.
	offsets    map[string]map[partitionID]storedOffset      // by group
	deliveries map[string]map[partitionID]topiclog.Baseline // by group
	readers    map[uint64]set                               // by topic id: the groups that have had an offset or a delivery in it
	holdings   holdings

	// Ops take mu under the commit and publish locks, so never take those under it.
	mu          sync.Mutex
	reserved    map[string]*Reservation
	pending     map[string]int         // how many offsets of each group open Kafka transactions have
	memberships map[string]*membership // of the groups with an open consumer, none of which is reserved
}

// A set has the names of groups.
type set = map[string]struct{}

// A partitionID names a partition by its topic's id, which is never reused.
type partitionID struct {
	topic     uint64
	partition int
}

// offsetKey returns the key under which a group's offset in p is stored.
func (p partitionID) offsetKey(group string) []byte {
	return append(keyspace.Offsets.Partition(p.topic, p.partition), group...)
}

// Open loads the groups that are stored in s.
func Open(s *store.Store, applications Applications) (*Groups, error) {
	g := &Groups{
		store:        s,
		applications: applications,
		offsets:      map[string]map[partitionID]storedOffset{},
		readers:      map[uint64]set{},
		holdings:     newHoldings(),
		reserved:     map[string]*Reservation{},
		pending:      map[string]int{},
		memberships:  map[string]*membership{},
	}
	err := store.ScanPrefix(s, keyspace.Offsets.Key(), func(key, value []byte) error {
		topic, partition, name, ok := keyspace.SplitPartition(key)
		offset, sound := decodeOffset(value)
		if !ok || !sound || ValidateName(string(name)) != nil {
			return errs.New(errs.Corrupt, "an offset of group %.300q is damaged", name)
		}
		g.setOffset(string(name), partitionID{topic, partition}, offset)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if err := g.loadDeliveries(); err != nil {
		return nil, err
	}
	return g, g.loadHoldings()
}

func (g *Groups) setOffset(name string, p partitionID, offset storedOffset) {
	if g.offsets[name] == nil {
		g.offsets[name] = map[partitionID]storedOffset{}
	}
	g.offsets[name][p] = offset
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

// Delete returns the op that removes all of a group's offsets, deliveries, holding and work,
// whether or not the group is in use.
func (g *Groups) Delete(name string) store.Op {
	var keys [][]byte
	deleteWork := func(*store.Writer) {}
	return store.Funcs{
		OnCheck: func(w *store.Writer) (err error) {
			if g.hasLedgers(name) {
				w.Frees() // it lets retention go on
				if deleteWork, err = g.ledgers.Delete(name); err != nil {
					return err
				}
			}
			keys = [][]byte{holdingKey(name)}
			// The store, unlike g.offsets, has the commits that are not yet visible.
			collect := func(key, _ []byte) error {
				_, _, owner, _ := keyspace.SplitPartition(key)
				if string(owner) == name {
					keys = append(keys, bytes.Clone(key))
				}
				return nil
			}
			if err := store.ScanPrefix(g.store, keyspace.Offsets.Key(), collect); err != nil {
				return err
			}
			return store.ScanPrefix(g.store, keyspace.Deliveries.Key(), collect)
		},
		OnApply: func(w *store.Writer) {
			for _, key := range keys {
				w.Delete(key)
			}
			deleteWork(w)
		},
		OnPublish: func() {
			for at := range g.offsets[name] {
				delete(g.readers[at.topic], name)
			}
			delete(g.offsets, name)
			for at := range g.deliveries[name] {
				delete(g.readers[at.topic], name)
			}
			delete(g.deliveries, name)
			g.holdings.remove(name)
		},
	}
}

// DeleteOffset returns the op that removes a group's offset in one partition.
func (g *Groups) DeleteOffset(name string, t *topiclog.Topic, partition int) store.Op {
	at := partitionID{t.ID(), partition}
	return store.Funcs{
		OnApply: func(w *store.Writer) { w.Delete(at.offsetKey(name)) },
		OnPublish: func() {
			delete(g.offsets[name], at)
			if len(g.offsets[name]) == 0 {
				delete(g.offsets, name)
			}
		},
	}
}

// Forget returns the op that drops a deleted topic's offsets from memory. The topic's
// own deletion removes them from the store.
func (g *Groups) Forget(t *topiclog.Topic) store.Op {
	return store.Funcs{OnPublish: func() {
		for name := range g.readers[t.ID()] {
			for p := range t.Partitions() {
				delete(g.offsets[name], partitionID{t.ID(), p})
				g.removeDelivery(name, partitionID{t.ID(), p})
			}
			if len(g.offsets[name]) == 0 {
				delete(g.offsets, name)
			}
		}
		delete(g.readers, t.ID())
	}}
}
