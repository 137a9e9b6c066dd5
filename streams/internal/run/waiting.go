package run

import (
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/store"
)

// waits reports whether a store only holds stream records until their table has caught up.
// It sums up no past input, so it binds the topology only while some record is in it.
func (s *StoreSpec) waits() bool { return s.Kind == layout.KindWaiting }

// isIdle reports whether a store is one of waiting records and has none that count. Those
// of a detached store do not: the application has gone on past them.
func (a *App) isIdle(s *StoreSpec, have layout.Store) (bool, error) {
	if !s.waits() || have.Kind != layout.KindWaiting {
		return false, nil
	}
	if have.Detached {
		return true, nil
	}
	found, err := a.holdsKeys(have, layout.PartLeft)
	return !found, err
}

// holdsKeys reports whether there is anything in one part of a store.
func (a *App) holdsKeys(s layout.Store, part byte) (found bool, _ error) {
	prefix := append(layout.StorePrefix(a.catalog.ID, s.ID), part)
	err := store.ScanPrefix(a.db.Store(), prefix, func(_, _ []byte) error {
		found = true
		return store.Stop
	})
	return found, err
}
