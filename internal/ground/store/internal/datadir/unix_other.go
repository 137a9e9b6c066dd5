//go:build !(linux || darwin || freebsd || netbsd || openbsd || dragonfly)

package datadir

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"
)

// flockDir does nothing, and leaves the locking to Pebble's lock.
func flockDir(string) (unlock func(), ok bool) { return func() {}, true }

// giveToOwner does nothing, since a new file takes its permissions from the directory.
func giveToOwner(*os.File, fs.FileInfo) {}

func modTime(f *os.File) (time.Time, error) {
	info, err := f.Stat()
	if err != nil {
		return time.Time{}, err
	}
	return info.ModTime(), nil
}

// IsNoSpace reports whether an error says that the disk or a quota is full.
func IsNoSpace(err error) bool {
	const diskFull, handleDiskFull = syscall.Errno(112), syscall.Errno(39) // of Windows
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, diskFull) || errors.Is(err, handleDiskFull)
}
