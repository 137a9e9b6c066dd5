package store

import (
	"errors"
	"hash/crc32"
	"io/fs"
	"strings"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/streambed/streambed/internal/ground/pool"
)

// A guardedFile is a file that Pebble writes through the guard. Only a table's can
// fail, and only with errNoRoom.
type guardedFile struct {
	vfs.File
	guard *guard
	name  string
	// yields is set for the output of a compaction, which can wait until there is room.
	yields bool
}

// write makes a change that takes space, and that can be repeated if there is none.
func (f *guardedFile) write(change func() error) (done bool, _ error) {
	if g := f.guard; g.isVital(f.name) {
		return g.try(f.name, func() error { return g.withReserve(change) })
	}
	return f.try(change)
}

func (f *guardedFile) try(change func() error) (done bool, _ error) {
	if f.yields {
		return f.guard.try(f.name, func() error { return f.guard.ifRoomy(change) })
	}
	return f.guard.try(f.name, change)
}

func (f *guardedFile) Write(p []byte) (int, error) {
	rest := p
	_, err := f.write(func() error {
		n, err := f.File.Write(rest)
		rest = rest[n:]
		return err
	})
	return len(p), err
}

func (f *guardedFile) WriteAt(p []byte, offset int64) (int, error) {
	_, err := f.write(func() error {
		_, err := f.File.WriteAt(p, offset)
		return err
	})
	return len(p), err
}

func (f *guardedFile) Sync() error {
	_, err := f.try(f.File.Sync)
	return err
}

func (f *guardedFile) SyncData() error {
	_, err := f.try(f.File.SyncData)
	return err
}

// SyncTo never counts as a full sync, since a table may have more in its buffer.
func (f *guardedFile) SyncTo(length int64) (fullSync bool, _ error) {
	_, err := f.try(func() error {
		_, err := f.File.SyncTo(length)
		return err
	})
	return false, err
}

// Preallocate ignores Pebble, which asks for the size of a whole memtable for each WAL.
func (*guardedFile) Preallocate(_, _ int64) error { return nil }

func (f *guardedFile) Close() error {
	if err := f.File.Close(); err != nil && !errors.Is(err, fs.ErrClosed) {
		f.guard.fail(err)
	}
	return nil
}

// A walFile allocates its space ahead, which makes syncs cheaper, in steps that grow
// with what it holds.
type walFile struct {
	*guardedFile
	written, allocated int64
}

func (f *walFile) Write(p []byte) (int, error) {
	const leastStep, largestStep = 64 << 10, 4 << 20
	f.written += int64(len(p))
	if g := f.guard; f.written > f.allocated && g.err() == nil && !g.isFull() {
		end := f.written + min(max(f.written/2, leastStep), largestStep)
		_ = f.File.Preallocate(f.allocated, end-f.allocated) // only a hint, which not every file system takes
		f.allocated = end
	}
	return f.guardedFile.Write(p)
}

// SyncData comes before commits are acknowledged.
func (f *walFile) SyncData() error {
	f.guard.checkAloneIfChanged()
	return f.guardedFile.SyncData()
}

const manifestPrefix = "MANIFEST-"

// A manifestFile remembers what it was given. Pebble takes a damaged manifest for one
// that ends there, so only that can tell whether the file is sound.
type manifestFile struct {
	*guardedFile
	mu struct {
		sync.Mutex
		size int64
		sum  uint32
	}
}

func (f *manifestFile) Write(p []byte) (int, error) {
	f.mu.Lock()
	size := f.mu.size + int64(len(p))
	sum := crc32.Update(f.mu.sum, castagnoli, p)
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
		return nil // a full disk may not even have taken its name
	}
	stored, err := readFile(f.guard.FS, f.name, size)
	if err == nil && (int64(len(stored)) != size || crc32.Checksum(stored, castagnoli) != sum) {
		return errors.New("it does not hold what was written to it")
	}
	return err
}

const tableSuffix = ".sst"

func isTable(name string) bool { return strings.HasSuffix(name, tableSuffix) }

const tableBufferBytes = 256 << 10

// A tableFile gathers what Pebble writes to a table, a block at a time, into
// large aligned writes, which cost the kernel much less. A table is written from
// start to end, and not read until it has been synced and closed.
type tableFile struct {
	*guardedFile
	buffer *[tableBufferBytes]byte
	used   int
	err    error // a part of the table is missing
}

var tableBuffers pool.Of[[tableBufferBytes]byte]

func (g *guard) createTable(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	const flushCategory = "pebble-memtable-flush"
	if overflow := g.space.overflow.Load(); overflow != nil && category == flushCategory {
		return overflow.Create(g.PathBase(name), category)
	}
	f := &guardedFile{guard: g, name: name, yields: category != flushCategory}
	done, err := f.try(func() (err error) {
		f.File, err = g.FS.Create(name, category)
		return err
	})
	if err != nil {
		return nil, err
	}
	if !done {
		f.File = vfs.NewMemFile(nil)
	}
	return &tableFile{guardedFile: f, buffer: tableBuffers.Get()}, nil
}

func (f *tableFile) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n := copy(f.buffer[f.used:], rest)
		f.used += n
		rest = rest[n:]
		if f.used == len(f.buffer) {
			f.drain()
		}
	}
	return len(p), f.err
}

func (f *tableFile) drain() {
	if f.used > 0 {
		_ = f.unlessFailed(func() error { // which keeps the error
			_, err := f.guardedFile.Write(f.buffer[:f.used])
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
			_ = f.guardedFile.Close() // never fails
		}
	}
	return f.err
}

func (f *tableFile) Sync() error {
	f.drain()
	return f.unlessFailed(f.guardedFile.Sync)
}

func (f *tableFile) SyncData() error {
	f.drain()
	return f.unlessFailed(f.guardedFile.SyncData)
}

func (f *tableFile) SyncTo(length int64) (fullSync bool, _ error) {
	return false, f.unlessFailed(func() error {
		_, err := f.guardedFile.SyncTo(length)
		return err
	})
}

func (f *tableFile) Close() error {
	f.drain()
	if f.buffer != nil {
		tableBuffers.Put(f.buffer)
		f.buffer = nil
	}
	return f.unlessFailed(f.guardedFile.Close)
}
