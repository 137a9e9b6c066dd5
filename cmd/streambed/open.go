package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/log"
)

const dirVariable = "STREAMBED_DIR"

// dir returns the database's directory, as the user named it.
func (c *cli) dir() (string, error) {
	dir := cmp.Or(c.dirFlag, os.Getenv(dirVariable))
	if dir == "" {
		return "", usagef("name the database's directory with --dir or %s", dirVariable)
	}
	return dir, nil
}

// read calls use with the database, which must exist, opened so that nothing in it changes.
func (c *cli) read(use func(*streambed.DB) error) error {
	return c.with(&streambed.Options{ReadOnly: true}, use)
}

// change calls use with the database, which must exist, opened for writing.
//
// Such an open lets retention and compaction run. So check comes first, on a
// read-only one: a command that is mistaken or declined there has changed nothing.
func (c *cli) change(check, use func(*streambed.DB) error) error {
	if err := c.read(check); err != nil {
		return err
	}
	return c.with(nil, use)
}

// create calls use with the database opened for writing, and makes it if there is
// none. opts may be nil.
func (c *cli) create(opts *streambed.Options, use func(*streambed.DB) error) error {
	return c.with(opts, use)
}

func (c *cli) with(opts *streambed.Options, use func(*streambed.DB) error) error {
	dir, err := c.dir()
	if err != nil {
		return err
	}
	db, err := streambed.Open(dir, opts)
	if err != nil {
		return openError(dir, err)
	}
	err = use(db)
	closeErr := db.Close()
	switch {
	case closeErr == nil || errors.Is(err, closeErr):
		return err
	case isClosedPipe(err): // which would hide it
		return closeErr
	}
	return errors.Join(err, closeErr)
}

func openError(dir string, err error) error {
	switch {
	case errors.Is(err, streambed.ErrNotFound):
		return noDatabase{dir}
	case errors.Is(err, streambed.ErrInUse):
		return fmt.Errorf("%s is in use by another process, and only one can have it open\n"+
			"Stop that process, or look at the data in its web console: 'streambed serve' prints the address,\n"+
			"and an application can mount package console (see docs/console.md)", dir)
	}
	return err
}

// noDatabase is the error for a directory that is missing or empty.
type noDatabase struct{ dir string }

func (e noDatabase) Error() string {
	return "there is no database in " + e.dir + "; check --dir, or make one with 'streambed produce' or 'streambed topic create'"
}

// logOf returns db's topics as bytes.
func logOf(db *streambed.DB) *log.Log { return (*engine.DB)(db).Log() }
