package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sync/semaphore"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store/internal/datadir"
)

// Deleting data takes space: for the commit, for a flush, and for the tables that a
// compaction writes before it removes any. So the store meets a filling disk in four steps.
//
//  1. Compactions give up when little is free. Then commits are refused, except those
//     that remove data, while there is still space to flush.
//  2. If a write finds no space even so, because something else took it, the pebbleFS is
//     full. It leaves the tables and the manifest on the disk as they are, and lets Pebble
//     flush into memory. It keeps every WAL and goes on writing them, with space from the
//     reserve file. So the directory is as a crash would leave it, and commits are durable.
//  3. After a deletion, freeSpace closes Pebble, which drops the tables in memory.
//  4. As Pebble opens again, prepareDir removes the files that recovery does not need, and
//     shrinks the tables. If the flush then fits, all is as usual. If not, this is step 2.
//
// Open begins at step 4 if the disk is nearly full, and Close ends with it.

const (
	// minFreeBytes is the least that is kept free, and the least size of the reserve.
	minFreeBytes = 256 << 10
	// maxSpaceWait is the longest that a commit waits for each way of freeing space.
	maxSpaceWait = time.Second
)

// errNoSpace is a lack of space that the store can recover from.
var errNoSpace = fmt.Errorf("%w", syscall.ENOSPC)

// IsFault reports whether err tells of a store that is full, damaged or unreadable, and not of a mistake in the call.
func IsFault(err error) bool {
	return errors.Is(err, errNoSpace) || errors.Is(err, errs.Corrupt) || errors.Is(err, datadir.ErrReading)
}

// noSpaceError returns errNoSpace with a message for the user.
func (s *Store) noSpaceError() error {
	if s.fs.outOfInodes() {
		return fmt.Errorf("streambed: the disk that holds %s is out of inodes: %w; remove other files from it", s.dir.Path, errNoSpace)
	}
	return fmt.Errorf("streambed: the disk that holds %s is full: %w; delete or trim a topic, or free other space on it",
		s.dir.Path, errNoSpace)
}

func (s *Store) checkNotFull() error {
	if s.fs.isFull() {
		return s.noSpaceError()
	}
	return nil
}

// diskSpace is what a pebbleFS knows of the space on its disk.
type diskSpace struct {
	// watched is set for a whole, writable database on a disk that tells how much is free.
	// Without it, a write that finds no space is a failure like any other.
	watched bool
	// memoryTables has the tables that were flushed since the disk became full. It is nil until then.
	memoryTables atomic.Pointer[vfs.MemFS]
	// flushBytes is what the next flushes may need.
	flushBytes atomic.Int64
	reserve    reserve
}

// watchFreeSpace turns the steps above on, if the disk allows that.
func (s *Store) watchFreeSpace() {
	if _, known := s.dir.FreeBytes(); known && s.hasWAL() && !s.opts.ReadOnly {
		s.fs.space.watched = true
		s.fs.loadReserveSize()
	}
}

func (p *pebbleFS) freeBytes() int64 {
	free, _ := p.dir.FreeBytes()
	return free
}

func (p *pebbleFS) isFull() bool { return p.space.memoryTables.Load() != nil }

func (p *pebbleFS) becomeFull() { p.space.memoryTables.CompareAndSwap(nil, vfs.NewMem()) }

// unlessFull makes a change that commits do not depend on, or returns errNoSpace.
func (p *pebbleFS) unlessFull(change func() error) error {
	p.changing.RLock()
	defer p.changing.RUnlock()
	if p.isFull() {
		return errNoSpace
	}
	err := change()
	if p.space.watched && datadir.IsNoSpace(err) && !errors.Is(err, errNoSpace) {
		p.becomeFull()
		return errNoSpace
	}
	return err
}

// unlessNearlyFull makes a change for a compaction. It returns errNoSpace if commits may need the space.
func (p *pebbleFS) unlessNearlyFull(change func() error) error {
	if !p.space.watched {
		return change()
	}
	if p.freeBytes() < 2*(p.space.flushBytes.Load()+minFreeBytes) {
		return errNoSpace
	}
	if err := change(); !datadir.IsNoSpace(err) {
		return err
	}
	return errNoSpace
}

// withReserve makes a change that commits depend on. If that finds no space, it gives up some
// of the reserve and calls change again.
func (p *pebbleFS) withReserve(change func() error) error {
	err := change()
	for p.space.watched && datadir.IsNoSpace(err) {
		p.becomeFull()
		if !p.drawOnReserve() {
			break
		}
		err = change()
	}
	return err
}

// A spaceBudget is the store's account of what commits have written and deleted.
type spaceBudget struct {
	// These belong to the commit lock.
	credit       int64 // the bytes that may be written before the disk is measured again
	writtenBytes int64 // since Pebble was opened
	freed        bool  // some commit has called Writer.Frees

	canShrink atomic.Bool  // something was deleted since the tables were last shrunk
	refusing  atomic.Bool  // the latest commit was refused for lack of space
	waiters   atomic.Int64 // the commits that found no space, and will be tried again

	reopening *semaphore.Weighted // the lock of freeSpace
	timeouts  atomic.Int64        // how often freeSpace has given up waiting
	// afterReopen describes the disk if it was still full after the latest freeSpace; under reopening.
	afterReopen *fullDisk
}

type fullDisk struct {
	freeBytes   int64
	outOfInodes bool
}

// checkSpace refuses a commit that does not fit. The caller has the commit lock.
func (s *Store) checkSpace(w *Writer) error {
	const measureEveryBytes = minFreeBytes / 4
	b := &s.budget
	size := int64(w.walBytes())
	if !s.fs.space.watched || size < b.credit && !s.fs.isFull() {
		return nil
	}
	free := s.fs.freeBytes()
	flushBytes := min(b.writtenBytes, maxMemtables*int64(s.opts.MemtableBytes))
	s.fs.space.flushBytes.Store(flushBytes)
	needed := 2*size + flushBytes + minFreeBytes // the commit is written to the WAL, and then to a table
	switch {
	case !s.fs.isFull() && needed <= free:
		b.credit = measureEveryBytes
		return nil
	case w.frees && size < free+s.fs.space.reserve.size.Load():
		return nil
	}
	b.credit = 0
	return s.noSpaceError()
}

// spend accounts for an accepted commit. The caller has the commit lock.
func (b *spaceBudget) spend(w *Writer, bytes int) {
	b.credit -= int64(bytes + w.ingested)
	b.writtenBytes += int64(bytes)
	b.freed = b.freed || w.frees
	if w.deletesBulk {
		b.canShrink.Store(true)
	}
}

// resubmit is for a commit that found no space. It tries it again after each way of freeing
// some, and returns refusal if none can be tried.
func (s *Store) resubmit(ctx context.Context, ops []Op, refusal error) (c *Commit, err error) {
	s.budget.waiters.Add(1)
	defer s.budget.waiters.Add(-1)
	err = refusal
	if s.awaitBackgroundWork(ctx) == nil {
		c, err = s.submit(ctx, ops)
	}
	if errors.Is(err, errNoSpace) && s.freeSpace(ctx) == nil && s.awaitBackgroundWork(ctx) == nil {
		c, err = s.submit(ctx, ops)
	}
	return c, err
}

// setRefusing records whether a commit has finally been refused for lack of space, and logs the first such.
func (s *Store) setRefusing(refused bool) {
	refusing := &s.budget.refusing
	if refusing.Load() == refused {
		return
	}
	if wasRefusing := refusing.Swap(refused); refused && !wasRefusing {
		s.dir.Log(slog.LevelError, "disk full", "dir", s.dir.Path)
	}
}

// awaitBackgroundWork lets flushes and compactions end, since they hold two copies of
// their data until then. No new compaction starts meanwhile.
func (s *Store) awaitBackgroundWork(ctx context.Context) error {
	return s.longCall(ctx, func(ctx context.Context) error {
		s.compactions.pause()
		waiting, cancel := context.WithTimeout(ctx, maxSpaceWait)
		defer cancel()
		_ = pollUntil(waiting, func() (bool, error) { // the commit is tried again in any case
			m := dbOf(s).Metrics()
			return m.Flush.NumInProgress+m.Compact.NumInProgress+m.Table.ObsoleteCount == 0, nil
		})
		return s.fitSpareSpace(ctx)
	})
}

// freeSpace closes Pebble, shrinks the tables and opens it again, if that could help. It needs
// a moment when no call is active and no snapshot is open, and gives up if none comes.
func (s *Store) freeSpace(ctx context.Context) error {
	b := &s.budget
	timeouts := b.timeouts.Load()
	if err := b.reopening.Acquire(ctx, 1); err != nil {
		return err
	}
	defer b.reopening.Release(1)
	if b.timeouts.Load() != timeouts {
		return s.noSpaceError() // the call ahead has just waited in vain, so this one need not
	}
	mayFitNow := s.fs.isFull() && s.diskGainedSpace()
	if !mayFitNow && !b.canShrink.Load() {
		return nil
	}
	waiting, cancel := context.WithTimeout(ctx, maxSpaceWait)
	defer cancel()
	if err := pollUntil(waiting, s.tryTakePebble); err != nil {
		b.timeouts.Add(1)
		return cmp.Or(ctx.Err(), s.Err(), s.noSpaceError())
	}
	err := s.reopenPebble()
	b.afterReopen = nil
	if s.fs.isFull() {
		b.afterReopen = &fullDisk{freeBytes: s.fs.freeBytes(), outOfInodes: s.fs.outOfInodes()}
	}
	if s.db == nil {
		s.calls.leaveExclusive(err)
	} else {
		s.calls.leaveExclusive(nil)
	}
	return err
}

// diskGainedSpace reports whether the disk may have more space than the latest freeSpace left.
func (s *Store) diskGainedSpace() bool {
	before := s.budget.afterReopen
	if before == nil {
		return true
	}
	return s.fs.freeBytes() > before.freeBytes+minFreeBytes || before.outOfInodes && !s.fs.outOfInodes()
}

// tryTakePebble enters as the exclusive call, if no other is active and no snapshot is open.
func (s *Store) tryTakePebble() (bool, error) {
	if err := s.calls.enter(); err != nil {
		return false, err // the store is closed or broken, so waiting is useless
	}
	s.calls.leave()
	if !s.calls.tryEnterExclusive() {
		return false, nil
	}
	for range s.snapshots.Range {
		s.calls.leaveExclusive(nil)
		return false, nil
	}
	return true, nil
}

// reopenPebble leaves s.db nil if it closed Pebble and could not open it.
func (s *Store) reopenPebble() error {
	// Closing waits for the writers of tables, so a failure must not block them.
	s.fs.running.Store(false)
	defer s.fs.running.Store(true)
	if err := s.Err(); err != nil {
		return err
	}
	err := s.db.Close()
	s.db = nil
	s.fs.reset()
	s.budget.credit = 0
	s.budget.writtenBytes = 0
	s.fs.space.flushBytes.Store(0)
	if err == nil && s.Err() == nil {
		err = s.openPebbleAgain()
	}
	if err != nil {
		s.fs.fail(err)
	}
	return s.Err()
}

func (s *Store) openPebbleAgain() error {
	inv, err := s.dir.Inspect()
	if err != nil {
		return err
	}
	if err := s.openPebble(inv, false, true); err != nil {
		return err
	}
	_, err = s.recoveredCommit(s.accepted)
	return err
}
