package store

import (
	"io/fs"

	"golang.org/x/sys/unix"
)

func (f *realFile) SyncData() error { return f.failure("sync", unix.Fdatasync(int(f.fd))) }

// SyncTo starts the writing of the file's beginning, so that the next sync is short.
// That sync reports a failure too, so this need not.
func (f *realFile) SyncTo(length int64) (fullSync bool, _ error) {
	_ = unix.SyncFileRange(int(f.fd), 0, length, unix.SYNC_FILE_RANGE_WRITE)
	return false, nil
}

func (f *realFile) Preallocate(offset, length int64) error {
	return f.failure("allocate", unix.Fallocate(int(f.fd), unix.FALLOC_FL_KEEP_SIZE, offset, length))
}

func (f *realFile) Prefetch(offset, length int64) error {
	return f.failure("prefetch", unix.Fadvise(int(f.fd), offset, length, unix.FADV_WILLNEED))
}

func (f *realFile) failure(op string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: f.Name(), Err: err}
}
