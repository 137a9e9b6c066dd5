package admin

import (
	"context"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/doors/remote"
)

// A Service describes, browses and manages one database. It is safe for concurrent use,
// and needs no closing. Once the database is closed, its calls return [streambed.ErrClosed].
type Service remote.Conn

// New returns the service of a database that is open in this process.
func New(db *streambed.DB) *Service { return (*Service)(remote.Local(db)) }

// Dial returns the service of the database in dir, which another process has open. If that
// process has not called [Listen], or there is none, it returns [streambed.ErrNotFound].
// The service ends with that listener, so dial again after the process has restarted.
func Dial(ctx context.Context, dir string) (*Service, error) {
	conn, err := remote.Dial(ctx, dir)
	return (*Service)(conn), err
}

func (s *Service) conn() *remote.Conn { return (*remote.Conn)(s) }
