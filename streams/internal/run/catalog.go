package run

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

// A StoreSpec is a store that a node keeps.
type StoreSpec struct {
	Name string
	layout.Schema
	Types []StoredType
	// Changelog asks for a topic of the store's changes.
	Changelog bool
	// Plain says that the store is one part, of rows, so its changelog can have
	// their keys and values as a user would write them.
	Plain bool
}

// notes is what rounds need to keep the catalog up to date.
type notes struct {
	// inputs are the topics that the catalog's stores are known to have.
	inputs map[*topiclog.Topic]bool
	// shapes has what the catalog is to say of a store once a round has written.
	shapes map[*StoreSpec]shapes
}

// OnChange says what to do about a store that does not fit the topology.
type OnChange int

// These are the constants of package streams.
const (
	Refuse OnChange = iota
	Reprocess
	StartEmpty
	KeepRows
)

// ErrChanged is streams.ErrChanged.
var ErrChanged = errs.New(errs.Invalid, "the application's stores do not fit its topology")

// The ends of the errors that match ErrChanged.
const (
	waysPastChanges = "set Options.OnChange to Reprocess or StartEmpty, or call streams.Reset"
	waysPastInputs  = "set Options.OnChange to Reprocess, StartEmpty or KeepRows, or call streams.Reset"
)

// A misfit is a store whose contents are not what the topology would have made.
type misfit struct{ store, problem, ways string }

// misfits leaves out the stores that Options.OnChange keeps.
func (a *App) misfits() (found []misfit, _ error) {
	for _, n := range a.nodes {
		if n.Store == nil {
			continue
		}
		have, exists := a.catalog.Stores[n.Store.Name]
		if exists {
			problem, err := a.typeProblem(n.Store, have)
			if err != nil {
				return nil, err
			}
			if problem != "" {
				found = append(found, misfit{n.Store.Name, problem, waysPastChanges})
				continue
			}
		}
		problem, err := a.inputProblem(n)
		if err != nil {
			return nil, err
		}
		switch {
		case problem == "":
		case !exists:
			found = append(found, misfit{n.Store.Name, problem, waysPastChanges})
		case a.opts.OnChange != KeepRows:
			found = append(found, misfit{n.Store.Name, problem, waysPastInputs})
		}
	}
	if a.opts.OnChange == KeepRows {
		return found, nil
	}
	displaced, displacedErr := a.displacedWaiting()
	stranded, strandedErr := a.strandedWaiting()
	return slices.Concat(found, displaced, stranded), cmp.Or(displacedErr, strandedErr)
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
		if n.Store.waits() {
			emptied = emptied || have.Detached
			have.Settings = n.Store.Settings // its grace is free to change
		}
		if exists && emptied {
			ops = append(ops, a.deleteStore(have.ID))
		}
		if emptied && have.Migration.ID != 0 {
			ops = append(ops, a.deleteStore(have.Migration.ID))
		}
		if !exists || emptied {
			c.LastStore++
			rebuilding := !emptied && !reprocessing && a.canRebuild(n.Store)
			have = layout.Store{ID: c.LastStore, Schema: n.Store.Schema, Rebuilding: rebuilding}
			a.notes.shapes[n.Store] = n.Store.shapes()
		}
		have.Format1Keys = have.Format1Keys && n.Store.KeysDifferFromFormat1()
		have.Topics = slices.Sorted(slices.Values(sourceTopics(n)))
		have.Inputs, have.Detached = map[string]uint64{}, false
		if !reprocessing {
			have.Inputs = a.readSoFar(sourceTopics(n))
		}
		if !n.Store.Changelog && !have.Rebuilding {
			have.Changelog = 0 // from now on it is out of date
		}
		c.Stores[name] = have
	}
	steps := storedSteps(a.nodes)
	if c.ID != 0 && reflect.DeepEqual(before, c.Stores) && slices.EqualFunc(steps, c.Steps, layout.Step.Equal) {
		return nil
	}
	c.Steps = steps
	return append(ops, c.Save(a.name))
}
