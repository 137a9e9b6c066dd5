package run

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"github.com/streambed/streambed/internal/errs"
	"github.com/streambed/streambed/internal/store"
)

// A StoreSpec is a store that a node keeps.
type StoreSpec struct {
	Name string
	Shape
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
	text := fmt.Sprintf("%s of %s to %s", s.Kind, s.Key, s.Value)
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
	// Detached marks a store that the application has run without. Its rows are
	// kept, but are out of date.
	Detached bool `json:"detached,omitempty"`
}

func catalogKey(app string) []byte { return append(store.Apps.Key(), app...) }

func loadCatalog(s *store.Store, app string) (c catalog, err error) {
	stored, ok, err := s.Get(catalogKey(app))
	if ok && (json.Unmarshal(stored, &c) != nil || c.ID == 0) {
		return c, errs.New(errs.Corrupt, "the description of application %s is damaged", app)
	}
	if c.Stores == nil {
		c.Stores = map[string]storedStore{}
	}
	return c, err
}

// checkCatalog compares the topology's stores with those on disk. It sets
// a.catalog, which holds once the ops that it returns are committed.
func (a *App) checkCatalog() (ops []store.Op, err error) {
	if a.catalog, err = loadCatalog(a.db.Store(), a.name); err != nil {
		return nil, err
	}
	c := &a.catalog
	before := maps.Clone(c.Stores)
	for name, s := range c.Stores {
		s.Detached = true
		c.Stores[name] = s
	}
	var problems []error
	for _, n := range a.nodes {
		if n.Store == nil {
			continue
		}
		have, exists := before[n.Store.Name]
		switch missed := a.consumedTopic(n); {
		case exists && have.Shape != n.Store.Shape:
			problems = append(problems, a.refusal(n, fmt.Sprintf("was a %v, and is now a %v", have.Shape, n.Store.Shape)))
		case missed != "" && (!exists || have.Detached):
			problems = append(problems, a.refusal(n, "has missed input, which the application has already read from "+missed))
		case !exists:
			c.LastStore++
			have = storedStore{ID: c.LastStore, Shape: n.Store.Shape}
		}
		have.Detached = false
		c.Stores[n.Store.Name] = have
	}
	if err := errors.Join(problems...); err != nil || c.ID != 0 && maps.Equal(before, c.Stores) {
		return nil, err
	}
	return []store.Op{c.save(a.name)}, nil
}

func (a *App) refusal(n *Node, problem string) error {
	return errs.New(errs.Invalid, "application %s: store %s %s; give the application a new name", a.name, n.Store.Name, problem)
}

// consumedTopic returns a topic that reaches n and that the application has read
// from, or "".
func (a *App) consumedTopic(n *Node) string {
	for _, name := range sourceTopics(n) {
		t, err := a.db.Log().Topic(name)
		if err != nil {
			continue
		}
		for p := range t.Partitions() {
			if next, _ := a.db.Groups().Committed(a.name, t, p); next > 0 {
				return name
			}
		}
	}
	return ""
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
