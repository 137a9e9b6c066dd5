package group

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

// The kinds of holder.
const (
	Application = "application"
	Push        = "push"
)

// A Holding makes a group a holder: compaction removes nothing from the group's offsets
// on, and nothing at all from a partition where it has none. Topics are named, so that it
// covers those that are created later. The tags are part of the stored format.
type Holding struct {
	Kind   string   `json:"kind"`
	Topics []string `json:"topics,omitempty"`
	// Whole are those of the Topics that it holds from their beginning, whatever its offsets.
	Whole []string `json:"whole,omitempty"`
	// Read covers every topic that the group has offsets in.
	Read bool `json:"read,omitempty"`
	// All covers every topic but Kafka's own, whose names begin with two underscores.
	All bool `json:"all,omitempty"`
}

// holdings are those of all groups, indexed so that finding a topic's holders does not
// look at the groups that name only other topics.
type holdings struct {
	byGroup map[string]Holding
	byTopic map[string]set // the groups that name the topic
	broad   set            // the groups with Read or All
}

func newHoldings() holdings {
	return holdings{byGroup: map[string]Holding{}, byTopic: map[string]set{}, broad: set{}}
}

func (all holdings) put(name string, h Holding) {
	all.remove(name)
	all.byGroup[name] = h
	for _, topic := range h.Topics {
		if all.byTopic[topic] == nil {
			all.byTopic[topic] = set{}
		}
		all.byTopic[topic][name] = struct{}{}
	}
	if h.Read || h.All {
		all.broad[name] = struct{}{}
	}
}

func (all holdings) remove(name string) {
	for _, topic := range all.byGroup[name].Topics {
		delete(all.byTopic[topic], name)
	}
	delete(all.byGroup, name)
	delete(all.broad, name)
}

// holdersOf returns the groups that hold t. It runs under the publish lock.
func (g *Groups) holdersOf(t *topiclog.Topic) []string {
	named := g.holdings.byTopic[t.Name()]
	names := slices.Collect(maps.Keys(named))
	for name := range g.holdings.broad {
		h := g.holdings.byGroup[name]
		_, counted := named[name]
		_, read := g.readers[t.ID()][name]
		if !counted && (h.Read && read || h.All && !strings.HasPrefix(t.Name(), "__")) {
			names = append(names, name)
		}
	}
	return names
}

// holdingPrefix begins the keys of the holdings, which end with a group's name.
const holdingPrefix = string(keyspace.Meta) + "holds "

func holdingKey(name string) []byte { return []byte(holdingPrefix + name) }

// loadHoldings must run after the offsets are loaded. A stored holding replaces an inferred one.
func (g *Groups) loadHoldings() error {
	if err := g.inferHoldings(); err != nil {
		return err
	}
	return store.ScanPrefix(g.store, []byte(holdingPrefix), func(key, value []byte) error {
		name := string(key[len(holdingPrefix):])
		var h Holding
		if json.Unmarshal(value, &h) != nil || ValidateName(name) != nil {
			return errs.New(errs.Corrupt, "the list of topics that group %.300q holds is damaged", name)
		}
		g.holdings.put(name, h)
		return nil
	})
}

// inferHoldings finds the holders of format 1, which stored no holdings, and those of a
// salvaged database. An application holds its inputs or, if those are not known,
// the topics that it has offsets in.
func (g *Groups) inferHoldings() error {
	for name, offsets := range g.offsets {
		for _, offset := range offsets {
			if offset.pushed && strings.HasPrefix(name, PushPrefix) {
				g.holdings.put(name, Holding{Kind: Push, Read: true})
				break
			}
		}
	}
	inputs, err := g.applications.Inputs()
	if err != nil {
		return err
	}
	for name, topics := range inputs {
		g.holdings.put(name, Holding{Kind: Application, Topics: topics, Read: len(topics) == 0})
	}
	return nil
}

// PushPrefix begins the name of the group of a push, which is a mirror to a Kafka cluster.
const PushPrefix = "push-"

// SetHolding replaces what a group holds. The caller has sole use of the group. Once it
// returns, compaction removes nothing more that the group has yet to read.
func (g *Groups) SetHolding(ctx context.Context, name string, h Holding) error {
	h.Topics = slices.Compact(slices.Sorted(slices.Values(h.Topics)))
	value, err := json.Marshal(h)
	if err != nil {
		return err
	}
	have, _, err := g.store.Get(holdingKey(name))
	if err != nil || string(have) == string(value) {
		return err
	}
	if h.Kind != Work {
		if err := g.RefuseWork(name); err != nil {
			return err
		}
	}
	err = g.store.Commit(ctx, store.Funcs{
		OnApply:   func(w *store.Writer) { w.Set(holdingKey(name), value) },
		OnPublish: func() { g.holdings.put(name, h) },
	})
	if err != nil {
		return err
	}
	// A compaction may have been accepted before the holding became visible. Waiting for
	// an empty commit makes sure that it has finished.
	return g.store.Commit(context.WithoutCancel(ctx))
}

// HeldFrom returns the offset in a partition from which some group holds the records, or
// math.MaxInt64.
func (g *Groups) HeldFrom(t *topiclog.Topic, partition int) int64 {
	_, from := g.redriven(t, partition)
	g.store.RLock()
	defer g.store.RUnlock()
	for _, name := range g.holdersOf(t) {
		if slices.Contains(g.holdings.byGroup[name].Whole, t.Name()) {
			return 0
		}
		from = min(from, g.offsets[name][partitionID{t.ID(), partition}].next)
	}
	return from
}

// A Holder is a group that holds some topic.
type Holder struct {
	Name, Kind string
	Running    bool
}

// NextOf returns the first offset in a partition that a holder of t has yet to deal with.
func (g *Groups) NextOf(h Holder, t *topiclog.Topic, partition int) int64 {
	if name, from := g.redriven(t, partition); name == h.Name {
		return from
	}
	next, _ := g.Committed(h.Name, t, partition)
	return next
}

// Holders returns the holders of a topic, in the order of their names.
func (g *Groups) Holders(t *topiclog.Topic) (holders []Holder) {
	redriver, isRedriven := g.redriver(t)
	g.store.RLock()
	defer g.store.RUnlock()
	g.mu.Lock()
	defer g.mu.Unlock()
	names := g.holdersOf(t)
	if isRedriven {
		names = append(names, redriver)
	}
	for _, name := range names {
		holders = append(holders, Holder{Name: name, Kind: g.holdings.byGroup[name].Kind, Running: g.reserved[name] != nil})
	}
	slices.SortFunc(holders, func(a, b Holder) int { return cmp.Compare(a.Name, b.Name) })
	return holders
}
