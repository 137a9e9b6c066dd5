package store

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs/atomicfs"
)

// prepare readies the directory for a writable Pebble that has replayed the WALs and has
// changed nothing yet. So a directory that Pebble refuses stays as it was.
func (s *Store) prepare(v *survey, mustPrune bool) error {
	g := s.guard
	tight := g.space.measured && (mustPrune || g.freeBytes() < v.walBytes()+s.reserveFor(v.tableBytes())+slackBytes)
	if g.outOfInodes() {
		g.dropSpareFiles()
		tight = g.space.measured
	} else {
		defer g.keepSpareFiles()
	}
	if g.space.measured {
		if err := s.cutWALs(v); err != nil {
			return err
		}
	}
	if tight {
		if err := s.sweep(v); err != nil {
			return err
		}
	}
	if g.stamp == "" {
		if err := s.claim(v); err != nil {
			return err
		}
	}
	if tight {
		if err := s.prune(v); err != nil {
			return err
		}
	}
	if g.space.measured {
		g.resizeReserve(max(g.space.reserve.size.Load(), slackBytes))
		if g.space.reserve.size.Load() < slackBytes {
			g.becomeFull() // what little there is must go to the WAL
		}
	}
	return nil
}

// claim marks the directory as one that this version has open.
func (s *Store) claim(v *survey) error {
	g := s.guard
	if v.version < formatVersion {
		if err := g.withReserve(func() error { return s.upgrade(v) }); err != nil {
			return err
		}
	}
	var stamp string
	err := g.withReserve(func() (err error) {
		stamp, err = s.restamp(v.names, openSuffix)
		return err
	})
	if err == nil {
		g.stamp = stamp
	}
	return err
}

// upgrade brings a directory from format 1, which had no mark for a backup and let
// everyone read the files.
func (s *Store) upgrade(v *survey) error {
	disk := s.guard.FS
	if d, ok := disk.(*realDisk); ok {
		d.restrict(v.names)
	}
	if s.unwritten.Load() && !slices.Contains(v.names, backupFile) {
		if err := writeFile(disk, s.dir, backupFile, ""); err != nil {
			return err
		}
	}
	return upgradeFormat(disk, s.dir)
}

// cutWALs ends each WAL with its last whole commit, and syncs it. That gives back what was
// allocated or inherited. And recovery accepts a torn end only in the newest WAL, which
// this one will not be if it outlives the opening.
func (s *Store) cutWALs(v *survey) error {
	disk := s.guard.FS
	for _, w := range v.wals {
		if err := disk.(truncater).Truncate(w.path, w.bytes); err != nil {
			return err
		}
		if err := syncFile(disk, w.path); err != nil {
			return err
		}
	}
	return nil
}

// sweep removes the files that recovery does not need. Pebble would too, but only after
// the flush that needs their space.
func (s *Store) sweep(v *survey) error {
	disk := s.guard.FS
	manifest, err := atomicfs.ReadMarker(disk, s.dir, "manifest")
	if err != nil {
		return err
	}
	// After a kill, what makes a file needless may not be on the disk yet.
	if err := errors.Join(syncFile(disk, disk.PathJoin(s.dir, manifest)), syncDir(disk, s.dir)); err != nil {
		return err
	}
	needed := map[string]bool{manifest: true}
	for _, t := range v.tables {
		needed[t.name] = true
	}
	for _, w := range v.wals {
		needed[disk.PathBase(w.path)] = w.bytes > 0
	}
	for _, name := range v.names {
		if isPebbles(name) && !needed[name] {
			if err := disk.Remove(disk.PathJoin(s.dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

// isPebbles reports whether a file is of a kind that Pebble removes when it is done with it.
func isPebbles(name string) bool {
	_, ok := fileNumber(name)
	return ok
}

// leaveTidy follows the closing of a writable Pebble. It gives back the space of what
// was deleted, which Pebble would keep until some time after the next Open.
func (s *Store) leaveTidy() error {
	g := s.guard
	wasFull := g.isFull()
	g.files.allowance.Store(0)
	g.spareWALs(nil)
	g.forget()
	g.checkAlone()
	g.beforeNaming(s.dir)
	if err := s.Err(); err != nil {
		return err
	}
	if wasFull || s.room.freeing {
		if err := s.shrink(wasFull); err != nil {
			return err
		}
	}
	g.keepSpareFiles()
	return s.stampClosed()
}

func (s *Store) shrink(wasFull bool) error {
	v, err := s.survey()
	if err == nil && wasFull {
		err = errors.Join(s.cutWALs(v), s.sweep(v))
	}
	if err == nil && s.room.freeing {
		err = s.prune(v)
	}
	if err == nil && s.guard.space.measured {
		s.guard.resizeReserve(s.reserveFor(v.tableBytes()))
	}
	return err
}
