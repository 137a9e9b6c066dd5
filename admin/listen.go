package admin

import (
	"fmt"
	"sync"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/doors/remote"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/typed/access"
)

// A Listener lets other processes reach an open database.
type Listener struct {
	stop   func() error
	detach func() // from the database
}

// Listen lets the streambed command, and [Dial], reach db from other processes, until db or the
// listener is closed. Whoever can connect may read and change everything, so the socket lies
// in a folder inside the database's directory that only the owner can enter.
//
// A database that is open read-only refuses their writes. If its socket cannot be made, as on a
// read-only disk, Listen tells the database's logger and succeeds without one.
func Listen(db *streambed.DB) (*Listener, error) {
	engine := access.Engine(db)
	if err := engine.Err(); err != nil {
		return nil, err
	}
	dir := engine.Store().Root()
	if dir == nil {
		return nil, errs.New(errs.Invalid, "a database in memory has no directory for the socket; use admin.New within the process")
	}
	release, ok := engine.Claim("admin socket")
	if !ok {
		return nil, errs.New(errs.InUse, "admin.Listen was already called for %s; once is enough", dir.Name())
	}
	server, err := remote.Listen(db, dir)
	if err != nil {
		release()
		if engine.Store().ReadOnly() {
			engine.Logger().Warn("the command cannot reach this database, since its socket cannot be made", "dir", dir.Name(), "err", err)
			return &Listener{}, nil
		}
		return nil, fmt.Errorf("streambed: cannot make the admin socket in %s: %w", dir.Name(), err)
	}
	l := &Listener{}
	l.stop = sync.OnceValue(func() error {
		defer release()
		return server.Close()
	})
	if l.detach, err = engine.Attach(l.stop); err != nil {
		_ = l.stop() // the database is closing, which is the error to report
		return nil, err
	}
	return l, nil
}

// Close removes the socket, and ends the calls in progress with [streambed.ErrClosed]. It gives
// a command that reads as a group up to two seconds to commit, and waits for no other client.
// Closing again does nothing.
func (l *Listener) Close() error {
	if l == nil || l.stop == nil {
		return nil
	}
	defer l.detach()
	return l.stop()
}
