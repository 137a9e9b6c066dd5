package store

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/streambed/streambed/internal/errs"
)

// A Put adds a key to a store that is being built. It copies what it is given.
type Put func(key, value []byte) error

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
	return s.build(ctx, dir, func(put Put) (commit uint64, _ error) {
		err := Walk(ctx, snapshot, nil, nil, func(key, value []byte) error {
			if bytes.Equal(key, commitKey) && len(value) == 8 {
				commit = binary.BigEndian.Uint64(value)
				return nil
			}
			return put(key, value)
		})
		return commit, err
	})
}

// build makes a new store in dir, on the same file system as s, from what fill
// puts and the commit number that it returns. The directory opens as a database
// only if all went well.
func (s *Store) build(ctx context.Context, dir string, fill func(Put) (commit uint64, _ error)) error {
	if dir == "" {
		return errs.New(errs.Invalid, "the new directory's name is empty; name one")
	}
	target, err := Open(dir, Options{
		FS: s.opts.FS, Clock: s.opts.Clock, Logger: s.opts.Logger, MemtableBytes: s.opts.MemtableBytes, copying: true,
	})
	if err != nil {
		return err
	}
	err = target.fill(ctx, fill)
	if closeErr := target.Close(); err == nil {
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

func (s *Store) fill(ctx context.Context, fill func(Put) (commit uint64, _ error)) error {
	const batchBytes = 1 << 20
	batch := dbOf(s).NewBatch()
	apply := func() error {
		defer batch.Reset()
		if err := s.admit(ctx); err != nil {
			return err
		}
		return dbOf(s).Apply(batch, pebble.NoSync)
	}
	commit, err := fill(func(key, value []byte) error {
		if err := batch.Set(key, value, nil); err != nil || batch.Len() < batchBytes {
			return err
		}
		return apply()
	})
	if err == nil {
		// The number comes last, so that a copy that loses its end falls short of its note.
		s.accepted = commit
		err = errors.Join(batch.Set(commitKey, binary.BigEndian.AppendUint64(nil, commit), nil), apply())
	}
	return errors.Join(err, batch.Close())
}
