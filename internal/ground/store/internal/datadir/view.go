package datadir

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store/internal/rawfile"
)

// ViewTables calls view with a read-only Pebble that has the tables of d and nothing from its
// WALs. It returns the names of the WALs that recovery would replay, oldest first. Pebble is
// told that the missing files are there, so that it opens without them.
func ViewTables(d *Dir, missing []string, view func(tables *pebble.DB) error) (wals []string, _ error) {
	lock, err := lockInMemory(d.Path) // an open Pebble may be using the real one
	if err != nil {
		return nil, d.OpenError(err)
	}
	defer lock.Close() //nolint:errcheck // it is in memory
	disk := &emptyWALs{FS: d.FS, missing: missing}
	var fatal error
	o := BaseOptions(d, func(err error) { fatal = d.OpenError(err) })
	o.FS = disk
	o.Lock = lock
	o.ReadOnly = true
	o.ErrorIfNotExists = true
	o.DisableTableStats = true
	db, err := pebble.Open(d.Path, o)
	switch {
	case errors.Is(err, pebble.ErrDBDoesNotExist), errors.Is(err, pebble.ErrDBNotPristine):
		return nil, errs.New(errs.Corrupt, "%s has lost one of its marker.* files; %s", d.Path, WayOut)
	case err != nil && disk.lastOpened != "":
		return nil, d.OpenError(fmt.Errorf("%s: %w", disk.lastOpened, err))
	case err != nil:
		return nil, d.OpenError(err)
	}
	viewErr := view(db)
	closeErr := db.Close()
	switch {
	case viewErr != nil:
		return nil, viewErr
	case closeErr != nil:
		return nil, fmt.Errorf("streambed: opening %s: %w", d.Path, closeErr)
	}
	return slices.Compact(disk.wals), fatal
}

// emptyWALs is a file system in which every WAL reads as empty, and misnamed files are hidden.
type emptyWALs struct {
	vfs.FS
	missing []string // files that are listed although they are not there
	wals    []string // the WALs that were opened
	// lastOpened is the latest file that was opened, other than a table or a WAL. An error is blamed on it.
	lastOpened string
}

func (e *emptyWALs) List(dir string) ([]string, error) {
	names, err := e.FS.List(dir)
	return append(slices.DeleteFunc(names, isMisnamed), e.missing...), err
}

func (e *emptyWALs) Open(path string, opts ...vfs.OpenOption) (vfs.File, error) {
	name := e.PathBase(path)
	if rawfile.IsWAL(name) {
		e.wals = append(e.wals, name)
		return vfs.NewMemFile(nil), nil
	}
	if !rawfile.IsTable(name) {
		e.lastOpened = name
	}
	return e.FS.Open(path, opts...)
}
