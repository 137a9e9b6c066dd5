package store

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/streambed/streambed/internal/errs"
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
	if err := s.users.enter(); err != nil {
		return nil, err
	}
	c, err := s.submit(ctx, ops)
	if err != nil {
		s.users.leave()
	}
	return c, err
}

func (s *Store) submit(ctx context.Context, ops []Op) (*Commit, error) {
	began := time.Now()
	if err := s.writable(); err != nil {
		return nil, err
	}
	if err := s.takeTurn(ctx); err != nil {
		return nil, err
	}
	w := &s.writer
	*w = Writer{Number: s.accepted + 1, Time: s.opts.Clock.Now().UnixMilli(), spans: &s.spans}
	if err := w.check(ops); err != nil {
		earlier := s.accepted
		<-s.turn
		if failure := s.awaitVisible(ctx, earlier); failure != nil {
			return nil, failure
		}
		return nil, err
	}
	defer func() { <-s.turn }()

	w.batch = dbOf(s).NewBatchWithSize(w.reserved+256, pebble.WithMaxRetainedSizeBytes(memtableBytes/2))
	for _, op := range ops {
		op.Apply(w)
	}
	binary.BigEndian.PutUint64(w.number[:], w.Number)
	w.Set(commitKey, w.number[:]) // last, where commitNumber looks for it

	c := &Commit{store: s, number: w.Number, batch: w.batch, ops: ops, began: began}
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
		for _, op := range durable.ops {
			op.Publish()
		}
		s.mu.latency.add(time.Since(durable.began))
	}
	s.mu.pending = slices.Delete(s.mu.pending, 0, n)
	s.mu.visible = c.number
	if s.opts.SyncEvery > 0 && !s.opts.Memory && s.mu.stopSync == nil {
		s.mu.stopSync = s.opts.Clock.AfterFunc(s.opts.SyncEvery, s.timedSync)
	}
	return nil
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
	}
	return s.Err()
}
