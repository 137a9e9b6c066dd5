package group

import (
	"encoding/json"
	"math"
	"slices"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

// Work is the kind of holder that a work group is. It holds one topic, and retention waits for it too.
//
// Its offsets are those of its oldest unacknowledged records. Package work stores the rest of its
// progress, which goes when the group is moved or deleted.
const Work = "work group"

// WorkPrefix begins the keys that package work stores for a group in a partition.
func WorkPrefix(topic uint64, partition int, name string) []byte {
	return append(append(keyspace.Work.Partition(topic, partition), byte(len(name))), name...)
}

// HoldingsPrefix begins the keys under which holdings are stored.
func HoldingsPrefix() []byte { return []byte(holdingPrefix) }

// IsWorkHolding reports whether a stored holding is that of a work group.
func IsWorkHolding(value []byte) bool {
	var h Holding
	return json.Unmarshal(value, &h) == nil && h.Kind == Work && len(h.Topics) == 1
}

// ReserveForWork is Reserve for a worker on the named topic. It refuses a group that holds anything else.
func (g *Groups) ReserveForWork(name, topic string) (release func(), err error) {
	r := &Reservation{groups: g, name: name, work: true}
	if err := r.acquire(); err != nil {
		return nil, err
	}
	g.store.RLock()
	h, isHolder := g.holdings.byGroup[name]
	g.store.RUnlock()
	switch {
	case !isHolder:
	case h.Kind != Work:
		err = errs.New(errs.InUse, "group %s has the offsets of a streams application or a push; use another name", name)
	case !slices.Contains(h.Topics, topic):
		err = errs.New(errs.InUse, "group %s works on the topic %v, and cannot work on %s too; "+
			"use another name, or remove the group with DB.DeleteGroup", name, h.Topics, topic)
	}
	if err != nil {
		r.Release()
		return nil, err
	}
	return r.Release, nil
}

// RefuseWork returns an error for a work group. Any other reader would get records that are done, and
// its commits would skip some that are not.
func (g *Groups) RefuseWork(name string) error {
	holding, _, err := g.store.Get(holdingKey(name))
	if IsWorkHolding(holding) {
		return errs.New(errs.InUse, "group %s belongs to consumer.Work; use another name, or remove the group with DB.DeleteGroup", name)
	}
	return err
}

// IsWorking reports whether a worker has the group now.
func (g *Groups) IsWorking(name string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.reserved[name] != nil && g.reserved[name].work
}

// WorkTopic returns the name of a work group's topic, and false for any other group.
func (g *Groups) WorkTopic(name string) (topic string, isWork bool) {
	g.store.RLock()
	defer g.store.RUnlock()
	if h := g.holdings.byGroup[name]; h.Kind == Work && len(h.Topics) == 1 {
		return h.Topics[0], true
	}
	return "", false
}

// RetainedFrom is HeldFrom for the work groups alone.
func (g *Groups) RetainedFrom(t *topiclog.Topic, partition int) int64 {
	from := g.lettersHeldFrom(t, partition)
	g.store.RLock()
	defer g.store.RUnlock()
	for name := range g.holdings.byTopic[t.Name()] {
		if g.holdings.byGroup[name].Kind == Work {
			from = min(from, g.offsets[name][partitionID{t.ID(), partition}].next)
		}
	}
	return from
}

// HoldLetters has dead letters held from the offset that a function returns: that of the oldest which
// its group has yet to handle again. A group has no offsets in that topic.
func (g *Groups) HoldLetters(from func(t *topiclog.Topic, partition int) int64) {
	g.redrivenFrom = from
}

func (g *Groups) lettersHeldFrom(t *topiclog.Topic, partition int) int64 {
	if g.redrivenFrom == nil {
		return math.MaxInt64
	}
	return g.redrivenFrom(t, partition)
}

// workAt returns the prefixes of a work group's keys in the partitions of some offsets. Any other group has none.
func (g *Groups) workAt(name string, offsets []Offset) (prefixes [][]byte) {
	if _, isWork := g.WorkTopic(name); !isWork {
		return nil
	}
	for _, o := range offsets {
		prefixes = append(prefixes, WorkPrefix(o.Topic.ID(), o.Partition, name))
	}
	return prefixes
}

// allWork returns the prefixes under which a group has keys of package work. It makes two seeks for
// each partition that any group has worked on.
func (g *Groups) allWork(name string) (prefixes [][]byte, err error) {
	end := store.After(keyspace.Work.Key())
	for next := keyspace.Work.Key(); next != nil && err == nil; {
		from := next
		next = nil
		err = store.Scan(g.store, from, end, func(key, _ []byte) error {
			topic, partition, _, ok := keyspace.SplitPartition(key)
			if !ok {
				return nil
			}
			next = store.After(keyspace.Work.Partition(topic, partition))
			prefix := WorkPrefix(topic, partition, name)
			err := store.ScanPrefix(g.store, prefix, func(_, _ []byte) error {
				prefixes = append(prefixes, prefix)
				return store.Stop
			})
			if err != nil {
				return err
			}
			return store.Stop
		})
	}
	return prefixes, err
}
