package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/streambed/streambed/internal/ground/errs"
)

// A Lock is sole use of a directory. It has three parts: an entry in lockedHere, a lock on
// the directory itself, and Pebble's lock on the LOCK file.
type Lock struct {
	Pebble    *pebble.Lock
	dirInfo   fs.FileInfo // nil unless the directory is on the operating system's file system
	unlockDir func()
}

// lockedHere has the locks of this process. A POSIX lock does not keep out its own process.
// Pebble tells directories apart by name alone, which fails after a rename, under a bind
// mount, and on a file system that ignores case.
var lockedHere = struct {
	sync.Mutex
	locks map[*Lock]struct{}
}{locks: map[*Lock]struct{}{}}

const lockedElsewhere = "%s is locked: another process has it open; close it there first"

// Lock takes sole use of the directory, or fails at once.
func (d *Dir) Lock(readOnly bool) (_ *Lock, err error) {
	l := &Lock{unlockDir: func() {}}
	if d.osDisk != nil {
		if l.dirInfo, err = d.osDisk.dir.Stat(); err != nil {
			return nil, fmt.Errorf("streambed: cannot lock %s: %w", d.Path, err)
		}
		if !l.register() {
			return nil, errs.New(errs.InUse, "%s is locked: it is already open in this process; close it first", d.Path)
		}
		var wasFree bool
		l.unlockDir, wasFree = flockDir(d.Path)
		if !wasFree {
			l.release()
			return nil, errs.New(errs.InUse, lockedElsewhere, d.Path)
		}
	}
	l.Pebble, err = pebble.LockDirectory(d.Path, d.FS)
	if readOnly && (errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS)) {
		// A failing disk is often mounted read-only. The lock on the directory must then be enough.
		l.Pebble, err = lockInMemory(d.Path)
	}
	if err == nil {
		return l, nil
	}
	l.release()
	if _, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("streambed: cannot lock %s: %w", d.Path, err)
	}
	return nil, errs.New(errs.InUse, lockedElsewhere+" (%w)", d.Path, err)
}

// lockInMemory gives Pebble the lock that it insists on, where the directory is locked by other means.
func lockInMemory(dir string) (*pebble.Lock, error) {
	memory := vfs.NewMem()
	if err := memory.MkdirAll(dir, dirMode); err != nil {
		return nil, err
	}
	return pebble.LockDirectory(dir, memory)
}

// register adds l to lockedHere, unless that has a lock of the same directory.
func (l *Lock) register() bool {
	lockedHere.Lock()
	defer lockedHere.Unlock()
	for other := range lockedHere.locks {
		if os.SameFile(l.dirInfo, other.dirInfo) {
			return false
		}
	}
	lockedHere.locks[l] = struct{}{}
	return true
}

// release gives up the parts other than Pebble's.
func (l *Lock) release() {
	l.unlockDir()
	lockedHere.Lock()
	defer lockedHere.Unlock()
	delete(lockedHere.locks, l)
}

// Close releases the lock.
func (l *Lock) Close() error {
	defer l.release()
	return l.Pebble.Close()
}
