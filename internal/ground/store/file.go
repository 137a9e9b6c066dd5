package store

import (
	"errors"
	"hash/crc32"
	"io/fs"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/streambed/streambed/internal/ground/pool"
	"github.com/streambed/streambed/internal/ground/store/internal/rawfile"
)

// A pebbleFile is a file that Pebble writes through a pebbleFS. Its methods fail only for
// a table, and only with errNoSpace.
type pebbleFile struct {
	vfs.File
	fs   *pebbleFS
	path string
	// forCompaction is set for the output of a compaction, which can wait until there is space.
	forCompaction bool
}

// tryWithReserve is try for a change that takes space. If there is none and commits need
// the file, change is called again with space from the reserve.
func (f *pebbleFile) tryWithReserve(change func() error) (done bool, _ error) {
	if f.fs.commitsNeed(f.path) {
		return f.fs.try(f.path, func() error { return f.fs.withReserve(change) })
	}
	return f.try(change)
}

// try is pebbleFS.try for this file.
func (f *pebbleFile) try(change func() error) (done bool, _ error) {
	if f.forCompaction {
		return f.fs.try(f.path, func() error { return f.fs.unlessNearlyFull(change) })
	}
	return f.fs.try(f.path, change)
}

func (f *pebbleFile) Write(p []byte) (int, error) {
	rest := p
	_, err := f.tryWithReserve(func() error {
		n, err := f.File.Write(rest)
		rest = rest[n:]
		return err
	})
	return len(p), err
}

func (f *pebbleFile) WriteAt(p []byte, offset int64) (int, error) {
	_, err := f.tryWithReserve(func() error {
		_, err := f.File.WriteAt(p, offset)
		return err
	})
	return len(p), err
}

func (f *pebbleFile) Sync() error {
	_, err := f.try(f.File.Sync)
	return err
}

func (f *pebbleFile) SyncData() error {
	_, err := f.try(f.File.SyncData)
	return err
}

// SyncTo never counts as a full sync, since a table may have more in its buffer.
func (f *pebbleFile) SyncTo(length int64) (fullSync bool, _ error) {
	_, err := f.try(func() error {
		_, err := f.File.SyncTo(length)
		return err
	})
	return false, err
}

// Preallocate ignores Pebble, which asks for the size of a whole memtable for each WAL.
func (*pebbleFile) Preallocate(_, _ int64) error { return nil }

func (f *pebbleFile) Close() error {
	if err := f.File.Close(); err != nil && !errors.Is(err, fs.ErrClosed) {
		f.fs.fail(err)
	}
	return nil
}

// A walFile allocates its space ahead, which makes syncs cheaper, in steps that grow
// with what it holds.
type walFile struct {
	*pebbleFile
	written, allocated int64
}

func (f *walFile) Write(p []byte) (int, error) {
	const minStep, maxStep = 64 << 10, 4 << 20
	f.written += int64(len(p))
	if f.written > f.allocated && f.fs.err() == nil && !f.fs.isFull() {
		end := f.written + min(max(f.written/2, minStep), maxStep)
		_ = f.File.Preallocate(f.allocated, end-f.allocated) // only a hint, which not every file system takes
		f.allocated = end
	}
	return f.pebbleFile.Write(p)
}

// SyncData comes before commits are acknowledged, so it makes sure that the directory could still be opened.
func (f *walFile) SyncData() error {
	f.fs.checkUnmixedIfChanged()
	return f.pebbleFile.SyncData()
}

// A manifestFile keeps the size and checksum of what was written to it. Pebble takes a damaged
// manifest for one that ends at the damage, so only these can tell whether the file is intact.
type manifestFile struct {
	*pebbleFile
	mu struct {
		sync.Mutex
		size int64
		sum  uint32
	}
}

func (f *manifestFile) Write(p []byte) (int, error) {
	f.mu.Lock()
	size := f.mu.size + int64(len(p))
	sum := crc32.Update(f.mu.sum, rawfile.Castagnoli, p)
	f.mu.Unlock()
	_, err := f.try(func() error {
		_, err := f.File.Write(p)
		if err == nil {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.mu.size = size
			f.mu.sum = sum
		}
		return err
	})
	return len(p), err
}

// verify checks that the file begins with all that was written to it.
func (f *manifestFile) verify() error {
	f.mu.Lock()
	size, sum := f.mu.size, f.mu.sum
	f.mu.Unlock()
	if size == 0 {
		return nil // on a full disk, the file may not even have been created
	}
	stored, err := f.fs.dir.ReadFile(f.fs.PathBase(f.path), size)
	if err == nil && (int64(len(stored)) != size || crc32.Checksum(stored, rawfile.Castagnoli) != sum) {
		return errors.New("it does not hold what was written to it")
	}
	return err
}

const tableBufferBytes = 256 << 10

// A tableFile gathers what Pebble writes to a table, a block at a time, into
// large aligned writes, which cost the kernel much less. A table is written from
// start to end, and not read until it has been synced and closed.
type tableFile struct {
	*pebbleFile
	buffer *[tableBufferBytes]byte
	used   int
	err    error // the first error, after which a part of the table is missing
}

var tableBuffers pool.Of[[tableBufferBytes]byte]

func (p *pebbleFS) createTable(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	isFlush := category == "pebble-memtable-flush"
	if memory := p.space.memoryTables.Load(); memory != nil && isFlush {
		return memory.Create(p.PathBase(path), category)
	}
	f := &pebbleFile{fs: p, path: path, forCompaction: !isFlush}
	done, err := f.try(func() (err error) {
		f.File, err = p.FS.Create(path, category)
		return err
	})
	if err != nil {
		return nil, err
	}
	if !done {
		f.File = vfs.NewMemFile(nil)
	}
	return &tableFile{pebbleFile: f, buffer: tableBuffers.Get()}, nil
}

func (f *tableFile) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n := copy(f.buffer[f.used:], rest)
		f.used += n
		rest = rest[n:]
		if f.used == len(f.buffer) {
			f.flushBuffer()
		}
	}
	return len(p), f.err
}

func (f *tableFile) flushBuffer() {
	if f.used > 0 {
		_ = f.unlessFailed(func() error { // the error is kept in f.err
			_, err := f.pebbleFile.Write(f.buffer[:f.used])
			return err
		})
	}
	f.used = 0
}

// unlessFailed closes the file at its first error, since Pebble does not close one that it cannot sync.
func (f *tableFile) unlessFailed(change func() error) error {
	if f.err == nil {
		f.err = change()
		if f.err != nil {
			_ = f.pebbleFile.Close() // never fails
		}
	}
	return f.err
}

func (f *tableFile) Sync() error {
	f.flushBuffer()
	return f.unlessFailed(f.pebbleFile.Sync)
}

func (f *tableFile) SyncData() error {
	f.flushBuffer()
	return f.unlessFailed(f.pebbleFile.SyncData)
}

func (f *tableFile) SyncTo(length int64) (fullSync bool, _ error) {
	return false, f.unlessFailed(func() error {
		_, err := f.pebbleFile.SyncTo(length)
		return err
	})
}

func (f *tableFile) Close() error {
	f.flushBuffer()
	if f.buffer != nil {
		tableBuffers.Put(f.buffer)
		f.buffer = nil
	}
	return f.unlessFailed(f.pebbleFile.Close)
}
