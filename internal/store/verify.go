package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/streambed/streambed/internal/errs"
)

// VerifyFiles checks every block of every table as it is on disk, which reading
// through the cache would not. It flushes first, so the tables hold everything.
// It returns the damaged files' errors apart from what kept it from finishing.
func (s *Store) VerifyFiles(ctx context.Context) (damage []error, _ error) {
	err := s.maintain(ctx, func(ctx context.Context) error {
		if s.writable() == nil {
			if err := s.flushOrLeave(ctx); err != nil {
				return err
			}
		}
		// The iterator keeps the tables that are live now from being removed.
		it, err := s.Iter(nil, nil)
		if err != nil {
			return err
		}
		defer it.Close() //nolint:errcheck // it never moves
		live, err := s.liveTables()
		if err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(live)) {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := s.verifyTable(ctx, name); errors.Is(err, errs.Corrupt) {
				damage = append(damage, err)
			} else if err != nil {
				return err
			}
		}
		return nil
	})
	return damage, err
}

func (s *Store) verifyTable(ctx context.Context, name string) error {
	path := s.guard.PathJoin(s.dir, name)
	err := s.readTable(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		// A table that came after the iterator may already have been compacted away.
		if live, err := s.liveTables(); err != nil || !live[name] {
			return err
		}
	}
	switch {
	case err == nil:
		return nil
	case refusedBySystem(err):
		return fmt.Errorf("streambed: reading %s: %w", path, err)
	}
	return damagedFile(path, err)
}

func (s *Store) readTable(ctx context.Context, name string) error {
	table, err := openTable(ctx, s, name)
	if err != nil {
		return err
	}
	return errors.Join(table.ValidateBlockChecksums(), table.Close())
}
