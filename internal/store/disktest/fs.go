package disktest

import (
	"io"
	"os"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func (d *Disk) change(op Op, name string, change func() error) error {
	if err := d.begin(op, name); err != nil {
		return err
	}
	d.still.RLock()
	defer d.still.RUnlock()
	return change()
}

func (d *Disk) open(op Op, name string, open func() (vfs.File, error)) (vfs.File, error) {
	f := &file{disk: d, name: name}
	if err := d.change(op, name, func() (err error) { f.File, err = open(); return err }); err != nil {
		return nil, err
	}
	return f, nil
}

// Create implements vfs.FS.
func (d *Disk) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return d.open(Create, name, func() (vfs.File, error) { return d.mem.Create(name, category) })
}

// Open implements vfs.FS.
func (d *Disk) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	return d.open(Read, name, func() (vfs.File, error) { return d.mem.Open(name, opts...) })
}

// OpenDir implements vfs.FS.
func (d *Disk) OpenDir(name string) (vfs.File, error) {
	return d.open(Read, name, func() (vfs.File, error) { return d.mem.OpenDir(name) })
}

// OpenReadWrite implements vfs.FS.
func (d *Disk) OpenReadWrite(name string, category vfs.DiskWriteCategory, opts ...vfs.OpenOption) (vfs.File, error) {
	return d.open(Create, name, func() (vfs.File, error) { return d.mem.OpenReadWrite(name, category, opts...) })
}

// ReuseForWrite implements vfs.FS.
func (d *Disk) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return d.open(Create, name, func() (vfs.File, error) { return d.mem.ReuseForWrite(old, name, category) })
}

// Link implements vfs.FS.
func (d *Disk) Link(old, name string) error {
	return d.change(Create, name, func() error { return d.mem.Link(old, name) })
}

// MkdirAll implements vfs.FS.
func (d *Disk) MkdirAll(name string, perm os.FileMode) error {
	return d.change(Create, name, func() error { return d.mem.MkdirAll(name, perm) })
}

// Lock implements vfs.FS.
func (d *Disk) Lock(name string) (lock io.Closer, err error) {
	err = d.change(Create, name, func() (err error) { lock, err = d.mem.Lock(name); return err })
	return lock, err
}

// Rename implements vfs.FS.
func (d *Disk) Rename(old, name string) error {
	return d.change(Rename, name, func() error { return d.mem.Rename(old, name) })
}

// Remove implements vfs.FS.
func (d *Disk) Remove(name string) error {
	return d.change(Remove, name, func() error { return d.mem.Remove(name) })
}

// RemoveAll implements vfs.FS.
func (d *Disk) RemoveAll(name string) error {
	return d.change(Remove, name, func() error { return d.mem.RemoveAll(name) })
}

type file struct {
	vfs.File
	disk *Disk
	name string
}

func (f *file) write(p []byte, write func([]byte) (int, error)) (int, error) {
	fault := f.disk.begin(Write, f.name)
	if fault != nil {
		p = p[:len(p)/2]
	}
	f.disk.still.RLock()
	defer f.disk.still.RUnlock()
	n, err := write(p)
	if err != nil {
		return n, err
	}
	return n, fault
}

func (f *file) Write(p []byte) (int, error) { return f.write(p, f.File.Write) }

func (f *file) WriteAt(p []byte, offset int64) (int, error) {
	return f.write(p, func(p []byte) (int, error) { return f.File.WriteAt(p, offset) })
}

func (f *file) Sync() error { return f.disk.change(Sync, f.name, f.File.Sync) }

func (f *file) SyncData() error { return f.Sync() }

func (f *file) Read(p []byte) (int, error) {
	if err := f.disk.begin(Read, f.name); err != nil {
		return 0, err
	}
	return f.File.Read(p)
}

func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	if err := f.disk.begin(Read, f.name); err != nil {
		return 0, err
	}
	return f.File.ReadAt(p, offset)
}
