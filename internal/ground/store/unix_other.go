//go:build !(linux || darwin || freebsd || netbsd || openbsd || dragonfly)

package store

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// flockDir leaves it to Pebble's lock.
func flockDir(string) (unlock func(), ok bool) { return func() {}, true }

// adopt does nothing, since a new file takes its permissions from the directory.
func adopt(*os.File, fs.FileInfo) {}

func isNoSpace(err error) bool {
	const diskFull, handleDiskFull = syscall.Errno(112), syscall.Errno(39) // of Windows
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, diskFull) || errors.Is(err, handleDiskFull)
}
