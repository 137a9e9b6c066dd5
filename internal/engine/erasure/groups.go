package erasure

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/streambed/streambed/internal/engine/apps/layout"
)

const keepsEmptiedGroups = "it may keep the key of a group that the erased rows have left"

// reportEmptiedGroups names the groupings of tables that have the key of a group without members. It
// may be an e-mail address that only an erased row had, and nothing tells whose it was.
func (j *job) reportEmptiedGroups(p *plan) error {
	for _, app := range p.apps {
		for _, name := range slices.Compact(slices.Sorted(slices.Values(app.retractable))) {
			keeps, err := j.hasEmptiedGroup(app.catalog.Stores[name], app.prefixes(name)[0])
			if err != nil {
				return err
			}
			if keeps {
				j.report.missed(app.place(name), keepsEmptiedGroups)
			}
		}
	}
	return nil
}

func (j *job) hasEmptiedGroup(s layout.Store, prefix []byte) (found bool, err error) {
	rows := append(slices.Clip(prefix), layout.PartRows)
	switch {
	case !strings.HasPrefix(string(s.Kind), string(layout.Kind("").OverTable())):
		return false, nil
	case s.Kind == layout.KindTableAggregate: // it does not count its members
		return true, nil
	case s.Kind == layout.KindTableCount:
		err = layout.KeyRange{}.Scan(j.store, rows, func(_, row []byte) bool {
			_, encoded, _ := layout.SplitRow(row)
			count := valueOf(s.Codecs[layout.Values], encoded)
			found = count == nil || count == json.Number("0")
			return !found
		})
	}
	if found || err != nil {
		return found, err
	}
	return j.remembersDeletedRow(prefix, rows)
}

// remembersDeletedRow reports whether a table keeps the key of such a row for its watchers.
func (j *job) remembersDeletedRow(prefix, rows []byte) (bool, error) {
	all, err := layout.AllChanges(j.store, prefix)
	exists := true
	for i := 0; i < len(all) && exists && err == nil; i++ {
		var readErr error
		err = all[i].Since(j.store, 0, func(_ int64, row []byte) bool {
			_, exists, readErr = j.store.Get(slices.Concat(rows, row))
			return exists
		})
		if readErr != nil {
			return false, readErr
		}
	}
	return !exists, err
}
