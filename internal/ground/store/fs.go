package store

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store/internal/datadir"
	"github.com/streambed/streambed/internal/ground/store/internal/rawfile"
)

// A pebbleFS is the file system that Pebble sees. Pebble answers a failed write by exiting the
// process, panicking or retrying without pause, so it must never see one. A pebbleFS remembers
// the first failure and only pretends to make every later change, which leaves the directory
// as a crash would. Each commit looks for that failure before it is acknowledged.
//
// A table that was only pretended to be written would break readers. So while Pebble is
// running, a goroutine that writes a table after a failure is blocked until the store closes.
//
// A full disk is not a failure: see full.go.
type pebbleFS struct {
	vfs.FS
	dir *datadir.Dir // files outside it get their real errors

	// beforeFirstCreate runs before Pebble's first change, which comes once its recovery has
	// accepted the directory. It is set anew for each opening of Pebble.
	beforeFirstCreate func()
	created           atomic.Bool // this Pebble has created a file
	// running is set once Pebble is open. Opening waits for a flush, which must not be blocked.
	running atomic.Bool

	failure             atomic.Pointer[error]
	failed              chan struct{} // closed once failure is set
	unblocked           chan struct{} // closed by unblockTableWriters
	unblockTableWriters func()

	// changing is held for reading by each change, except one to a WAL or the durableFile.
	// Whoever holds it for writing sees the directory as a crash would leave it.
	changing sync.RWMutex
	manifest atomic.Pointer[manifestFile] // the one that Pebble is writing

	stamp    string // the name of the stamp file, once prepareDir has set it
	dirState dirState
	wals     walPool
	space    diskSpace
}

func newPebbleFS(dir *datadir.Dir) *pebbleFS {
	p := &pebbleFS{FS: dir.FS, dir: dir, failed: make(chan struct{}), unblocked: make(chan struct{})}
	p.wals.unremoved = map[string]bool{}
	p.unblockTableWriters = sync.OnceFunc(func() { close(p.unblocked) })
	return p
}

// reset forgets what belonged to a Pebble that has been closed.
func (p *pebbleFS) reset() {
	p.created.Store(false)
	p.manifest.Store(nil)
	p.space.memoryTables.Store(nil)
	p.wals.inUse = nil
	p.wals.spares = nil
	p.wals.doNotReuse = nil
}

func (p *pebbleFS) err() error {
	if err := p.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// fail stops all writes. Only the first cause is kept.
func (p *pebbleFS) fail(cause error) {
	wayOut := "the fault is mended and it is opened again"
	if datadir.IsNoSpace(cause) && p.outOfInodes() {
		wayOut = "other files are removed from its disk, which is out of inodes, and it is opened again"
	} else if datadir.IsNoSpace(cause) && p.space.watched {
		wayOut = "it is opened again, when a topic can be deleted or trimmed"
	}
	err := fmt.Errorf("streambed: %s takes no more writes until %s: %w", p.dir.Path, wayOut, cause)
	if p.failure.CompareAndSwap(nil, &err) {
		close(p.failed)
		p.dir.Log(slog.LevelError, "storage failed", "dir", p.dir.Path, "error", cause)
	}
}

// try makes a change to the file at path, and reports whether it really happened. The
// only error is errNoSpace, for a table.
func (p *pebbleFS) try(path string, change func() error) (done bool, _ error) {
	if p.err() == nil {
		var err error
		if p.commitsNeed(path) {
			err = change()
		} else {
			err = p.unlessFull(change)
		}
		switch {
		case err == nil:
			return true, nil
		case !errors.Is(err, errNoSpace):
			p.fail(err)
		case rawfile.IsTable(path), p.isStaged(path):
			return false, err
		default:
			return false, nil
		}
	}
	if p.running.Load() && rawfile.IsTable(path) {
		<-p.unblocked
	}
	return false, nil
}

// commitsNeed reports whether commits depend on a file, which is then written even on a full disk.
func (p *pebbleFS) commitsNeed(path string) bool {
	return strings.HasSuffix(path, rawfile.WALSuffix) || path == p.dir.Path || strings.HasSuffix(path, datadir.DurableFile)
}

func (p *pebbleFS) isInDir(path string) bool {
	return path == p.dir.Path || p.PathDir(path) == p.dir.Path
}

func (p *pebbleFS) syncDir() {
	_, _ = p.try(p.dir.Path, p.dir.Sync) // a failure is kept in p
}

// beforeNameChange comes before a file is created, renamed or removed.
func (p *pebbleFS) beforeNameChange(path string) {
	p.checkNotReplaced()
	// Pebble syncs the directory only after it has made a marker file. So a power cut could
	// leave a marker without the manifest that it names, or no marker at all.
	if strings.HasPrefix(p.PathBase(path), datadir.MarkerPrefix) {
		p.syncDir()
	}
}

// checkNotReplaced stops writes if the store's files were moved away.
func (p *pebbleFS) checkNotReplaced() {
	if p.stamp == "" || p.err() != nil {
		return
	}
	if err := p.dir.CheckNotReplaced(p.stamp); err != nil {
		p.fail(errs.Bare(err))
	}
}

// checkUnmixed stops writes if another database's files were put among the store's, since
// the directory will not open again.
func (p *pebbleFS) checkUnmixed() {
	if p.stamp == "" || p.err() != nil {
		return
	}
	if err := p.dir.CheckStillUnmixed(p.stamp); err != nil {
		p.fail(errs.Bare(err))
	}
}

// A dirState is what checkUnmixedIfChanged last saw of the directory.
type dirState struct {
	sync.Mutex
	modified  time.Time // the directory's modification time
	firstSeen time.Time // when that was first read
	checked   bool      // a check has seen every change with that modification time
}

// checkUnmixedIfChanged is checkUnmixed, but lists the directory only if it may have gained a file.
func (p *pebbleFS) checkUnmixedIfChanged() {
	const granularity = 20 * time.Millisecond // changes this close together may get the same time
	modified, ok := p.dir.Modified()
	if !ok {
		return
	}
	state := &p.dirState
	state.Lock()
	defer state.Unlock()
	if !modified.Equal(state.modified) {
		state.modified = modified
		state.firstSeen = time.Now()
		state.checked = false
	}
	if !state.checked {
		state.checked = time.Since(state.firstSeen) > granularity
		p.checkUnmixed()
	}
}

// changeName makes a link or a rename that gives a file the name path.
func (p *pebbleFS) changeName(path string, change func() error) error {
	if !p.isInDir(path) {
		return change()
	}
	p.beforeNameChange(path)
	_, err := p.try(path, change)
	return err
}

// openForWriting returns the file that open returns. If open cannot be done, it returns a stand-in.
func (p *pebbleFS) openForWriting(path string, open func() (vfs.File, error)) (*pebbleFile, error) {
	f := &pebbleFile{fs: p, path: path}
	done, err := f.tryWithReserve(func() (err error) {
		f.File, err = open()
		return err
	})
	if !done {
		f.File = vfs.NewMemFile(nil)
	}
	return f, err
}

func (p *pebbleFS) Create(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if !p.isInDir(path) {
		return p.FS.Create(path, category)
	}
	p.beforeFirstCreate()
	p.created.Store(true)
	p.checkUnmixed()
	p.beforeNameChange(path)
	if rawfile.IsTable(path) {
		return p.createTable(path, category)
	}
	f, err := p.openForWriting(path, func() (vfs.File, error) { return p.FS.Create(path, category) })
	switch name := p.PathBase(path); {
	case strings.HasSuffix(name, rawfile.WALSuffix):
		return p.newWALFile(f, 0), err
	case strings.HasPrefix(name, datadir.ManifestPrefix):
		manifest := &manifestFile{pebbleFile: f}
		p.manifest.Store(manifest)
		return manifest, err
	}
	return f, err
}

// Open also finds the tables that are in memory because the disk is full.
func (p *pebbleFS) Open(path string, opts ...vfs.OpenOption) (vfs.File, error) {
	if memory := p.space.memoryTables.Load(); memory != nil {
		if f, err := memory.Open(p.PathBase(path)); err == nil {
			return f, nil
		}
	}
	return p.FS.Open(path, opts...)
}

func (p *pebbleFS) OpenReadWrite(path string, category vfs.DiskWriteCategory, opts ...vfs.OpenOption) (vfs.File, error) {
	return p.openForWriting(path, func() (vfs.File, error) { return p.FS.OpenReadWrite(path, category, opts...) })
}

func (p *pebbleFS) OpenDir(path string) (vfs.File, error) {
	if path != p.dir.Path {
		return p.FS.OpenDir(path)
	}
	return p.openForWriting(path, func() (vfs.File, error) { return p.FS.OpenDir(path) })
}

func (p *pebbleFS) Link(old, path string) error {
	if p.isStaged(old) {
		return p.adoptTable(old, path)
	}
	return p.changeName(path, func() error { return p.FS.Link(old, path) })
}

func (p *pebbleFS) Rename(old, path string) error {
	return p.changeName(path, func() error { return p.FS.Rename(old, path) })
}

// List hides a failure from the second half of Pebble's Open, which would give up with its
// manifest open and its compactions running. If Open finishes, Pebble can be closed. An empty
// listing does no harm, since after the failure every change is only pretended.
func (p *pebbleFS) List(dir string) ([]string, error) {
	names, err := p.FS.List(dir)
	if err != nil && p.created.Load() && !p.running.Load() {
		p.fail(err)
		return nil, nil
	}
	return names, err
}

// GetDiskUsage only guides Pebble's pacing, so its failure must not stop writes.
func (p *pebbleFS) GetDiskUsage(path string) (vfs.DiskUsage, error) {
	usage, err := p.FS.GetDiskUsage(path)
	if err != nil {
		return vfs.DiskUsage{}, vfs.ErrUnsupported
	}
	return usage, nil
}

func (p *pebbleFS) Unwrap() vfs.FS { return p.FS }
