package store

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/streambed/streambed/internal/ground/errs"
)

// The stamp is an empty file that gets a new, random name whenever the store is opened
// for writing or closed. So a directory has two if the files of a backup, or of any other
// copy, were put over its own. Pebble would take whichever manifest it thinks newer, and
// remove the other's tables.
const (
	stampPrefix  = "STAMP-"
	openSuffix   = ".open"   // of the stamp of a store that was not closed
	backupSuffix = ".backup" // of the stamp of a backup that has not had its first write

	optionsPrefix        = "OPTIONS-"
	manifestMarkerPrefix = "marker.manifest."
)

func withPrefix(names []string, prefix string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.HasPrefix(name, prefix) })
}

// restamp gives the directory, which has the named files, a new stamp, and returns its path.
func (s *Store) restamp(names []string, suffix string) (string, error) {
	disk := s.guard.FS
	name := stampPrefix + rand.Text() + suffix
	path := disk.PathJoin(s.dir, name)
	if old := withPrefix(names, stampPrefix); len(old) > 0 {
		return path, disk.Rename(disk.PathJoin(s.dir, old[0]), path)
	}
	return path, writeFile(disk, s.dir, name, "")
}

// stampClosed is the last change that Close makes.
func (s *Store) stampClosed() error {
	disk := s.guard.FS
	names, err := disk.List(s.dir)
	if err != nil {
		return err
	}
	suffix := ""
	if s.unwritten.Load() {
		suffix = backupSuffix
	}
	if len(withPrefix(names, optionsPrefix)) > 1 {
		suffix = openSuffix // what could not be removed is no sign of mixing
	}
	if err := syncDir(disk, s.dir); err != nil {
		return err
	}
	_, err = s.restamp([]string{disk.PathBase(s.guard.stamp)}, suffix)
	return errors.Join(err, syncDir(disk, s.dir))
}

func lostStamp(path string) error {
	return errs.Bare(errs.New(errs.Corrupt, "%s is gone, so the files were moved or replaced while they were in use", path))
}

// checkAlone stops writes if another database's files have come in among the store's,
// since the directory will not open again.
func (g *guard) checkAlone() {
	if g.stamp == "" || g.err() != nil {
		return
	}
	names, _ := g.FS.List(g.dir) // the next check may fare better
	if !slices.Contains(names, g.PathBase(g.stamp)) {
		return // see beforeNaming
	}
	version, err := readFormat(g.FS, g.dir) // format 1 has no stamp
	if len(withPrefix(names, stampPrefix)) > 1 || err == nil && version < formatVersion {
		g.fail(errs.Bare(errs.New(errs.Corrupt,
			"the files of another database were put among its own while they were in use; %s", restoreAfresh)))
	}
}

// A watch spares most syncs the listing of the directory.
type watch struct {
	sync.Mutex
	modified time.Time // of the directory
	seen     time.Time // when that was first read
	settled  bool      // a listing has seen every change with that time
}

// checkAloneIfChanged is checkAlone, if a real directory may have gained a file.
func (g *guard) checkAloneIfChanged() {
	const tick = 20 * time.Millisecond // changes within one may get the same time
	disk, ok := g.FS.(*realDisk)
	if !ok {
		return
	}
	info, err := disk.root.Stat(".")
	if err != nil {
		return
	}
	w := &g.watch
	w.Lock()
	defer w.Unlock()
	if !info.ModTime().Equal(w.modified) {
		w.modified, w.seen, w.settled = info.ModTime(), time.Now(), false
	}
	if !w.settled {
		w.settled = time.Since(w.seen) > tick
		g.checkAlone()
	}
}

const restoreAfresh = "move the directory aside, and restore into a new one"

// checkUnmixed refuses a directory with the files of two databases, or of two ages of one.
func (s *Store) checkUnmixed(names []string) error {
	stamps := withPrefix(names, stampPrefix)
	mixed := len(stamps) > 1
	if !mixed {
		var err error
		if mixed, err = s.mixedWithFormat1(names, stamps); err != nil {
			return s.openError(err)
		}
	}
	if !mixed {
		return nil
	}
	wayOut := restoreAfresh
	if s.hasWholeBackup(names) {
		wayOut = fmt.Sprintf("the backup is still whole, so move the files that its file %s lists into a new directory", backupFile)
	}
	return errs.New(errs.Corrupt,
		"%s holds the files of two databases, as when a backup is restored over the old files; nothing was changed; %s",
		s.dir, wayOut)
}

// mixedWithFormat1 looks for what no crash leaves, since format 1 has no stamp.
func (s *Store) mixedWithFormat1(names, stamps []string) (bool, error) {
	if len(stamps) == 1 && strings.HasSuffix(stamps[0], openSuffix) {
		// Several crashes in a row can leave anything, unless the format file is another's.
		if version, err := readFormat(s.guard.FS, s.dir); err != nil || version > 1 {
			return false, nil //nolint:nilerr // inspectDir reports it
		}
	}
	// Pebble's Open is down to one marker before it writes its options.
	if len(withPrefix(names, manifestMarkerPrefix)) > 1 && len(withPrefix(names, optionsPrefix)) > 1 {
		return true, nil
	}
	if backup, err := s.hasOptionsOfBackup(names); err != nil || !backup {
		return false, err
	}
	// A backup that was never written to has no commit in a WAL, and none after its note.
	noted, err := readNote(s.guard.FS, s.dir)
	logged := false
	for _, name := range names {
		if _, ok := walNumber(name); ok && err == nil && !logged {
			reader := walReader{visit: func(uint64, []byte) bool {
				logged = true
				return false
			}}
			err = reader.readFile(s.guard.FS, s.guard.PathJoin(s.dir, name))
		}
	}
	return logged || noted != 0 && s.newestInTables(names) > noted, err
}

// hasOptionsOfBackup reports whether Pebble was last opened here to make a backup, which
// is done without a WAL.
func (s *Store) hasOptionsOfBackup(names []string) (bool, error) {
	for _, name := range withPrefix(names, optionsPrefix) {
		options, err := readFile(s.guard.FS, s.guard.PathJoin(s.dir, name), 1<<20)
		if err != nil || bytes.Contains(options, []byte("disable_wal=true")) {
			return err == nil, err
		}
	}
	return false, nil
}
