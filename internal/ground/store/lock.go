package store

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

// A dirLock is sole use of a directory.
type dirLock struct {
	*pebble.Lock
	identity fs.FileInfo // nil off the operating system's file system
	unlock   func()
}

// held is the directories that this process has locked. A POSIX lock does not
// keep out its own process, and Pebble tells opens apart by name alone, which a
// rename, a bind mount or a file system that ignores case defeats.
var held = struct {
	sync.Mutex
	locks map[*dirLock]struct{}
}{locks: map[*dirLock]struct{}{}}

const heldElsewhere = "%s is locked: another process has it open; close it there first"

func lockDir(disk vfs.FS, dir string, readOnly bool) (_ *dirLock, err error) {
	l := &dirLock{unlock: func() {}}
	if d, ok := disk.(*realDisk); ok {
		if l.identity, err = d.root.Stat("."); err != nil {
			return nil, fmt.Errorf("streambed: cannot lock %s: %w", dir, err)
		}
		if !l.hold() {
			return nil, errs.New(errs.InUse, "%s is locked: it is already open in this process; close it first", dir)
		}
		var free bool
		if l.unlock, free = flockDir(dir); !free {
			l.drop()
			return nil, errs.New(errs.InUse, heldElsewhere, dir)
		}
	}
	l.Lock, err = pebble.LockDirectory(dir, disk)
	if readOnly && (errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS)) {
		// A failing disk is often mounted read-only. The lock on the directory has to do.
		l.Lock, err = lockInMemory(dir)
	}
	if err == nil {
		return l, nil
	}
	l.drop()
	if pathErr := (*fs.PathError)(nil); errors.As(err, &pathErr) {
		return nil, fmt.Errorf("streambed: cannot lock %s: %w", dir, err)
	}
	return nil, errs.New(errs.InUse, heldElsewhere+" (%w)", dir, err)
}

// lockInMemory satisfies Pebble where the directory is held by other means.
func lockInMemory(dir string) (*pebble.Lock, error) {
	memory := vfs.NewMem()
	if err := memory.MkdirAll(dir, dirMode); err != nil {
		return nil, err
	}
	return pebble.LockDirectory(dir, memory)
}

func (l *dirLock) hold() bool {
	held.Lock()
	defer held.Unlock()
	for other := range held.locks {
		if os.SameFile(l.identity, other.identity) {
			return false
		}
	}
	held.locks[l] = struct{}{}
	return true
}

func (l *dirLock) drop() {
	l.unlock()
	held.Lock()
	defer held.Unlock()
	delete(held.locks, l)
}

func (l *dirLock) Close() error {
	defer l.drop()
	return l.Lock.Close()
}
