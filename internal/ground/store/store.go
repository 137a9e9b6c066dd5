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
	"golang.org/x/sync/semaphore"

	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store/internal/datadir"
	"github.com/streambed/streambed/internal/ground/wake"
)

// WayOut ends the message of an error for damage.
const WayOut = datadir.WayOut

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
	// PartOf, if set, returns the prefix that a key shares with the others of its part, or nil if it is in none. No
	// such prefix begins with another. The store keeps busy parts apart on disk, which changes nothing that can be read.
	PartOf func(key []byte) []byte
	// NoCleaning asks the store's user to remove nothing in the background. The store does not read it.
	NoCleaning bool
	// MemtableBytes lets a test reach flushes and compactions with little data.
	// Zero means 32 MiB, or less on a small disk.
	MemtableBytes int
	// IngestBytes lets a test ingest small commits. Zero means a share of MemtableBytes.
	IngestBytes int

	// writingBackup says that the store is a backup in the making, which is no database until it is whole.
	writingBackup bool
}

// A Store is an ordered key-value space with atomic, durable commits.
type Store struct {
	db      opaque // Pebble; see dbOf
	opts    Options
	dir     *datadir.Dir
	dirLock *datadir.Lock
	fs      *pebbleFS // the directory as Pebble sees it
	calls   *activeCalls
	series  *busySeries
	parts   *busyParts
	durable durableFile
	budget  spaceBudget
	ingests *ingests

	compactions    compactionSwitch
	maxTableBytes  int64 // about the largest that a table gets
	minIngestBytes int

	recovered uint64 // the newest commit number when the store was opened

	// commitLock is a channel so that a wait for it can be cancelled. A semaphore
	// would allocate for each commit that waits.
	commitLock chan struct{}
	accepted   uint64 // the newest commit number given out; under commitLock
	writer     Writer // under commitLock
	firstOp    Op     // gives each commit its Time; under commitLock

	fitting *semaphore.Weighted // the lock of fitSpareSpace
	fitDue  atomic.Bool         // a goroutine is about to call fitSpareSpace

	isBackup atomic.Bool   // the store is a backup that has not had its first write
	written  chan struct{} // closed unless isBackup

	newMemtable atomic.Bool // Pebble has started a memtable since awaitPebble last looked
	progress    wake.Signal // a flush or a compaction has ended

	mu struct {
		sync.RWMutex           // the publish lock
		changed      sync.Cond // visible has moved, or never will
		visible      uint64    // visible <= accepted
		pending      []*Commit // accepted and not visible, oldest first
		latency      histogram
		stopSync     func() // set while a timed sync is due
	}

	// snapshots has the open ones as its keys. It is not under the publish lock, so that
	// Publish may take and close them.
	snapshots     sync.Map
	waitingScrubs atomic.Int64 // the calls of Scrub that wait for snapshots to close

	manifestNumber atomic.Uint64 // of the one that the next Open would read
}

// Open opens the store in dir, and creates it if dir is missing or empty.
func Open(dir string, opts Options) (*Store, error) {
	disk := opts.FS
	if opts.Memory {
		disk = vfs.NewMem()
		dir = "/memory"
	}
	d, err := datadir.Open(disk, dir, opts.ReadOnly, opts.Logger)
	if err != nil {
		return nil, err
	}
	s := newStore(d, opts)
	if err := s.open(); err != nil {
		d.Close()
		return nil, err
	}
	return s, nil
}

func newStore(dir *datadir.Dir, opts Options) *Store {
	maxFileBytes := largestFileFor(dir)
	minIngestBytes := minIngestBytesFor(opts)
	opts.MemtableBytes = cmp.Or(opts.MemtableBytes, int(maxFileBytes))
	s := &Store{
		opts:           opts,
		dir:            dir,
		fs:             newPebbleFS(dir),
		calls:          newActiveCalls(),
		series:         newBusySeries(opts.Bulk),
		budget:         spaceBudget{reopening: semaphore.NewWeighted(1)},
		maxTableBytes:  min(maxFileBytes, tableBytes),
		minIngestBytes: minIngestBytes,
		ingests:        newIngests(dir),
		commitLock:     make(chan struct{}, 1),
		fitting:        semaphore.NewWeighted(1),
		written:        make(chan struct{}),
		progress:       wake.New(),
	}
	s.firstOp = Funcs{OnCheck: func(w *Writer) error {
		w.Time = opts.Clock.Now().UnixMilli()
		return nil
	}}
	s.mu.changed.L = &s.mu
	s.parts = newBusyParts(opts.PartOf)
	return s
}

// largestFileFor returns how large a WAL or a table may get, so that each is a small part of the disk.
func largestFileFor(dir *datadir.Dir) int64 {
	const shareOfDisk, minBytes = 32, 64 << 10
	usable, _ := dir.FreeBytes()
	if usable < shareOfDisk*memtableBytes {
		usable += dir.Size()
	}
	return min(max(usable/shareOfDisk, minBytes), memtableBytes)
}

func (s *Store) open() (err error) {
	purpose := datadir.ToWrite
	if s.opts.ReadOnly {
		purpose = datadir.ToRead
	} else if s.opts.writingBackup {
		purpose = datadir.ToCopyInto
	}
	var isNew bool
	if s.dirLock, isNew, err = s.dir.Claim(purpose); err != nil {
		return err
	}
	inv, err := s.inspect(isNew)
	if err == nil {
		err = s.openPebble(inv, isNew, false)
	}
	if err != nil {
		return errors.Join(err, s.dirLock.Close())
	}
	if err := s.start(inv, isNew); err != nil {
		s.calls.close() // fitSpareSpaceSoon may have entered
		return errors.Join(err, s.closePebble(), s.dirLock.Close())
	}
	return nil
}

// inspect checks the directory before Pebble first opens it.
func (s *Store) inspect(isNew bool) (*datadir.Inventory, error) {
	if isNew {
		return s.dir.InspectNew()
	}
	s.watchFreeSpace()
	inv, err := s.dir.Inspect()
	if err != nil {
		return nil, err
	}
	isBackup, err := s.dir.IsBackup(inv)
	s.isBackup.Store(isBackup)
	return inv, err
}

// openPebble sets s.db. With mustShrink, it shrinks the tables first even if the disk has space.
func (s *Store) openPebble(inv *datadir.Inventory, isNew, mustShrink bool) error {
	s.fs.beforeFirstCreate = sync.OnceFunc(func() {
		if !s.hasWAL() {
			return
		}
		if err := s.prepareDir(inv, mustShrink); err != nil {
			s.fs.fail(errs.Bare(err))
		}
	})
	options := pebbleOptions(s)
	options.ErrorIfNotExists = !isNew
	s.compactions = options.Experimental.CompactionScheduler.(compactionSwitch)
	db, err := pebble.Open(s.dir.Path, options)
	if err != nil {
		return cmp.Or(s.Err(), s.dir.OpenError(err))
	}
	s.db = db
	s.compactions.start()
	return nil
}

// start makes the store ready for commits, once Pebble is open.
func (s *Store) start(inv *datadir.Inventory, isNew bool) (err error) {
	if isNew && s.hasWAL() && s.Err() == nil {
		// Pebble writes a new database's first WAL in an old format that cannot
		// tell damage from a torn end. A flush starts another.
		if err := s.flush(context.Background()); err != nil {
			return err
		}
		if err := s.dir.FinishCreation(); err != nil {
			return err
		}
		s.watchFreeSpace()
	}
	s.fs.running.Store(true)
	if err := s.Err(); err != nil {
		return err
	}
	if s.accepted, err = s.recoveredCommit(inv.Durable); err != nil {
		return err
	}
	s.recovered = s.accepted
	s.mu.visible = s.accepted
	if !s.isBackup.Load() {
		close(s.written)
	}
	if s.opts.Memory || s.opts.ReadOnly {
		return nil
	}
	if err := s.openDurableFile(inv.Durable); err != nil {
		return err
	}
	return s.fitSpareSpace(context.Background())
}

// recoveredCommit returns the latest commit that Pebble has recovered, which must not be before atLeast.
func (s *Store) recoveredCommit(atLeast uint64) (uint64, error) {
	latest, err := datadir.LatestCommit(s.dir, dbOf(s))
	if err == nil && latest < atLeast {
		err = s.dir.LostCommits(latest+1, atLeast, "a write-ahead log")
	}
	return latest, err
}

// Close waits for the calls in progress and releases the directory. It returns
// the error that made the store refuse writes, if there is one. Call it once.
func (s *Store) Close() error {
	defer s.dir.Close()
	return s.close()
}

// close is Close, but leaves s.dir usable.
func (s *Store) close() error {
	s.calls.close()
	defer s.stopTimers()

	var err error
	for snapshot := range s.snapshots.Range {
		err = errors.Join(err, snapshot.(*Snapshot).snap.Close())
	}
	writable := !s.opts.Memory && s.checkWritable() == nil
	if writable {
		// Tables are checked more thoroughly than the WAL, and open sooner.
		err = errors.Join(err, s.flush(context.Background()))
		if err == nil {
			s.recordDurable(s.accepted)
			err = s.fitSpareSpace(context.Background())
		}
	}
	err = errors.Join(err, s.closePebble())
	if writable && s.hasWAL() && err == nil {
		if err := s.finishDir(); err != nil {
			s.fs.fail(errs.Bare(err))
		}
	}
	err = errors.Join(err, s.dirLock.Close())
	return cmp.Or(s.Err(), err)
}

// stopTimers calls the user's clock, which may panic. So it comes last, when nothing is left locked.
func (s *Store) stopTimers() {
	s.mu.RLock()
	stopSync := s.mu.stopSync
	s.mu.RUnlock()
	for _, stop := range []func(){stopSync, s.durable.stopSync} {
		if stop != nil {
			stop()
		}
	}
}

func (s *Store) closePebble() error {
	s.durable.close()
	s.fs.unblockTableWriters()
	if s.db == nil {
		return nil
	}
	if err := s.db.Close(); err != nil {
		return fmt.Errorf("streambed: closing %s: %w", s.dir.Path, err)
	}
	return nil
}

func (s *Store) hasWAL() bool { return !s.opts.Memory && !s.opts.writingBackup }

// Err returns the fault that makes the store refuse writes, or nil.
func (s *Store) Err() error { return s.fs.err() }

// Done is closed when Close is called.
func (s *Store) Done() <-chan struct{} { return s.calls.closing }

// ReadOnly reports whether the store refuses every commit.
func (s *Store) ReadOnly() bool { return s.opts.ReadOnly }

// Buffered reports whether commits are acknowledged before they are synced.
func (s *Store) Buffered() bool { return s.opts.SyncEvery > 0 }

// Now returns the time on the store's clock, in Unix milliseconds.
func (s *Store) Now() int64 { return s.opts.Clock.Now().UnixMilli() }

// Root returns the open directory, which the caller must not close. It is nil unless the
// store is on the operating system's file system.
func (s *Store) Root() *os.Root { return s.dir.Root() }

// Recovered returns the number of the newest commit that the store had when it was opened.
func (s *Store) Recovered() uint64 { return s.recovered }

// Visible returns the number of the newest commit that readers see.
func (s *Store) Visible() uint64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.mu.visible
}

// RLock keeps commits from being published, so that all visible state is of one commit.
// It must not be held across another call into the store.
func (s *Store) RLock() { s.mu.RLock() }

// RUnlock undoes RLock.
func (s *Store) RUnlock() { s.mu.RUnlock() }

// VisibleLocked is Visible for a caller between RLock and RUnlock.
func (s *Store) VisibleLocked() uint64 { return s.mu.visible }
