package datadir

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store/internal/rawfile"
)

// A directory is mixed if the files of a backup, or of any other copy, were put over its own.
// Pebble would take whichever manifest it thinks newer, and remove the other one's tables.
//
// The stamp file shows that. It is empty, and gets a new, random name whenever the store is
// opened for writing or closed. So a mixed directory has two of them.
const (
	stampPrefix  = "STAMP-"
	openSuffix   = ".open"   // ends the stamp file's name while the store is open, or after a crash
	backupSuffix = ".backup" // ends it in a backup that has not had its first write
)

// StampOpen renames the stamp file for a store that is being opened, and returns its new name.
func (d *Dir) StampOpen(inv *Inventory) (stamp string, _ error) {
	var old string
	if stamps := withPrefix(inv.Names, stampPrefix); len(stamps) > 0 {
		old = stamps[0]
	}
	return d.renewStamp(old, openSuffix)
}

// StampClosed renames the stamp file as the last change to a store that is being closed.
func (d *Dir) StampClosed(stamp string, isBackup bool) error {
	names, err := d.FS.List(d.Path)
	if err != nil {
		return err
	}
	var suffix string
	switch {
	case len(withPrefix(names, optionsPrefix)) > 1:
		// Pebble could not remove an old file. In a closed store, that would look like mixing.
		suffix = openSuffix
	case isBackup:
		suffix = backupSuffix
	}
	if err := d.Sync(); err != nil {
		return err
	}
	_, err = d.renewStamp(stamp, suffix)
	return errors.Join(err, d.Sync())
}

// renewStamp gives the stamp file a new name, or creates it if old is empty.
func (d *Dir) renewStamp(old, suffix string) (stamp string, _ error) {
	stamp = stampPrefix + rand.Text() + suffix
	if old == "" {
		return stamp, d.writeFile(stamp, "")
	}
	return stamp, d.FS.Rename(d.Join(old), d.Join(stamp))
}

// CheckNotReplaced returns an error if an open store's stamp file is gone. The files in the
// directory are then another database's.
func (d *Dir) CheckNotReplaced(stamp string) error {
	path := d.Join(stamp)
	if _, err := d.FS.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return errs.New(errs.Corrupt, "%s is gone, so the files were moved or replaced while they were in use", path)
	}
	return nil
}

const restoreElsewhere = "move the directory aside, and restore into a new one"

// CheckStillUnmixed returns an error if another database's files were put among an open store's.
func (d *Dir) CheckStillUnmixed(stamp string) error {
	names, _ := d.FS.List(d.Path) // after a failure, the next check tries again
	if !slices.Contains(names, stamp) {
		return nil // that is for CheckNotReplaced to report
	}
	version, err := d.readFormat()
	gainedFormat1 := err == nil && version < formatVersion // which has no stamp file
	if gainedFormat1 || len(withPrefix(names, stampPrefix)) > 1 {
		return errs.New(errs.Corrupt,
			"the files of another database were put among its own while they were in use; %s", restoreElsewhere)
	}
	return nil
}

// CheckUnmixed refuses a directory with the files of two databases, or of two copies of one.
func (d *Dir) CheckUnmixed(names []string) error {
	mixed, err := d.isMixed(names)
	if err != nil {
		return d.OpenError(err)
	}
	if !mixed {
		return nil
	}
	wayOut := restoreElsewhere
	if d.hasWholeBackup(names) {
		wayOut = fmt.Sprintf("the backup is still whole, so move the files that its file %s lists into a new directory", BackupFile)
	}
	return errs.New(errs.Corrupt,
		"%s holds the files of two databases, as when a backup is restored over the old files; nothing was changed; %s",
		d.Path, wayOut)
}

func (d *Dir) isMixed(names []string) (bool, error) {
	stamps := withPrefix(names, stampPrefix)
	if len(stamps) > 1 {
		return true, nil
	}
	// Format 1 has no stamp file, so the rest looks for sets of files that no crash leaves.
	if len(stamps) == 1 && strings.HasSuffix(stamps[0], openSuffix) {
		// Several crashes in a row can leave any set. So go on only if the format file is another database's.
		if version, err := d.readFormat(); err != nil || version > 1 {
			return false, nil //nolint:nilerr // IsNew reports it
		}
	}
	// Pebble's Open removes all markers but one before it writes its options.
	if len(withPrefix(names, manifestMarkerPrefix)) > 1 && len(withPrefix(names, optionsPrefix)) > 1 {
		return true, nil
	}
	if isBackup, err := d.hasOptionsOfBackup(names); err != nil || !isBackup {
		return false, err
	}
	return d.hasCommitsBeyondBackup(names)
}

// hasCommitsBeyondBackup looks for what a backup that was never written to does not have:
// a commit in a WAL, or one after the commit in DurableFile.
func (d *Dir) hasCommitsBeyondBackup(names []string) (found bool, _ error) {
	durable, err := d.ReadDurable()
	if err != nil {
		return false, err
	}
	for _, name := range names {
		if !rawfile.IsWAL(name) {
			continue
		}
		reader := rawfile.WALReader{Visit: func(uint64, []byte) bool {
			found = true
			return false
		}}
		if err := reader.ReadFile(d.FS, d.Join(name)); err != nil || found {
			return found, err
		}
	}
	return durable != 0 && d.NewestCommitInTables(names) > durable, nil
}
