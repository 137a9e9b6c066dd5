package layout

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

// TrailsKey is where an application's Trails are stored, as JSON.
func TrailsKey(app string) []byte { return append(keyspace.Meta.Key(), "trails "+app...) }

// Trails say where an application has put what it read from each topic, which is what erasure goes by.
// They outlast the steps that made them, as the stores do, and a reset, as the output topics do.
type Trails struct {
	// App is the ID of the catalog whose stores they name.
	App uint64  `json:"app"`
	All []Trail `json:"trails"`
	// OtherKeys names the processors that have forwarded, and their stores that have been given, another
	// key than that of the record in hand. It also has those of which that is not known.
	OtherKeys []string `json:"otherKeys,omitempty"`
	// Inputs are all the topics that it has had a source for.
	Inputs []string `json:"inputs,omitempty"`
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
	Side   Side   `json:"side,omitempty"`
	// Through names the processors on the way. Reach holds only while none of them is among the OtherKeys.
	Through []string `json:"through,omitempty"`
	// With names the topics that have been joined in by their own keys. What arrives is made of their records too.
	With []string `json:"with,omitempty"`

	// The rest is for OwnKey. Codec is the one that the topic's keys were read with, if that is
	// known, and Windows how many have since been put around them.
	Codec   string `json:"codec,omitempty"`
	Windows int    `json:"windows,omitempty"`
}

// sameWay reports whether two trails differ in nothing but their lists.
func (t Trail) sameWay(other Trail) bool {
	return t.SameEnds(other) && t.Reach == other.Reach && t.Side == other.Side && t.Codec == other.Codec && t.Windows == other.Windows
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

// LoadTrails returns those of the application that c describes. If it has recorded none, they
// are worked out from c. If it has been reset, those into topics are left.
func LoadTrails(src store.Source, app string, c Catalog) (t Trails, recorded bool, _ error) {
	stored, recorded, err := store.Get(src, TrailsKey(app))
	if !recorded {
		return c.inferTrails(), false, err
	}
	if json.Unmarshal(stored, &t) != nil || slices.ContainsFunc(t.All, func(t Trail) bool { return t.Windows < 0 }) {
		return Trails{}, true, errs.New(errs.Corrupt, "the record of where application %s keeps its keys is damaged; reset the application", app)
	}
	if t.App != c.ID {
		t.Forget(func(string) bool { return true })
		inferred := c.inferTrails() // of a catalog that a salvage has parted from its trails
		t.Add(inferred.All...)
		t.OtherKeys = inferred.OtherKeys
	}
	return t, true, nil
}

// Save returns the op that stores t, for the application that c describes by then.
func (t *Trails) Save(app string, c *Catalog) store.Op {
	var encoded []byte
	return store.Funcs{
		OnCheck: func(*store.Writer) (err error) {
			t.App = c.ID
			encoded, err = json.Marshal(t)
			return err
		},
		OnApply: func(w *store.Writer) { w.Set(TrailsKey(app), encoded) },
	}
}

// Clone returns a copy that the methods can change. They never change a list in place.
func (t *Trails) Clone() Trails {
	clone := *t
	clone.All = slices.Clone(t.All)
	return clone
}

// Add adds the trails that t does not have.
func (t *Trails) Add(trails ...Trail) { t.All = addTrails(t.All, trails...) }

// AddOtherKeys adds to OtherKeys.
func (t *Trails) AddOtherKeys(stores ...string) { t.OtherKeys = union(t.OtherKeys, stores) }

// AddTopics adds the sources of some steps to Inputs, and a topic to DeadLetters unless its name is empty.
func (t *Trails) AddTopics(steps []Step, deadLetters string) {
	for _, step := range steps {
		if step.Source != "" {
			t.Inputs = union(t.Inputs, []string{step.Source})
		}
	}
	if deadLetters != "" {
		t.DeadLetters = union(t.DeadLetters, []string{deadLetters})
	}
}

// MeetsOtherKeys reports whether a processor on a trail, or its store at the end, is among the OtherKeys.
func (t *Trails) MeetsOtherKeys(trail Trail) bool {
	return slices.Contains(t.OtherKeys, trail.Store) || len(intersection(t.OtherKeys, trail.Through)) > 0
}

// Forget removes all that t says of some stores. What their processors have forwarded stays as it is.
func (t *Trails) Forget(isGone func(store string) bool) {
	var kept []Trail
	for _, trail := range t.All {
		if trail.Store != "" && isGone(trail.Store) {
			continue
		}
		if slices.ContainsFunc(intersection(t.OtherKeys, trail.Through), isGone) {
			trail.Reach = OtherKey
		}
		trail.Through = without(trail.Through, isGone)
		kept = addTrails(kept, trail)
	}
	t.All = kept
	t.OtherKeys = without(t.OtherKeys, isGone)
}

// union returns a new list, sorted.
func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func intersection(a, b []string) []string {
	return without(a, func(name string) bool { return !slices.Contains(b, name) })
}

func without(names []string, drop func(string) bool) (kept []string) {
	for _, name := range names {
		if !drop(name) {
			kept = append(kept, name)
		}
	}
	return kept
}

// IsOfProcessor reports whether the keys of such a store, or of what its step forwards, are the program's choice.
func (k Kind) IsOfProcessor() bool {
	return slices.Contains([]Kind{KindProcessor, KindKeyValueStore, KindWindowStore, KindSessionStore, KindStreamTimers, KindWallTimers}, k)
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
	t.AddTopics(steps, "")
	for _, name := range slices.Sorted(maps.Keys(c.Stores)) {
		s := c.Stores[name]
		if s.Kind.IsOfProcessor() { // nothing has watched its keys
			t.AddOtherKeys(name)
		}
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
