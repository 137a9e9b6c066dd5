package disktest

import (
	"io/fs"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// SetCapacity gives the disk a size, past which writes fail with ENOSPC. Files take whole
// blocks. A disk that has no capacity does not tell how much is free.
func (d *Disk) SetCapacity(bytes int64) {
	d.changing.Lock()
	defer d.changing.Unlock()
	d.capacity = bytes
}

// Used returns the space that all files take, with what was allocated past their ends.
func (d *Disk) Used() int64 {
	d.changing.Lock()
	defer d.changing.Unlock()
	return d.root.used()
}

func wholeBlocks(bytes int64) int64 { return (bytes + blockBytes - 1) / blockBytes * blockBytes }

func (n *node) used() (bytes int64) {
	if n.live != nil {
		info, _ := n.live.Stat() // files in memory do not fail
		return wholeBlocks(max(info.Size(), n.allocated))
	}
	for _, entry := range n.entries {
		bytes += entry.used()
	}
	return bytes
}

// fit returns how many of the bytes that are to go at an offset of a file have room.
func (d *Disk) fit(f *file, offset, bytes int64) (int64, error) {
	if d.capacity == 0 || offset+bytes <= f.node.used() {
		return bytes, nil
	}
	end := f.node.used() + max(d.capacity-d.root.used(), 0)/blockBytes*blockBytes
	if offset+bytes <= end {
		return bytes, nil
	}
	return max(end-offset, 0), &fs.PathError{Op: "write", Path: f.name, Err: syscall.ENOSPC}
}

// Preallocate keeps what it could get when it fails, as ext4 does.
func (f *file) Preallocate(offset, length int64) error {
	f.disk.changing.Lock()
	defer f.disk.changing.Unlock()
	length, err := f.disk.fit(f, offset, length)
	if length > 0 {
		f.node.allocated = max(f.node.allocated, offset+length)
	}
	return err
}

// GetDiskUsage implements vfs.FS.
func (d *Disk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	d.changing.Lock()
	defer d.changing.Unlock()
	if d.capacity == 0 {
		return vfs.DiskUsage{}, vfs.ErrUnsupported
	}
	used := min(d.root.used(), d.capacity)
	return vfs.DiskUsage{AvailBytes: uint64(d.capacity - used), TotalBytes: uint64(d.capacity), UsedBytes: uint64(used)}, nil
}

// Truncate shortens a file that is not open.
func (d *Disk) Truncate(name string, size int64) error {
	return d.change(Write, name, func() error {
		n := d.find(name)
		if n == nil {
			return &fs.PathError{Op: "truncate", Path: name, Err: fs.ErrNotExist}
		}
		kept := n.contents(nil)[:size]
		f, err := d.FS.Create(name, vfs.WriteCategoryUnspecified)
		if err == nil {
			n.live = f
			n.allocated = 0
			_, err = f.Write(kept)
		}
		return err
	}, func() {})
}
