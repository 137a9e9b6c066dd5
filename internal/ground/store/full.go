package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Deleting data takes space: for the commit, for a flush, and for the tables that a
// compaction writes before it removes any. So a disk that fills is met in four steps.
//
//  1. Compactions give up when little is free. Then commits are refused, except those
//     that remove data, while there is still room to flush.
//  2. If a write finds no room even so, because something else took it, the guard is
//     full. It leaves the tables and the manifest on the disk as they are, and lets Pebble
//     flush into memory. It keeps every WAL and goes on writing them, with space from the
//     reserve file. So the directory is as a crash would leave it, and commits are durable.
//  3. After a deletion, makeRoom closes Pebble, which drops what was in memory.
//  4. As Pebble opens again, the store removes the files that recovery does not need and
//     prunes the tables. If the flush then fits, all is as usual. If not, it is at step 2.
//
// Open begins at step 4 if the disk is nearly full, and Close ends with it.

const (
	// slackBytes is the least that is kept free, and the least size of the reserve.
	slackBytes = 256 << 10
	// patience is the longest that a commit waits for each way to make room.
	patience = time.Second
)

// errNoRoom is a lack of space that the store can recover from.
var errNoRoom = fmt.Errorf("%w", syscall.ENOSPC)

func (s *Store) noRoom() error {
	if s.guard.outOfInodes() {
		return fmt.Errorf("streambed: the disk that holds %s is out of inodes: %w; remove other files from it", s.dir, errNoRoom)
	}
	return fmt.Errorf("streambed: the disk that holds %s is full: %w; delete or trim a topic, or free other space on it",
		s.dir, errNoRoom)
}

func (s *Store) notFull() error {
	if s.guard.isFull() {
		return s.noRoom()
	}
	return nil
}

// space is the guard's knowledge of the room on its disk.
type space struct {
	// measured is set for a whole, writable database on a disk that tells how much is
	// free. Elsewhere a write that finds no room is a failure like any other.
	measured bool
	// overflow has the tables that were flushed while the guard is full, and is nil otherwise.
	overflow atomic.Pointer[vfs.MemFS]
	// headroom is what the next flushes may need.
	headroom atomic.Int64
	reserve  reserve
}

// A truncater is a file system that can shorten a file. Truncate also gives back the
// space that was allocated past the file's end.
type truncater interface {
	Truncate(path string, size int64) error
}

// measure returns the free bytes of a disk, if it tells them.
func measure(disk vfs.FS, dir string) (free int64, ok bool) {
	usage, err := disk.GetDiskUsage(dir)
	if _, truncates := disk.(truncater); err != nil || usage.TotalBytes == 0 || !truncates {
		return math.MaxInt64 / 2, false
	}
	return int64(min(usage.AvailBytes, math.MaxInt64/2)), true
}

func (g *guard) freeBytes() int64 {
	free, _ := measure(g.FS, g.dir)
	return free
}

func (g *guard) isFull() bool { return g.space.overflow.Load() != nil }

func (g *guard) becomeFull() { g.space.overflow.CompareAndSwap(nil, vfs.NewMem()) }

// unlessFull makes a change that commits do not depend on, or returns errNoRoom.
func (g *guard) unlessFull(change func() error) error {
	g.still.RLock()
	defer g.still.RUnlock()
	if g.isFull() {
		return errNoRoom
	}
	err := change()
	if g.space.measured && isNoSpace(err) && !errors.Is(err, errNoRoom) {
		g.becomeFull()
		return errNoRoom
	}
	return err
}

// ifRoomy makes a change for a compaction, unless that could crowd out commits.
func (g *guard) ifRoomy(change func() error) error {
	if !g.space.measured {
		return change()
	}
	if g.freeBytes() < 2*(g.space.headroom.Load()+slackBytes) {
		return errNoRoom
	}
	if err := change(); !isNoSpace(err) {
		return err
	}
	return errNoRoom
}

// withReserve makes a change that commits depend on, with space from the reserve if need be.
func (g *guard) withReserve(change func() error) error {
	err := change()
	for g.space.measured && isNoSpace(err) {
		g.becomeFull()
		if !g.drawReserve() {
			break
		}
		err = change()
	}
	return err
}

// room is the store's account of what it has written and deleted.
type room struct {
	// Under the commit lock.
	credit  int64 // what may be written before the disk is measured again
	written int64 // since Pebble was opened
	freeing bool  // a commit was there to remove data

	unpruned atomic.Bool // something was deleted since the tables were last pruned
	refusing atomic.Bool
	waiters  atomic.Int64 // commits that found no room, and will be tried again

	making chan struct{} // a lock
	gaveUp atomic.Int64  // how often makeRoom has
	// tried is the free bytes after a makeRoom that left the guard full; under making.
	tried *int64
	// triedInodes is set if the disk was then out of inodes; under making.
	triedInodes bool
}

// checkRoom refuses a commit that does not fit. The caller has the commit lock.
func (s *Store) checkRoom(w *Writer) error {
	const measureEvery = slackBytes / 4
	g := s.guard
	r := &s.room
	size := int64(w.reserved)
	if !g.space.measured || size < r.credit && !g.isFull() {
		return nil
	}
	free := g.freeBytes()
	headroom := min(r.written, maxMemtables*int64(s.opts.MemtableBytes))
	g.space.headroom.Store(headroom)
	switch {
	case !g.isFull() && 2*size+headroom+slackBytes <= free: // in the WAL, and then in a table
		r.credit = measureEvery
		return nil
	case w.frees && size < free+g.space.reserve.size.Load():
		return nil
	}
	r.credit = 0
	return s.noRoom()
}

// noteRefusal is told whether a commit has found no room, after all that could be done.
func (s *Store) noteRefusal(refused bool) {
	if r := &s.room.refusing; r.Load() != refused && r.Swap(refused) != refused && refused {
		report(s.opts.Logger, slog.LevelError, "disk full", "dir", s.dir)
	}
}

// outwaitBackgroundWork lets flushes and compactions end, since they hold two copies of
// their data until then. It starts no new compaction meanwhile.
func (s *Store) outwaitBackgroundWork(ctx context.Context) error {
	return s.maintain(ctx, func(ctx context.Context) error {
		s.compactions.pause()
		waiting, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		_ = until(waiting, func() (bool, error) { // the commit is tried again in any case
			m := dbOf(s).Metrics()
			return m.Flush.NumInProgress+m.Compact.NumInProgress+m.Table.ObsoleteCount == 0, nil
		})
		return s.tidy(ctx)
	})
}

func (r *room) spend(w *Writer, bytes int) {
	r.credit -= int64(bytes)
	r.written += int64(bytes)
	r.freeing = r.freeing || w.frees
	if w.deletes {
		r.unpruned.Store(true)
	}
}

// makeRoom closes Pebble and opens it again, pruned, if that could help. It needs a
// moment when no call is in progress and no snapshot is open, and gives up if none comes.
func (s *Store) makeRoom(ctx context.Context) error {
	r := &s.room
	gaveUp := r.gaveUp.Load()
	select {
	case r.making <- struct{}{}:
		defer func() { <-r.making }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if r.gaveUp.Load() != gaveUp {
		return s.noRoom() // whoever was ahead has waited for this call too
	}
	gained := r.tried == nil || s.guard.freeBytes() > *r.tried+slackBytes || r.triedInodes && !s.guard.outOfInodes()
	mayFit := s.guard.isFull() && gained
	if !mayFit && !r.unpruned.Load() {
		return nil
	}
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := until(waiting, s.takePebble); err != nil {
		r.gaveUp.Add(1)
		return cmp.Or(ctx.Err(), s.Err(), s.noRoom())
	}
	err := s.reopenPebble()
	r.tried = nil
	if s.guard.isFull() {
		r.tried, r.triedInodes = new(s.guard.freeBytes()), s.guard.outOfInodes()
	}
	if s.db == nil {
		s.users.giveBack(err)
	} else {
		s.users.giveBack(nil)
	}
	return err
}

// takePebble takes the gate if nobody uses Pebble, or has a snapshot of it.
func (s *Store) takePebble() (bool, error) {
	if err := s.users.enter(); err != nil {
		return false, err
	}
	s.users.leave()
	if !s.users.take() {
		return false, nil
	}
	for range s.snapshots.Range {
		s.users.giveBack(nil)
		return false, nil
	}
	return true, nil
}

// reopenPebble leaves s.db nil if it closed Pebble and could not open it.
func (s *Store) reopenPebble() error {
	// Closing waits for the writers of tables, so a failure must not hold them.
	s.guard.armed.Store(false)
	defer s.guard.arm()
	if err := s.Err(); err != nil {
		return err
	}
	err := s.db.Close()
	s.db = nil
	s.guard.forget()
	s.room.credit = 0
	s.room.written = 0
	s.guard.space.headroom.Store(0)
	if err = cmp.Or(err, s.Err()); err == nil {
		_, err = s.openPebble(false, true)
	}
	if err == nil {
		_, err = s.reachedAtLeast(s.accepted)
	}
	if err != nil {
		s.guard.fail(err)
	}
	return s.Err()
}
