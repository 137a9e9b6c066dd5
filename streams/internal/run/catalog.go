package run

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/streambed/streambed/internal/errs"
	"github.com/streambed/streambed/internal/store"
	"github.com/streambed/streambed/streams/internal/state"
)

// A StoreSpec is a store that a node keeps.
type StoreSpec struct {
	Name string
	Shape
	// Changelog asks for a topic of the store's changes.
	Changelog bool
	// Plain says that the store is one part, of rows, so its changelog can have
	// their keys and values as a user would write them.
	Plain bool
}

// A Shape is all about a store that its contents depend on. The tags are part of
// the stored format.
type Shape struct {
	Kind  string `json:"kind"`
	Key   string `json:"key"`   // the codec's name
	Value string `json:"value"` // the names of the codecs
	// Windows is the windows, grace and retention, in words.
	Windows string `json:"windows,omitempty"`
}

func (s Shape) String() string {
	text := s.Kind
	if s.Key != "" {
		text += " of " + s.Key
	}
	if s.Value != "" {
		text += " to " + s.Value
	}
	if s.Windows != "" {
		text += " with " + s.Windows
	}
	return text
}

// A catalog is the stored description of an application's stores.
type catalog struct {
	// ID prefixes the application's state.
	ID uint64 `json:"id"`
	// LastStore is the largest store id given out. Ids begin at 1.
	LastStore uint64                 `json:"lastStore"`
	Stores    map[string]storedStore `json:"stores"`
}

type storedStore struct {
	ID uint64 `json:"id"`
	Shape
	// Topics are those that fed it when it last ran, with spaces between.
	Topics string `json:"topics"`
	// Detached marks a store that the application has run without. Its rows are
	// kept, but are out of date.
	Detached bool `json:"detached,omitempty"`
	// Changelog is the id of the topic that has all that the store does, or zero.
	Changelog uint64 `json:"changelog,omitempty"`
	// Rebuilding marks a store that is yet to be filled from its changelog.
	Rebuilding bool `json:"rebuilding,omitempty"`
}

func catalogKey(app string) []byte { return append(store.Apps.Key(), app...) }

func loadCatalog(s *store.Store, app string) (c catalog, err error) {
	stored, ok, err := s.Get(catalogKey(app))
	if ok && (json.Unmarshal(stored, &c) != nil || !c.sound()) {
		return c, errs.New(errs.Corrupt, "the description of application %s is damaged", app)
	}
	if c.Stores == nil {
		c.Stores = map[string]storedStore{}
	}
	return c, err
}

// sound reports whether each store has keys of its own, which no new one will share.
func (c *catalog) sound() bool {
	taken := map[uint64]bool{0: true}
	for _, s := range c.Stores {
		if taken[s.ID] || s.ID > c.LastStore {
			return false
		}
		taken[s.ID] = true
	}
	return c.ID != 0 && c.LastStore <= math.MaxInt64
}

// OnChange says what to do about a store that does not fit the topology.
type OnChange int

// These are the constants of package streams.
const (
	Refuse OnChange = iota
	Reprocess
	StartEmpty
)

// A misfit is a store whose contents are not what the topology would have made.
type misfit struct{ store, problem string }

func (a *App) misfits() (found []misfit) {
	for _, n := range a.nodes {
		if n.Store != nil {
			if problem := a.problem(n); problem != "" {
				found = append(found, misfit{n.Store.Name, problem})
			}
		}
	}
	return found
}

func (a *App) problem(n *Node) string {
	have, exists := a.catalog.Stores[n.Store.Name]
	if exists && have.Shape != n.Store.Shape {
		return fmt.Sprintf("was a %v, and is now a %v", have.Shape, n.Store.Shape)
	}
	rebuilds := !exists && a.canRebuild(n.Store)
	for _, topic := range sourceTopics(n) {
		read, unplaced := a.placeIn(topic)
		switch fed := exists && !have.Detached && slices.Contains(strings.Fields(have.Topics), topic); {
		case rebuilds && unplaced:
			return "has a changelog to be rebuilt from, but no offsets in " + topic +
				" to say which records that covers (DB.ResetGroup sets them)"
		case read && !fed && !rebuilds:
			return "has missed input, which the application has already read from " + topic
		}
	}
	return ""
}

// updateCatalog makes a.catalog describe the topology, with the misfits emptied. It
// holds once the ops that it returns are committed.
func (a *App) updateCatalog(misfits []misfit, reprocessing bool) (ops []store.Op) {
	c := &a.catalog
	before := maps.Clone(c.Stores)
	for name, s := range c.Stores {
		s.Detached = true
		c.Stores[name] = s
	}
	for _, n := range a.nodes {
		if n.Store == nil {
			continue
		}
		name := n.Store.Name
		have, exists := before[name]
		emptied := slices.ContainsFunc(misfits, func(m misfit) bool { return m.store == name })
		if exists && emptied {
			prefix := state.StorePrefix(c.ID, have.ID)
			ops = append(ops, store.Funcs{OnApply: func(w *store.Writer) { w.DeletePrefix(prefix) }})
		}
		if !exists || emptied {
			c.LastStore++
			rebuilding := !emptied && !reprocessing && a.canRebuild(n.Store)
			have = storedStore{ID: c.LastStore, Shape: n.Store.Shape, Rebuilding: rebuilding}
		}
		have.Topics = strings.Join(slices.Sorted(slices.Values(sourceTopics(n))), " ")
		if have.Detached = false; !n.Store.Changelog && !have.Rebuilding {
			have.Changelog = 0 // from now on it is out of date
		}
		c.Stores[name] = have
	}
	if c.ID != 0 && maps.Equal(before, c.Stores) {
		return nil
	}
	return append(ops, c.save(a.name))
}

// placeIn reports whether the application has read from a topic, and whether the
// topic has records while the application has no offset in it at all.
func (a *App) placeIn(topic string) (read, unplaced bool) {
	t, err := a.db.Log().Topic(topic)
	if err != nil {
		return false, false
	}
	unplaced = a.hasRecords(t)
	for p := range t.Partitions() {
		next, ok := a.db.Groups().Committed(a.name, t, p)
		read, unplaced = read || next > 0, unplaced && !ok
	}
	return read, unplaced
}

func (c *catalog) save(app string) store.Op {
	var encoded []byte
	return store.Funcs{
		OnCheck: func(w *store.Writer) (err error) {
			if c.ID == 0 {
				c.ID = w.Number
			}
			encoded, err = json.Marshal(c)
			return err
		},
		OnApply: func(w *store.Writer) { w.Set(catalogKey(app), encoded) },
	}
}
