package store

import (
	"fmt"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A disk can also be full of files. So the reserve includes some empty ones, which are
// enough to open the store, flush a deletion and compact it.
const spareFiles = 8

// An inodeCounter is a file system that may limit the number of its files.
type inodeCounter interface {
	freeInodes() (free uint64, limited bool)
}

func (g *guard) freeInodes() (free uint64, limited bool) {
	if disk, ok := g.FS.(inodeCounter); ok {
		return disk.freeInodes()
	}
	return 0, false
}

func (g *guard) sparePath(i int) string { return fmt.Sprintf("%s.%d", g.reservePath(), i+1) }

// outOfInodes reports whether the disk has room for too few new files to do that work.
func (g *guard) outOfInodes() bool {
	free, limited := g.freeInodes()
	return limited && free < spareFiles
}

// keepSpareFiles makes as many of them as the disk allows.
func (g *guard) keepSpareFiles() {
	if _, limited := g.freeInodes(); !limited {
		return
	}
	for i := range spareFiles {
		if f, err := g.FS.OpenReadWrite(g.sparePath(i), vfs.WriteCategoryUnspecified); err == nil {
			_ = f.Close() // nothing was written
		}
	}
}

// dropSpareFiles reports whether there were any.
func (g *guard) dropSpareFiles() (dropped bool) {
	for i := range spareFiles {
		if g.FS.Remove(g.sparePath(i)) == nil {
			dropped = true
		}
	}
	return dropped
}
