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
//
// A full disk is no failure: see full.go.
type guard struct {
	vfs.FS
	dir    string // files elsewhere, such as a backup's, get their real errors
	logger *slog.Logger

	// prepare runs before Pebble's first change, which comes once its recovery has
	// accepted the directory. It is set for each opening of Pebble.
	prepare  func()
	stamp    string // the path of the store's stamp, once prepare has made it
	failure  atomic.Pointer[error]
	failed   chan struct{}
	creating atomic.Bool // Pebble has created a file
	armed    atomic.Bool
	released chan struct{}
	release  func()

	// still is held for reading by each change other than to a WAL or the note. Whoever
	// holds it for writing sees the directory as a crash would leave it.
	still    sync.RWMutex
	manifest atomic.Pointer[manifestFile] // the one that Pebble is writing

	files recycling
	space space
	watch watch
}

func newGuard(disk vfs.FS, dir string, logger *slog.Logger) *guard {
	g := &guard{FS: disk, dir: dir, logger: logger, failed: make(chan struct{}), released: make(chan struct{})}
	g.files.undeleted = map[string]bool{}
	g.release = sync.OnceFunc(func() { close(g.released) })
	return g
}

// arm is called once Pebble is open: opening waits for a flush, which therefore
// cannot be held.
func (g *guard) arm() { g.armed.Store(true) }

// forget readies the guard for another Pebble, once the last has been closed.
func (g *guard) forget() {
	g.creating.Store(false)
	g.manifest.Store(nil)
	g.space.overflow.Store(nil)
	g.files.wals = nil
	g.files.spares = nil
	g.files.retired = nil
}

func (g *guard) err() error {
	if err := g.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (g *guard) fail(cause error) {
	wayOut := "the fault is mended and it is opened again"
	if isNoSpace(cause) && g.outOfInodes() {
		wayOut = "other files are removed from its disk, which is out of inodes, and it is opened again"
	} else if isNoSpace(cause) && g.space.measured {
		wayOut = "it is opened again, when a topic can be deleted or trimmed"
	}
	err := fmt.Errorf("streambed: %s takes no more writes until %s: %w", g.dir, wayOut, cause)
	if g.failure.CompareAndSwap(nil, &err) {
		close(g.failed)
		report(g.logger, slog.LevelError, "storage failed", "dir", g.dir, "error", cause)
	}
}

// try makes a change to the named file, and reports whether it really happened. The
// only error is errNoRoom, for a table.
func (g *guard) try(name string, change func() error) (done bool, _ error) {
	if g.err() == nil {
		var err error
		if g.isVital(name) {
			err = change()
		} else {
			err = g.unlessFull(change)
		}
		switch {
		case err == nil:
			return true, nil
		case !errors.Is(err, errNoRoom):
			g.fail(err)
		case isTable(name):
			return false, err
		default:
			return false, nil
		}
	}
	if g.armed.Load() && isTable(name) {
		<-g.released
	}
	return false, nil
}

// isVital reports whether commits depend on a file, which is then written even on a full disk.
func (g *guard) isVital(name string) bool {
	return strings.HasSuffix(name, walSuffix) || name == g.dir || strings.HasSuffix(name, noteFile)
}

func (g *guard) covers(name string) bool { return name == g.dir || g.PathDir(name) == g.dir }

// beforeNaming comes before a file is created, renamed or removed.
func (g *guard) beforeNaming(name string) {
	if g.stamp != "" && g.err() == nil {
		if _, err := g.FS.Stat(g.stamp); errors.Is(err, fs.ErrNotExist) {
			g.fail(lostStamp(g.stamp))
		}
	}
	// A marker is the file that names Pebble's manifest or format. Pebble syncs the
	// directory only afterwards, so a power cut could leave a marker without its
	// manifest, or no marker at all.
	if strings.HasPrefix(g.PathBase(name), "marker.") {
		_, _ = g.try(g.dir, func() error { return syncDir(g.FS, g.dir) })
	}
}

func (g *guard) change(name string, change func() error) error {
	if !g.covers(name) {
		return change()
	}
	g.beforeNaming(name)
	_, err := g.try(name, change)
	return err
}

func (g *guard) open(name string, open func() (vfs.File, error)) (*guardedFile, error) {
	f := &guardedFile{guard: g, name: name}
	done, err := f.write(func() (err error) {
		f.File, err = open()
		return err
	})
	if !done {
		f.File = vfs.NewMemFile(nil)
	}
	return f, err
}

func (g *guard) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if !g.covers(name) {
		return g.FS.Create(name, category)
	}
	g.prepare()
	g.creating.Store(true)
	g.checkAlone()
	g.beforeNaming(name)
	if isTable(name) {
		return g.createTable(name, category)
	}
	f, err := g.open(name, func() (vfs.File, error) { return g.FS.Create(name, category) })
	switch base := g.PathBase(name); {
	case strings.HasSuffix(base, walSuffix):
		return g.newWALFile(f, 0), err
	case strings.HasPrefix(base, manifestPrefix):
		manifest := &manifestFile{guardedFile: f}
		g.manifest.Store(manifest)
		return manifest, err
	}
	return f, err
}

// Open finds the tables that had no room on the disk, too.
func (g *guard) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	if overflow := g.space.overflow.Load(); overflow != nil {
		if f, err := overflow.Open(g.PathBase(name)); err == nil {
			return f, nil
		}
	}
	return g.FS.Open(name, opts...)
}

func (g *guard) OpenReadWrite(name string, category vfs.DiskWriteCategory, opts ...vfs.OpenOption) (vfs.File, error) {
	return g.open(name, func() (vfs.File, error) { return g.FS.OpenReadWrite(name, category, opts...) })
}

func (g *guard) OpenDir(name string) (vfs.File, error) {
	if name != g.dir {
		return g.FS.OpenDir(name)
	}
	return g.open(name, func() (vfs.File, error) { return g.FS.OpenDir(name) })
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
