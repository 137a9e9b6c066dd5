package store

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store/internal/datadir"
	"github.com/streambed/streambed/internal/ground/store/internal/rawfile"
)

// A Put adds a key to a store that is being built. It copies what it is given.
type Put func(key, value []byte) error

// A Fill puts all the keys of a new store, and returns the number of its latest commit.
type Fill func(put Put) (commit uint64, _ error)

// Backup writes all that the store holds at one commit into a new store in dir.
//
// It copies keys, where a Pebble checkpoint would link files: a link shares its
// blocks with the original, and so also any damage to them.
func (s *Store) Backup(ctx context.Context, dir string) error {
	snapshot, err := s.DurableSnapshot(ctx)
	if err != nil {
		return err
	}
	defer snapshot.Close()
	return writeBackup(ctx, s.dir, dir, s.opts, func(put Put) (uint64, error) { return snapshot.Export(ctx, put) })
}

// Export is the half of Backup that reads. It calls put with each key in order, and returns
// the number of the snapshot's latest commit. The slices are valid during the call.
func (s *Snapshot) Export(ctx context.Context, put Put) (commit uint64, _ error) {
	visit := func(key, value []byte) error {
		switch {
		case bytes.Equal(key, rawfile.CommitKey) && len(value) == 8:
			commit = binary.BigEndian.Uint64(value)
		case bytes.Equal(key, rawfile.IngestedKey), bytes.Equal(key, rawfile.OpenIngestsKey):
		default:
			return put(key, value)
		}
		return nil
	}
	// Bulk keys come with their whole values, so the copy has no bodies.
	if err := Walk(ctx, s, nil, rawfile.Bodies.Lower, visit); err != nil {
		return 0, err
	}
	err := Walk(ctx, s, rawfile.Bodies.Upper, nil, visit)
	return commit, err
}

// WriteBackup is the half of Backup that writes, for a caller that does not have the original
// open. It makes a new store in dir, which must lie outside the original's directory.
func WriteBackup(ctx context.Context, original, dir string, opts Options, fill Fill) error {
	from, err := datadir.Open(opts.FS, original, true, opts.Logger)
	if err != nil {
		return err
	}
	defer from.Close()
	return writeBackup(ctx, from, dir, opts, fill)
}

// writeBackup takes the original's options. The directory opens as a database only if all went well.
func writeBackup(ctx context.Context, original *datadir.Dir, dir string, opts Options, fill Fill) error {
	if dir == "" {
		return errs.New(errs.Invalid, "the new directory's name is empty; name one")
	}
	if !opts.Memory {
		if err := original.CheckOutside(dir); err != nil {
			return err
		}
	}
	target, err := Open(dir, Options{
		FS:            opts.FS,
		Clock:         opts.Clock,
		Logger:        opts.Logger,
		Bulk:          opts.Bulk,
		MemtableBytes: opts.MemtableBytes,
		writingBackup: true,
	})
	if err != nil {
		return err
	}
	defer target.dir.Close()
	err = target.load(ctx, fill)
	if closeErr := target.close(); err == nil {
		err = closeErr
	}
	if err == nil {
		err = target.dir.FinishBackup()
	}
	if err != nil {
		target.dir.AbandonBackup()
		return fmt.Errorf("%w; delete the unfinished %s", err, dir)
	}
	return nil
}

// load writes the keys of a backup. No commits are made, since nobody else has the store.
func (s *Store) load(ctx context.Context, fill Fill) error {
	const batchBytes = 1 << 20
	batch := dbOf(s).NewBatch()
	apply := func() error {
		defer batch.Reset()
		if err := s.awaitPebble(ctx); err != nil {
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
		// The commit's number comes last. So a backup that has lost its end lacks the
		// commit in its durableFile, and does not open.
		s.accepted = commit
		err = batch.Set(rawfile.CommitKey, binary.BigEndian.AppendUint64(nil, commit), nil)
	}
	if err == nil {
		err = apply()
	}
	return errors.Join(err, batch.Close())
}

// Written is closed unless the store is a backup that has not had its first write.
// Until then, nothing may be removed from it in the background.
func (s *Store) Written() <-chan struct{} { return s.written }

// clearBackupMark follows a write. If a crash comes first, the store counts as a backup until its next write.
func (s *Store) clearBackupMark() {
	if s.isBackup.Load() && s.isBackup.Swap(false) {
		_ = s.fs.Remove(s.dir.Join(datadir.BackupFile))
		close(s.written)
	}
}
