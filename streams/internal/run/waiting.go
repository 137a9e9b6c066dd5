package run

import (
	"maps"
	"slices"
	"strings"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/store"
)

// waits reports whether a store only holds stream records until their table has caught up.
// It sums up no past input, so it binds the topology only while some record is in it.
func (s *StoreSpec) waits() bool { return s.Kind == layout.KindWaiting }

// onlyDelays is true of those, and of a buffer that sorts records.
func (s *StoreSpec) onlyDelays() bool { return s.waits() || s.Kind == layout.KindSort }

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

// firstOfTable returns the name of a table's first store of waiting records, given that of any.
func firstOfTable(name string) string { return strings.TrimRight(name, "-0123456789") }

// displacedWaiting returns the stores whose waiting records could go to another join, or to none. The
// stores of a table's joins are told apart only by their order, which adding or removing a join can shift.
func (a *App) displacedWaiting() (found []misfit, _ error) {
	joinsBefore, joinsNow := map[string]int{}, map[string]int{}
	var names []string
	for _, name := range slices.Sorted(maps.Keys(a.catalog.Stores)) {
		if have := a.catalog.Stores[name]; have.Kind == layout.KindWaiting && !have.Detached {
			joinsBefore[firstOfTable(name)]++
			names = append(names, name)
		}
	}
	for _, n := range a.nodes {
		if n.Store != nil && n.Store.waits() {
			joinsNow[firstOfTable(n.Store.Name)]++
		}
	}
	for _, name := range names {
		if first := firstOfTable(name); joinsNow[first] == 0 || joinsNow[first] == joinsBefore[first] {
			continue
		}
		holds, err := a.holdsKeys(a.catalog.Stores[name], layout.PartLeft)
		if err != nil {
			return nil, err
		}
		if holds {
			const problem = "has waiting records, which could go to the wrong join now that its table has more or fewer joins " +
				"(KeepRows is safe if only the last joins were added or removed)"
			found = append(found, misfit{name, problem, waysPastInputs})
		}
	}
	return found, nil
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

// strandedWaiting returns the stores of waiting records whose steps the topology no longer has. Their
// records have been read, and would never reach the steps after.
func (a *App) strandedWaiting() (found []misfit, _ error) {
	for _, name := range slices.Sorted(maps.Keys(a.catalog.Stores)) {
		have := a.catalog.Stores[name]
		isKept := slices.ContainsFunc(a.nodes, func(n *Node) bool { return n.Store != nil && n.Store.Name == name })
		if isKept || have.Detached || have.Kind != layout.KindSort && have.Kind != layout.KindWaiting {
			continue
		}
		holds, err := a.holdsKeys(have, layout.PartLeft)
		if err != nil {
			return nil, err
		}
		if holds {
			const problem = "has waiting records, which would be lost now that its step is gone " +
				"(call AdvanceTo with the old topology to let them through)"
			found = append(found, misfit{name, problem, waysPastInputs})
		}
	}
	return found, nil
}
