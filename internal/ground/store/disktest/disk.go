// Package disktest is a disk in memory that tests can stall, fill, break and crash.
//
//	disk := disktest.New()
//	db := testdb.On(t, disk)
//
// The test needs no import of Pebble. To use a Disk in a synctest bubble, make
// it there.
package disktest

import (
	"io/fs"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// An Op is a kind of operation, or a set of kinds.
type Op uint

// The kinds of operation.
const (
	Create Op = 1 << iota // of a file, a link, a lock or a directory
	Write
	Sync // of a file or a directory
	Rename
	Remove
	Read    // opening a file for reading, too
	Inspect // listing a directory, or asking about a name

	// Changes is every kind that alters the disk.
	Changes = Create | Write | Sync | Rename | Remove
)

// The endings of the names of the store's files.
const (
	WAL   = ".log"
	Table = ".sst"
	// Staged is for a table that is about to be ingested.
	Staged = ".dbtmp"
)

// A Disk is a file system for store.Options.FS. It is safe for concurrent use.
type Disk struct {
	vfs.FS // the files as they are now

	// changing is held by each change, so that a crash falls between changes.
	changing sync.Mutex
	root     *node // under changing
	capacity int64 // under changing

	handles atomic.Int64

	mu struct {
		sync.Mutex
		counts map[event]int
		hooks  []*hook // replaced, never changed
	}
}

type event struct {
	op   Op
	name string
}

func (e event) is(ops Op, suffix string) bool {
	return e.op&ops != 0 && strings.HasSuffix(e.name, suffix)
}

type hook struct {
	call func(op Op, name string) error
}

// New returns an empty disk.
func New() *Disk {
	d := &Disk{FS: vfs.NewMem(), root: newDir()}
	d.mu.counts = map[event]int{}
	return d
}

// Before has call run ahead of every operation, on that operation's goroutine,
// until stop is called. It may block, or call Crash. If it returns an error the
// operation fails with it, a write after storing half of its bytes.
func (d *Disk) Before(call func(op Op, name string) error) (stop func()) {
	h := &hook{call}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.mu.hooks = append(slices.Clone(d.mu.hooks), h)
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.mu.hooks = slices.DeleteFunc(slices.Clone(d.mu.hooks), func(other *hook) bool { return other == h })
	}
}

// runHooks counts an operation, and returns the error that it is to fail with.
func (d *Disk) runHooks(op Op, name string) error {
	d.mu.Lock()
	d.mu.counts[event{op, name}]++
	hooks := d.mu.hooks
	d.mu.Unlock()
	for _, h := range hooks {
		if err := h.call(op, name); err != nil {
			return &fs.PathError{Op: "access", Path: name, Err: err}
		}
	}
	return nil
}

// Count returns how many operations of the given kinds have begun on names that
// end in suffix.
func (d *Disk) Count(ops Op, suffix string) (n int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for e, count := range d.mu.counts {
		if e.is(ops, suffix) {
			n += count
		}
	}
	return n
}

// Handles returns how many files and directories are open.
func (d *Disk) Handles() int { return int(d.handles.Load()) }

// Crash returns what a power cut would leave now: all that was synced, and about
// keepPercent of the other 4 KiB blocks and of the creations, renames and
// removals. The same disk and seed give the same result. The new disk has no
// locks, faults or holds. d carries on, so what is open on it must be closed.
func (d *Disk) Crash(seed uint64, keepPercent int) *Disk {
	d.changing.Lock()
	defer d.changing.Unlock()
	cut := powerCut{New(), rand.New(rand.NewPCG(seed, 0)), keepPercent}
	cut.to.capacity = d.capacity
	cut.copyDir("/", d.root)
	return cut.to
}

// Files returns the contents of the files in dir, by name. Like WriteFile, it is
// neither counted nor subject to faults.
func (d *Disk) Files(dir string) (map[string][]byte, error) {
	d.changing.Lock()
	defer d.changing.Unlock()
	if _, err := d.FS.List(dir); err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	for name, n := range d.find(dir).entries {
		if n.live != nil {
			files[name] = n.contents([]byte{})
		}
	}
	return files, nil
}

// WriteFile durably replaces a file, in a directory that exists.
func (d *Disk) WriteFile(name string, data []byte) error {
	d.changing.Lock()
	defer d.changing.Unlock()
	err := d.put(name, data)
	if err == nil {
		d.find(d.PathDir(name)).sync()
	}
	return err
}
