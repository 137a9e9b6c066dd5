package store

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/streambed/streambed/internal/ground/errs"
)

// A survey is what recovery will find in the directory.
type survey struct {
	names   []string
	version int    // of the format
	noted   uint64 // see note
	tables  []table
	wals    []wal // that recovery replays, oldest first
}

// A table is a file that the manifest lists.
type table struct {
	name string
	keyRange
	oldest, newest pebble.SeqNum // of its entries
	listedBytes    int64         // in the manifest
	bytes          int64         // on the disk, which is less once it is pruned
}

type wal struct {
	path string
	// bytes is the size up to the end of the last whole batch, or zero if it has no commit.
	bytes int64
}

func (v *survey) tableBytes() (bytes int64) {
	for _, t := range v.tables {
		bytes += t.bytes
	}
	return bytes
}

func (v *survey) walBytes() (bytes int64) {
	for _, w := range v.wals {
		bytes += w.bytes
	}
	return bytes
}

// survey makes sure that the directory is one whole database, and changes nothing. It
// comes before Pebble's recovery, which would replay what it can and then remove the rest.
func (s *Store) survey() (_ *survey, err error) {
	v, disk := &survey{}, s.guard.FS
	if v.names, err = disk.List(s.dir); err != nil {
		return nil, unusable(s.dir, err)
	}
	if !slices.Contains(v.names, formatFile) {
		return nil, lostFormat(s.dir)
	}
	if v.version, err = readFormat(disk, s.dir); err != nil {
		return nil, err
	}
	if err := s.checkUnmixed(v.names); err != nil {
		return nil, err
	}
	if v.noted, err = readNote(disk, s.dir); err != nil {
		return nil, s.openError(err)
	}
	var reached uint64
	wals, err := withoutWALs(s, nil, func(db *pebble.DB) (err error) {
		if v.tables, err = listTables(s, db); err != nil {
			return err
		}
		reached, err = storedNumber(s, db)
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := s.checkNoStranger(v); err != nil {
		return nil, err
	}
	return v, s.checkContinuity(v, reached, wals)
}

// listTables returns the tables of a manifest, if each is on the disk with its size.
func listTables(s *Store, db *pebble.DB) (tables []table, _ error) {
	levels, err := db.SSTables()
	if err != nil {
		return nil, s.openError(err)
	}
	for _, listed := range slices.Concat(levels...) {
		t := table{
			name: listed.BackingSSTNum.String() + tableSuffix, keyRange: boundsOf(listed),
			oldest: listed.SmallestSeqNum, newest: listed.LargestSeqNum, listedBytes: int64(listed.Size),
		}
		path := s.guard.PathJoin(s.dir, t.name)
		info, err := s.guard.FS.Stat(path)
		if err != nil {
			return nil, s.openError(err)
		}
		t.bytes = info.Size()
		if t.bytes != t.listedBytes {
			err = s.checkPruned(t)
		}
		if refusedBySystem(err) {
			return nil, s.openError(err)
		} else if err != nil {
			return nil, damagedFile(path, fmt.Errorf("it has %d bytes, and the MANIFEST says %d", t.bytes, t.listedBytes))
		}
		tables = append(tables, t)
	}
	return tables, nil
}

// checkContinuity makes sure that the tables, which end with the commit reached, and the
// WALs together hold every commit up to the noted one, with none missing between.
func (s *Store) checkContinuity(v *survey, reached uint64, wals []string) error {
	suspect := "a write-ahead log (*.log)"
	for _, path := range wals {
		var follows uint64
		var hasCommits bool
		reader := walReader{visit: func(commit uint64, _ []byte) bool {
			if commit > reached+1 {
				follows = commit
				return false
			}
			reached = max(reached, commit)
			hasCommits = true
			return true
		}}
		if err := reader.readFile(s.guard.FS, path); err != nil {
			return s.openError(err)
		}
		if follows != 0 {
			return s.lostCommits(reached+1, follows-1, "the write-ahead log before "+s.guard.PathBase(path))
		}
		if !hasCommits {
			reader.end = 0
		}
		v.wals = append(v.wals, wal{path, reader.end})
		suspect = "the write-ahead log " + s.guard.PathBase(path) + ", a later one,"
	}
	known := v.noted
	if known == 0 {
		// Otherwise a MANIFEST that has lost its end would pass, and Pebble would remove
		// the tables that it does not list.
		known = s.newestInTables(v.names)
	}
	if reached < known {
		return s.lostCommits(reached+1, known, suspect)
	}
	return nil
}

// newestInTables returns the newest commit in any readable table file, listed or not.
func (s *Store) newestInTables(names []string) (newest uint64) {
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

// reachedAtLeast returns the newest commit that Pebble has recovered, unless that is before a known one.
func (s *Store) reachedAtLeast(known uint64) (uint64, error) {
	reached, err := storedNumber(s, dbOf(s))
	if err == nil && reached < known {
		err = s.lostCommits(reached+1, known, "a write-ahead log")
	}
	return reached, err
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
	lock, err := lockInMemory(s.dir) // the store's own may be with a Pebble that is open
	if err != nil {
		return nil, s.openError(err)
	}
	defer lock.Close() //nolint:errcheck // it is in memory
	disk := &blankWALs{FS: s.guard.FS, missing: missing}
	o := pebbleOptions(s, false)
	o.FS = disk
	o.Lock = lock
	o.ReadOnly = true
	o.DisableTableStats = true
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

// blankWALs is a file system whose WALs all read as empty, and that hides misnamed files.
type blankWALs struct {
	vfs.FS
	missing []string // files that are listed all the same
	opened  []string // the WALs
	latest  string   // the other file that was opened last, to blame for an error
}

func (b *blankWALs) List(dir string) ([]string, error) {
	names, err := b.FS.List(dir)
	return append(slices.DeleteFunc(names, isMisnamed), b.missing...), err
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
