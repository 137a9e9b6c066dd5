package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/typed/access"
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

// where returns the database's directory in full, for what a destructive command says.
// It is for use once the database has been opened.
func (c *cli) where() string {
	dir, _ := c.dir()
	if full, err := filepath.Abs(dir); err == nil {
		return full
	}
	return dir
}

// read calls use with the database, which must exist, opened so that nothing in it changes.
func (c *cli) read(use func(*streambed.DB) error) error {
	return c.with(func(dir string) (*streambed.DB, error) {
		return streambed.Open(dir, &streambed.Options{ReadOnly: true})
	}, use)
}

// change calls check with the database, which must exist, opened for reading, and then
// use with it opened for writing. So a command that is mistaken or declined in check
// has not touched a file.
func (c *cli) change(check, use func(*streambed.DB) error) error {
	if err := c.read(check); err != nil {
		return err
	}
	return c.withoutCleaning(use)
}

// withoutCleaning is create with retention and compaction off. A command changes only
// what it names, and one that lengthens retention must not first lose what it is to save.
func (c *cli) withoutCleaning(use func(*streambed.DB) error) error {
	return c.with(func(dir string) (*streambed.DB, error) {
		db, err := engine.Open(dir, store.Options{NoCleaning: true})
		return (*streambed.DB)(db), err
	}, use)
}

// create calls use with the database opened for writing, and makes it if there is
// none. opts may be nil.
func (c *cli) create(opts *streambed.Options, use func(*streambed.DB) error) error {
	return c.with(func(dir string) (*streambed.DB, error) { return streambed.Open(dir, opts) }, use)
}

func (c *cli) with(open func(dir string) (*streambed.DB, error), use func(*streambed.DB) error) error {
	dir, err := c.dir()
	if err != nil {
		return err
	}
	db, err := open(dir)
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
func logOf(db *streambed.DB) *topiclog.Log { return access.Engine(db).Log() }

// findTopic returns a topic that a command needs to exist.
func findTopic(db *streambed.DB, name string) (*topiclog.Topic, error) {
	t, err := logOf(db).Topic(name)
	if errors.Is(err, streambed.ErrNotFound) {
		return nil, fmt.Errorf("there is no topic %s; 'streambed topic list' shows those that exist", oneLine(name))
	}
	return t, err
}
