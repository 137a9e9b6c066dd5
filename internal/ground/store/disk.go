package store

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Records are for the database's owner alone.
const (
	fileMode = 0o600
	dirMode  = 0o700
)

// A realDisk is one directory of the operating system's file system. It reaches the
// files through an open handle of the directory. So if that is moved, the store goes
// with it, and whatever takes the old name is left alone.
type realDisk struct {
	vfs.FS // for paths, and for syncing the parent directories
	root   *os.Root
	// owner is the format file, if there was one. See adopt.
	owner fs.FileInfo
}

func openRealDisk(dir string) (*realDisk, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	d := &realDisk{FS: vfs.Default, root: root}
	d.owner, _ = root.Stat(formatFile) // a new database has none
	return d, nil
}

// local returns a path as the root knows it. The root refuses one that leads outside.
func (d *realDisk) local(path string) string {
	if name, err := filepath.Rel(d.root.Name(), path); err == nil {
		return name
	}
	return path
}

func (d *realDisk) isParent(path string) bool { return strings.HasPrefix(d.local(path), "..") }

// withPath puts the whole path into an error of the root's, which has only the name.
func withPath(path string, err error) error {
	if pathErr := (*fs.PathError)(nil); errors.As(err, &pathErr) {
		return &fs.PathError{Op: pathErr.Op, Path: path, Err: pathErr.Err}
	}
	return err
}

func (d *realDisk) open(path string, flags int, opts ...vfs.OpenOption) (vfs.File, error) {
	opened, err := d.root.OpenFile(d.local(path), flags, fileMode)
	if err != nil {
		return nil, withPath(path, err)
	}
	if flags&os.O_CREATE != 0 && d.owner != nil {
		adopt(opened, d.owner)
	}
	f := &realFile{File: opened, fd: opened.Fd()}
	for _, opt := range opts {
		opt.Apply(f)
	}
	return f, nil
}

// Create replaces a file that exists, and does not write over it, since it may have
// other names.
func (d *realDisk) Create(path string, _ vfs.DiskWriteCategory) (vfs.File, error) {
	if err := d.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return d.open(path, os.O_RDWR|os.O_CREATE|os.O_EXCL)
}

func (d *realDisk) Open(path string, opts ...vfs.OpenOption) (vfs.File, error) {
	return d.open(path, os.O_RDONLY, opts...)
}

func (d *realDisk) OpenReadWrite(path string, _ vfs.DiskWriteCategory, opts ...vfs.OpenOption) (vfs.File, error) {
	return d.open(path, os.O_RDWR|os.O_CREATE, opts...)
}

func (d *realDisk) OpenDir(path string) (vfs.File, error) {
	// Windows cannot sync a directory, and does not let one with open files move.
	if d.isParent(path) || runtime.GOOS == "windows" {
		return d.FS.OpenDir(path)
	}
	return d.Open(path)
}

func (d *realDisk) ReuseForWrite(old, path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if err := d.Rename(old, path); err != nil {
		return nil, err
	}
	return d.OpenReadWrite(path, category)
}

func (d *realDisk) Link(old, path string) error   { return d.root.Link(d.local(old), d.local(path)) }
func (d *realDisk) Rename(old, path string) error { return d.root.Rename(d.local(old), d.local(path)) }
func (d *realDisk) Remove(path string) error      { return withPath(path, d.root.Remove(d.local(path))) }
func (d *realDisk) RemoveAll(path string) error {
	return withPath(path, d.root.RemoveAll(d.local(path)))
}

func (d *realDisk) MkdirAll(path string, _ os.FileMode) error {
	return withPath(path, d.root.MkdirAll(d.local(path), dirMode))
}

// Lock goes by the path, since it is called only just after the root was opened.
func (d *realDisk) Lock(path string) (io.Closer, error) {
	// This gives a new file its mode and owner. If it fails for another reason, so does Lock.
	if f, err := d.open(path, os.O_RDWR|os.O_CREATE|os.O_EXCL); err == nil {
		_ = f.Close()
	}
	return d.FS.Lock(path)
}

func (d *realDisk) List(path string) ([]string, error) {
	dir, err := d.root.Open(d.local(path))
	if err != nil {
		return nil, withPath(path, err)
	}
	names, err := dir.Readdirnames(-1)
	return names, errors.Join(err, dir.Close())
}

func (d *realDisk) Stat(path string) (vfs.FileInfo, error) {
	if d.isParent(path) {
		return d.FS.Stat(path)
	}
	info, err := d.root.Stat(d.local(path))
	return fileInfo{info}, withPath(path, err)
}

// Truncate implements truncater.
func (d *realDisk) Truncate(path string, size int64) error {
	f, err := d.root.OpenFile(d.local(path), os.O_WRONLY, 0)
	if err != nil {
		return withPath(path, err)
	}
	return errors.Join(f.Truncate(size), f.Close())
}

// restrict gives files the mode of new ones, as far as this process may.
func (d *realDisk) restrict(names []string) {
	for _, name := range names {
		if info, err := d.root.Lstat(name); err == nil && info.Mode().IsRegular() {
			_ = d.root.Chmod(name, fileMode)
		}
	}
}

// holds reports whether a path without links is the directory, or would be inside it.
func (d *realDisk) holds(path string) (bool, error) {
	own, err := d.root.Stat(".")
	if err != nil {
		return false, err
	}
	for below := ""; path != below; below, path = path, filepath.Dir(path) {
		if info, err := os.Stat(path); err == nil && os.SameFile(own, info) {
			return true, nil
		}
	}
	return false, nil
}

// resolve returns the absolute form, without links, of a path whose end may not exist.
func resolve(path string) (string, error) {
	resolved, err := filepath.EvalSymlinks(path)
	parent, name := filepath.Split(strings.TrimRight(filepath.FromSlash(path), string(filepath.Separator)))
	if errors.Is(err, fs.ErrNotExist) && name != "" && path != "." {
		resolved, err = resolve(cmp.Or(parent, "."))
		return filepath.Join(resolved, name), err
	}
	if err != nil || filepath.IsAbs(resolved) {
		return resolved, err
	}
	// A leading ".." counts from the real working directory, whatever link led there.
	working, err := os.Getwd()
	if err == nil {
		working, err = filepath.EvalSymlinks(working)
	}
	return filepath.Join(working, resolved), err
}

// A realFile is a file of a realDisk. Its other methods depend on the operating system.
type realFile struct {
	*os.File
	fd uintptr
}

func (f *realFile) Fd() uintptr { return f.fd }

func (f *realFile) Stat() (vfs.FileInfo, error) {
	info, err := f.File.Stat()
	return fileInfo{info}, err
}

type fileInfo struct{ fs.FileInfo }

func (fileInfo) DeviceID() vfs.DeviceID { return vfs.DeviceID{} }
