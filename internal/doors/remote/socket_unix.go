//go:build unix

package remote

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

// checkPrivate refuses a folder that is open to others, or that belongs neither to this
// user nor to the database's owner. Its error completes a sentence about the folder.
func checkPrivate(dir *os.Root, folder fs.FileInfo) error {
	if folder.Mode().Perm()&0o077 != 0 {
		return fmt.Errorf("has mode %#o, which lets other users in", folder.Mode().Perm())
	}
	user := folder.Sys().(*syscall.Stat_t).Uid
	if int(user) == os.Geteuid() {
		return nil
	}
	if owner, ok := ownerOf(dir); ok && owner.Uid == user {
		return nil
	}
	return fmt.Errorf("belongs to user %d, who does not own the database", user)
}

// giveToOwner gives what root has made to the database's owner, who could otherwise neither
// use the socket nor replace it after a crash.
func giveToOwner(dir *os.Root, name string) {
	if owner, ok := ownerOf(dir); ok && owner.Uid != 0 && os.Geteuid() == 0 {
		_ = dir.Lchown(name, int(owner.Uid), int(owner.Gid)) // not every file system has owners
	}
}

func ownerOf(dir *os.Root) (*syscall.Stat_t, bool) {
	info, err := dir.Stat(formatFile)
	if err != nil {
		return nil, false
	}
	return info.Sys().(*syscall.Stat_t), true
}

func isRefused(err error) bool { return errors.Is(err, syscall.ECONNREFUSED) }
