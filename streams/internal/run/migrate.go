package run

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/streams/internal/state"
)

// migrate gives the topology's stores of format 1 the keys that sort by value.
//
// Each is copied to a new id, in commits that also note how far the copy has come, so
// a start that is cut short loses no work. The store itself stays whole and readable
// until the last of those commits replaces it. Its changelog needs no change.
func (a *App) migrate(ctx context.Context) error {
	for _, n := range a.nodes {
		for n.Store != nil && a.catalog.Stores[n.Store.Name].Format1Keys {
			if err := a.migrateSome(ctx, n.Store); err != nil {
				return fmt.Errorf("%w (while migrating the keys of store %s of application %s)", err, n.Store.Name, a.name)
			}
		}
	}
	return nil
}

// migrateSome makes the next commit of a store's migration.
func (a *App) migrateSome(ctx context.Context, s *StoreSpec) error {
	have := a.catalog.Stores[s.Name]
	if have.Migration.ID == 0 {
		have.Migration.ID = a.catalog.NewStoreID()
	}
	copies, next, err := a.copyEntries(s, have)
	if err != nil {
		return err
	}
	ops := []store.Op{copies}
	have.Migration.Next = next
	if next == nil {
		ops = append(ops, a.deleteStore(have.ID))
		have.ID = have.Migration.ID
		have.Format1Keys = false
		have.Migration = layout.Migration{}
	}
	a.catalog.Stores[s.Name] = have
	return a.db.Store().Commit(ctx, append(ops, a.catalog.Save(a.name))...)
}

// copyEntries returns the migration's next writes, and the key that follows them or nil.
func (a *App) copyEntries(s *StoreSpec, have layout.Store) (_ *state.Writes, next []byte, _ error) {
	from := layout.StorePrefix(a.catalog.ID, have.ID)
	to := layout.StorePrefix(a.catalog.ID, have.Migration.ID)
	limit := int(min(copyBytes, a.opts.CacheBytes))
	w := &state.Writes{}
	err := store.Scan(a.db.Store(), slices.Concat(from, have.Migration.Next), store.After(from), func(key, value []byte) error {
		key = key[len(from):]
		if w.Len() > 0 && w.Size() >= limit {
			next = bytes.Clone(key)
			return store.Stop
		}
		key, err := s.KeyFromFormat1(key)
		if err != nil {
			return errs.New(errs.Corrupt, "%w; reset the application to compute its stores again", err)
		}
		if value == nil {
			value = []byte{} // nil would delete the key
		}
		w.Put(to, key, value)
		return nil
	})
	return w, next, err
}

// deleteStore returns the op that removes all that is stored under a store's id.
func (a *App) deleteStore(id uint64) store.Op {
	prefix := layout.StorePrefix(a.catalog.ID, id)
	return store.Funcs{OnApply: func(w *store.Writer) { w.DeletePrefix(prefix) }}
}
