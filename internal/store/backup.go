package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/streambed/streambed/internal/errs"
)

// Backup writes all that the store holds at one instant into a new store in dir.
//
// It copies keys, where a Pebble checkpoint would link files: a link shares its
// blocks with the original, and so any damage to them.
func (s *Store) Backup(ctx context.Context, dir string) error {
	snapshot, err := s.DurableSnapshot(ctx)
	if err != nil {
		return err
	}
	defer snapshot.Close()
	return s.Build(ctx, dir, func(put func(key, value []byte) error) error { return Walk(ctx, snapshot, nil, nil, put) })
}

// Build makes a new store in dir, on the same file system as s, from what fill
// puts. The directory opens as a database only if all went well.
func (s *Store) Build(ctx context.Context, dir string, fill func(put func(key, value []byte) error) error) error {
	const batchBytes = 1 << 20
	if dir == "" {
		return errs.New(errs.Invalid, "the new directory's name is empty; name one")
	}
	target, err := Open(dir, Options{
		FS: s.opts.FS, Clock: s.opts.Clock, Logger: s.opts.Logger, MemtableBytes: s.opts.MemtableBytes, copying: true,
	})
	if err != nil {
		return err
	}
	batch := target.db.NewBatch()
	apply := func() error {
		defer batch.Reset()
		if err := target.admit(ctx); err != nil {
			return err
		}
		return target.db.Apply(batch, pebble.NoSync)
	}
	err = fill(func(key, value []byte) error {
		if err := batch.Set(key, value, nil); err != nil || batch.Len() < batchBytes {
			return err
		}
		return apply()
	})
	if err == nil {
		err = apply()
	}
	if closeErr := errors.Join(batch.Close(), target.Close()); err == nil {
		err = closeErr
	}
	if err == nil {
		err = finishDir(target.guard.FS, target.dir, partialFile)
	}
	if err != nil {
		return fmt.Errorf("%w; delete the unfinished %s", err, dir)
	}
	return nil
}
