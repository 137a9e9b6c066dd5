package store

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/streambed/streambed/internal/errs"
)

// checkContinuity makes sure that the tables and the WALs together hold every
// commit up to the noted one, with none missing between. It comes before Pebble's
// recovery, which would replay what it can and then remove the rest.
func (s *Store) checkContinuity() (err error) {
	if s.note.number, err = readNote(s.guard, s.dir); err != nil {
		return s.openError(err)
	}
	var reached uint64
	wals, err := withoutWALs(s, nil, func(tables *pebble.DB) (err error) {
		reached, err = storedNumber(s, tables)
		return err
	})
	if err != nil {
		return err
	}
	suspect := "a write-ahead log (*.log)"
	for _, path := range wals {
		var follows uint64
		wal := walReader{visit: func(commit uint64, _ []byte) bool {
			if commit > reached+1 {
				follows = commit
				return false
			}
			reached = max(reached, commit)
			return true
		}}
		if err := wal.readFile(s.guard, path); err != nil {
			return s.openError(err)
		}
		if follows != 0 {
			return s.lostCommits(reached+1, follows-1, "the write-ahead log before "+s.guard.PathBase(path))
		}
		suspect = "the write-ahead log " + s.guard.PathBase(path) + ", a later one,"
	}
	if known := s.witness(s.note.number); reached < known {
		return s.lostCommits(reached+1, known, suspect)
	}
	return nil
}

// witness returns a commit that the store once had: the noted one or, without a note,
// the newest in any table file, listed or not. Otherwise a MANIFEST that has lost its
// end would pass, and Pebble would remove the tables that it no longer lists.
func (s *Store) witness(noted uint64) (newest uint64) {
	if noted != 0 {
		return noted
	}
	names, _ := s.guard.List(s.dir) // what cannot be read is no witness
	for _, name := range names {
		if !isTable(name) {
			continue
		}
		for e, err := range s.stretchEntries(context.Background(), name, keyRange{commitKey, successor(commitKey)}, commitKey) {
			if err == nil && len(e.value) == 8 {
				newest = max(newest, binary.BigEndian.Uint64(e.value))
			}
		}
	}
	return newest
}

func (s *Store) lostCommits(first, last uint64, suspect string) error {
	return errs.New(errs.Corrupt, "%s has lost commits %d to %d: %s or the MANIFEST is damaged, cut short or missing; %s",
		s.dir, first, last, suspect, WayOut)
}

func storedNumber(s *Store, db *pebble.DB) (uint64, error) {
	value, closer, err := db.Get(commitKey)
	if errors.Is(err, pebble.ErrNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, s.openError(err)
	}
	defer closer.Close() //nolint:errcheck // it only releases memory
	if len(value) != 8 {
		return 0, errs.New(errs.Corrupt, "%s: the commit number is damaged; %s", s.dir, WayOut)
	}
	return binary.BigEndian.Uint64(value), nil
}

// withoutWALs shows look the tables alone, and changes nothing on disk. It returns
// the WALs that recovery would replay, oldest first. Pebble is told that the missing
// tables are there.
func withoutWALs(s *Store, missing []string, look func(tables *pebble.DB) error) (wals []string, _ error) {
	disk := &blankWALs{FS: s.guard, missing: missing}
	o := pebbleOptions(s, false)
	o.FS, o.ReadOnly, o.DisableTableStats = disk, true, true
	o.DisableConsistencyCheck = true // of the tables' sizes, which would keep a salvage from the manifest
	db, err := pebble.Open(s.dir, o)
	switch {
	case errors.Is(err, pebble.ErrDBDoesNotExist), errors.Is(err, pebble.ErrDBNotPristine):
		return nil, errs.New(errs.Corrupt, "%s has lost one of its marker.* files; %s", s.dir, WayOut)
	case err != nil && disk.latest != "":
		return nil, s.openError(fmt.Errorf("%s: %w", disk.latest, err))
	case err != nil:
		return nil, s.openError(err)
	}
	err = look(db)
	if closeErr := db.Close(); err == nil && closeErr != nil {
		err = fmt.Errorf("streambed: opening %s: %w", s.dir, closeErr)
	}
	return slices.Compact(disk.opened), err
}

// blankWALs is a file system whose WALs all read as empty.
type blankWALs struct {
	vfs.FS
	missing []string // files that are listed all the same
	opened  []string // the WALs
	latest  string   // the other file that was opened last, to blame for an error
}

func (b *blankWALs) List(dir string) ([]string, error) {
	names, err := b.FS.List(dir)
	return append(names, b.missing...), err
}

func (b *blankWALs) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	if _, ok := walNumber(b.PathBase(name)); !ok {
		if !isTable(name) {
			b.latest = b.PathBase(name)
		}
		return b.FS.Open(name, opts...)
	}
	b.opened = append(b.opened, name)
	return vfs.NewMemFile(nil), nil
}
