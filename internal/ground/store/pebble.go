package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"strings"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"

	"github.com/streambed/streambed/internal/ground/errs"
)

const (
	memtableBytes = 32 << 20
	tableBytes    = 16 << 20
	// Commits wait while more memtables than this are full, or L0 is deeper.
	maxMemtables   = 2
	maxL0Sublevels = 24
	// retryPause slows the background work that Pebble repeats after an error.
	retryPause = time.Second
)

func pebbleOptions(s *Store, fresh bool) *pebble.Options {
	o := &pebble.Options{
		FS:                      s.guard,
		Lock:                    s.lock.Lock,
		DisableConsistencyCheck: true, // of the tables' sizes, which listTables does
		ReadOnly:                s.opts.ReadOnly,
		ErrorIfNotExists:        !fresh,
		DisableWAL:              !s.hasWAL(),
		FormatMajorVersion:      pebble.FormatValueSeparation,
		Logger:                  pebbleLogger{s},
		EventListener:           listener(s),

		// Pebble charges its memtables to the cache.
		CacheSize:    s.opts.CacheBytes + maxMemtables*int64(s.opts.MemtableBytes),
		MemTableSize: uint64(s.opts.MemtableBytes),
		// Pebble's own stalls cannot be left, not even after the disk has
		// failed. Commits wait in admit instead.
		MemTableStopWritesThreshold: 1 << 10,
		L0StopWritesThreshold:       math.MaxInt32,

		L0CompactionThreshold: 2,
		LBaseMaxBytes:         512 << 20,
		FlushDelayDeleteRange: time.Second,
	}
	for i := range o.Levels {
		o.TargetFileSizes[i] = s.tableBytes
		o.Levels[i].FilterPolicy = bloom.FilterPolicy(10)
		// Record batches arrive compressed.
		o.Levels[i].Compression = func() *sstable.CompressionProfile { return sstable.NoCompression }
	}
	o.Experimental.SpanPolicyFunc = s.series.policy
	o.Experimental.CompactionScheduler = &scheduler{halted: s.guard.failed, waiters: &s.room.waiters}
	return o
}

func listener(s *Store) *pebble.EventListener {
	return &pebble.EventListener{
		BackgroundError: s.backgroundError,
		// The default exits. Whoever made the read gets the error too.
		DataCorruption: func(info pebble.DataCorruptionInfo) {
			report(s.opts.Logger, slog.LevelError, "damaged file", "path", info.Path, "error", info.Details)
		},
		WALCreated: func(info pebble.WALCreateInfo) {
			s.guard.createdWAL(info.Path)
			s.rotated.Store(true)
		},
		FlushBegin:    func(pebble.FlushInfo) { s.rotated.Store(true) },
		FlushEnd:      func(pebble.FlushInfo) { s.madeProgress() },
		CompactionEnd: func(pebble.CompactionInfo) { s.madeProgress() },
	}
}

// madeProgress runs under Pebble's lock.
func (s *Store) madeProgress() {
	s.progress.Notify()
	s.tidySoon()
}

// backgroundError stops writes, since Pebble retries failed work at once and for
// ever. That ends compactions, but not the gathering of a table's statistics,
// which can only be slowed. Work that found no room is no fault: see full.go.
func (s *Store) backgroundError(err error) {
	if errors.Is(err, errNoRoom) {
		s.compactions.pause()
		s.progress.Notify()
		return
	}
	if s.Err() == nil {
		s.guard.fail(s.readError(err))
		return
	}
	if s.guard.armed.Load() {
		select {
		case <-s.guard.released:
		case <-time.After(retryPause):
		}
	}
}

// admit holds a commit back while Pebble is behind with its flushes or
// compactions. The caller has the commit lock.
func (s *Store) admit(ctx context.Context) error {
	if s.rotated.Load() {
		s.compactions.start() // what had no room is tried once for each flush
	}
	for s.rotated.Swap(false) {
		m := dbOf(s).Metrics()
		backlog := m.MemTable.Size > maxMemtables*uint64(s.opts.MemtableBytes) && m.Flush.NumInProgress > 0
		if !backlog && (m.Levels[0].Sublevels <= maxL0Sublevels || s.compactions.paused()) {
			break
		}
		s.rotated.Store(true)
		select {
		case <-s.progress:
		case <-s.guard.failed:
			return s.Err()
		case <-s.Done():
			return errs.DatabaseClosed
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return s.Err()
}

// readError translates an error from one of Pebble's reads.
func (s *Store) readError(err error) error {
	switch {
	case err == nil:
		return nil
	case pebble.IsCorruptionError(err):
		where := s.dir
		if info := pebble.ExtractDataCorruptionInfo(err); info != nil {
			where = info.Path
			err = info.Details
		}
		return damagedFile(where, err)
	default:
		return fmt.Errorf("streambed: reading %s: %w", s.dir, err)
	}
}

// openError translates an error from opening Pebble, which does not mark all
// damage as such. Whatever the operating system did not refuse is damage.
func (s *Store) openError(err error) error {
	switch {
	case refusedBySystem(err):
		return fmt.Errorf("streambed: opening %s: %w", s.dir, err)
	case errors.Is(err, fs.ErrNotExist), strings.Contains(err.Error(), fs.ErrNotExist.Error()): // several, as text
		return errs.New(errs.Corrupt, "%s has lost a file, or the end of the MANIFEST that lists it: %s; %s",
			s.dir, firstLine(err), WayOut)
	case pebble.ExtractDataCorruptionInfo(err) != nil:
		return s.readError(err)
	}
	return damagedFile(s.dir, err)
}

func damagedFile(path string, cause error) error {
	return errs.New(errs.Corrupt, "%s is damaged: %s; %s", path, firstLine(cause), WayOut)
}

// firstLine leaves out what Pebble attaches to an error for its own use.
func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return strings.Replace(line, "pebble: file 000000: ", "", 1)
}

// WayOut ends the message of an error for damage.
const WayOut = "restore a backup, or copy what is readable with Salvage"

func refusedBySystem(err error) bool {
	var errno syscall.Errno
	return errors.As(err, &errno) && !errors.Is(err, fs.ErrNotExist)
}

type pebbleLogger struct{ s *Store }

func (l pebbleLogger) log(level slog.Level, format string, args ...any) {
	report(l.s.opts.Logger, level, "storage", "detail", fmt.Sprintf(format, args...))
}

// report calls the user's logger. Its panic is dropped with the message, since it would
// otherwise unwind through Pebble and leave locks taken.
func report(logger *slog.Logger, level slog.Level, message string, args ...any) {
	defer func() { _ = recover() }()
	logger.Log(context.Background(), level, message, args...)
}

func (l pebbleLogger) Infof(format string, args ...any)  { l.log(slog.LevelDebug, format, args...) }
func (l pebbleLogger) Errorf(format string, args ...any) { l.log(slog.LevelWarn, format, args...) }

// Fatalf freezes the directory, where Pebble's own logger would exit.
func (l pebbleLogger) Fatalf(format string, args ...any) {
	l.s.guard.fail(fmt.Errorf(format, args...))
}
