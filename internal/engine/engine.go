// Package engine wires a database's parts together and owns their lifetimes.
//
// streambed.DB is defined as engine.DB, so the packages beside it convert the
// pointer and are in. That is why DB has no exported field.
package engine

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/streambed/streambed/internal/engine/cleaner"
	"github.com/streambed/streambed/internal/engine/erasure"
	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/engine/schedule"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/engine/transaction"
	"github.com/streambed/streambed/internal/engine/work"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

const defaultCacheBytes = 32 << 20

// A DB is an open database.
type DB struct {
	opened  time.Time
	store   *store.Store
	log     *topiclog.Log
	groups  *group.Groups
	cleaner *cleaner.Cleaner
	eraser  *erasure.Eraser
	workers *work.Workers
	clock   clock.Clock
	logger  *slog.Logger

	scheduler    *schedule.Scheduler
	transactions *transaction.Coordinator

	tracker      *clock.Tracker
	identity     identity
	stopWatching func() // the clock

	closed  atomic.Bool
	closing sync.Once
	claims  sync.Map
	running sync.Map // of Application, by name
	updates updates
	// handlers has the numbers of the goroutines that run work groups' handlers.
	handlers sync.Map

	mu struct {
		sync.Mutex
		attached []*attachment // oldest first
		sealed   bool          // Close has begun, so nothing more may attach
	}
}

type attachment struct{ stop func() error }

func withDefaults(opts store.Options) store.Options {
	if opts.Clock == nil {
		opts.Clock = &clock.System{}
	}
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	opts.Bulk = keyspace.Bulk
	opts.PartOf = keyspace.StatePart
	if opts.CacheBytes == 0 {
		opts.CacheBytes = defaultCacheBytes
	}
	return opts
}

// Open opens a database. It fills in the options that are zero.
func Open(dir string, opts store.Options) (*DB, error) {
	opts = withDefaults(opts)
	s, err := store.Open(dir, opts)
	if err != nil {
		return nil, err
	}
	db := &DB{store: s, clock: opts.Clock, logger: opts.Logger, opened: opts.Clock.Now()}
	if err := db.start(!opts.ReadOnly && !opts.NoCleaning); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return db, nil
}

// start loads the parts above the store, and starts their goroutines.
func (db *DB) start(cleanInBackground bool) (err error) {
	if db.log, err = topiclog.Open(db.store); err != nil {
		return err
	}
	if err := db.loadTracker(); err != nil {
		return err
	}
	db.store.StartIngests()
	if db.groups, err = group.Open(db.store, catalogs{db.store}); err != nil {
		return err
	}
	if db.scheduler, err = schedule.Open(db.store, db.log, db.clock, db.logger); err != nil {
		return err
	}
	if db.transactions, err = transaction.Open(db.store, db.log, db.groups, db.tracker, db.logger); err != nil {
		return err
	}
	db.workers = work.New(db.store, db.log, db.groups, db.clock, db.logger)
	if db.cleaner, err = cleaner.Start(db.store, db.log, db.groups, db.tracker, db.logger, cleanInBackground); err != nil {
		return err
	}
	db.cleaner.OnRemoval(db.workers.Removed)
	db.eraser = erasure.Open(db.store, db.log, db.cleaner, db.scheduler, db.logger)
	db.scheduler.Start()
	db.transactions.Start()
	db.stopWatching = db.tracker.Watch(db.clockStepped)
	return nil
}

// Store returns the write path.
func (db *DB) Store() *store.Store { return db.store }

// Log returns the topics.
func (db *DB) Log() *topiclog.Log { return db.log }

// Groups returns the consumer groups.
func (db *DB) Groups() *group.Groups { return db.groups }

// Transactions returns the coordinator of Kafka's transactions.
func (db *DB) Transactions() *transaction.Coordinator { return db.transactions }

// Cleaner returns what applies retention and compaction.
func (db *DB) Cleaner() *cleaner.Cleaner { return db.cleaner }

// Eraser returns what erases keys.
func (db *DB) Eraser() *erasure.Eraser { return db.eraser }

// Clock returns the source of wall time.
func (db *DB) Clock() clock.Clock { return db.clock }

// Opened returns what the clock read at Open.
func (db *DB) Opened() time.Time { return db.opened }

// Tracker returns what is known of the clock's steps.
func (db *DB) Tracker() *clock.Tracker { return db.tracker }

// Logger returns where to report what no caller is waiting for.
func (db *DB) Logger() *slog.Logger { return db.logger }

// Err returns an error unless db is open. Every entry point calls it first.
func (db *DB) Err() error {
	switch {
	case db == nil || db.store == nil:
		return errs.New(errs.Invalid, "the database is nil or was not opened; get one from Open or OpenMemory")
	case db.closed.Load():
		return errs.DatabaseClosed
	}
	return nil
}

// Attach has Close call stop, while the database still works, unless detach was
// called before. stop may run beside its owner's own call of it.
func (db *DB) Attach(stop func() error) (detach func(), err error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.mu.sealed {
		return nil, errs.DatabaseClosed
	}
	a := &attachment{stop}
	db.mu.attached = append(db.mu.attached, a)
	return func() {
		db.mu.Lock()
		defer db.mu.Unlock()
		db.mu.attached = slices.DeleteFunc(db.mu.attached, func(b *attachment) bool { return a == b })
	}, nil
}

// Claim gives the caller sole use of a name until it calls release, unless
// someone has it.
func (db *DB) Claim(name string) (release func(), ok bool) {
	_, taken := db.claims.LoadOrStore(name, nil)
	return func() { db.claims.Delete(name) }, !taken
}

// An Application is a running streams application, as tools see it. Package streams adds
// a method for the figures of its steps, whose type the engine cannot name.
type Application interface {
	// View returns its catalog and state as of the latest durable round, until done is called.
	View() (_ store.Source, done func(), _ error)
}

// Register has Running find app, which must be comparable, until unregister is called
// or another takes its name.
func (db *DB) Register(name string, app Application) (unregister func()) {
	db.running.Store(name, app)
	return func() { db.running.CompareAndDelete(name, app) }
}

// Running returns the application of that name, if it runs.
func (db *DB) Running(name string) (app Application, ok bool) {
	found, _ := db.running.Load(name)
	app, ok = found.(Application)
	return app, ok
}

// Close stops the work in the background, then what is attached, newest first, and then the store.
// Later calls wait for the first and return nil.
func (db *DB) Close() (err error) {
	if db == nil || db.store == nil {
		return db.Err()
	}
	if _, isHandler := db.handlers.Load(goroutine()); isHandler {
		return errCloseInHandler
	}
	db.closing.Do(func() {
		db.stopWatching()
		db.eraser.Stop()
		db.scheduler.Stop()
		db.transactions.Stop()
		db.cleaner.Stop()
		db.mu.Lock()
		attached := db.mu.attached
		db.mu.attached = nil
		db.mu.sealed = true
		db.mu.Unlock()
		for _, a := range slices.Backward(attached) {
			err = joinNew(err, a.stop())
		}
		db.closed.Store(true)
		err = joinNew(err, db.store.Close())
	})
	return err
}

// joinNew keeps one disk fault from being reported by everyone who met it.
func joinNew(err, next error) error {
	if next == nil || errors.Is(err, next) {
		return err
	}
	return errors.Join(err, next)
}

// DeleteTopic removes a topic and every group's offsets in it.
func (db *DB) DeleteTopic(ctx context.Context, name string) error {
	t, err := db.log.Topic(name)
	if err != nil {
		return err
	}
	return db.store.Commit(ctx, db.Deletion(t)...)
}

// Deletion returns the ops that delete a topic.
func (db *DB) Deletion(t *topiclog.Topic) []store.Op {
	return []store.Op{
		t.Deletion(), db.groups.Forget(t), db.scheduler.Forget(t),
		store.Funcs{OnPublish: func() { db.cleaner.Deleted(t) }},
	}
}
