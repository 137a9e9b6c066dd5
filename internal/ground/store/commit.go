package store

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/streambed/streambed/internal/ground/errs"
)

// MaxCommitBytes bounds what one commit stores, far below where Pebble panics.
const MaxCommitBytes = 1 << 30

// An Op is one part of a commit: an append, an expectation, an offset, some
// rows of state.
type Op interface {
	// Check may refuse the whole commit, and changes nothing. It runs under the
	// commit lock, and its reads of the store see every earlier commit.
	Check(w *Writer) error
	// Apply writes, and updates accepted state. It runs under the commit lock,
	// once every Check of the commit has passed.
	Apply(w *Writer)
	// Publish updates visible state. It runs under the publish lock, in commit
	// order, once the commit is durable.
	Publish()
}

// Funcs is an Op made of functions, any of which may be nil.
type Funcs struct {
	OnCheck   func(w *Writer) error
	OnApply   func(w *Writer)
	OnPublish func()
}

// Check calls OnCheck.
func (f Funcs) Check(w *Writer) error {
	if f.OnCheck == nil {
		return nil
	}
	return f.OnCheck(w)
}

// Apply calls OnApply.
func (f Funcs) Apply(w *Writer) {
	if f.OnApply != nil {
		f.OnApply(w)
	}
}

// Publish calls OnPublish.
func (f Funcs) Publish() {
	if f.OnPublish != nil {
		f.OnPublish()
	}
}

// A Commit has been accepted, and has its place in the order of all commits.
//
// Commits take turns under the commit lock, where they are checked, numbered
// and handed to Pebble's WAL and memtable. They wait for the disk outside it,
// so one sync covers all that were accepted during the sync before, and the
// next commit is prepared meanwhile. No goroutine or timer stands in between.
type Commit struct {
	store  *Store
	number uint64
	batch  handle
	ops    []Op
	began  time.Time
	// changes is false if the commit is bookkeeping, which leaves a backup a backup.
	changes bool
}

// Commit applies all of ops or none, and returns once they are visible. An
// error of ctx means that nothing was applied.
func (s *Store) Commit(ctx context.Context, ops ...Op) error {
	c, err := s.Submit(ctx, ops...)
	if err != nil {
		return err
	}
	return c.Wait()
}

// Submit is the first half of Commit. The caller must call Wait, without delay.
// A refusal is returned only when the commits that caused it are visible.
func (s *Store) Submit(ctx context.Context, ops ...Op) (*Commit, error) {
	c, err := s.submit(ctx, ops)
	if errors.Is(err, errNoRoom) {
		s.room.waiters.Add(1)
		defer s.room.waiters.Add(-1)
	}
	if errors.Is(err, errNoRoom) && s.outwaitBackgroundWork(ctx) == nil {
		c, err = s.submit(ctx, ops)
	}
	if errors.Is(err, errNoRoom) && s.makeRoom(ctx) == nil && s.outwaitBackgroundWork(ctx) == nil {
		c, err = s.submit(ctx, ops)
	}
	s.noteRefusal(errors.Is(err, errNoRoom))
	return c, err
}

func (s *Store) submit(ctx context.Context, ops []Op) (c *Commit, err error) {
	if err := s.users.enter(); err != nil {
		return nil, err
	}
	defer func() {
		if c == nil { // otherwise Wait leaves
			s.users.leave()
		}
	}()
	began := time.Now()
	if err := s.writable(); err != nil {
		return nil, err
	}
	if err := s.takeTurn(ctx); err != nil {
		return nil, err
	}
	earlier := s.accepted
	if c, err = s.accept(ops, began); err != nil {
		return nil, cmp.Or(s.awaitVisible(ctx, earlier), err)
	}
	return c, nil
}

// accept checks and applies a commit, and releases the commit lock, even on a panic.
func (s *Store) accept(ops []Op, began time.Time) (*Commit, error) {
	defer func() { <-s.turn }()
	w := &s.writer
	*w = Writer{Number: s.accepted + 1, series: s.series}
	if err := s.timer.Check(w); err != nil {
		return nil, err
	}
	if err := w.check(ops); err != nil {
		return nil, err
	}
	if err := s.checkRoom(w); err != nil {
		return nil, err
	}

	w.batch = dbOf(s).NewBatchWithSize(w.reserved+256, pebble.WithMaxRetainedSizeBytes(memtableBytes/2))
	s.whole(func() {
		s.timer.Apply(w)
		for _, op := range ops {
			op.Apply(w)
		}
	})
	binary.BigEndian.PutUint64(w.number[:], w.Number)
	w.Set(commitKey, w.number[:]) // last, where commitNumber looks for it
	s.room.spend(w, batchOf(w.batch).Len())

	c := &Commit{store: s, number: w.Number, batch: w.batch, ops: ops, began: began, changes: w.changes}
	var err error
	if s.syncsEachCommit() {
		err = dbOf(s).ApplyNoSyncWait(batchOf(c.batch), pebble.Sync)
	} else {
		err = dbOf(s).Apply(batchOf(c.batch), pebble.NoSync)
	}
	if err != nil {
		// Accepted state has moved on, so no later commit may build on it.
		s.guard.fail(err)
		return nil, s.Err()
	}
	s.accepted = c.number
	s.mu.Lock()
	s.mu.pending = append(s.mu.pending, c)
	s.mu.Unlock()
	return c, nil
}

var errPanicked = errors.New("a commit panicked when it was half made")

// whole runs a change to the state in memory. A panic would leave that half changed,
// so it stops writes on its way up.
func (s *Store) whole(change func()) {
	finished := false
	defer func() {
		if !finished {
			s.guard.fail(errPanicked)
		}
	}()
	change()
	finished = true
}

// StampWith makes timer the first op of every commit. Its Check sets the Writer's Time in
// place of the clock, and its Publish is not called. StampWith returns the newest commit's
// number. Call it before anything commits.
func (s *Store) StampWith(timer Op) (newest uint64) {
	s.timer = timer
	return s.accepted
}

func (s *Store) writable() error {
	if s.opts.ReadOnly {
		return errs.New(errs.ReadOnly, "%s was opened read-only; open it without that option to write", s.dir)
	}
	return s.Err()
}

// takeTurn takes the commit lock, at a time when Pebble has room.
func (s *Store) takeTurn(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case s.turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	err := s.admit(ctx)
	if err != nil {
		<-s.turn
	}
	return err
}

func (s *Store) syncsEachCommit() bool { return s.hasWAL() && s.opts.SyncEvery == 0 }

// Wait returns once the commit is durable and visible. After an error the
// commit may or may not be there when the store is next opened.
func (c *Commit) Wait() error {
	s := c.store
	defer s.users.leave()
	if s.syncsEachCommit() {
		if err := batchOf(c.batch).SyncWait(); err != nil {
			s.guard.fail(err)
		}
		s.noteDurable(c.number)
	}
	_ = c.batch.Close() // fails only when called twice
	if err := c.publish(); err != nil {
		return err
	}
	if c.changes {
		s.endBackup()
	}
	if s.syncsEachCommit() {
		s.syncNoteSoon()
	} else if !s.opts.Memory {
		s.syncSoon()
	}
	return nil
}

// publish makes the commit visible, with all before it.
func (c *Commit) publish() error {
	s := c.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.mu.visible >= c.number {
		return nil
	}
	defer s.mu.changed.Broadcast()
	if err := s.Err(); err != nil {
		return err
	}
	// The WAL is sequential, so this commit's sync covered the earlier ones.
	n := int(c.number - s.mu.visible)
	for _, durable := range s.mu.pending[:n] {
		s.whole(func() {
			for _, op := range durable.ops {
				op.Publish()
			}
		})
		s.mu.latency.add(time.Since(durable.began))
	}
	s.mu.pending = slices.Delete(s.mu.pending, 0, n)
	s.mu.visible = c.number
	return nil
}

func (s *Store) syncSoon() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.mu.stopSync == nil {
		s.mu.stopSync = s.opts.Clock.AfterFunc(s.opts.SyncEvery, s.timedSync)
	}
}

func (s *Store) awaitVisible(ctx context.Context, number uint64) error {
	defer context.AfterFunc(ctx, func() {
		s.mu.Lock() // so that it cannot fall between the look at ctx and the wait
		defer s.mu.Unlock()
		s.mu.changed.Broadcast()
	})()
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.mu.visible < number {
		if err := cmp.Or(s.Err(), ctx.Err()); err != nil {
			return err
		}
		s.mu.changed.Wait()
	}
	return nil
}

func (s *Store) timedSync() {
	s.mu.Lock()
	s.mu.stopSync = nil
	s.mu.Unlock()
	_ = s.Sync() // a failure is kept for the next commit, and Close syncs anyway
}

// Sync returns once every acknowledged commit is on disk.
func (s *Store) Sync() error {
	if err := s.users.enter(); err != nil {
		return err
	}
	defer s.users.leave()
	if s.opts.SyncEvery > 0 && !s.opts.Memory && !s.opts.ReadOnly {
		s.mu.RLock()
		acknowledged := s.mu.visible
		s.mu.RUnlock()
		if err := dbOf(s).LogData(nil, pebble.Sync); err != nil {
			s.guard.fail(err)
		}
		s.noteDurable(acknowledged)
		s.syncNoteSoon()
	}
	return s.Err()
}
