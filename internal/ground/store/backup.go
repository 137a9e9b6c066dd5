package store

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"

	"github.com/streambed/streambed/internal/ground/errs"
)

// backupFile marks a backup until its first write, and lists its files.
const backupFile = "BACKUP"

// A Put adds a key to a store that is being built. It copies what it is given.
type Put func(key, value []byte) error

// A Fill puts all the keys of a new store, and returns the number of its latest commit.
type Fill func(put Put) (commit uint64, _ error)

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
	return s.build(ctx, dir, func(put Put) (uint64, error) { return snapshot.Export(ctx, put) })
}

// Export is the half of Backup that reads. It calls put with each key in order, and returns
// the number of the snapshot's latest commit. The slices are valid during the call.
func (s *Snapshot) Export(ctx context.Context, put Put) (commit uint64, _ error) {
	err := Walk(ctx, s, nil, nil, func(key, value []byte) error {
		if bytes.Equal(key, commitKey) && len(value) == 8 {
			commit = binary.BigEndian.Uint64(value)
			return nil
		}
		return put(key, value)
	})
	return commit, err
}

// WriteBackup is the half of Backup that writes, for a process that does not have the original
// open. It makes a new store in dir, which must lie outside the original's directory.
func WriteBackup(ctx context.Context, original, dir string, opts Options, fill Fill) error {
	opts.ReadOnly = true
	s, err := newStore(original, opts)
	if err != nil {
		return err
	}
	defer closeDisk(s.guard.FS)
	return s.build(ctx, dir, fill)
}

// build makes a new store in dir, on the same file system as s. The directory opens as a
// database only if all went well.
func (s *Store) build(ctx context.Context, dir string, fill Fill) error {
	if dir == "" {
		return errs.New(errs.Invalid, "the new directory's name is empty; name one")
	}
	if err := s.checkOutside(dir); err != nil {
		return err
	}
	target, err := Open(dir, Options{
		FS:            s.opts.FS,
		Clock:         s.opts.Clock,
		Logger:        s.opts.Logger,
		Bulk:          s.opts.Bulk,
		MemtableBytes: s.opts.MemtableBytes,
		copying:       true,
	})
	if err != nil {
		return err
	}
	defer closeDisk(target.guard.FS)
	err = target.fill(ctx, fill)
	if closeErr := target.close(); err == nil {
		err = closeErr
	}
	if err == nil {
		err = target.finishBackup()
	}
	if err != nil {
		target.abandonBackup()
		return fmt.Errorf("%w; delete the unfinished %s", err, dir)
	}
	return nil
}

// checkOutside refuses a copy inside the store's directory, where it would be lost with
// the original, and would keep what was erased.
func (s *Store) checkOutside(dir string) error {
	inside := !s.opts.Memory && strings.HasPrefix(s.guard.PathJoin(dir), s.dir+"/")
	if disk, ok := s.guard.FS.(*realDisk); ok {
		path, err := resolve(dir)
		if err == nil {
			inside, err = disk.holds(path)
		}
		if err != nil {
			return unusable(dir, err)
		}
	}
	if inside {
		return errs.New(errs.Invalid, "%s already holds a database, and %s is inside it; name a directory outside it", s.dir, dir)
	}
	return nil
}

// finishBackup makes the closed target of a backup a database.
func (s *Store) finishBackup() error {
	disk := s.guard.FS
	names, err := disk.List(s.dir)
	if err != nil {
		return err
	}
	suffix, err := s.backupSum(names)
	if err != nil {
		return err
	}
	stamp, err := s.restamp(nil, suffix)
	if err != nil {
		return err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == partialFile || isBystander(name) })
	names = append(names, disk.PathBase(stamp), formatFile, backupFile)
	slices.Sort(names)
	if err := writeFile(disk, s.dir, backupFile, strings.Join(names, "\n")+"\n"); err != nil {
		return err
	}
	return finishDir(disk, s.dir, partialFile)
}

// abandonBackup gives back the space of a backup that failed, which may have filled the disk.
func (s *Store) abandonBackup() {
	disk := s.guard.FS
	names, _ := disk.List(s.dir) // the error that ended the backup is the one to report
	if !slices.Contains(names, partialFile) {
		return // it is whole, though that may not be on the disk
	}
	for _, name := range names {
		if isTable(name) {
			_ = disk.Remove(disk.PathJoin(s.dir, name))
		}
	}
}

// backupSum returns the end of the name of a backup's stamp, which has a checksum of the
// files with its data. Other databases have files of the same names.
func (s *Store) backupSum(names []string) (string, error) {
	sum := crc32.New(castagnoli)
	for _, name := range slices.Sorted(slices.Values(names)) {
		if !isPebbles(name) && name != noteFile {
			continue
		}
		f, err := s.guard.FS.Open(s.guard.PathJoin(s.dir, name))
		if err != nil {
			return "", err
		}
		_, err = io.Copy(sum, f)
		if err := errors.Join(err, f.Close()); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("-%08x%s", sum.Sum32(), backupSuffix), nil
}

// hasWholeBackup reports whether the named files include all of a backup, unchanged, and
// nothing of a second. Of two, nothing tells which one the user meant to restore.
func (s *Store) hasWholeBackup(names []string) bool {
	stamps := slices.DeleteFunc(withPrefix(names, stampPrefix), func(name string) bool { return !strings.HasSuffix(name, backupSuffix) })
	list, err := readFile(s.guard.FS, s.guard.PathJoin(s.dir, backupFile), 64<<20)
	listed := strings.Fields(string(list))
	sorted := slices.Sorted(slices.Values(names))
	missing := func(name string) bool {
		_, found := slices.BinarySearch(sorted, name)
		return !found
	}
	if err != nil || len(stamps) != 1 || !slices.Contains(listed, stamps[0]) || slices.ContainsFunc(listed, missing) {
		return false
	}
	suffix, err := s.backupSum(listed)
	return err == nil && strings.HasSuffix(stamps[0], suffix)
}

// isBackup reports whether the surveyed directory is a backup that has not had its first write.
func (s *Store) isBackup(v *survey) (bool, error) {
	if marked := slices.Contains(v.names, backupFile); marked || v.version > 1 {
		return marked, nil
	}
	backup, err := s.hasOptionsOfBackup(v.names)
	if err != nil {
		return false, s.openError(err)
	}
	return backup, nil
}

// Written is closed unless the store is a backup that has not had its first write.
// Until then, nothing may be removed from it in the background.
func (s *Store) Written() <-chan struct{} { return s.written }

// endBackup follows a write. If the mark outlives it, cleaning only waits for the next.
func (s *Store) endBackup() {
	if s.unwritten.Load() && s.unwritten.Swap(false) {
		_ = s.guard.Remove(s.guard.PathJoin(s.dir, backupFile))
		close(s.written)
	}
}

func (s *Store) fill(ctx context.Context, fill Fill) error {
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
