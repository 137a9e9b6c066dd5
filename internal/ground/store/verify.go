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
	"github.com/streambed/streambed/internal/ground/store/internal/datadir"
	"github.com/streambed/streambed/internal/ground/store/internal/rawfile"
)

// VerifyFiles checks every block of every table, and the other files that Open needs. It
// reads them from the disk, since the cache would hide damage. It flushes first, so that the
// tables hold everything. It returns an error for each damaged file, apart from any error
// that kept it from finishing.
func (s *Store) VerifyFiles(ctx context.Context) (damage []error, _ error) {
	keepIfDamage := func(err error) error {
		if errors.Is(err, errs.Corrupt) {
			damage = append(damage, err)
			return nil
		}
		return err
	}
	err := s.longCall(ctx, func(ctx context.Context) error {
		if s.checkWritable() == nil {
			if err := s.flushInBackground(ctx); err != nil {
				return err
			}
		}
		if err := keepIfDamage(s.verifyDirectory()); err != nil {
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
			if err := keepIfDamage(s.verifyTable(name)); err != nil {
				return err
			}
		}
		if len(damage) > 0 {
			return nil
		}
		return keepIfDamage(s.verifyBodies(ctx))
	})
	return damage, err
}

// verifyDirectory makes the checks that the next Open will make. No file changes meanwhile.
func (s *Store) verifyDirectory() error {
	if s.opts.Memory {
		return nil
	}
	s.fs.changing.Lock()
	defer s.fs.changing.Unlock()
	if manifest := s.fs.manifest.Load(); manifest != nil {
		if err := manifest.verify(); err != nil {
			return verifyError(manifest.path, err)
		}
	}
	_, err := s.dir.Inspect()
	return err
}

func (s *Store) verifyTable(name string) error {
	path := s.dir.Join(name)
	err := rawfile.WithTable(s.fs, path, (*sstable.Reader).ValidateBlockChecksums)
	if err == nil {
		return nil
	}
	if errors.Is(err, fs.ErrNotExist) {
		// A table that came after the iterator may already have been compacted away.
		if live, err := s.liveTables(); err != nil || !live[name] {
			return err
		}
	}
	return verifyError(path, err)
}

// verifyError takes any error for damage, unless it comes from the operating system.
func verifyError(path string, err error) error {
	if datadir.IsSystemError(err) {
		return fmt.Errorf("streambed: reading %s: %w", path, err)
	}
	return datadir.Damaged(path, err)
}
