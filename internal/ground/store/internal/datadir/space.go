package datadir

import (
	"errors"
	"io/fs"
	"math"

	"github.com/cockroachdb/pebble/v2/vfs/atomicfs"
)

// A truncater is a file system that can shorten a file.
type truncater interface {
	Truncate(path string, size int64) error
}

// An inodeCounter is a file system that may limit the number of its files.
type inodeCounter interface {
	FreeInodes() (free uint64, limited bool)
}

// FreeBytes returns the free space on the directory's disk. If the disk does not tell, or
// cannot Truncate, then known is false and free is very large.
func (d *Dir) FreeBytes() (free int64, known bool) {
	const plenty = math.MaxInt64 / 2
	usage, err := d.FS.GetDiskUsage(d.Path)
	_, truncates := d.FS.(truncater)
	if err != nil || usage.TotalBytes == 0 || !truncates {
		return plenty, false
	}
	return int64(min(usage.AvailBytes, plenty)), true
}

// FreeInodes returns how many more files the disk can hold, if it has such a limit.
func (d *Dir) FreeInodes() (free uint64, limited bool) {
	if disk, ok := d.FS.(inodeCounter); ok {
		return disk.FreeInodes()
	}
	return 0, false
}

// Truncate shortens a file, and gives back any space that was allocated past its end. It
// may be called only where FreeBytes is known.
func (d *Dir) Truncate(name string, size int64) error {
	return d.FS.(truncater).Truncate(d.Join(name), size)
}

// TruncateWALs ends each WAL with its last whole commit, and syncs it. That gives back the
// space that was allocated ahead, or is left from an earlier use of the file. It also removes
// a torn end, which recovery accepts only in the newest WAL: these will no longer be the
// newest once Pebble is open.
func (d *Dir) TruncateWALs(inv *Inventory) error {
	for _, w := range inv.WALs {
		if err := d.Truncate(w.Name, w.Bytes); err != nil {
			return err
		}
		if err := d.syncFile(w.Name); err != nil {
			return err
		}
	}
	return nil
}

// RemoveUnneeded removes those of Pebble's files that recovery does not need. Pebble would
// too, but only after the flush that needs their space.
func (d *Dir) RemoveUnneeded(inv *Inventory) error {
	manifest, err := atomicfs.ReadMarker(d.FS, d.Path, "manifest")
	if err != nil {
		return err
	}
	// If the last process was killed, the change that made a file needless may not be on the disk yet.
	if err := errors.Join(d.syncFile(manifest), d.Sync()); err != nil {
		return err
	}
	needed := map[string]bool{manifest: true}
	for _, t := range inv.Tables {
		needed[t.Name] = true
	}
	for _, w := range inv.WALs {
		needed[w.Name] = w.Bytes > 0
	}
	for _, name := range inv.Names {
		if !isNumbered(name) || needed[name] {
			continue
		}
		if err := d.FS.Remove(d.Join(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
