package datadir

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/streambed/streambed/internal/ground/errs"
)

// formatVersion covers the keys, their values and the Pebble format together.
// Format 2 only adds to format 1, so upgrading rewrites no data.
const formatVersion = 2

// The format file is written under its unfinished name before anything else, and renamed
// once Pebble has created its files. So a directory with the finished name and no Pebble
// files has lost them, and is not taken for new. In a backup the file has the partial name
// until the copy is whole, and a directory with that name does not open at all.
const (
	formatFile     = "STREAMBED"
	unfinishedFile = "STREAMBED.new"
	partialFile    = "STREAMBED.partial"
	formatLine     = "streambed format %d\n"
	lockFile       = "LOCK"
)

// A Purpose is what a directory is claimed for.
type Purpose int

// The purposes.
const (
	ToWrite    Purpose = iota // a database is opened, or created
	ToRead                    // a database must be there
	ToCopyInto                // no database may be there
)

// Claim checks that the directory holds a database or is empty, and locks it. In an empty one
// it writes the unfinished format file. It writes nothing to a directory that it refuses.
func (d *Dir) Claim(purpose Purpose) (lock *Lock, isNew bool, err error) {
	if isNew, err = d.IsNew(); err != nil {
		return nil, false, err
	}
	if !isNew && purpose == ToCopyInto {
		return nil, false, errs.New(errs.Invalid, "%s already holds a database; back up into a new or empty directory", d.Path)
	}
	if isNew && purpose == ToRead {
		return nil, false, noDatabase(d.Path)
	}
	if lock, err = d.Lock(purpose == ToRead); err != nil {
		return nil, false, err
	}
	if isNew {
		if isNew, err = d.beginCreation(purpose); err != nil {
			return nil, false, errors.Join(err, lock.Close())
		}
	}
	return lock, isNew, nil
}

// beginCreation looks again, since another process may have created a database before this one had the lock.
func (d *Dir) beginCreation(purpose Purpose) (isNew bool, err error) {
	isNew, err = d.IsNew()
	switch {
	case err != nil:
		return false, err
	case isNew && purpose == ToCopyInto:
		return true, d.writeFormat(partialFile)
	case isNew:
		return true, d.writeFormat(unfinishedFile)
	case purpose == ToCopyInto:
		return false, errs.New(errs.InUse, "a database was just created in %s; back up into another directory", d.Path)
	}
	return false, nil
}

// FinishCreation marks a new database as whole, once Pebble has created its files.
func (d *Dir) FinishCreation() error { return d.finishFormat(unfinishedFile) }

// IsNew reports whether a database can be created in the directory. It returns an error
// if it cannot, and there is none in a format that this code can open.
func (d *Dir) IsNew() (bool, error) {
	names, err := d.List()
	switch {
	case err != nil:
		return false, err
	case slices.Contains(names, formatFile):
		if _, err := d.readFormat(); err != nil {
			return false, err
		}
		if len(names) == 1 {
			// Pebble would say so too, but only after a lock file was written.
			return false, errs.New(errs.Corrupt, "%s has lost all its files but %s; restore it from a backup", d.Path, formatFile)
		}
		return false, nil
	case slices.Contains(names, partialFile):
		return false, errs.New(errs.Format, "%s holds a backup that was not finished; delete it, and back up again", d.Path)
	case slices.Contains(names, unfinishedFile):
		return true, nil
	case slices.Contains(names, DurableFile):
		return false, d.lostFormat()
	}
	if others := slices.DeleteFunc(names, isIgnored); len(others) > 0 {
		return false, errs.New(errs.Format,
			"%s is not a Streambed database: it holds %s and no %s file; use a new or empty directory",
			d.Path, slices.Min(others), formatFile)
	}
	return true, nil
}

// isIgnored reports whether a directory with this file or folder still counts as empty.
func isIgnored(name string) bool {
	return name == lockFile || name == "lost+found" || strings.HasPrefix(name, ".")
}

func (d *Dir) lostFormat() error {
	return errs.New(errs.Corrupt, "%s has lost its %s file; %s", d.Path, formatFile, WayOut)
}

// formatText has the line twice, so that a flipped bit does not read as a newer format.
func formatText(version int) string { return strings.Repeat(fmt.Sprintf(formatLine, version), 2) }

// readFormat returns the version in the format file, if this code can open it.
func (d *Dir) readFormat() (int, error) {
	path := d.Join(formatFile)
	stored, err := d.ReadFile(formatFile, 256)
	if err != nil {
		return 0, fmt.Errorf("streambed: reading %s: %w", path, err)
	}
	text := string(stored)
	if text == fmt.Sprintf(formatLine, 1) { // format 1 has the line only once
		return 1, nil
	}
	var version int
	if _, err := fmt.Sscanf(text, formatLine, &version); err != nil || version < 1 || text != formatText(version) {
		return 0, errs.New(errs.Corrupt, "%s does not name a format version; %s", path, WayOut)
	}
	if version > formatVersion {
		return 0, errs.New(errs.Format, "%s says format %d, and this version reads up to format %d; use a newer Streambed",
			path, version, formatVersion)
	}
	return version, nil
}

// Upgrade gives an older database the present format, which keeps older code from opening
// it. A crash leaves one format or the other. Format 1 had no mark for a backup, and let
// everyone read the files.
func (d *Dir) Upgrade(inv *Inventory, isBackup bool) error {
	if inv.version == formatVersion {
		return nil
	}
	if d.osDisk != nil {
		d.osDisk.restrict(inv.Names)
	}
	if isBackup && !slices.Contains(inv.Names, BackupFile) {
		if err := d.writeFile(BackupFile, ""); err != nil {
			return err
		}
	}
	if err := d.writeFormat(unfinishedFile); err != nil {
		return err
	}
	return d.finishFormat(unfinishedFile)
}

func (d *Dir) writeFormat(name string) error {
	if err := d.writeFile(name, formatText(formatVersion)); err != nil {
		return fmt.Errorf("streambed: writing the %s file in %s: %w", formatFile, d.Path, err)
	}
	return nil
}

func (d *Dir) finishFormat(from string) error {
	err := d.FS.Rename(d.Join(from), d.Join(formatFile))
	if err = errors.Join(err, d.Sync()); err != nil {
		return fmt.Errorf("streambed: writing the %s file in %s: %w", formatFile, d.Path, err)
	}
	return nil
}
