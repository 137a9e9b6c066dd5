package run

import (
	"maps"
	"slices"

	"github.com/streambed/streambed/internal/ground/errs"
)

// A store that has missed input is backfilled while the rest of the application runs on. One that is made from tables
// alone is filled from their rows: see filler. Any other replays its topics: see replay. Until then the
// catalog marks it as Backfilling, and it answers no query.

// ErrBackfilling is streams.ErrBackfilling.
var ErrBackfilling = errs.New(errs.Conflict, "the store is being backfilled")

// Progress is how much of a backfill is done, in offsets or in rows. Total is zero until it is known.
type Progress struct{ Done, Total int64 }

// backfills has the stores that are being backfilled, by name. One is never changed, only replaced.
type backfills map[string]Progress

// Backfills returns the stores that are being backfilled, by name. Do not change it.
func (a *App) Backfills() map[string]Progress {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.mu.backfills
}

func (a *App) storedBackfills() backfills {
	all := backfills{}
	for name, have := range a.catalog.Stores {
		if have.Backfilling {
			all[name] = Progress{}
		}
	}
	return all
}

func (a *App) showProgress(p Progress, stores ...*Node) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.mu.backfills = maps.Clone(a.mu.backfills)
	for _, n := range stores {
		a.mu.backfills[n.Store.Name] = p
	}
}

// markBackfilled changes the catalog, which the caller must save.
func (a *App) markBackfilled(n *Node) {
	have := a.catalog.Stores[n.Store.Name]
	have.Backfilling = false
	a.catalog.Stores[n.Store.Name] = have
}

// openForQueries follows the commit that has saved it.
func (a *App) openForQueries(stores ...*Node) {
	a.mu.Lock()
	a.mu.backfills = maps.Clone(a.mu.backfills)
	for _, n := range stores {
		delete(a.mu.backfills, n.Store.Name)
	}
	a.wakeWaiters()
	a.mu.Unlock()
	for _, n := range stores {
		a.db.Logger().Info("backfilled a store", "application", a.name, "store", n.Store.Name)
	}
}

// holdsUpBelow reports whether a change to a step's rows would miss some step that is waiting for a backfill.
func (x *executor) holdsUpBelow(n *Node) bool {
	below := linksOf(x.app.nodes).below(setOf(n))
	if r := x.app.replay; r != nil && r.heldUp.has(func(held *Node) bool { return below[held] }) {
		return true
	}
	return slices.ContainsFunc(x.fillers, func(f *filler) bool { return f.holdsInput && below[f.node] })
}

// check returns the error for a query of a node whose rows are in one of the stores.
func (b backfills) check(app string, n *Node) error {
	if len(b) == 0 {
		return nil
	}
	keeper := n.keeper()
	if keeper == nil {
		return nil
	}
	if _, behind := b[keeper.Store.Name]; behind {
		return errs.New(ErrBackfilling, "application %s: store %s is being backfilled, and cannot be queried until it has caught up; "+
			"App.CatchUp waits for that, and App.Stats shows its progress", app, keeper.Store.Name)
	}
	return nil
}

func storeNames(nodes nodeSet) (names []string) {
	for n := range nodes {
		names = append(names, n.Store.Name)
	}
	slices.Sort(names)
	return names
}
