package store

import (
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/streambed/streambed/internal/pool"
)

const tableSuffix = ".sst"

func isTable(name string) bool { return strings.HasSuffix(name, tableSuffix) }

const tableBufferBytes = 256 << 10

// A tableFile gathers what Pebble writes to a table, a block at a time, into
// large aligned writes, which cost the kernel much less. A table is written from
// start to end, and not read until it has been synced and closed.
type tableFile struct {
	*guardedFile // whose methods never fail
	buffer       *[tableBufferBytes]byte
	used         int
}

var tableBuffers pool.Of[[tableBufferBytes]byte]

func newTableFile(f *guardedFile) vfs.File {
	return &tableFile{guardedFile: f, buffer: tableBuffers.Get()}
}

func (f *tableFile) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n := copy(f.buffer[f.used:], rest)
		if f.used, rest = f.used+n, rest[n:]; f.used == len(f.buffer) {
			f.drain()
		}
	}
	return len(p), nil
}

func (f *tableFile) drain() {
	if f.used > 0 {
		_, _ = f.guardedFile.Write(f.buffer[:f.used])
		f.used = 0
	}
}

func (f *tableFile) Sync() error {
	f.drain()
	return f.guardedFile.Sync()
}

func (f *tableFile) SyncData() error {
	f.drain()
	return f.guardedFile.SyncData()
}

// SyncTo only starts the writing of what has been drained, so it never counts as
// a full sync, whatever the file system made of it.
func (f *tableFile) SyncTo(length int64) (bool, error) {
	_, err := f.guardedFile.SyncTo(length)
	return false, err
}

func (f *tableFile) Close() error {
	if f.drain(); f.buffer != nil {
		tableBuffers.Put(f.buffer)
		f.buffer = nil
	}
	return f.guardedFile.Close()
}
