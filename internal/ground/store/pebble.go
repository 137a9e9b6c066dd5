package store

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store/internal/datadir"
)

const (
	memtableBytes = 32 << 20
	tableBytes    = 16 << 20
	// Commits wait while more memtables than this are full, or while level 0 has more sublevels.
	maxMemtables   = 2
	maxL0Sublevels = 24
	// retryPause slows the background work that Pebble repeats after an error.
	retryPause = time.Second
)

func pebbleOptions(s *Store) *pebble.Options {
	o := datadir.BaseOptions(s.dir, s.fs.fail)
	o.FS = s.fs
	o.Lock = s.dirLock.Pebble
	o.ReadOnly = s.opts.ReadOnly
	o.DisableWAL = !s.hasWAL()
	listenTo(s, o.EventListener)

	// Pebble charges its memtables to the cache.
	o.CacheSize = s.opts.CacheBytes + maxMemtables*int64(s.opts.MemtableBytes)
	o.MemTableSize = uint64(s.opts.MemtableBytes)
	// A write that Pebble stalls cannot give up, not even after the disk has failed. So
	// these limits are out of reach, and commits wait in awaitPebble instead.
	o.MemTableStopWritesThreshold = 1 << 10
	o.L0StopWritesThreshold = math.MaxInt32

	o.MaxManifestFileSize = maxManifestBytes
	o.L0CompactionThreshold = 2
	o.LBaseMaxBytes = 512 << 20
	o.FlushDelayDeleteRange = time.Second
	for i := range o.Levels {
		o.TargetFileSizes[i] = s.maxTableBytes
		o.Levels[i].FilterPolicy = bloom.FilterPolicy(10)
		// Bulk values arrive compressed.
		o.Levels[i].Compression = func() *sstable.CompressionProfile { return sstable.NoCompression }
	}
	o.Experimental.SpanPolicyFunc = isolateFillers(isolateBodies(s.series.policy))
	// An ingest never overlaps a memtable. If one did, it must still not become a record in the WAL.
	o.Experimental.DisableIngestAsFlushable = func() bool { return true }
	o.Experimental.CompactionScheduler = &scheduler{failed: s.fs.failed, spaceWaiters: &s.budget.waiters}
	o.Experimental.SpanPolicyFunc = s.parts.isolate(o.Experimental.SpanPolicyFunc)
	return o
}

func listenTo(s *Store, events *pebble.EventListener) {
	events.BackgroundError = s.backgroundError
	events.WALCreated = func(info pebble.WALCreateInfo) {
		s.fs.wals.add(info.Path)
		s.newMemtable.Store(true)
	}
	events.ManifestCreated = func(info pebble.ManifestCreateInfo) {
		if info.Err == nil {
			s.manifestNumber.Store(uint64(info.FileNum))
		}
	}
	events.FlushBegin = func(pebble.FlushInfo) { s.newMemtable.Store(true) }
	events.FlushEnd = func(pebble.FlushInfo) { s.madeProgress() }
	events.CompactionEnd = func(pebble.CompactionInfo) { s.madeProgress() }
}

// madeProgress runs under Pebble's lock.
func (s *Store) madeProgress() {
	s.progress.Notify()
	s.fitSpareSpaceSoon()
}

// backgroundError stops writes, since Pebble retries failed work at once and for ever.
// Stopping writes ends compactions. It does not end the gathering of a table's statistics,
// which can only be slowed down. A lack of space is not a fault: see full.go.
func (s *Store) backgroundError(err error) {
	if errors.Is(err, errNoSpace) {
		s.compactions.pause()
		s.progress.Notify()
		return
	}
	if s.Err() == nil {
		s.fs.fail(s.dir.ReadError(err))
		return
	}
	if s.fs.running.Load() {
		select {
		case <-s.fs.unblocked:
		case <-time.After(retryPause):
		}
	}
}

// awaitPebble holds a commit back while Pebble is behind with its flushes or
// compactions. The caller has the commit lock.
func (s *Store) awaitPebble(ctx context.Context) error {
	if s.newMemtable.Load() {
		s.compactions.start() // a compaction that found no space is tried again after each flush
	}
	for s.newMemtable.Swap(false) {
		m := dbOf(s).Metrics()
		flushesBehind := m.MemTable.Size > maxMemtables*uint64(s.opts.MemtableBytes) && m.Flush.NumInProgress > 0
		compactionsBehind := m.Levels[0].Sublevels > maxL0Sublevels && !s.compactions.paused()
		if !flushesBehind && !compactionsBehind {
			break
		}
		s.newMemtable.Store(true) // so that this commit, or the next, looks again
		select {
		case <-s.progress:
		case <-s.fs.failed:
			return s.Err()
		case <-s.Done():
			return errs.DatabaseClosed
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return s.Err()
}

// flush moves the memtables into tables.
func (s *Store) flush(ctx context.Context) error {
	flushed, err := dbOf(s).AsyncFlush()
	if err != nil {
		return fmt.Errorf("streambed: flushing %s: %w", s.dir.Path, err)
	}
	select {
	case <-flushed:
	case <-s.fs.failed:
	case <-ctx.Done():
		return ctx.Err()
	}
	return s.Err()
}

// flushInBackground is flush, but returns as soon as ctx ends. Pebble syncs the WAL before
// AsyncFlush returns, so that call is left to a goroutine, which Close waits for.
func (s *Store) flushInBackground(ctx context.Context) error {
	if err := s.calls.enter(); err != nil {
		return err
	}
	outcome := make(chan error, 1)
	go func() {
		defer s.calls.leave()
		outcome <- s.flush(ctx)
	}()
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
