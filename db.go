package streambed

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

// A DB is an open database. It is safe for concurrent use.
type DB engine.DB

// Options configure a database. The zero value, like nil, is durable and silent.
type Options struct {
	Durability Durability
	// SyncEvery is the longest that a Buffered commit waits for its sync. Zero
	// means 100 ms.
	SyncEvery time.Duration
	// ReadOnly opens a database that exists, and changes nothing in it: every write
	// returns [ErrReadOnly]. It still locks the directory.
	ReadOnly bool
	// CacheBytes bounds the cache of what was read from disk. Zero means 32 MiB.
	CacheBytes int64
	// Clock replaces the system's clock, and is believed however it jumps. A step of the
	// system's own is believed once it has lasted ten minutes.
	Clock Clock
	// Logger is told of faults and background work. Nil means silence.
	Logger *slog.Logger

	_ [0]func() // not comparable, so that any field can be added
}

// Durability says when a commit is acknowledged and shown to readers.
type Durability int

const (
	// Durable waits until the commit is on disk. A crash loses nothing that was
	// acknowledged or seen.
	Durable Durability = iota
	// Buffered does not wait. A crash, even of the process alone, may lose the
	// newest commits, whole and in order, though a reader saw them.
	Buffered
)

// A Clock is the source of wall time: of timestamps that a writer leaves zero, of arrival,
// and of everything that is timed. It is any type with these methods that is safe for
// concurrent use:
//
//	Now() time.Time
//	// AfterFunc calls f once d has passed, unless stop is called first. It must
//	// not call f before it returns.
//	AfterFunc(d time.Duration, f func()) (stop func())
type Clock = clock.Clock

const defaultSyncEvery = 100 * time.Millisecond

// Open opens the database in dir, and creates it if dir is missing or empty.
// One DB at a time can have a directory open. Only its owner can read the files.
//
// Open works on a full disk, so that [DB.DeleteTopic] or [DB.Trim] can free it.
func Open(dir string, opts *Options) (*DB, error) { return open(dir, opts, false) }

// OpenMemory opens an empty database that lives in memory until it is closed.
func OpenMemory(opts *Options) (*DB, error) { return open("", opts, true) }

func open(dir string, opts *Options, memory bool) (*DB, error) {
	if opts == nil {
		opts = &Options{}
	}
	if err := opts.validate(); err != nil {
		return nil, err
	}
	if memory && opts.ReadOnly {
		return nil, errs.New(errs.Invalid, "a database in memory begins empty, so it cannot be ReadOnly; use Open")
	}
	settings := store.Options{
		Memory: memory, ReadOnly: opts.ReadOnly, CacheBytes: opts.CacheBytes, Clock: opts.Clock, Logger: opts.Logger,
	}
	if opts.Durability == Buffered {
		settings.SyncEvery = cmp.Or(opts.SyncEvery, defaultSyncEvery)
	}
	e, err := engine.Open(dir, settings)
	return (*DB)(e), err
}

func (o *Options) validate() error {
	const maxCacheBytes = 1 << 50
	switch {
	case o.Durability != Durable && o.Durability != Buffered:
		return errs.New(errs.Invalid, "Options.Durability is %d; use Durable or Buffered", o.Durability)
	case o.SyncEvery < 0:
		return errs.New(errs.Invalid, "Options.SyncEvery is %v; use a positive time, or zero for the default", o.SyncEvery)
	case o.SyncEvery > 0 && o.Durability == Durable:
		return errs.New(errs.Invalid, "Options.SyncEvery is set, but every commit is synced; set Durability to Buffered too")
	case o.CacheBytes < 0 || o.CacheBytes > maxCacheBytes:
		return errs.New(errs.Invalid, "Options.CacheBytes is %d; use a size that fits in memory, or zero for the default",
			o.CacheBytes)
	}
	return nil
}

func (db *DB) engine() *engine.DB { return (*engine.DB)(db) }

// Sync returns once every acknowledged commit is on disk. Only a Buffered
// database has anything to do.
func (db *DB) Sync() error {
	if err := db.engine().Err(); err != nil {
		return err
	}
	return db.engine().Store().Sync()
}

// Close closes the producers, consumers and applications that are still open,
// newest first, each as its own Close would. Then it syncs and releases the
// directory. Closing again does nothing; any other call returns [ErrClosed].
// Close waits for the handlers of consumer.Work, so to one of those it returns [ErrInvalid].
func (db *DB) Close() error { return db.engine().Close() }
