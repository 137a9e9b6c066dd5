package run

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/streambed/streambed/internal/apps/layout"
	"github.com/streambed/streambed/internal/errs"
	"github.com/streambed/streambed/internal/store"
)

// A StoreSpec is a store that a node keeps.
type StoreSpec struct {
	Name string
	layout.Shape
	// Changelog asks for a topic of the store's changes.
	Changelog bool
	// Plain says that the store is one part, of rows, so its changelog can have
	// their keys and values as a user would write them.
	Plain bool
}

// OnChange says what to do about a store that does not fit the topology.
type OnChange int

// These are the constants of package streams.
const (
	Refuse OnChange = iota
	Reprocess
	StartEmpty
)

// ErrChanged is streams.ErrChanged.
var ErrChanged = errs.New(errs.Invalid, "the application's stores do not fit its topology")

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
		return fmt.Sprintf("has changed from %v, to %v", have.Shape, n.Store.Shape)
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
			prefix := layout.StorePrefix(c.ID, have.ID)
			ops = append(ops, store.Funcs{OnApply: func(w *store.Writer) { w.DeletePrefix(prefix) }})
		}
		if !exists || emptied {
			c.LastStore++
			rebuilding := !emptied && !reprocessing && a.canRebuild(n.Store)
			have = layout.Store{ID: c.LastStore, Shape: n.Store.Shape, Rebuilding: rebuilding}
		}
		have.Topics = strings.Join(slices.Sorted(slices.Values(sourceTopics(n))), " ")
		if have.Detached = false; !n.Store.Changelog && !have.Rebuilding {
			have.Changelog = 0 // from now on it is out of date
		}
		c.Stores[name] = have
	}
	steps := storedSteps(a.nodes)
	if c.ID != 0 && maps.Equal(before, c.Stores) && slices.EqualFunc(steps, c.Steps, layout.Step.Equal) {
		return nil
	}
	c.Steps = steps
	return append(ops, c.Save(a.name))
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
