package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/internal/doors/command"
	"github.com/streambed/streambed/internal/doors/remote"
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

// An opener opens a directory that is free.
type opener func(dir string) (*streambed.DB, error)

func openReadOnly(dir string) (*streambed.DB, error) {
	return streambed.Open(dir, &streambed.Options{ReadOnly: true})
}

// openOrCreate opens a database as an application does, with its cleaner running.
func openOrCreate(dir string) (*streambed.DB, error) { return streambed.Open(dir, nil) }

// read calls use with the service of the database, which must exist. A directory that is free
// is opened so that nothing in it changes.
func (c *cli) read(ctx context.Context, use func(*admin.Service) error) error {
	return c.connect(ctx, openReadOnly, use)
}

// write calls use with the service of a database that takes writes.
func (c *cli) write(ctx context.Context, open opener, use func(*admin.Service) error) error {
	return c.connect(ctx, open, func(service *admin.Service) error {
		if err := refuseReadOnlyProgram(ctx, service); err != nil {
			return err
		}
		return use(service)
	})
}

// change calls check and then use with the service of one database, which must exist. A
// directory that is free is opened for writing only after check, so a command that is mistaken
// or declined has not touched a file.
func (c *cli) change(ctx context.Context, check, use func(*admin.Service) error) error {
	var checked *command.State // nil if a program has the database open
	err := c.write(ctx, openReadOnly, func(service *admin.Service) error {
		if err := check(service); err != nil {
			return err
		}
		if isHeld(service) {
			return use(service)
		}
		state, err := stateOf(service)
		checked = &state
		return err
	})
	if err != nil || checked == nil {
		return err
	}
	return c.connect(ctx, reopen, func(service *admin.Service) error {
		if state, err := stateOf(service); err != nil || !state.Equal(*checked) {
			return fmt.Errorf("the database in %s was replaced, or used by another process, after the command had checked it\n"+
				"Nothing was changed. If you still mean it, run the command again", c.where())
		}
		return use(service)
	})
}

// reopen opens a database for writing, and makes none if the directory has been moved away.
func reopen(dir string) (*streambed.DB, error) {
	if entries, err := os.ReadDir(dir); errors.Is(err, os.ErrNotExist) || err == nil && len(entries) == 0 {
		return nil, streambed.ErrNotFound
	}
	return command.OpenWithoutCleaning(dir)
}

// isHeld reports whether another process has the service's database open.
func isHeld(service *admin.Service) bool { return conn(service).Dir() != "" }

// stateOf fails if the service's database is held.
func stateOf(service *admin.Service) (command.State, error) {
	db, err := conn(service).DB()
	if err != nil {
		return command.State{}, err
	}
	return command.StateOf(db)
}

// connect calls use with the database's service. That is in this process if the directory is
// free, and otherwise in the program that has it open.
func (c *cli) connect(ctx context.Context, open opener, use func(*admin.Service) error) error {
	dir, err := c.dir()
	if err != nil {
		return err
	}
	db, service, err := c.openOrDial(ctx, dir, open)
	switch {
	case errors.Is(err, errNobodyListens):
		return c.inUseError(dir)
	case errors.Is(err, streambed.ErrNotFound):
		return openError(dir, err)
	case err != nil:
		return err
	case db != nil:
		return closeAfter(db, use(admin.New(db)))
	}
	defer c.watchProgram(ctx, service)()
	return use(service)
}

// openOrDial returns the database if its directory is free, or else the service of the program that has it open.
func (c *cli) openOrDial(ctx context.Context, dir string, open opener) (db *streambed.DB, service *admin.Service, err error) {
	err = retryWhileNobodyListens(ctx, func() error {
		db, err = open(dir)
		if errors.Is(err, streambed.ErrInUse) {
			service, err = c.dialOnce(ctx, dir)
		}
		return err
	})
	return db, service, err
}

func (c *cli) inUseError(dir string) error {
	advice := "If it is another command, or a program that is still starting, try again later. " +
		"To use the command while your program runs, have it call admin.Listen(db) after streambed.Open"
	if isPipe(c.stdin) {
		advice += "\nTwo commands in one pipe cannot both open a directory. Go through a file, or run 'streambed serve --kafka' first"
	}
	return fmt.Errorf("%s is in use by another process, which does not let the command in\n%s", dir, advice)
}

// dial is connect for a command that must never lock the directory. That is consume --follow.
func (c *cli) dial(ctx context.Context, use func(*admin.Service) error) error {
	dir, err := c.dir()
	if err != nil {
		return err
	}
	var service *admin.Service
	err = retryWhileNobodyListens(ctx, func() (err error) {
		service, err = c.dialOnce(ctx, dir)
		return err
	})
	if errors.Is(err, errNobodyListens) {
		return fmt.Errorf("--follow needs a program that has %s open and has called admin.Listen(db), as 'streambed serve' does\n"+
			"Start that program first, or leave out --follow", dir)
	}
	if err != nil {
		return err
	}
	defer c.watchProgram(ctx, service)()
	return use(service)
}

// keepOpen calls use with the database itself, for a command that needs the directory free and keeps
// it for long. Other commands reach the database through this one meanwhile.
func (c *cli) keepOpen(ctx context.Context, open opener, use func(*streambed.DB) error) error {
	dir, err := c.dir()
	if err != nil {
		return err
	}
	db, service, err := c.openOrDial(ctx, dir, open)
	if service != nil || errors.Is(err, errNobodyListens) {
		return openError(dir, streambed.ErrInUse)
	}
	if err != nil {
		return openError(dir, err)
	}
	if _, err := admin.Listen(db); err != nil {
		c.say("Other commands cannot reach the database while this one runs: %s.", inCommandWords.Replace(err.Error()))
	}
	return closeAfter(db, use(db))
}

// closeAfter closes a database, and returns what to report of that and of the command's own error.
func closeAfter(db *streambed.DB, err error) error {
	closeErr := db.Close()
	switch {
	case closeErr == nil || errors.Is(err, closeErr):
		return err
	case isClosedPipe(err): // it counts as success, so it would hide closeErr
		return closeErr
	}
	return errors.Join(err, closeErr)
}

func openError(dir string, err error) error {
	switch {
	case errors.Is(err, streambed.ErrNotFound):
		return fmt.Errorf("there is no database in %s; check --dir, or make one with 'streambed produce' or 'streambed topic create'", dir)
	case errors.Is(err, streambed.ErrInUse):
		return fmt.Errorf("%s is in use by another process, and this command needs it to itself; stop that process first", dir)
	}
	return err
}

// refuseReadOnlyProgram fails if another process has the database open, and takes no writes.
func refuseReadOnlyProgram(ctx context.Context, service *admin.Service) error {
	dir := conn(service).Dir()
	if dir == "" {
		return nil
	}
	status, err := command.GetStatus.Call(ctx, conn(service), remote.None{})
	if status.ReadOnly {
		return fmt.Errorf("another process has %s open read-only, as 'streambed serve' without --kafka does; stop it to make changes", dir)
	}
	return err
}

// conn returns the way by which the calls of package command reach a service's database.
func conn(service *admin.Service) *remote.Conn { return (*remote.Conn)(service) }

// findTopic describes a topic that a command needs to exist.
func findTopic(ctx context.Context, service *admin.Service, name string) (admin.Topic, error) {
	t, err := service.Topic(ctx, name)
	if errors.Is(err, streambed.ErrNotFound) {
		return t, fmt.Errorf("there is no topic %s; 'streambed topic list' shows those that exist", oneLine(name))
	}
	return t, err
}

func refTo(t admin.Topic) command.TopicRef { return command.TopicRef{Name: t.Name, ID: t.ID} }
