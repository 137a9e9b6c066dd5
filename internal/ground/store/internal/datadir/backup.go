package datadir

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strings"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store/internal/rawfile"
)

// BackupFile marks a backup until its first write, and lists its files.
const BackupFile = "BACKUP"

// CheckOutside refuses a place for a copy that is inside the directory. A copy there would be
// lost with the original, and would keep what was erased.
func (d *Dir) CheckOutside(target string) error {
	inside := strings.HasPrefix(d.FS.PathJoin(target), d.Path+"/")
	if d.osDisk != nil {
		path, err := resolve(target)
		if err == nil {
			inside, err = d.osDisk.contains(path)
		}
		if err != nil {
			return unusable(target, err)
		}
	}
	if inside {
		return errs.New(errs.Invalid, "%s already holds a database, and %s is inside it; name a directory outside it", d.Path, target)
	}
	return nil
}

// FinishBackup makes a directory that was claimed with ToCopyInto a database, once its store is closed.
func (d *Dir) FinishBackup() error {
	names, err := d.FS.List(d.Path)
	if err != nil {
		return err
	}
	suffix, err := d.backupStampSuffix(names)
	if err != nil {
		return err
	}
	stamp, err := d.renewStamp("", suffix)
	if err != nil {
		return err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == partialFile || isIgnored(name) })
	names = append(names, stamp, formatFile, BackupFile)
	slices.Sort(names)
	if err := d.writeFile(BackupFile, strings.Join(names, "\n")+"\n"); err != nil {
		return err
	}
	return d.finishFormat(partialFile)
}

// AbandonBackup gives back the space of a backup that failed, which may have filled the disk.
func (d *Dir) AbandonBackup() {
	names, _ := d.FS.List(d.Path) // the error that ended the backup is the one to report
	if !slices.Contains(names, partialFile) {
		return // the backup is whole, and only its last sync failed
	}
	for _, name := range names {
		if rawfile.IsTable(name) {
			_ = d.FS.Remove(d.Join(name))
		}
	}
}

// backupStampSuffix returns the end of the name of a backup's stamp file. It has a checksum
// of the files with the backup's data, since other databases have files of the same names.
func (d *Dir) backupStampSuffix(names []string) (string, error) {
	sum := crc32.New(rawfile.Castagnoli)
	for _, name := range slices.Sorted(slices.Values(names)) {
		if !isNumbered(name) && name != DurableFile {
			continue
		}
		f, err := d.FS.Open(d.Join(name))
		if err != nil {
			return "", err
		}
		_, err = io.Copy(sum, f)
		if err := errors.Join(err, f.Close()); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("-%08x%s", sum.Sum32(), backupSuffix), nil
}

// hasWholeBackup reports whether the named files include all of one backup, unchanged. It is
// false if there are two backups, since nothing tells which one the user meant to restore.
func (d *Dir) hasWholeBackup(names []string) bool {
	stamps := withPrefix(names, stampPrefix)
	stamps = slices.DeleteFunc(stamps, func(name string) bool { return !strings.HasSuffix(name, backupSuffix) })
	list, err := d.ReadFile(BackupFile, 64<<20)
	if err != nil || len(stamps) != 1 {
		return false
	}
	listed := strings.Fields(string(list))
	sorted := slices.Sorted(slices.Values(names))
	isMissing := func(name string) bool {
		_, found := slices.BinarySearch(sorted, name)
		return !found
	}
	if !slices.Contains(listed, stamps[0]) || slices.ContainsFunc(listed, isMissing) {
		return false
	}
	suffix, err := d.backupStampSuffix(listed)
	return err == nil && strings.HasSuffix(stamps[0], suffix)
}

// IsBackup reports whether the directory is a backup that has not had its first write.
func (d *Dir) IsBackup(inv *Inventory) (bool, error) {
	if slices.Contains(inv.Names, BackupFile) {
		return true, nil
	}
	if inv.version > 1 {
		return false, nil
	}
	isBackup, err := d.hasOptionsOfBackup(inv.Names) // format 1 has no BackupFile
	if err != nil {
		return false, d.OpenError(err)
	}
	return isBackup, nil
}

// hasOptionsOfBackup reports whether Pebble was last opened here to make a backup, which
// is done without a WAL.
func (d *Dir) hasOptionsOfBackup(names []string) (bool, error) {
	for _, name := range withPrefix(names, optionsPrefix) {
		options, err := d.ReadFile(name, 1<<20)
		if err != nil {
			return false, err
		}
		if bytes.Contains(options, []byte("disable_wal=true")) {
			return true, nil
		}
	}
	return false, nil
}
