//go:build !unix

package remote

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// checkPrivate has no mode to check. The folder takes its permissions from the directory,
// as the database's files do.
func checkPrivate(*os.Root, fs.FileInfo) error { return nil }

func giveToOwner(*os.Root, string) {}

func isRefused(err error) bool {
	const connectionRefused = syscall.Errno(10061) // of Windows
	return errors.Is(err, connectionRefused)
}
