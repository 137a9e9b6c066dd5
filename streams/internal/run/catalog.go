package run

import (
	"cmp"
	"context"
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

// changes is what a start does about the stores that are not as the topology would have made them.
type changes struct {
	// misfits leaves out the stores that Options.OnChange keeps, and those that are backfilled.
	misfits []misfit
	// emptied has the names of the stores whose contents go.
	emptied []string
	// behind has the stores to backfill.
	behind nodeSet
	replay *replayPlan
	// newReplay says that the catalog's replay, if it has one, is given up.
	newReplay bool
	// firstTarget is that of the new replay, if it cannot be where the application stands.
	firstTarget *target
}

func (c *changes) empties(store string) bool { return slices.Contains(c.emptied, store) }

// backfillsStores reports whether the application goes on from offsets of its own, and has not been told to do otherwise.
func (a *App) backfillsStores() bool {
	return a.catalog.ID != 0 && (a.opts.OnChange == Refuse || a.opts.OnChange == KeepRows)
}

// findChanges leaves it to planBackfill to complete them.
func (a *App) findChanges() (*changes, error) {
	c := &changes{behind: nodeSet{}}
	if a.backfillsStores() {
		c.behind = a.onNewTopics()
	}
	for _, n := range setOf(a.nodes...).where(hasStore).sorted() {
		if err := a.checkStore(n, c); err != nil {
			return nil, err
		}
	}
	var displacedErr, strandedErr error
	if a.opts.OnChange != KeepRows {
		var displaced, stranded []misfit
		displaced, displacedErr = a.displacedWaiting()
		stranded, strandedErr = a.strandedWaiting()
		c.misfits = slices.Concat(c.misfits, displaced, stranded)
	}
	for _, m := range c.misfits {
		c.emptied = append(c.emptied, m.store)
	}
	return c, cmp.Or(displacedErr, strandedErr)
}

// checkStore adds to c what a store needs.
func (a *App) checkStore(n *Node, c *changes) (err error) {
	name := n.Store.Name
	have, exists := a.catalog.Stores[name]
	var changed, lost string
	if exists {
		changed, err = a.typeProblem(n.Store, have)
	}
	if exists && err == nil {
		lost, err = a.lostInput(n)
	}
	missed := a.missedInput(n)
	unfit := changed != "" || lost != "" || missed != "" && exists
	refuse := func(problem, ways string) { c.misfits = append(c.misfits, misfit{name, problem, ways}) }
	switch backfills := a.backfillsStores(); {
	case n.isIndex(): // it has nothing that its table lacks
		if unfit || have.Detached {
			c.emptied = append(c.emptied, name)
		}
	case have.Backfilling && backfills:
		c.behind[n] = true
		if unfit {
			c.emptied = append(c.emptied, name)
		}
	case have.Backfilling:
		refuse("has yet to be backfilled", waysPastChanges)
	case changed != "":
		refuse(changed, waysPastChanges)
	case !exists && missed != "" && backfills && !a.canRebuild(n.Store):
		if !n.Store.onlyDelays() {
			c.behind[n] = true
		}
	case !exists && missed != "":
		refuse(missed, waysPastChanges)
	case !unfit || a.opts.OnChange == KeepRows:
	case have.Detached && lost == "" && backfills && !n.Store.onlyDelays():
		c.behind[n], c.emptied = true, append(c.emptied, name)
	default:
		refuse(cmp.Or(missed, lost), waysPastInputs)
	}
	return err
}

// updateCatalog makes a.catalog describe the topology, with the changes made. It
// holds once the ops that it returns are committed.
func (a *App) updateCatalog(ctx context.Context, changes *changes, reprocessing bool) (ops []store.Op, _ error) {
	c := &a.catalog
	before, replayBefore := maps.Clone(c.Stores), c.Replay.ID
	for name, s := range c.Stores {
		s.Detached = true
		c.Stores[name] = s
	}
	for _, n := range setOf(a.nodes...).where(hasStore).sorted() {
		name := n.Store.Name
		have, exists := before[name]
		emptied := changes.empties(name)
		if n.Store.waits() {
			emptied = emptied || have.Detached
			have.Settings = n.Store.Settings // its grace is free to change
		}
		if exists && emptied {
			ops = append(ops, a.deleteContents(have)...)
		}
		if !exists || emptied {
			rebuilding := !emptied && !reprocessing && a.canRebuild(n.Store)
			have = layout.Store{ID: c.NewStoreID(), Schema: n.Store.Schema, Rebuilding: rebuilding}
			a.notes.shapes[n.Store] = n.Store.shapes()
		}
		have.Backfilling = changes.behind[n]
		c.Stores[name] = a.describeStore(n, have, reprocessing)
	}
	for name, have := range c.Stores {
		if have.Detached && have.Backfilling { // nobody has seen its rows
			ops = append(ops, a.deleteContents(have)...)
			delete(c.Stores, name)
		}
	}
	replayOps, err := a.recordReplay(ctx, changes)
	steps := storedSteps(a.nodes)
	if err != nil || c.ID != 0 && reflect.DeepEqual(before, c.Stores) && replayBefore == c.Replay.ID && slices.EqualFunc(steps, c.Steps, layout.Step.Equal) {
		return nil, err
	}
	c.Steps = steps
	return append(append(ops, replayOps...), c.Save(a.name)), nil
}

// describeStore brings a store's entry up to date with the steps that feed it.
func (a *App) describeStore(n *Node, have layout.Store, reprocessing bool) layout.Store {
	have.Format1Keys = have.Format1Keys && n.Store.KeysDifferFromFormat1()
	have.Topics = slices.Sorted(slices.Values(sourceTopics(n)))
	have.Inputs, have.Detached = map[string]uint64{}, false
	if !reprocessing {
		have.Inputs = a.readSoFar(sourceTopics(n))
	}
	if !n.Store.Changelog && !have.Rebuilding {
		have.Changelog = 0 // from now on it is out of date
	}
	have.Indexes = n.indexedStore()
	return have
}

// deleteContents returns the ops that remove all that is stored for an entry of the catalog.
func (a *App) deleteContents(have layout.Store) (ops []store.Op) {
	for _, id := range []uint64{have.ID, have.Migration.ID, have.Copy} {
		if id != 0 {
			ops = append(ops, a.deleteStore(id))
		}
	}
	if have.Backfilling {
		key := a.fillKey(have.ID)
		ops = append(ops, store.Funcs{OnApply: func(w *store.Writer) { w.Delete(key) }})
	}
	return ops
}
