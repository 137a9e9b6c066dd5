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
	"github.com/streambed/streambed/internal/ground/store/internal/rawfile"
)

// MaxCommitBytes bounds what one commit stores, far below where Pebble panics.
const MaxCommitBytes = 1 << 30

// A Commit has been accepted, and has its place in the order of all commits.
//
// Under the commit lock, one commit at a time is checked, numbered and handed to Pebble's WAL
// and memtable. Each then waits for the disk outside the lock. So one sync covers all the
// commits that were accepted during the sync before, and the next ones are prepared meanwhile.
// The caller's goroutine does all of this: the store has no goroutine or timer for commits.
type Commit struct {
	store       *Store
	number      uint64
	pebbleBatch opaque
	ops         []Op
	began       time.Time
	// changesData is false if the commit is only bookkeeping or is unprompted, and so is not a backup's first write.
	changesData bool
}

// Commit applies all of ops or none, and returns once they are visible. An
// error of ctx means that nothing was applied.
func (s *Store) Commit(ctx context.Context, ops ...Op) error {
	defer discardIngests(ops)
	for _, op := range ops {
		if bulk, ok := op.(BulkOp); ok {
			bulk.Ingest(ctx)
		}
	}
	c, err := s.Submit(ctx, ops...)
	if err != nil {
		return err
	}
	return c.Wait()
}

func discardIngests(ops []Op) {
	for _, op := range ops {
		if bulk, ok := op.(BulkOp); ok {
			bulk.Discard()
		}
	}
}

// Submit is the first half of Commit, but ingests nothing, so that it need not wait for the disk.
// The caller must call Wait, without delay.
// A refusal is returned only when the commits that caused it are visible.
func (s *Store) Submit(ctx context.Context, ops ...Op) (*Commit, error) {
	c, err := s.submit(ctx, ops)
	if errors.Is(err, errNoSpace) {
		c, err = s.resubmit(ctx, ops, err)
	}
	s.setRefusing(errors.Is(err, errNoSpace))
	return c, err
}

func (s *Store) submit(ctx context.Context, ops []Op) (c *Commit, err error) {
	if err := s.calls.enter(); err != nil {
		return nil, err
	}
	defer func() {
		if c == nil { // an accepted commit stays an active call until its Wait ends
			s.calls.leave()
		}
	}()
	began := time.Now()
	if err := s.checkWritable(); err != nil {
		return nil, err
	}
	if err := s.lockCommits(ctx); err != nil {
		return nil, err
	}
	if err := s.awaitPebble(ctx); err != nil {
		s.unlockCommits()
		return nil, err
	}
	earlier := s.accepted
	if c, err = s.acceptAndUnlock(ops, began); err != nil {
		// The refusal may rest on commits that are not yet visible. Wait for them, so that the
		// caller can read why it was refused.
		interrupted := s.awaitVisible(ctx, earlier)
		return nil, cmp.Or(interrupted, err)
	}
	return c, nil
}

// acceptAndUnlock checks and applies a commit, and releases the commit lock, even on a panic.
func (s *Store) acceptAndUnlock(ops []Op, began time.Time) (*Commit, error) {
	defer s.unlockCommits()
	w := &s.writer
	*w = Writer{Number: s.accepted + 1, series: s.series, parts: s.parts}
	if err := s.firstOp.Check(w); err != nil {
		return nil, err
	}
	if err := w.check(ops); err != nil {
		return nil, err
	}
	if err := s.checkSpace(w); err != nil {
		return nil, err
	}

	w.pebbleBatch = dbOf(s).NewBatchWithSize(w.walBytes()+256, pebble.WithMaxRetainedSizeBytes(memtableBytes/2))
	s.stopWritesOnPanic(func() {
		s.firstOp.Apply(w)
		for _, op := range ops {
			op.Apply(w)
		}
	})
	binary.BigEndian.PutUint64(w.number[:], w.Number)
	w.Set(rawfile.CommitKey, w.number[:]) // it comes last, where a rawfile.WALReader looks for it
	s.budget.spend(w, batchOf(w.pebbleBatch).Len())

	c := &Commit{store: s, number: w.Number, pebbleBatch: w.pebbleBatch, ops: ops, began: began}
	c.changesData = w.changesData && !w.unprompted
	var err error
	if s.syncsEachCommit() {
		err = dbOf(s).ApplyNoSyncWait(batchOf(c.pebbleBatch), pebble.Sync)
	} else {
		err = dbOf(s).Apply(batchOf(c.pebbleBatch), pebble.NoSync)
	}
	if err != nil {
		// Accepted state has moved on, so no later commit may build on it.
		s.fs.fail(err)
		return nil, s.Err()
	}
	s.accepted = c.number
	s.mu.Lock()
	s.mu.pending = append(s.mu.pending, c)
	s.mu.Unlock()
	return c, nil
}

var errPanicked = errors.New("a commit panicked when it was half made")

// stopWritesOnPanic runs a change to the state in memory. If the change panics, that state is
// half changed. So the store then refuses all writes, and lets the panic go on.
func (s *Store) stopWritesOnPanic(change func()) {
	finished := false
	defer func() {
		if !finished {
			s.fs.fail(errPanicked)
		}
	}()
	change()
	finished = true
}

// SetFirstOp makes op the first of every commit. Its Check must set the Writer's Time, its Apply
// may store what goes with any commit, and its Publish is not called. Call it before anything commits.
func (s *Store) SetFirstOp(op Op) { s.firstOp = op }

func (s *Store) checkWritable() error {
	if s.opts.ReadOnly {
		return errs.New(errs.ReadOnly, "%s was opened read-only; open it without that option to write", s.dir.Path)
	}
	return s.Err()
}

func (s *Store) lockCommits(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case s.commitLock <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Store) unlockCommits() { <-s.commitLock }

func (s *Store) syncsEachCommit() bool { return s.hasWAL() && s.opts.SyncEvery == 0 }

// Wait returns once the commit is visible, and durable unless the store syncs on a timer. After
// an error the commit may or may not be there when the store is next opened.
func (c *Commit) Wait() error {
	s := c.store
	defer s.calls.leave()
	if s.syncsEachCommit() {
		if err := batchOf(c.pebbleBatch).SyncWait(); err != nil {
			s.fs.fail(err)
		}
		s.recordDurable(c.number)
	}
	_ = c.pebbleBatch.Close() // fails only when called twice
	if err := c.publish(); err != nil {
		return err
	}
	if c.changesData {
		s.clearBackupMark()
	}
	if s.syncsEachCommit() {
		s.syncDurableFileSoon()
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
		s.stopWritesOnPanic(func() {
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

// awaitVisible returns once the commit with this number is visible.
func (s *Store) awaitVisible(ctx context.Context, number uint64) error {
	defer context.AfterFunc(ctx, func() {
		s.mu.Lock() // or the broadcast could fall between the check of ctx and the wait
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

// syncSoon has the WAL synced within Options.SyncEvery.
func (s *Store) syncSoon() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.mu.stopSync == nil {
		s.mu.stopSync = s.opts.Clock.AfterFunc(s.opts.SyncEvery, s.timedSync)
	}
}

func (s *Store) timedSync() {
	s.mu.Lock()
	s.mu.stopSync = nil
	s.mu.Unlock()
	_ = s.Sync() // a failure is kept for the next commit, and Close syncs anyway
}

// Sync returns once every acknowledged commit is on disk.
func (s *Store) Sync() error {
	if err := s.calls.enter(); err != nil {
		return err
	}
	defer s.calls.leave()
	if s.opts.SyncEvery > 0 && !s.opts.Memory && !s.opts.ReadOnly {
		s.mu.RLock()
		acknowledged := s.mu.visible
		s.mu.RUnlock()
		if err := dbOf(s).LogData(nil, pebble.Sync); err != nil {
			s.fs.fail(err)
		}
		s.recordDurable(acknowledged)
		s.syncDurableFileSoon()
	}
	return s.Err()
}
