package store

import (
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const reserveFile = "RESERVE"

// The reserve is a file that holds space for the day when something else fills the disk:
// for the commit that deletes a topic, and for pruning a table. Its contents mean nothing.
type reserve struct {
	resizing sync.Mutex
	size     atomic.Int64
}

func (g *guard) reservePath() string { return g.PathJoin(g.dir, reserveFile) }

// findReserve learns the size of the reserve that the last run left.
func (g *guard) findReserve() {
	if info, err := g.FS.Stat(g.reservePath()); err == nil {
		g.space.reserve.size.Store(info.Size())
	}
}

// drawReserve gives a little of the reserve back to the disk, and reports whether it could.
// It gives no more than is needed, since whatever filled the disk may still be writing.
func (g *guard) drawReserve() bool {
	const drawBytes = 32 << 10
	if g.outOfInodes() && g.dropSpareFiles() {
		return true
	}
	size := g.space.reserve.size.Load()
	g.resizeReserve(max(size-drawBytes, 0))
	return g.space.reserve.size.Load() < size
}

// resizeReserve does as much as the disk allows. Nothing is lost without a reserve, so
// errors are left to the next write that matters.
func (g *guard) resizeReserve(want int64) {
	r := &g.space.reserve
	r.resizing.Lock()
	defer r.resizing.Unlock()
	switch size := r.size.Load(); {
	case want < size:
		_ = g.FS.(truncater).Truncate(g.reservePath(), want)
	case want > size:
		_ = g.fillReserve(size, want)
	}
	r.size.Store(0)
	g.findReserve()
}

func (g *guard) fillReserve(from, to int64) error {
	f, err := g.FS.OpenReadWrite(g.reservePath(), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	// A file system that compresses would keep no space for zeros.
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
func (s *Store) reserveFor(tables int64) int64 { return slackBytes + min(tables/4, s.tableBytes) }

// fitReserve keeps the reserve near its size, without taking what flushes need.
func (s *Store) fitReserve(tables int64) {
	g := s.guard
	if !g.space.measured || g.isFull() || g.err() != nil {
		return
	}
	size := g.space.reserve.size.Load()
	want := s.reserveFor(tables)
	if size < want {
		want = min(want, size+max(g.freeBytes()-g.space.headroom.Load()-slackBytes, 0))
	}
	if max(want-size, size-want) > size/16 {
		g.beforeNaming(g.reservePath())
		if g.err() == nil {
			g.resizeReserve(want)
		}
	}
}
