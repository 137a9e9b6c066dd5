package disktest

import (
	"cmp"
	"io"
	"os"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// change makes a change to the files and, if it succeeds, calls record, which keeps
// what a crash needs to know of it.
func (d *Disk) change(op Op, name string, change func() error, record func()) error {
	if err := d.runHooks(op, name); err != nil {
		return err
	}
	d.changing.Lock()
	defer d.changing.Unlock()
	err := change()
	if err == nil {
		record()
	}
	return err
}

func (d *Disk) open(op Op, name string, open func() (vfs.File, error)) (vfs.File, error) {
	f := &file{disk: d, name: name}
	openFile := func() (err error) {
		f.File, err = open()
		return err
	}
	err := d.change(op, name, openFile, func() { f.node = d.find(name) })
	if err != nil {
		return nil, err
	}
	d.handles.Add(1)
	return f, nil
}

func (d *Disk) create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := d.FS.Create(name, category)
	if err != nil {
		return nil, err
	}
	return f, d.created(name)
}

// Create implements vfs.FS.
func (d *Disk) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return d.open(Create, name, func() (vfs.File, error) { return d.create(name, category) })
}

// Open implements vfs.FS.
func (d *Disk) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	return d.open(Read, name, func() (vfs.File, error) { return d.FS.Open(name, opts...) })
}

// OpenDir implements vfs.FS.
func (d *Disk) OpenDir(name string) (vfs.File, error) {
	return d.open(Read, name, func() (vfs.File, error) { return d.FS.OpenDir(name) })
}

// OpenReadWrite implements vfs.FS.
func (d *Disk) OpenReadWrite(name string, category vfs.DiskWriteCategory, opts ...vfs.OpenOption) (vfs.File, error) {
	return d.open(Create, name, func() (vfs.File, error) {
		if d.find(name) == nil {
			return d.create(name, category)
		}
		return d.FS.OpenReadWrite(name, category, opts...)
	})
}

// ReuseForWrite implements vfs.FS.
func (d *Disk) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return d.open(Create, name, func() (vfs.File, error) {
		f, err := d.FS.ReuseForWrite(old, name, category)
		if err == nil {
			d.renamed(old, name)
		}
		return f, err
	})
}

// Link implements vfs.FS.
func (d *Disk) Link(old, name string) error {
	return d.change(Create, name, func() error { return d.FS.Link(old, name) }, func() { d.setEntry(name, d.find(old)) })
}

// MkdirAll implements vfs.FS.
func (d *Disk) MkdirAll(name string, perm os.FileMode) error {
	return d.change(Create, name, func() error { return d.FS.MkdirAll(name, perm) }, func() { d.createdDirs(name) })
}

// Lock implements vfs.FS.
func (d *Disk) Lock(name string) (lock io.Closer, err error) {
	err = d.change(Create, name, func() (err error) {
		if lock, err = d.FS.Lock(name); err != nil {
			return err
		}
		return d.created(name)
	}, func() {})
	return lock, err
}

// Rename implements vfs.FS.
func (d *Disk) Rename(old, name string) error {
	return d.change(Rename, name, func() error { return d.FS.Rename(old, name) }, func() { d.renamed(old, name) })
}

// Remove implements vfs.FS.
func (d *Disk) Remove(name string) error {
	return d.change(Remove, name, func() error { return d.FS.Remove(name) }, func() { d.removed(name) })
}

// RemoveAll implements vfs.FS.
func (d *Disk) RemoveAll(name string) error {
	return d.change(Remove, name, func() error { return d.FS.RemoveAll(name) }, func() { d.removed(name) })
}

// List implements vfs.FS.
func (d *Disk) List(dir string) ([]string, error) {
	if err := d.runHooks(Inspect, dir); err != nil {
		return nil, err
	}
	return d.FS.List(dir)
}

// Stat implements vfs.FS.
func (d *Disk) Stat(name string) (vfs.FileInfo, error) {
	if err := d.runHooks(Inspect, name); err != nil {
		return nil, err
	}
	return d.FS.Stat(name)
}

type file struct {
	vfs.File
	disk    *Disk
	node    *node
	name    string
	written int64 // by Write
}

func (f *file) write(p []byte, offset int64, write func([]byte) (int, error)) (int, error) {
	fault := f.disk.runHooks(Write, f.name)
	if fault != nil {
		p = p[:len(p)/2]
	}
	f.disk.changing.Lock()
	defer f.disk.changing.Unlock()
	fits, full := f.disk.fit(f, offset, int64(len(p)))
	if fits == 0 && full != nil {
		return 0, full
	}
	n, err := write(p[:fits])
	return n, cmp.Or(err, fault, full)
}

func (f *file) Write(p []byte) (int, error) {
	n, err := f.write(p, f.written, f.File.Write)
	f.written += int64(n)
	return n, err
}

func (f *file) WriteAt(p []byte, offset int64) (int, error) {
	return f.write(p, offset, func(p []byte) (int, error) { return f.File.WriteAt(p, offset) })
}

func (f *file) Sync() error { return f.disk.change(Sync, f.name, f.File.Sync, f.node.sync) }

func (f *file) SyncData() error { return f.Sync() }

func (f *file) Read(p []byte) (int, error) {
	if err := f.disk.runHooks(Read, f.name); err != nil {
		return 0, err
	}
	return f.File.Read(p)
}

func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	if err := f.disk.runHooks(Read, f.name); err != nil {
		return 0, err
	}
	return f.File.ReadAt(p, offset)
}

func (f *file) Close() error {
	f.disk.handles.Add(-1)
	return f.File.Close()
}
