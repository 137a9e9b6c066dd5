// Package group keeps consumer groups: their committed offsets, and who is
// using them.
package group

import (
	"encoding/binary"
	"math"
	"sync"
	"unicode/utf8"

	"github.com/streambed/streambed/internal/errs"
	"github.com/streambed/streambed/internal/store"
	"github.com/streambed/streambed/log"
)

const maxNameLen = 249

// Groups is all of a database's groups. It is safe for concurrent use.
type Groups struct {
	store   *store.Store
	offsets map[string]map[place]mark // by group; under the publish lock

	mu   sync.Mutex
	held map[string]bool
}

type place struct {
	topic     uint64
	partition int
}

// A mark is stored as 8 bytes of offset and one of flags.
type mark struct {
	next            int64
	holdsTombstones bool
}

// An Offset is how far a group has come in one partition.
type Offset struct {
	Topic     *log.Topic
	Partition int
	// Next is the next offset to read.
	Next int64
	// HoldsTombstones keeps compaction from removing tombstones at or after Next.
	HoldsTombstones bool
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

// Open loads the offsets that s holds.
func Open(s *store.Store) (*Groups, error) {
	g := &Groups{store: s, offsets: map[string]map[place]mark{}, held: map[string]bool{}}
	err := store.ScanPrefix(s, store.Offsets.Key(), func(key, value []byte) error {
		topic, partition, name, ok := store.SplitPartition(key)
		if !ok || len(value) != 9 {
			return errs.New(errs.Corrupt, "an offset of group %q is damaged", name)
		}
		g.set(string(name), place{topic, partition}, mark{int64(binary.BigEndian.Uint64(value)), value[8]&1 != 0})
		return nil
	})
	return g, err
}

func (g *Groups) set(name string, p place, m mark) {
	if g.offsets[name] == nil {
		g.offsets[name] = map[place]mark{}
	}
	g.offsets[name][p] = m
}

// ValidateName reports why name cannot be a group's.
func ValidateName(name string) error {
	if name == "" || len(name) > maxNameLen || !utf8.ValidString(name) {
		return errs.New(errs.Invalid, "%.300q is not a group name; use 1 to %d bytes of UTF-8", name, maxNameLen)
	}
	return nil
}

// Hold gives the caller sole use of a group until it calls release.
func (g *Groups) Hold(name string) (release func(), err error) {
	if err := ValidateName(name); err != nil {
		return nil, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.held[name] {
		return nil, errs.New(errs.InUse,
			"group %s is in use by a running consumer or application; close that first, or use another name", name)
	}
	g.held[name] = true
	return sync.OnceFunc(func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.held, name)
	}), nil
}

// Committed returns a group's durable offset in one partition.
func (g *Groups) Committed(name string, t *log.Topic, partition int) (next int64, ok bool) {
	g.store.RLock()
	defer g.store.RUnlock()
	m, ok := g.offsets[name][place{t.ID(), partition}]
	return m.next, ok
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
				var value [9]byte
				binary.BigEndian.PutUint64(value[:], uint64(o.Next))
				if o.HoldsTombstones {
					value[8] = 1
				}
				w.Set(append(store.Offsets.Partition(o.Topic.ID(), o.Partition), name...), value[:])
			}
		},
		OnPublish: func() {
			for _, o := range offsets {
				g.set(name, place{o.Topic.ID(), o.Partition}, mark{o.Next, o.HoldsTombstones})
			}
		},
	}
}

// Forget returns the op that goes with a topic's deletion, which removes the
// stored offsets itself.
func (g *Groups) Forget(t *log.Topic) store.Op {
	return store.Funcs{OnPublish: func() {
		for name, marks := range g.offsets {
			for p := range marks {
				if p.topic == t.ID() {
					delete(marks, p)
				}
			}
			if len(marks) == 0 {
				delete(g.offsets, name)
			}
		}
	}}
}

// TombstoneFloor returns the offset in a partition from which some group holds the
// tombstones, or math.MaxInt64.
func (g *Groups) TombstoneFloor(t *log.Topic, partition int) int64 {
	g.store.RLock()
	defer g.store.RUnlock()
	floor := int64(math.MaxInt64)
	for _, marks := range g.offsets {
		if m := marks[place{t.ID(), partition}]; m.holdsTombstones {
			floor = min(floor, m.next)
		}
	}
	return floor
}
