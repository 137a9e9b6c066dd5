package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/streambed/streambed/internal/ground/errs"
)

// formatVersion covers the keys, their values and the Pebble format together.
// Format 2 only adds to format 1, so upgrading changes nothing but the number.
const formatVersion = 2

// The format file is written under its unfinished name before anything else,
// and renamed once Pebble has created its files. So a directory with the
// finished name and no Pebble files has lost them, and is not taken for new. A
// backup has the partial name until it is whole, and is then not opened at all.
const (
	formatFile     = "STREAMBED"
	unfinishedFile = "STREAMBED.new"
	partialFile    = "STREAMBED.partial"
	formatLine     = "streambed format %d\n"
	lockFile       = "LOCK"
)

// locate picks the file system and the one spelling of dir. The guard knows the
// store's files by that name. The caller must pass the file system to closeDisk.
func locate(dir string, opts Options) (_ vfs.FS, _ string, err error) {
	disk, path := opts.FS, dir
	switch {
	case opts.Memory:
		disk = vfs.NewMem()
		path = "/memory"
	case dir == "":
		return nil, "", errs.New(errs.Invalid, "the directory's name is empty; name one, or use OpenMemory")
	case disk == nil:
		disk = vfs.Default
		if path, err = resolve(dir); err != nil {
			return nil, "", unusable(dir, err)
		}
	}
	if opts.ReadOnly {
		if _, err := disk.Stat(path); errors.Is(err, fs.ErrNotExist) {
			return nil, "", noDatabase(dir)
		}
	} else if err := makeDir(disk, path); err != nil {
		return nil, "", unusable(dir, err)
	}
	if disk != vfs.Default {
		return disk, disk.PathJoin(path), nil
	}
	if disk, err = openRealDisk(path); err != nil {
		return nil, "", unusable(dir, err)
	}
	return disk, path, nil
}

func closeDisk(disk vfs.FS) {
	if d, ok := disk.(*realDisk); ok {
		_ = d.root.Close() // it was only read
	}
}

func unusable(dir string, cause error) error {
	return fmt.Errorf("streambed: cannot use %s as a database's directory: %w; name a directory that this process can write to",
		dir, cause)
}

func noDatabase(dir string) error {
	return errs.New(errs.NotFound, "there is no database in %s, and a read-only open does not create one", dir)
}

// makeDir creates dir and its missing parents so that they survive a power cut.
func makeDir(disk vfs.FS, dir string) error {
	if _, err := disk.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := disk.PathDir(disk.PathJoin(dir)) // joining drops a trailing separator
	if parent != dir {
		if err := makeDir(disk, parent); err != nil {
			return err
		}
	}
	if err := disk.MkdirAll(dir, dirMode); err != nil {
		return err
	}
	return syncDir(disk, parent)
}

// claimDir checks that dir is ours or empty, and locks it. It writes nothing to
// a directory that it refuses.
func claimDir(disk vfs.FS, dir string, opts Options) (lock *dirLock, fresh bool, err error) {
	if fresh, err = inspectDir(disk, dir); err != nil {
		return nil, false, err
	}
	if !fresh && opts.copying {
		return nil, false, errs.New(errs.Invalid, "%s already holds a database; back up into a new or empty directory", dir)
	}
	if fresh && opts.ReadOnly {
		return nil, false, noDatabase(dir)
	}
	if lock, err = lockDir(disk, dir, opts.ReadOnly); err != nil {
		return nil, false, err
	}
	if fresh {
		// Another process may have created it before we had the lock.
		fresh, err = inspectDir(disk, dir)
	}
	switch {
	case err == nil && opts.copying && !fresh:
		err = errs.New(errs.InUse, "a database was just created in %s; back up into another directory", dir)
	case err == nil && opts.copying:
		err = writeFormat(disk, dir, partialFile)
	case err == nil && fresh:
		err = writeFormat(disk, dir, unfinishedFile)
	}
	if err != nil {
		return nil, false, errors.Join(err, lock.Close())
	}
	return lock, fresh, nil
}

func inspectDir(disk vfs.FS, dir string) (fresh bool, err error) {
	names, err := disk.List(dir)
	if err != nil {
		return false, unusable(dir, err)
	}
	if slices.Contains(names, formatFile) {
		if _, err := readFormat(disk, dir); err != nil {
			return false, err
		}
		if len(names) == 1 {
			// Pebble would say so too, but only after a lock file was written.
			return false, errs.New(errs.Corrupt, "%s has lost all its files but %s; restore it from a backup", dir, formatFile)
		}
		return false, nil
	}
	if slices.Contains(names, partialFile) {
		return false, errs.New(errs.Format, "%s holds a backup that was not finished; delete it, and back up again", dir)
	}
	if slices.Contains(names, unfinishedFile) {
		return true, nil
	}
	if slices.Contains(names, noteFile) {
		return false, lostFormat(dir)
	}
	slices.Sort(names)
	for _, name := range names {
		if !isBystander(name) {
			return false, errs.New(errs.Format,
				"%s is not a Streambed database: it holds %s and no %s file; use a new or empty directory",
				dir, name, formatFile)
		}
	}
	return true, nil
}

// isBystander reports whether a directory with this file may still count as empty.
func isBystander(name string) bool {
	return name == lockFile || name == "lost+found" || strings.HasPrefix(name, ".")
}

func lostFormat(dir string) error {
	return errs.New(errs.Corrupt, "%s has lost its %s file; %s", dir, formatFile, WayOut)
}

// readFormat returns the version in the format file, if this code can open it.
func readFormat(disk vfs.FS, dir string) (int, error) {
	path := disk.PathJoin(dir, formatFile)
	text, err := readFile(disk, path, 256)
	if err != nil {
		return 0, fmt.Errorf("streambed: reading %s: %w", path, err)
	}
	var version int
	_, err = fmt.Sscanf(string(text), formatLine, &version)
	// The repeat tells a newer format from a flipped bit. The first needs none.
	if err != nil || version < 1 || string(text) != formatText(version) && string(text) != fmt.Sprintf(formatLine, 1) {
		return 0, errs.New(errs.Corrupt, "%s does not name a format version; %s", path, WayOut)
	}
	if version > formatVersion {
		return 0, errs.New(errs.Format, "%s says format %d, and this version reads up to format %d; use a newer Streambed",
			path, version, formatVersion)
	}
	return version, nil
}

// upgradeFormat gives an older database the present version, which keeps older code
// from opening it. A crash leaves one version or the other.
func upgradeFormat(disk vfs.FS, dir string) error {
	if err := writeFormat(disk, dir, unfinishedFile); err != nil {
		return err
	}
	return finishDir(disk, dir, unfinishedFile)
}

func formatText(version int) string { return strings.Repeat(fmt.Sprintf(formatLine, version), 2) }

func writeFormat(disk vfs.FS, dir, name string) error {
	if err := writeFile(disk, dir, name, formatText(formatVersion)); err != nil {
		return fmt.Errorf("streambed: writing the %s file in %s: %w", formatFile, dir, err)
	}
	return nil
}

func finishDir(disk vfs.FS, dir, from string) error {
	err := disk.Rename(disk.PathJoin(dir, from), disk.PathJoin(dir, formatFile))
	if err = errors.Join(err, syncDir(disk, dir)); err != nil {
		return fmt.Errorf("streambed: writing the %s file in %s: %w", formatFile, dir, err)
	}
	return nil
}

func syncDir(disk vfs.FS, dir string) error {
	d, err := disk.OpenDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}

// writeFile durably makes a small file.
func writeFile(disk vfs.FS, dir, name, text string) error {
	f, err := disk.Create(disk.PathJoin(dir, name), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = io.WriteString(f, text)
	return errors.Join(err, f.Sync(), f.Close(), syncDir(disk, dir))
}

// readFile returns at most limit bytes from the start of a file.
func readFile(disk vfs.FS, path string, limit int64) ([]byte, error) {
	f, err := disk.Open(path)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(f, limit))
	return data, errors.Join(err, f.Close())
}

func syncFile(disk vfs.FS, path string) error {
	f, err := disk.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// sizeOfFiles adds up the files of a directory that may be changing.
func sizeOfFiles(disk vfs.FS, dir string) (bytes int64, _ error) {
	names, err := disk.List(dir)
	for _, name := range names {
		if info, err := disk.Stat(disk.PathJoin(dir, name)); err == nil && !info.IsDir() {
			bytes += info.Size()
		}
	}
	return bytes, err
}
