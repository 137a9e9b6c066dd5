// Package datadir looks after a store's directory: which files it holds, and whether they
// make up one whole database. It has the lock, the small files that lie beside Pebble's, and
// the checks that come before Pebble may open the directory. It knows nothing of commits in
// progress, so both the store and the salvage of a damaged one use it.
package datadir

import (
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/streambed/streambed/internal/ground/errs"
)

// A Dir is a directory that holds a store, or is about to.
type Dir struct {
	FS vfs.FS
	// Path is the one spelling of the directory's name, with which all its files' paths begin.
	Path string

	logger *slog.Logger
	osDisk *osDisk // the same as FS on the operating system's file system, and otherwise nil
}

// Open finds a directory on disk, which is nil for the operating system's file system.
// Unless readOnly is set, it creates a directory that is missing.
func Open(disk vfs.FS, name string, readOnly bool, logger *slog.Logger) (_ *Dir, err error) {
	if name == "" {
		return nil, errs.New(errs.Invalid, "the directory's name is empty; name one, or use OpenMemory")
	}
	path := name
	if disk == nil {
		disk = vfs.Default
		if path, err = resolve(name); err != nil {
			return nil, unusable(name, err)
		}
	}
	if readOnly {
		if _, err := disk.Stat(path); errors.Is(err, fs.ErrNotExist) {
			return nil, noDatabase(name)
		}
	} else if err := makeDir(disk, path); err != nil {
		return nil, unusable(name, err)
	}
	if disk != vfs.Default {
		return &Dir{FS: disk, Path: disk.PathJoin(path), logger: logger}, nil
	}
	opened, err := openOSDisk(path)
	if err != nil {
		return nil, unusable(name, err)
	}
	return &Dir{FS: opened, Path: path, logger: logger, osDisk: opened}, nil
}

// makeDir creates dir and its missing parents so that they survive a power cut.
func makeDir(disk vfs.FS, dir string) error {
	if _, err := disk.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := disk.PathDir(disk.PathJoin(dir)) // joining drops a trailing separator
	if parent != dir {
		if err := makeDir(disk, parent); err != nil {
			return err
		}
	}
	if err := disk.MkdirAll(dir, dirMode); err != nil {
		return err
	}
	return SyncDir(disk, parent)
}

// Close lets go of the directory. It does not release a Lock.
func (d *Dir) Close() {
	if d.osDisk != nil {
		d.osDisk.close()
	}
}

// Root returns the open directory, or nil if it is not on the operating system's file system.
func (d *Dir) Root() *os.Root {
	if d.osDisk == nil {
		return nil
	}
	return d.osDisk.root
}

// Modified returns when a file was last added, renamed or removed. Only the operating
// system's file system tells that. It is cheap enough to call before every sync.
func (d *Dir) Modified() (_ time.Time, ok bool) {
	if d.osDisk == nil {
		return time.Time{}, false
	}
	modified, err := modTime(d.osDisk.dir)
	return modified, err == nil
}

// Join returns the path of one of the directory's files.
func (d *Dir) Join(name string) string { return d.FS.PathJoin(d.Path, name) }

// List returns the names of the directory's files.
func (d *Dir) List() ([]string, error) {
	names, err := d.FS.List(d.Path)
	if err != nil {
		return nil, unusable(d.Path, err)
	}
	return names, nil
}

func withPrefix(names []string, prefix string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.HasPrefix(name, prefix) })
}

// Size adds up the sizes of the files, which may be changing. It is zero if they cannot be listed.
func (d *Dir) Size() (bytes int64) {
	names, _ := d.FS.List(d.Path)
	for _, name := range names {
		if info, err := d.FS.Stat(d.Join(name)); err == nil && !info.IsDir() {
			bytes += info.Size()
		}
	}
	return bytes
}

// Sync makes the creations, renames and removals so far durable.
func (d *Dir) Sync() error { return SyncDir(d.FS, d.Path) }

// SyncDir is Dir.Sync for any directory of any file system.
func SyncDir(disk vfs.FS, path string) error {
	dir, err := disk.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// ReadFile returns at most limit bytes from the start of a file.
func (d *Dir) ReadFile(name string, limit int64) ([]byte, error) {
	f, err := d.FS.Open(d.Join(name))
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(f, limit))
	return data, errors.Join(err, f.Close())
}

// writeFile durably makes a small file.
func (d *Dir) writeFile(name, text string) error {
	f, err := d.FS.Create(d.Join(name), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = io.WriteString(f, text)
	return errors.Join(err, f.Sync(), f.Close(), d.Sync())
}

func (d *Dir) syncFile(name string) error {
	f, err := d.FS.OpenReadWrite(d.Join(name), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
