package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/cockroachdb/pebble/v2/sstable"

	"github.com/streambed/streambed/internal/ground/errs"
)

// VerifyFiles checks every block of every table as it is on disk, which reading
// through the cache would not, and the other files that Open needs. It flushes
// first, so the tables hold everything. It returns the damaged files' errors apart from
// what kept it from finishing.
func (s *Store) VerifyFiles(ctx context.Context) (damage []error, _ error) {
	err := s.maintain(ctx, func(ctx context.Context) error {
		if s.writable() == nil {
			if err := s.flushOrLeave(ctx); err != nil {
				return err
			}
		}
		if err := s.verifyDirectory(); errors.Is(err, errs.Corrupt) {
			damage = append(damage, err)
		} else if err != nil {
			return err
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
			if err := s.verifyTable(name); errors.Is(err, errs.Corrupt) {
				damage = append(damage, err)
			} else if err != nil {
				return err
			}
		}
		return nil
	})
	return damage, err
}

// verifyDirectory does what the next Open will, while the files stand still.
func (s *Store) verifyDirectory() error {
	if s.opts.Memory {
		return nil
	}
	s.guard.still.Lock()
	defer s.guard.still.Unlock()
	if manifest := s.guard.manifest.Load(); manifest != nil {
		if err := manifest.verify(); refusedBySystem(err) {
			return fmt.Errorf("streambed: reading %s: %w", manifest.name, err)
		} else if err != nil {
			return damagedFile(manifest.name, err)
		}
	}
	_, err := s.survey()
	return err
}

func (s *Store) verifyTable(name string) error {
	path := s.guard.PathJoin(s.dir, name)
	err := withTable(s, name, (*sstable.Reader).ValidateBlockChecksums)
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
