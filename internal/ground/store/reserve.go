package store

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	reserveFile = "RESERVE"
	// A disk can also be full of files. So the reserve includes this many empty ones, which
	// are enough to open the store, flush a deletion and compact it.
	reservedInodes = 8
)

// The reserve is a file that holds space for the day when something else fills the disk: for
// the commit that deletes data, and for shrinking a table. Its contents mean nothing.
type reserve struct {
	resizing sync.Mutex
	size     atomic.Int64
}

// loadReserveSize reads the size from the disk.
func (p *pebbleFS) loadReserveSize() {
	var size int64
	if info, err := p.FS.Stat(p.dir.Join(reserveFile)); err == nil {
		size = info.Size()
	}
	p.space.reserve.size.Store(size)
}

// drawOnReserve gives a little of the reserve back to the disk, and reports whether it could.
// It gives no more than is needed, since whatever filled the disk may still be writing.
func (p *pebbleFS) drawOnReserve() bool {
	const drawBytes = 32 << 10
	if p.outOfInodes() && p.releaseInodes() {
		return true
	}
	size := p.space.reserve.size.Load()
	p.resizeReserve(max(size-drawBytes, 0))
	return p.space.reserve.size.Load() < size
}

// resizeReserve does as much as the disk allows. Nothing is lost without a reserve, so
// errors are left to the next write that matters.
func (p *pebbleFS) resizeReserve(want int64) {
	r := &p.space.reserve
	r.resizing.Lock()
	defer r.resizing.Unlock()
	switch size := r.size.Load(); {
	case want < size:
		_ = p.dir.Truncate(reserveFile, want)
	case want > size:
		_ = p.fillReserve(size, want)
	}
	p.loadReserveSize()
}

func (p *pebbleFS) fillReserve(from, to int64) error {
	f, err := p.FS.OpenReadWrite(p.dir.Join(reserveFile), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	// The bytes are random, since a file system that compresses would keep no space for zeros.
	random := rand.NewChaCha8([32]byte{byte(from), byte(from >> 8), byte(from >> 16), byte(from >> 24)})
	buffer := make([]byte, 64<<10)
	for ; from < to && err == nil; from += int64(len(buffer)) {
		part := buffer[:min(to-from, int64(len(buffer)))]
		_, _ = random.Read(part)
		_, err = f.WriteAt(part, from)
	}
	return errors.Join(err, f.Close())
}

// reserveFor returns the size of the reserve for tables of a given total size.
func (s *Store) reserveFor(allTableBytes int64) int64 {
	return minFreeBytes + min(allTableBytes/4, s.maxTableBytes)
}

// fitReserve keeps the reserve near its proper size, without taking the space that flushes need.
func (s *Store) fitReserve(allTableBytes int64) {
	p := s.fs
	if !p.space.watched || p.isFull() || p.err() != nil {
		return
	}
	size := p.space.reserve.size.Load()
	want := s.reserveFor(allTableBytes)
	if size < want {
		available := max(p.freeBytes()-p.space.flushBytes.Load()-minFreeBytes, 0)
		want = min(want, size+available)
	}
	if difference := max(want-size, size-want); difference <= size/16 {
		return
	}
	p.checkNotReplaced()
	if p.err() == nil {
		p.resizeReserve(want)
	}
}

// outOfInodes reports whether the disk can hold too few new files to get itself freed.
func (p *pebbleFS) outOfInodes() bool {
	free, limited := p.dir.FreeInodes()
	return limited && free < reservedInodes
}

func (p *pebbleFS) reservedInodePath(i int) string {
	return p.dir.Join(fmt.Sprintf("%s.%d", reserveFile, i+1))
}

// reserveInodes makes as many of the empty files as the disk allows.
func (p *pebbleFS) reserveInodes() {
	if _, limited := p.dir.FreeInodes(); !limited {
		return
	}
	for i := range reservedInodes {
		if f, err := p.FS.OpenReadWrite(p.reservedInodePath(i), vfs.WriteCategoryUnspecified); err == nil {
			_ = f.Close() // nothing was written
		}
	}
}

// releaseInodes removes the empty files, and reports whether there were any.
func (p *pebbleFS) releaseInodes() (released bool) {
	for i := range reservedInodes {
		if p.FS.Remove(p.reservedInodePath(i)) == nil {
			released = true
		}
	}
	return released
}
