package datadir

import (
	"io/fs"

	"golang.org/x/sys/unix"
)

// FreeInodes implements inodeCounter.
func (d *osDisk) FreeInodes() (free uint64, limited bool) {
	var stat unix.Statfs_t
	err := unix.Fstatfs(int(d.dir.Fd()), &stat)
	return stat.Ffree, err == nil && stat.Files > 0
}

func (f *osFile) SyncData() error { return f.pathError("sync", unix.Fdatasync(int(f.fd))) }

// SyncTo starts the writing of the file's beginning, so that the next sync is short.
// That sync reports a failure too, so this need not.
func (f *osFile) SyncTo(length int64) (fullSync bool, _ error) {
	_ = unix.SyncFileRange(int(f.fd), 0, length, unix.SYNC_FILE_RANGE_WRITE)
	return false, nil
}

func (f *osFile) Preallocate(offset, length int64) error {
	return f.pathError("allocate", unix.Fallocate(int(f.fd), unix.FALLOC_FL_KEEP_SIZE, offset, length))
}

func (f *osFile) Prefetch(offset, length int64) error {
	return f.pathError("prefetch", unix.Fadvise(int(f.fd), offset, length, unix.FADV_WILLNEED))
}

func (f *osFile) pathError(op string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: f.Name(), Err: err}
}
