package disktest

import (
	"errors"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const blockBytes = 4096

// A node is a file or a directory, with what of it has been synced. Pebble's
// crashable file system knows that too, but draws its losses in the order of a
// map, so a seed does not repeat them. It also never lets a removal reach the disk
// ahead of its sync.
type node struct {
	// A file has a handle, which outlives its names.
	live      vfs.File
	synced    []byte
	allocated int64 // which may be past its end

	// A directory's entries are its synced ones with the pending edits applied.
	entries, syncedEntries entries
	pending                []entries
}

// entries are a directory's, or an atomic edit of them in which nil removes.
type entries map[string]*node

func (e entries) apply(edit entries) {
	maps.Copy(e, edit)
	maps.DeleteFunc(e, func(_ string, n *node) bool { return n == nil })
}

func newDir() *node { return &node{entries: entries{}, syncedEntries: entries{}} }

func (n *node) edit(edit entries) {
	n.entries.apply(edit)
	n.pending = append(n.pending, edit)
}

// contents reads a file as it is now, into buffer if that has room.
func (n *node) contents(buffer []byte) []byte {
	info, _ := n.live.Stat() // files in memory do not fail
	buffer = slices.Grow(buffer[:0], int(info.Size()))[:info.Size()]
	_, _ = n.live.ReadAt(buffer, 0)
	return buffer
}

func (n *node) sync() {
	if n.live != nil {
		n.synced = n.contents(n.synced)
	} else {
		n.syncedEntries = maps.Clone(n.entries)
		n.pending = nil
	}
}

// find returns nil if there is no such name.
func (d *Disk) find(name string) *node {
	n := d.root
	for part := range strings.SplitSeq(path.Clean(name), "/") {
		if n != nil && part != "" && part != "." {
			n = n.entries[part]
		}
	}
	return n
}

// setEntry gives n a name, or removes the name if n is nil.
func (d *Disk) setEntry(name string, n *node) {
	name = path.Clean(name)
	d.find(path.Dir(name)).edit(entries{path.Base(name): n})
}

// created records a new file.
func (d *Disk) created(name string) (err error) {
	n := &node{}
	if n.live, err = d.FS.Open(name); err == nil {
		d.setEntry(name, n)
	}
	return err
}

func (d *Disk) createdDirs(name string) {
	name = path.Clean(name)
	if d.find(name) == nil {
		d.createdDirs(path.Dir(name))
		d.setEntry(name, newDir())
	}
}

func (d *Disk) renamed(old, name string) {
	n := d.find(old)
	if path.Dir(old) != path.Dir(name) {
		d.setEntry(old, nil)
		d.setEntry(name, n)
		return
	}
	edit := entries{path.Base(old): nil}
	edit[path.Base(name)] = n
	d.find(path.Dir(name)).edit(edit)
}

func (d *Disk) removed(name string) {
	if d.find(name) != nil {
		d.setEntry(name, nil)
	}
}

// A powerCut copies what survives it to another disk.
type powerCut struct {
	to          *Disk
	random      *rand.Rand
	keepPercent int
}

func (c powerCut) keeps() bool { return c.random.IntN(100) < c.keepPercent }

func (c powerCut) copyDir(name string, dir *node) {
	_ = c.to.FS.MkdirAll(name, 0o750) // a new name in memory does not fail
	c.to.createdDirs(name)
	left := maps.Clone(dir.syncedEntries)
	for _, edit := range dir.pending {
		if c.keeps() {
			left.apply(edit)
		}
	}
	for _, base := range slices.Sorted(maps.Keys(left)) {
		if n := left[base]; n.live == nil {
			c.copyDir(path.Join(name, base), n)
		} else {
			_ = c.to.put(path.Join(name, base), c.contentsAfter(n)) // a new name in memory does not fail
		}
	}
	c.to.find(name).sync()
}

// contentsAfter returns a file's synced blocks with some of the newer ones over them.
// Those that are lost before one that is kept read as zeros.
func (c powerCut) contentsAfter(n *node) []byte {
	left := slices.Clone(n.synced)
	now := n.contents(nil)
	if len(now) < len(left) && c.keeps() {
		left = left[:len(now)]
	}
	for from := 0; from < len(now); from += blockBytes {
		if to := min(from+blockBytes, len(now)); c.keeps() {
			left = append(left, make([]byte, max(to-len(left), 0))...)
			copy(left[from:], now[from:to])
		}
	}
	return left
}

// put makes a file whose contents are synced, though its name is not.
func (d *Disk) put(name string, data []byte) error {
	f, err := d.FS.Create(name, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = f.Write(slices.Clone(data)) // a vfs.File may spoil what it is given
	if err := errors.Join(err, f.Close(), d.created(name)); err != nil {
		return err
	}
	d.find(name).sync()
	return nil
}
