package engine

import (
	"context"
	"errors"

	"github.com/streambed/streambed/internal/store"
	"github.com/streambed/streambed/log"
)

// Salvage copies what is readable in from into a new database. The cleaner's marks
// are left behind, which only has it start over.
func Salvage(ctx context.Context, from, into string, opts store.Options) (store.Report, error) {
	return store.Salvage(ctx, from, into, withDefaults(opts), func(remains *store.Remains, put store.Put) error {
		if err := log.Salvage(ctx, remains, put); err != nil {
			return err
		}
		// A table's rows have no order or count to check them by, so one that has lost a
		// write would give wrong answers for ever. Without its state, an application
		// refuses to start until it is told to reprocess.
		doubtful := false
		for _, space := range []store.Space{store.Offsets, store.Meta, store.Apps, store.State} {
			doubtful = doubtful || remains.Doubtful(space.Key(), store.After(space.Key()))
		}
		if doubtful {
			put = func(_, _ []byte) error {
				remains.StateDropped = true
				return nil
			}
		}
		return errors.Join(remains.Scan(ctx, store.Apps.Key(), put), remains.Scan(ctx, store.State.Key(), put))
	})
}
