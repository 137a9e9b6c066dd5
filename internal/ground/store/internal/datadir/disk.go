package datadir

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

// Only the database's owner may read its records.
const (
	fileMode = 0o600
	dirMode  = 0o700
)

// An osDisk is one directory of the operating system's file system. It reaches the files
// through the open directory. So if that is moved, the store goes with it, and whatever takes
// the old name is left alone. Pebble's own file system goes by paths, and so fails
// TestADirectoryThatTakesTheNameIsNeverTouched.
type osDisk struct {
	vfs.FS // for handling paths, and for syncing the parent directories
	root   *os.Root
	dir    *os.File // the same directory, to ask about it without a lookup by name
	// owner describes the format file, whose owner gets the new files. It is nil in a new database.
	owner fs.FileInfo
}

func openOSDisk(dir string) (*osDisk, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	opened, err := root.Open(".")
	if err != nil {
		return nil, errors.Join(err, root.Close())
	}
	d := &osDisk{FS: vfs.Default, root: root, dir: opened}
	d.owner, _ = root.Stat(formatFile) // a new database has none
	return d, nil
}

func (d *osDisk) close() {
	_ = errors.Join(d.dir.Close(), d.root.Close()) // they were only read
}

// relative returns a path as the root knows it. The root refuses one that leads outside.
func (d *osDisk) relative(path string) string {
	if name, err := filepath.Rel(d.root.Name(), path); err == nil {
		return name
	}
	return path
}

func (d *osDisk) isParent(path string) bool { return strings.HasPrefix(d.relative(path), "..") }

// withPath puts the whole path into an error of the root's, which has only the name.
func withPath(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return &fs.PathError{Op: pathErr.Op, Path: path, Err: pathErr.Err}
	}
	return err
}

func (d *osDisk) open(path string, flags int, opts ...vfs.OpenOption) (vfs.File, error) {
	opened, err := d.root.OpenFile(d.relative(path), flags, fileMode)
	if err != nil {
		return nil, withPath(path, err)
	}
	if flags&os.O_CREATE != 0 && d.owner != nil {
		giveToOwner(opened, d.owner)
	}
	f := &osFile{File: opened, fd: opened.Fd()}
	for _, opt := range opts {
		opt.Apply(f)
	}
	return f, nil
}

// Create removes a file that exists rather than writing over it, since it may have hard links.
func (d *osDisk) Create(path string, _ vfs.DiskWriteCategory) (vfs.File, error) {
	if err := d.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return d.open(path, os.O_RDWR|os.O_CREATE|os.O_EXCL)
}

func (d *osDisk) Open(path string, opts ...vfs.OpenOption) (vfs.File, error) {
	return d.open(path, os.O_RDONLY, opts...)
}

func (d *osDisk) OpenReadWrite(path string, _ vfs.DiskWriteCategory, opts ...vfs.OpenOption) (vfs.File, error) {
	return d.open(path, os.O_RDWR|os.O_CREATE, opts...)
}

func (d *osDisk) OpenDir(path string) (vfs.File, error) {
	// Windows cannot sync a directory, and does not let one with open files move.
	if d.isParent(path) || runtime.GOOS == "windows" {
		return d.FS.OpenDir(path)
	}
	return d.Open(path)
}

func (d *osDisk) ReuseForWrite(old, path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if err := d.Rename(old, path); err != nil {
		return nil, err
	}
	return d.OpenReadWrite(path, category)
}

func (d *osDisk) Link(old, path string) error { return d.root.Link(d.relative(old), d.relative(path)) }
func (d *osDisk) Rename(old, path string) error {
	return d.root.Rename(d.relative(old), d.relative(path))
}
func (d *osDisk) Remove(path string) error { return withPath(path, d.root.Remove(d.relative(path))) }
func (d *osDisk) RemoveAll(path string) error {
	return withPath(path, d.root.RemoveAll(d.relative(path)))
}

func (d *osDisk) MkdirAll(path string, _ os.FileMode) error {
	return withPath(path, d.root.MkdirAll(d.relative(path), dirMode))
}

// Lock goes by the path, since it is called only just after the root was opened.
func (d *osDisk) Lock(path string) (io.Closer, error) {
	// This gives a new file its mode and owner. If it fails for another reason, so does Lock.
	if f, err := d.open(path, os.O_RDWR|os.O_CREATE|os.O_EXCL); err == nil {
		_ = f.Close()
	}
	return d.FS.Lock(path)
}

func (d *osDisk) List(path string) ([]string, error) {
	dir, err := d.root.Open(d.relative(path))
	if err != nil {
		return nil, withPath(path, err)
	}
	names, err := dir.Readdirnames(-1)
	return names, errors.Join(err, dir.Close())
}

func (d *osDisk) Stat(path string) (vfs.FileInfo, error) {
	if d.isParent(path) {
		return d.FS.Stat(path)
	}
	info, err := d.root.Stat(d.relative(path))
	return fileInfo{info}, withPath(path, err)
}

// Truncate implements truncater.
func (d *osDisk) Truncate(path string, size int64) error {
	f, err := d.root.OpenFile(d.relative(path), os.O_WRONLY, 0)
	if err != nil {
		return withPath(path, err)
	}
	return errors.Join(f.Truncate(size), f.Close())
}

// restrict gives files the mode of new ones, as far as this process may.
func (d *osDisk) restrict(names []string) {
	for _, name := range names {
		if info, err := d.root.Lstat(name); err == nil && info.Mode().IsRegular() {
			_ = d.root.Chmod(name, fileMode)
		}
	}
}

// contains reports whether a path without links is the directory, or would be inside it.
func (d *osDisk) contains(path string) (bool, error) {
	own, err := d.dir.Stat()
	if err != nil {
		return false, err
	}
	for {
		if info, err := os.Stat(path); err == nil && os.SameFile(own, info) {
			return true, nil
		}
		parent := filepath.Dir(path)
		if parent == path {
			return false, nil
		}
		path = parent
	}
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

// An osFile is a file of an osDisk. Its other methods depend on the operating system.
type osFile struct {
	*os.File
	fd uintptr
}

func (f *osFile) Fd() uintptr { return f.fd }

func (f *osFile) Stat() (vfs.FileInfo, error) {
	info, err := f.File.Stat()
	return fileInfo{info}, err
}

type fileInfo struct{ fs.FileInfo }

func (fileInfo) DeviceID() vfs.DeviceID { return vfs.DeviceID{} }
