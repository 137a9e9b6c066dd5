//go:build linux || darwin || freebsd || netbsd || openbsd || dragonfly

package datadir

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// flockDir locks the directory itself. Pebble's lock is a POSIX one, which a process
// loses when it closes any descriptor of the file, as copying the directory does.
func flockDir(dir string) (unlock func(), ok bool) {
	d, err := os.Open(dir)
	if err != nil {
		return func() {}, true // the next use of the directory reports it
	}
	unlock = func() {
		// A child that is between fork and exec would keep the lock through a close.
		_ = syscall.Flock(int(d.Fd()), syscall.LOCK_UN)
		_ = d.Close()
	}
	err = syscall.Flock(int(d.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	// Any other error is from a file system without such locks.
	return unlock, !errors.Is(err, syscall.EWOULDBLOCK)
}

// giveToOwner gives a file that root has made to the owner of the database, who could not
// otherwise open it after a command that was run with sudo.
func giveToOwner(f *os.File, owner fs.FileInfo) {
	if stat, ok := owner.Sys().(*syscall.Stat_t); ok && stat.Uid != 0 && os.Geteuid() == 0 {
		_ = f.Chown(int(stat.Uid), int(stat.Gid)) // not every file system has owners
	}
}

// modTime does without File.Stat, which allocates.
func modTime(f *os.File) (time.Time, error) {
	var stat unix.Stat_t
	err := unix.Fstat(int(f.Fd()), &stat)
	return time.Unix(stat.Mtim.Unix()), err
}

// IsNoSpace reports whether an error says that the disk or a quota is full.
func IsNoSpace(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}
