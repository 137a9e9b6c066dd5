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
// progress: see Ledgers.
const Work = "work group"

// Ledgers is what package work stores of the work groups, beside their offsets.
type Ledgers interface {
	// Move returns the writes that go with moving a work group to some offsets, and those of
	// the offsets that the group is to have.
	Move(name string, offsets []Offset) (func(*store.Writer), []Offset)
	// CheckReset refuses a topic in which a work group has no place.
	CheckReset(name string, t *topiclog.Topic) error
	// Delete returns the writes that go with deleting a work group.
	Delete(name string) (func(*store.Writer), error)
	// Redriven returns the group whose dead letters t has, and the offset of the oldest in a partition
	// that is redriven and not yet handled. The offset is math.MaxInt64 if there is none.
	Redriven(t *topiclog.Topic, partition int) (name string, from int64)
}

// SetLedgers must be called before there is a work group to move, delete or wait for.
func (g *Groups) SetLedgers(l Ledgers) { g.ledgers = l }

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
	_, from := g.redriven(t, partition)
	g.store.RLock()
	defer g.store.RUnlock()
	for name := range g.holdings.byTopic[t.Name()] {
		if g.holdings.byGroup[name].Kind == Work {
			from = min(from, g.offsets[name][partitionID{t.ID(), partition}].next)
		}
	}
	return from
}

func (g *Groups) redriven(t *topiclog.Topic, partition int) (name string, from int64) {
	if g.ledgers == nil {
		return "", math.MaxInt64
	}
	return g.ledgers.Redriven(t, partition)
}

// redriver returns the work group that holds t because it has yet to handle redriven letters there.
func (g *Groups) redriver(t *topiclog.Topic) (name string, found bool) {
	for p := range t.Partitions() {
		if name, from := g.redriven(t, p); from != math.MaxInt64 {
			return name, true
		}
	}
	return "", false
}

// hasLedgers reports whether a group is a work group, and so may have more stored than its offsets.
func (g *Groups) hasLedgers(name string) bool {
	_, isWork := g.WorkTopic(name)
	return isWork && g.ledgers != nil
}
