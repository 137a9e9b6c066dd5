package store

import (
	"errors"
	"io/fs"
	"strings"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Pebble keeps old WALs to write over them, which makes syncs cheaper and keeps
// deleted data on disk. To be rid of that, the guard retires the WALs that exist:
// they are not written over, and are emptied once a flush has made them obsolete.
type recycling struct {
	sync.Mutex
	retired map[string]bool // by path
	// undeleted has the files that Pebble tried to remove in vain.
	undeleted map[string]bool
}

func (g *guard) retireWALs() {
	g.files.Lock()
	defer g.files.Unlock()
	g.try(g.dir, func() error {
		names, err := g.List(g.dir)
		for _, name := range names {
			if strings.HasSuffix(name, ".log") {
				g.files.retired[g.PathJoin(g.dir, name)] = true
			}
		}
		return err
	})
}

// blankRetiredWALs must follow a flush that began after retireWALs, with no other
// call of that in between.
func (g *guard) blankRetiredWALs() {
	g.files.Lock()
	defer g.files.Unlock()
	for path := range g.files.retired {
		g.try(path, func() error {
			f, err := g.FS.Create(path, vfs.WriteCategoryUnspecified)
			if err != nil {
				return err
			}
			return errors.Join(f.Sync(), f.Close())
		})
	}
	clear(g.files.retired)
}

func (g *guard) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	g.files.Lock()
	defer g.files.Unlock()
	return g.create(name, func() (vfs.File, error) {
		if !g.files.retired[old] {
			return g.FS.ReuseForWrite(old, name, category)
		}
		delete(g.files.retired, old)
		if err := g.FS.Remove(old); err != nil {
			return nil, err
		}
		return g.FS.Create(name, category)
	})
}

// Remove passes its errors on: Pebble only logs them, and nothing is at risk.
func (g *guard) Remove(name string) (err error) {
	g.orderMarker(name)
	if g.covers(name) && g.err() != nil {
		return nil // after a failure every change is pretended
	}
	// Removing a table can be slow, and must not hold up the next WAL.
	if isTable(name) {
		err = g.FS.Remove(name)
	}
	g.files.Lock()
	defer g.files.Unlock()
	if !isTable(name) {
		delete(g.files.retired, name)
		err = g.FS.Remove(name)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		g.files.undeleted[name] = true
	}
	return err
}

// unremoved tries again to remove the files that Pebble could not.
func (g *guard) unremoved() (err error) {
	g.files.Lock()
	failed := g.files.undeleted
	g.files.undeleted = map[string]bool{}
	g.files.Unlock()
	for name := range failed {
		if again := g.Remove(name); !errors.Is(again, fs.ErrNotExist) {
			err = errors.Join(err, again)
		}
	}
	return err
}
