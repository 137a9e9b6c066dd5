package store

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A guard is the file system that Pebble sees. Pebble answers a failed write by
// exiting the process, panicking or retrying without pause, so it must never
// see one. The guard remembers the first failure and turns every later change
// into a no-op, which leaves the directory as a crash would. The committer
// looks for that failure before it acknowledges anything.
//
// A table that was only pretended to be written would break readers, so once
// the guard is armed, a goroutine that writes one after a failure is held until
// the store closes.
type guard struct {
	vfs.FS
	dir    string // files elsewhere, such as a backup's, get their real errors
	logger *slog.Logger

	failure  atomic.Pointer[error]
	failed   chan struct{}
	creating atomic.Bool // Pebble has created a file
	armed    atomic.Bool
	released chan struct{}
	release  func()
	files    recycling
}

func newGuard(disk vfs.FS, dir string, logger *slog.Logger) *guard {
	g := &guard{FS: disk, dir: dir, logger: logger, failed: make(chan struct{}), released: make(chan struct{})}
	g.files.retired, g.files.undeleted = map[string]bool{}, map[string]bool{}
	g.release = sync.OnceFunc(func() { close(g.released) })
	return g
}

// arm is called once Pebble is open: opening waits for a flush, which therefore
// cannot be held.
func (g *guard) arm() { g.armed.Store(true) }

func (g *guard) err() error {
	if err := g.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (g *guard) fail(cause error) {
	err := fmt.Errorf("streambed: %s takes no more writes until the fault is mended and it is opened again: %w",
		g.dir, cause)
	if g.failure.CompareAndSwap(nil, &err) {
		close(g.failed)
		g.logger.Error("storage failed", "dir", g.dir, "error", cause)
	}
}

// try makes a change to the named file, and reports whether it really happened.
func (g *guard) try(name string, change func() error) bool {
	if g.err() == nil {
		err := change()
		if err == nil {
			return true
		}
		g.fail(err)
	}
	if g.armed.Load() && isTable(name) {
		<-g.released
	}
	return false
}

func (g *guard) covers(name string) bool { return name == g.dir || g.PathDir(name) == g.dir }

func (g *guard) change(name string, change func() error) error {
	if !g.covers(name) {
		return change()
	}
	g.try(name, change)
	return nil
}

// orderMarker syncs the directory before a marker, the file that names Pebble's
// manifest or format, comes or goes. Pebble syncs only afterwards, so a power cut
// could otherwise leave a marker without its manifest, or no marker at all.
func (g *guard) orderMarker(name string) {
	if strings.HasPrefix(g.PathBase(name), "marker.") && g.PathDir(name) == g.dir {
		g.try(name, func() error { return syncDir(g.FS, g.dir) })
	}
}

func (g *guard) create(name string, open func() (vfs.File, error)) (vfs.File, error) {
	if !g.covers(name) {
		return open()
	}
	g.orderMarker(name)
	f := &guardedFile{guard: g, name: name}
	if !g.try(name, func() (err error) { f.File, err = open(); return err }) {
		f.File = vfs.NewMemFile(nil)
	}
	if isTable(name) {
		return newTableFile(f), nil
	}
	return f, nil
}

func (g *guard) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	g.creating.Store(true)
	return g.create(name, func() (vfs.File, error) { return g.FS.Create(name, category) })
}

func (g *guard) OpenReadWrite(name string, category vfs.DiskWriteCategory, opts ...vfs.OpenOption) (vfs.File, error) {
	return g.create(name, func() (vfs.File, error) { return g.FS.OpenReadWrite(name, category, opts...) })
}

func (g *guard) OpenDir(name string) (vfs.File, error) {
	if name != g.dir {
		return g.FS.OpenDir(name)
	}
	return g.create(name, func() (vfs.File, error) { return g.FS.OpenDir(name) })
}

func (g *guard) Link(old, name string) error {
	return g.change(name, func() error { return g.FS.Link(old, name) })
}

func (g *guard) Rename(old, name string) error {
	return g.change(name, func() error { return g.FS.Rename(old, name) })
}

// List hides a failure from the second half of Pebble's Open, which would give up
// with its manifest open and its compactions running. Left to finish, it can be
// closed, and an empty listing does no harm once every change is pretended.
func (g *guard) List(dir string) ([]string, error) {
	names, err := g.FS.List(dir)
	if err != nil && g.creating.Load() && !g.armed.Load() {
		g.fail(err)
		return nil, nil
	}
	return names, err
}

// GetDiskUsage only guides Pebble's pacing, so its failure must not stop writes.
func (g *guard) GetDiskUsage(path string) (vfs.DiskUsage, error) {
	usage, err := g.FS.GetDiskUsage(path)
	if err != nil {
		return vfs.DiskUsage{}, vfs.ErrUnsupported
	}
	return usage, nil
}

func (g *guard) Unwrap() vfs.FS { return g.FS }

type guardedFile struct {
	vfs.File
	guard *guard
	name  string
}

func (f *guardedFile) Write(p []byte) (int, error) {
	f.guard.try(f.name, func() error { _, err := f.File.Write(p); return err })
	return len(p), nil
}

func (f *guardedFile) WriteAt(p []byte, offset int64) (int, error) {
	f.guard.try(f.name, func() error { _, err := f.File.WriteAt(p, offset); return err })
	return len(p), nil
}

func (f *guardedFile) Sync() error {
	f.guard.try(f.name, f.File.Sync)
	return nil
}

func (f *guardedFile) SyncData() error {
	f.guard.try(f.name, f.File.SyncData)
	return nil
}

func (f *guardedFile) SyncTo(length int64) (full bool, _ error) {
	f.guard.try(f.name, func() (err error) { full, err = f.File.SyncTo(length); return err })
	return full, nil
}

// Preallocate is only a hint, which not every file system takes.
func (f *guardedFile) Preallocate(offset, length int64) error {
	if f.guard.err() == nil {
		_ = f.File.Preallocate(offset, length)
	}
	return nil
}

func (f *guardedFile) Close() error {
	if err := f.File.Close(); err != nil && !errors.Is(err, fs.ErrClosed) {
		f.guard.fail(err)
	}
	return nil
}
