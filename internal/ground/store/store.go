// Package store is the database's one write path, and the only package that
// knows Pebble.
//
// The layers above keep two copies of whatever they hold in memory. Accepted
// state belongs to the commit lock: only an Op's Check and Apply touch it.
// Visible state belongs to the publish lock: only an Op's Publish writes it,
// once the commit is durable, and readers take RLock.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/wake"
)

// Options configure a Store. Clock and Logger are required.
type Options struct {
	// FS replaces the operating system's file system.
	FS vfs.FS
	// Memory keeps everything in memory, with no write-ahead log.
	Memory bool
	// SyncEvery, if positive, acknowledges commits at once and syncs them
	// within this time.
	SyncEvery  time.Duration
	ReadOnly   bool
	CacheBytes int64
	Clock      clock.Clock
	Logger     *slog.Logger
	Bulk       BulkKeys
	// NoCleaning is for the engine: retention and compaction run only when asked for.
	NoCleaning bool
	// MemtableBytes lets a test reach flushes and compactions with little data.
	// Zero means 32 MiB, or less on a small disk.
	MemtableBytes int

	// copying marks the target of a backup, which is no database until it is whole.
	copying bool
}

// A Store is an ordered key-value space with atomic, durable commits.
type Store struct {
	db     handle
	dir    string
	opts   Options
	guard  *guard
	lock   *dirLock
	users  gate
	series *busySeries
	note   note
	room   room

	compactions pacer
	tableBytes  int64 // about the largest that a table gets

	// turn is the commit lock. It is a channel so that waiting can be cancelled.
	turn     chan struct{}
	accepted uint64 // the newest commit number given out; under turn
	writer   Writer // under turn
	timer    Op     // gives each commit its Time; under turn

	tidying chan struct{} // a lock
	tidyDue atomic.Bool

	unwritten atomic.Bool   // the store is a backup that has not had its first write
	written   chan struct{} // closed unless unwritten

	rotated  atomic.Bool // Pebble has started a memtable since the last admission
	progress wake.Signal // a flush or a compaction has ended

	mu struct {
		sync.RWMutex           // the publish lock
		changed      sync.Cond // visible has moved, or never will
		visible      uint64    // visible <= accepted
		pending      []*Commit // accepted and not visible, oldest first
		latency      histogram
		stopSync     func() // set while a timed sync is due
	}

	// Not under the publish lock, so that Publish may take and close them.
	snapshots     sync.Map     // the open ones, as keys
	waitingScrubs atomic.Int64 // the calls of Scrub that wait for snapshots to close
}

// Open opens the store in dir, and creates it if dir is missing or empty.
func Open(dir string, opts Options) (_ *Store, err error) {
	s, err := newStore(dir, opts)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			closeDisk(s.guard.FS)
		}
	}()
	var fresh bool
	if s.lock, fresh, err = claimDir(s.guard.FS, s.dir, opts); err != nil {
		return nil, err
	}
	if !fresh {
		s.measureDisk()
	}
	if s.note.number, err = s.openPebble(fresh, false); err != nil {
		return nil, errors.Join(err, s.lock.Close())
	}
	if err := s.start(fresh); err != nil {
		s.users.close() // tidySoon may have entered
		return nil, errors.Join(err, s.closePebble(), s.lock.Close())
	}
	return s, nil
}

func newStore(dir string, opts Options) (*Store, error) {
	disk, dir, err := locate(dir, opts)
	if err != nil {
		return nil, err
	}
	// The WALs, a flush and a table that is being pruned must each be a small part of the disk.
	const shareOfDisk, leastBytes = 32, 64 << 10
	usable, _ := measure(disk, dir)
	if usable < shareOfDisk*memtableBytes {
		own, _ := sizeOfFiles(disk, dir) // claimDir reports a directory that cannot be listed
		usable += own
	}
	largest := min(max(usable/shareOfDisk, leastBytes), memtableBytes)
	opts.MemtableBytes = cmp.Or(opts.MemtableBytes, int(largest))

	s := &Store{
		dir: dir, opts: opts, guard: newGuard(disk, dir, opts.Logger), tableBytes: min(largest, tableBytes),
		series: newBusySeries(opts.Bulk),
		turn:   make(chan struct{}, 1), tidying: make(chan struct{}, 1), written: make(chan struct{}), progress: wake.New(),
	}
	s.timer = Funcs{OnCheck: func(w *Writer) error {
		w.Time = opts.Clock.Now().UnixMilli()
		return nil
	}}
	s.room.making = make(chan struct{}, 1)
	s.users.init()
	s.mu.changed.L = &s.mu
	return s, nil
}

// measureDisk has the guard watch for a full disk, if the disk lets it.
func (s *Store) measureDisk() {
	if _, ok := measure(s.guard.FS, s.dir); ok && s.hasWAL() && !s.opts.ReadOnly {
		s.guard.space.measured = true
		s.guard.findReserve()
	}
}

// openPebble sets s.db, and returns the noted commit.
func (s *Store) openPebble(fresh, again bool) (noted uint64, err error) {
	v := &survey{version: formatVersion}
	if !fresh {
		v, err = s.survey()
	} else if v.names, err = s.guard.FS.List(s.dir); err != nil {
		err = unusable(s.dir, err)
	} else {
		err = s.checkNoStranger(v)
	}
	if err == nil && !again {
		var backup bool
		backup, err = s.isBackup(v)
		s.unwritten.Store(backup)
	}
	if err != nil {
		return 0, cmp.Or(s.Err(), err)
	}
	s.guard.prepare = sync.OnceFunc(func() {
		if s.hasWAL() {
			if err := s.prepare(v, again); err != nil {
				s.guard.fail(errs.Bare(err))
			}
		}
	})
	options := pebbleOptions(s, fresh)
	s.compactions = options.Experimental.CompactionScheduler.(pacer)
	db, err := pebble.Open(s.dir, options)
	if err != nil {
		return 0, cmp.Or(s.Err(), s.openError(err))
	}
	s.db = db
	s.compactions.start()
	return v.noted, nil
}

func (s *Store) start(fresh bool) (err error) {
	if fresh && s.hasWAL() && s.Err() == nil {
		// Pebble writes a new database's first WAL in an old format that cannot
		// tell damage from a torn end. A flush starts another.
		if err := s.flush(context.Background()); err != nil {
			return err
		}
		if err := finishDir(s.guard.FS, s.dir, unfinishedFile); err != nil {
			return err
		}
		s.measureDisk()
	}
	s.guard.arm()
	if err := s.Err(); err != nil {
		return err
	}
	if s.accepted, err = s.reachedAtLeast(s.note.number); err != nil {
		return err
	}
	s.mu.visible = s.accepted
	if !s.unwritten.Load() {
		close(s.written)
	}
	if s.opts.Memory || s.opts.ReadOnly {
		return nil
	}
	if err := s.openNote(); err != nil {
		return err
	}
	return s.tidy(context.Background())
}

// Close waits for the calls in progress and releases the directory. It returns
// the error that made the store refuse writes, if there is one. Call it once.
func (s *Store) Close() error {
	defer closeDisk(s.guard.FS)
	return s.close()
}

func (s *Store) close() error {
	s.users.close()
	defer s.stopTimers()

	var err error
	for snapshot := range s.snapshots.Range {
		err = errors.Join(err, snapshot.(*Snapshot).snap.Close())
	}
	writable := !s.opts.Memory && s.writable() == nil
	if writable {
		// Tables are checked more thoroughly than the WAL, and open sooner.
		if err = errors.Join(err, s.flush(context.Background())); err == nil {
			s.noteDurable(s.accepted)
			err = s.tidy(context.Background())
		}
	}
	err = errors.Join(err, s.closePebble())
	if writable && s.hasWAL() && err == nil {
		if err := s.leaveTidy(); err != nil {
			s.guard.fail(errs.Bare(err))
		}
	}
	err = errors.Join(err, s.lock.Close())
	return cmp.Or(s.Err(), err)
}

// stopTimers calls the user's clock, so it comes last, when a panic can leave nothing locked.
func (s *Store) stopTimers() {
	s.mu.RLock()
	stopSync := s.mu.stopSync
	s.mu.RUnlock()
	for _, stop := range []func(){stopSync, s.note.stopSync} {
		if stop != nil {
			stop()
		}
	}
}

func (s *Store) closePebble() error {
	s.note.close()
	s.guard.release()
	if s.db == nil {
		return nil
	}
	if err := s.db.Close(); err != nil {
		return fmt.Errorf("streambed: closing %s: %w", s.dir, err)
	}
	return nil
}

// flush moves the memtables into tables.
func (s *Store) flush(ctx context.Context) error {
	flushed, err := dbOf(s).AsyncFlush()
	if err != nil {
		return fmt.Errorf("streambed: flushing %s: %w", s.dir, err)
	}
	select {
	case <-flushed:
	case <-s.guard.failed:
	case <-ctx.Done():
		return ctx.Err()
	}
	return s.Err()
}

// flushOrLeave is flush for a caller that may not want to wait. Pebble syncs the WAL
// before AsyncFlush returns, so that is left to a goroutine, which Close waits for.
func (s *Store) flushOrLeave(ctx context.Context) error {
	if err := s.users.enter(); err != nil {
		return err
	}
	outcome := make(chan error, 1)
	go func() {
		defer s.users.leave()
		outcome <- s.flush(ctx)
	}()
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Store) hasWAL() bool { return !s.opts.Memory && !s.opts.copying }

// Err returns the fault that makes the store refuse writes, or nil.
func (s *Store) Err() error { return s.guard.err() }

// Done is closed when Close is called.
func (s *Store) Done() <-chan struct{} { return s.users.closing }

// ReadOnly reports whether the store refuses every commit.
func (s *Store) ReadOnly() bool { return s.opts.ReadOnly }

// Root returns the open directory, which the caller must not close. It is nil unless the
// store is on the operating system's file system.
func (s *Store) Root() *os.Root {
	if disk, ok := s.guard.FS.(*realDisk); ok {
		return disk.root
	}
	return nil
}

// Visible returns the number of the newest commit that readers see.
func (s *Store) Visible() uint64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.mu.visible
}

// RLock holds off publication, so that all visible state is of one commit. It
// must not be held across another call into the store.
func (s *Store) RLock() { s.mu.RLock() }

// RUnlock undoes RLock.
func (s *Store) RUnlock() { s.mu.RUnlock() }

// VisibleLocked is Visible for a caller between RLock and RUnlock.
func (s *Store) VisibleLocked() uint64 { return s.mu.visible }
