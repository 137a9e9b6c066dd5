package layout

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

// PartTrails is the part of store 0 that has the application's Trails, as JSON.
const PartTrails byte = 16

// Trails say where an application has put what it read from each topic, which is what erasure goes by.
// They outlast the steps that made them, as the stores and the output topics do.
type Trails struct {
	All []Trail `json:"trails"`
	// OtherKeys names the processors' stores that have been given another key than that of the record in hand.
	OtherKeys []string `json:"otherKeys,omitempty"`
	// DeadLetters are the topics that have been named for them.
	DeadLetters []string `json:"deadLetters,omitempty"`
}

// A Trail is one way from an input topic into a store or an output topic. If it names
// neither, it leads to topics that were chosen for each record, and not recorded.
type Trail struct {
	Topic  string `json:"topic"`
	Store  string `json:"store,omitempty"`
	Output string `json:"output,omitempty"`
	Reach  Reach  `json:"reach"`

	// The rest is for OwnKey. Codec is the one that the topic's keys were read with, if that is
	// known, and Windows how many have since been put around them.
	Codec   string `json:"codec,omitempty"`
	Windows int    `json:"windows,omitempty"`
	Side    Side   `json:"side,omitempty"`
}

// SameEnds reports whether two trails lead from one topic to one place.
func (t Trail) SameEnds(other Trail) bool {
	return t.Topic == other.Topic && t.Store == other.Store && t.Output == other.Output
}

// A Reach says how far erasure can follow a trail. The values are part of the stored format.
type Reach string

// The reaches.
const (
	// OwnKey says that what came of a record is kept under the record's key.
	OwnKey Reach = "own key"
	// Retractable is under other keys, in a table that follows the deletion of a row.
	Retractable Reach = "retractable"
	// OtherKey is under other keys for good.
	OtherKey Reach = "other key"
)

func trailsKey(app uint64) []byte { return append(StorePrefix(app, 0), PartTrails) }

// LoadTrails returns those of the application that c describes. If it has recorded none, they
// are worked out from c.
func LoadTrails(src store.Source, c Catalog) (t Trails, recorded bool, _ error) {
	stored, recorded, err := store.Get(src, trailsKey(c.ID))
	if !recorded {
		return c.inferTrails(), false, err
	}
	if json.Unmarshal(stored, &t) != nil || slices.ContainsFunc(t.All, func(t Trail) bool { return t.Windows < 0 }) {
		return Trails{}, true, errs.New(errs.Corrupt, "the record of where an application keeps its keys is damaged; reset the application")
	}
	return t, true, nil
}

// Save returns the op that stores t, for the application that c describes by then.
func (t *Trails) Save(c *Catalog) store.Op {
	var encoded []byte
	return store.Funcs{
		OnCheck: func(*store.Writer) (err error) {
			encoded, err = json.Marshal(t)
			return err
		},
		OnApply: func(w *store.Writer) { w.Set(trailsKey(c.ID), encoded) },
	}
}

// Add adds the trails that t does not have.
func (t *Trails) Add(trails ...Trail) { t.All = addTrails(t.All, trails...) }

// Forget removes all that t says of a store.
func (t *Trails) Forget(store string) {
	t.All = slices.DeleteFunc(t.All, func(trail Trail) bool { return trail.Store == store })
	t.OtherKeys = slices.DeleteFunc(t.OtherKeys, func(name string) bool { return name == store })
}

// inferTrails goes by the steps of the latest start. Where those do not tell whether keys are
// kept, it takes them as changed, so that erasure reports the store and removes nothing from it.
func (c Catalog) inferTrails() (t Trails) {
	steps := slices.Clone(c.Steps)
	for i, step := range steps {
		if strings.HasSuffix(step.Name, lookupStep) { // format 1 has one name for both ways to join
			steps[i].Name = lookupOnStep
		}
	}
	t.All = Trace(steps, c.Stores, func(int) string { return "" })
	for _, name := range slices.Sorted(maps.Keys(c.Stores)) {
		s := c.Stores[name]
		if slices.ContainsFunc(steps, func(step Step) bool { return step.Store == name }) || s.Kind == KindProcessor {
			continue
		}
		for _, topic := range s.Topics {
			trail := Trail{Topic: topic, Store: name, Reach: OtherKey}
			if name == topic && (s.Kind == KindTable || s.Kind == KindVersioned) { // a source's table has its topic's name
				trail.Reach = OwnKey
			}
			t.Add(trail)
		}
	}
	return t
}
