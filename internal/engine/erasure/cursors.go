package erasure

import (
	"context"
	"slices"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

// Work that goes through a store in the order of its keys notes how far it has come, which may be at the erased key.

// dropMigrations deletes the unfinished copies of the stores that are to be swept. The next start begins them anew.
func (j *job) dropMigrations(ctx context.Context, app *application) error {
	var copies [][]byte
	for _, target := range app.targets {
		if s := app.catalog.Stores[target.store]; s.Migration.ID != 0 {
			copies = append(copies, layout.StorePrefix(app.catalog.ID, s.Migration.ID))
			s.Migration = layout.Migration{}
			app.catalog.Stores[target.store] = s
		}
	}
	if len(copies) == 0 {
		return nil
	}
	return j.store.Commit(ctx, app.catalog.Save(app.name), store.Funcs{
		OnCheck: func(*store.Writer) error {
			now, err := layout.LoadCatalog(j.store, app.name)
			if err == nil && now.ID != app.catalog.ID {
				return errs.New(errs.Conflict, "application %s was reset during the erasure; call Erase again", app.name)
			}
			return err
		},
		OnApply: func(w *store.Writer) {
			for _, prefix := range copies {
				w.DeletePrefix(prefix)
			}
		},
	})
}

// moveFillCursors follows the sweep of a table. A store that is being filled from it, and has
// come as far as the key, goes on at the next row.
func (s *sweep) moveFillCursors(ctx context.Context) error {
	rows, err := s.entry.ReadPart(layout.PartRows)
	if err != nil {
		return nil //nolint:nilerr // it is no table
	}
	c := s.app.catalog
	for _, step := range c.Steps {
		if !c.Stores[step.Store].Backfilling {
			continue
		}
		key := layout.AppendInt(append(layout.StorePrefix(c.ID, 0), layout.PartFilled), int64(c.Stores[step.Store].ID))
		cursor, _, err := s.store.Get(key)
		if err != nil {
			return err
		}
		var input, count int64
		next, malformed := layout.CutInts(cursor, &input, &count)
		if malformed != nil || tableAbove(c.Steps, step, input) != s.finder.store || !s.finder.owns(rows, next, nil) {
			continue
		}
		cursor = layout.AppendInt(layout.AppendInt(nil, input+1), count) // if no row follows
		err = layout.KeyRange{Lower: next}.Scan(s.store, append(layout.StorePrefix(c.ID, s.entry.ID), layout.PartRows), func(row, _ []byte) bool {
			cursor = slices.Concat(layout.AppendInt(layout.AppendInt(nil, input), count), row)
			return false
		})
		if err == nil {
			err = s.store.Commit(ctx, store.Funcs{OnApply: func(w *store.Writer) { w.Set(key, cursor) }})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// tableAbove returns the name of the store whose rows come in on one of a step's inputs.
func tableAbove(steps []layout.Step, step layout.Step, input int64) string {
	for last := len(steps); input >= 0 && input < int64(len(step.Inputs)); input = 0 {
		above := step.Inputs[input]
		if above < 0 || above >= last {
			break // the catalog is damaged
		}
		last, step = above, steps[above]
		if step.Store != "" {
			return step.Store
		}
	}
	return ""
}
