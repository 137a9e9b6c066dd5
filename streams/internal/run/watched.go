package run

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/streams/internal/state"
)

// watchedTables are those whose changed keys each round records. A table becomes one with its first watcher. It
// stays one through restarts, for the sake of cursors, until it has had MaxChangedKeys changes with no watcher.
//
// The keys are taken from the round's writes, so no operator knows of watching, and other tables pay nothing.
type watchedTables struct {
	// loaded says that the tables which were watched before the start have been added. It belongs to the executor.
	loaded bool

	mu     sync.Mutex
	tables map[tableID]*watchedTable
}

type watchedTable struct {
	node     *Node
	watchers int
	// joined says that a watcher has come since the last round.
	joined bool
}

func (a *App) maxChangedKeys() int64 { return int64(cmp.Or(a.opts.MaxChangedKeys, 1_000_000)) }

// add needs the lock.
func (w *watchedTables) add(id tableID, n *Node) *watchedTable {
	if w.tables == nil {
		w.tables = map[tableID]*watchedTable{}
	}
	if w.tables[id] == nil {
		w.tables[id] = &watchedTable{node: n}
	}
	return w.tables[id]
}

// join counts a watcher until it calls leave.
func (w *watchedTables) join(id tableID, n *Node) (leave func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	t := w.add(id, n)
	t.watchers++
	t.joined = true
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		t.watchers--
	}
}

// forRound returns copies of the tables.
func (w *watchedTables) forRound() map[tableID]watchedTable {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.tables) == 0 {
		return nil
	}
	tables := map[tableID]watchedTable{}
	for id, t := range w.tables {
		tables[id] = *t
		t.joined = false
	}
	return tables
}

// remove forgets a table, unless a watcher has come meanwhile.
func (w *watchedTables) remove(id tableID) (removed bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	t := w.tables[id]
	if t.watchers > 0 || t.joined {
		return false
	}
	delete(w.tables, id)
	return true
}

// load returns the ops that drop the changes of derived tables which the topology no longer has.
func (w *watchedTables) load(g *Graph) (ops []store.Op, _ error) {
	nodes, stores := map[tableID]*Node{}, map[string]bool{}
	for _, n := range g.app.nodes {
		if g.Table(n) != nil {
			id := g.tableID(n)
			nodes[id], stores[id.store] = n, true
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, prefix := range slices.Sorted(maps.Keys(stores)) {
		all, err := layout.AllChanges(g.app.db.Store(), []byte(prefix))
		if err != nil {
			return nil, err
		}
		for _, changes := range all {
			id := tableID{prefix, changes.Variant}
			if n := nodes[id]; n != nil {
				w.add(id, n)
			} else {
				ops = append(ops, changes.Drop())
			}
		}
	}
	w.loaded = true
	return ops, nil
}

// recordChanges returns the ops that note the keys which a round's writes change in watched tables.
func (x *executor) recordChanges(writes *state.Writes) (ops []store.Op, err error) {
	if r := x.section.replay; r != nil && !r.holdsInput() { // no table of a replay can be watched yet, but it may have to begin for the others
		return nil, nil
	}
	w := &x.app.views.watched
	if !w.loaded {
		ops, err = w.load(x.app.graph)
		if err != nil {
			return nil, err
		}
	}
	for id, t := range w.forRound() {
		next, err := x.recordChangesOf(id, t, writes)
		if err != nil {
			return nil, err
		}
		if next != nil {
			ops = append(ops, next)
		}
	}
	return ops, nil
}

// recordChangesOf returns nil if there is nothing to write. It keeps nothing in memory, since Erase edits the changes too.
func (x *executor) recordChangesOf(id tableID, t watchedTable, writes *state.Writes) (store.Op, error) {
	db, limit := x.app.db.Store(), x.app.maxChangedKeys()
	keys, err := x.app.graph.Table(t.node).ChangedKeys(db, writes)
	if err != nil || len(keys) == 0 && !t.joined {
		return nil, err
	}
	changes, err := layout.LoadChanges(db, []byte(id.store), id.variant)
	isWatched := t.watchers > 0 || t.joined
	switch {
	case err != nil:
		return nil, err
	case changes == nil:
		changes, keys = layout.NewChanges([]byte(id.store), id.variant), nil // no watcher has seen the rows before this round
	case len(keys) == 0 && changes.Watched == changes.Last:
		return nil, nil
	case !isWatched && changes.Last+int64(len(keys))-changes.Watched > limit && x.app.views.watched.remove(id):
		return changes.Drop(), nil
	}
	edits := &state.Writes{}
	if err := changes.Add(db, keys, limit, edits.Put); err != nil {
		return nil, err
	}
	if isWatched {
		changes.Watched = changes.Last
	}
	changes.Save(edits.Put)
	return edits, nil
}
