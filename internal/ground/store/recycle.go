package store

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A walPool decides which old WALs are kept for reuse.
//
// Pebble keeps every old WAL to write over it, which makes syncs cheaper. But that takes
// space, and keeps deleted data on disk. So the store removes some of them. When Pebble asks
// to reuse one that is gone, it gets another, or a new file.
type walPool struct {
	sync.Mutex
	// These are paths, oldest first.
	inUse      []string // those that Pebble may still need
	spares     []string // those that it is done with
	doNotReuse []string // those that hold data which must leave the disk
	lastReused string   // the new path of the latest to be reused, which may not be in inUse yet

	// maxSpareBytes bounds the size of all the spares together.
	maxSpareBytes atomic.Int64
	// reusedBytes is the size that the newest WAL's file had before it was written to.
	reusedBytes atomic.Int64

	// unremoved has the files, of any kind, whose removal failed.
	unremoved map[string]bool
}

// add is called once Pebble counts a WAL among those in use.
func (w *walPool) add(path string) {
	w.Lock()
	defer w.Unlock()
	w.inUse = append(w.inUse, path)
}

func (w *walPool) listInUse() []string {
	w.Lock()
	defer w.Unlock()
	return slices.Clone(w.inUse)
}

// has reports whether a WAL is in use or spare. One from an earlier opening is neither.
func (w *walPool) has(path string) bool {
	w.Lock()
	defer w.Unlock()
	return slices.Contains(w.inUse, path) || slices.Contains(w.spares, path)
}

// forbidReuse has each WAL that exists now removed as soon as it is out of use.
func (w *walPool) forbidReuse() {
	w.Lock()
	defer w.Unlock()
	w.doNotReuse = slices.Concat(w.inUse, w.spares, []string{w.lastReused})
}

// makeSpare moves a WAL from those in use to the spares. The caller has the lock.
func (w *walPool) makeSpare(path string) {
	if i := slices.Index(w.inUse, path); i >= 0 {
		w.inUse = slices.Delete(w.inUse, i, i+1)
		w.spares = append(w.spares, path)
	}
}

// keepSpareWALs adds WALs that are out of use to the spares, and removes the spares that are
// not worth keeping.
func (p *pebbleFS) keepSpareWALs(unused []string) {
	w := &p.wals
	w.Lock()
	defer w.Unlock()
	for _, path := range unused {
		w.makeSpare(path)
	}
	var kept []string
	leftBytes := w.maxSpareBytes.Load()
	for _, path := range slices.Backward(w.spares) {
		if size, ok := p.canReuse(path, leftBytes); ok && len(kept) < maxMemtables {
			kept = slices.Insert(kept, 0, path)
			leftBytes -= size
		} else {
			p.removeWAL(path)
		}
	}
	w.spares = kept
}

// canReuse returns the size of a spare, and whether it may be written over. The caller has the pool's lock.
func (p *pebbleFS) canReuse(path string, maxBytes int64) (size int64, ok bool) {
	info, err := p.FS.Stat(path)
	if err != nil || slices.Contains(p.wals.doNotReuse, path) {
		return 0, false
	}
	return info.Size(), info.Size() <= maxBytes
}

// removeWAL is Remove for a caller that has the pool's lock.
func (p *pebbleFS) removeWAL(path string) {
	if err := p.remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		p.wals.unremoved[path] = true
	}
}

func (p *pebbleFS) ReuseForWrite(old, path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	w := &p.wals
	w.Lock()
	defer w.Unlock()
	w.makeSpare(old)
	// On a full disk, a WAL that Pebble is done with may be the only copy of its commits.
	for len(w.spares) > 0 && !p.isFull() {
		spare := w.spares[0]
		w.spares = w.spares[1:]
		size, ok := p.canReuse(spare, w.maxSpareBytes.Load())
		if !ok {
			p.removeWAL(spare)
			continue
		}
		w.lastReused = path
		p.beforeNameChange(path)
		f, err := p.openForWriting(path, func() (vfs.File, error) {
			p.changing.RLock()
			defer p.changing.RUnlock()
			return p.FS.ReuseForWrite(spare, path, category)
		})
		return p.newWALFile(f, size), err
	}
	return p.Create(path, category)
}

func (p *pebbleFS) newWALFile(f *pebbleFile, size int64) vfs.File {
	p.wals.reusedBytes.Store(size)
	return &walFile{pebbleFile: f, allocated: size}
}

// Remove returns its errors: Pebble only logs them, and nothing is at risk.
func (p *pebbleFS) Remove(path string) error {
	if !p.isInDir(path) {
		return p.FS.Remove(path)
	}
	err := p.remove(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // prepareDir has removed it already
	}
	if err != nil {
		p.wals.Lock()
		defer p.wals.Unlock()
		p.wals.unremoved[path] = true
	}
	return err
}

func (p *pebbleFS) remove(path string) error {
	p.beforeNameChange(path)
	p.changing.RLock()
	defer p.changing.RUnlock()
	if p.err() != nil || p.isFull() {
		return nil // the manifest on the disk may still list it
	}
	return p.FS.Remove(path)
}

// retryRemovals tries again to remove the files whose removal failed.
func (p *pebbleFS) retryRemovals() (err error) {
	p.wals.Lock()
	failed := p.wals.unremoved
	p.wals.unremoved = map[string]bool{}
	p.wals.Unlock()
	for path := range failed {
		err = errors.Join(err, p.Remove(path))
	}
	return err
}

// fitSpareSpace fits the spare WALs and the reserve to the size of the tables. The caller
// must keep Pebble open, as by entering s.calls. The only error is that of ctx.
func (s *Store) fitSpareSpace(ctx context.Context) error {
	if err := s.fitting.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.fitting.Release(1)
	p := s.fs
	// Pebble needs the newest WALs, and tells how many. If it starts another between
	// these two lines, that only keeps an old one for longer.
	wals := p.wals.listInUse()
	m := dbOf(s).Metrics()
	unused := wals[:max(len(wals)-int(m.WAL.Files), 0)]
	allTableBytes := int64(m.Table.Local.LiveSize)
	p.wals.maxSpareBytes.Store(min(allTableBytes/2, p.freeBytes()/8))
	p.keepSpareWALs(unused)
	s.fitReserve(allTableBytes)
	return nil
}

// fitSpareSpaceSoon is fitSpareSpace for a caller that holds Pebble's lock.
func (s *Store) fitSpareSpaceSoon() {
	if !s.fs.running.Load() || !s.hasWAL() {
		return
	}
	if alreadyDue := s.fitDue.Swap(true); alreadyDue {
		return
	}
	go func() {
		if s.calls.enter() != nil {
			return
		}
		defer s.calls.leave()
		s.fitDue.Store(false)
		_ = s.fitSpareSpace(context.Background())
	}()
}

// releaseWALSpace follows a fall in the tables' size. Besides the spares, it replaces the WAL
// in use, if that reuses a large file from a busier time.
func (s *Store) releaseWALSpace(ctx context.Context) error {
	if err := s.fitSpareSpace(ctx); err != nil {
		return err
	}
	if w := &s.fs.wals; w.reusedBytes.Load() <= w.maxSpareBytes.Load() {
		return nil
	}
	if err := s.flushInBackground(ctx); err != nil {
		return err
	}
	return s.fitSpareSpace(ctx)
}
