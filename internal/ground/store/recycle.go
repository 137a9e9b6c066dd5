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

// Pebble keeps every old WAL to write over it, which makes syncs cheaper. But that takes
// space, and keeps deleted data on disk. So the guard decides which are kept, and when
// Pebble asks for one that is gone, gives it another or a new file.
type recycling struct {
	sync.Mutex
	// These are paths, oldest first.
	wals    []string // that may be in use
	spares  []string // that are not
	retired []string // that must not be written over
	reused  string   // the latest to be written over, which may not be in wals yet

	// allowance is how many bytes the spares may take.
	allowance atomic.Int64
	// inherited is the size that the newest WAL had before it was written to.
	inherited atomic.Int64

	// undeleted has the files that Pebble tried to remove in vain.
	undeleted map[string]bool
}

// createdWAL is called once Pebble counts the WAL among those in use.
func (g *guard) createdWAL(path string) {
	g.files.Lock()
	defer g.files.Unlock()
	g.files.wals = append(g.files.wals, path)
}

func (g *guard) listWALs() []string {
	g.files.Lock()
	defer g.files.Unlock()
	return slices.Clone(g.files.wals)
}

// keepsWAL reports whether a WAL is in use or spare. One from an earlier run is neither.
func (g *guard) keepsWAL(path string) bool {
	g.files.Lock()
	defer g.files.Unlock()
	return slices.Contains(g.files.wals, path) || slices.Contains(g.files.spares, path)
}

// retireWALs has each WAL that exists now removed as soon as it is out of use.
func (g *guard) retireWALs() {
	g.files.Lock()
	defer g.files.Unlock()
	g.files.retired = slices.Concat(g.files.wals, g.files.spares, []string{g.files.reused})
}

// spareWALs takes WALs that are out of use, and removes those that are not worth keeping.
func (g *guard) spareWALs(unused []string) {
	files := &g.files
	files.Lock()
	defer files.Unlock()
	for _, path := range unused {
		files.spare(path)
	}
	var kept []string
	left := files.allowance.Load()
	for _, path := range slices.Backward(files.spares) {
		if size, ok := g.reusable(path, left); ok && len(kept) < maxMemtables {
			kept = slices.Insert(kept, 0, path)
			left -= size
		} else {
			g.removeWAL(path)
		}
	}
	files.spares = kept
}

func (r *recycling) spare(path string) {
	if i := slices.Index(r.wals, path); i >= 0 {
		r.wals = slices.Delete(r.wals, i, i+1)
		r.spares = append(r.spares, path)
	}
}

// reusable returns the size of a spare, and whether it may be written over.
func (g *guard) reusable(path string, maxBytes int64) (size int64, ok bool) {
	info, err := g.FS.Stat(path)
	if err != nil || slices.Contains(g.files.retired, path) {
		return 0, false
	}
	return info.Size(), info.Size() <= maxBytes
}

// removeWAL is for a caller that holds g.files.
func (g *guard) removeWAL(path string) {
	if err := g.remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		g.files.undeleted[path] = true
	}
}

func (g *guard) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	files := &g.files
	files.Lock()
	defer files.Unlock()
	files.spare(old)
	// On a full disk, a WAL that Pebble is done with may be the only copy of its commits.
	for len(files.spares) > 0 && !g.isFull() {
		spare := files.spares[0]
		files.spares = files.spares[1:]
		size, ok := g.reusable(spare, files.allowance.Load())
		if !ok {
			g.removeWAL(spare)
			continue
		}
		files.reused = name
		g.beforeNaming(name)
		f, err := g.open(name, func() (vfs.File, error) {
			g.still.RLock()
			defer g.still.RUnlock()
			return g.FS.ReuseForWrite(spare, name, category)
		})
		return g.newWALFile(f, size), err
	}
	return g.Create(name, category)
}

func (g *guard) newWALFile(f *guardedFile, size int64) vfs.File {
	g.files.inherited.Store(size)
	return &walFile{guardedFile: f, allocated: size}
}

// Remove passes its errors on: Pebble only logs them, and nothing is at risk.
func (g *guard) Remove(name string) error {
	if !g.covers(name) {
		return g.FS.Remove(name)
	}
	err := g.remove(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // a sweep came first
	}
	if err != nil {
		g.files.Lock()
		defer g.files.Unlock()
		g.files.undeleted[name] = true
	}
	return err
}

func (g *guard) remove(name string) error {
	g.beforeNaming(name)
	g.still.RLock()
	defer g.still.RUnlock()
	if g.err() != nil || g.isFull() {
		return nil // the manifest on the disk may still list it
	}
	return g.FS.Remove(name)
}

// unremoved tries again to remove the files that Pebble could not.
func (g *guard) unremoved() (err error) {
	g.files.Lock()
	failed := g.files.undeleted
	g.files.undeleted = map[string]bool{}
	g.files.Unlock()
	for name := range failed {
		err = errors.Join(err, g.Remove(name))
	}
	return err
}

// tidy fits the spare WALs and the reserve to the size of the tables. The caller has
// entered the gate.
func (s *Store) tidy(ctx context.Context) error {
	select {
	case s.tidying <- struct{}{}:
		defer func() { <-s.tidying }()
	case <-ctx.Done():
		return ctx.Err()
	}
	g := s.guard
	// The WALs in use are the newest. One that comes after the listing only errs on the safe side.
	wals := g.listWALs()
	m := dbOf(s).Metrics()
	tables := int64(m.Table.Local.LiveSize)
	g.files.allowance.Store(min(tables/2, g.freeBytes()/8))
	g.spareWALs(wals[:max(len(wals)-int(m.WAL.Files), 0)])
	s.fitReserve(tables)
	return nil
}

// tidySoon is tidy for a caller that holds Pebble's lock.
func (s *Store) tidySoon() {
	if !s.guard.armed.Load() || !s.hasWAL() || s.tidyDue.Swap(true) {
		return
	}
	go func() {
		if s.users.enter() == nil {
			defer s.users.leave()
			s.tidyDue.Store(false)
			_ = s.tidy(context.Background()) // whose only error is the context's
		}
	}()
}

// shrinkWALs follows a fall in the tables' size. It also replaces the WAL in use, if that
// was given the file of a busier time.
func (s *Store) shrinkWALs(ctx context.Context) error {
	files := &s.guard.files
	if err := s.tidy(ctx); err != nil || files.inherited.Load() <= files.allowance.Load() {
		return err
	}
	if err := s.flushOrLeave(ctx); err != nil {
		return err
	}
	return s.tidy(ctx)
}
