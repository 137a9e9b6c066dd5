package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store/internal/rawfile"
)

// longCall runs long work inside Pebble, with a context that also ends when the
// store closes or fails.
func (s *Store) longCall(ctx context.Context, work func(ctx context.Context) error) error {
	if err := s.calls.enter(); err != nil {
		return err
	}
	defer s.calls.leave()
	working, cancel := context.WithCancelCause(ctx)
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		select {
		case <-s.Done():
			cancel(errs.DatabaseClosed)
		case <-s.fs.failed:
			cancel(s.Err())
		case <-working.Done():
		}
	}()
	defer func() {
		cancel(nil)
		<-watched
	}()
	err := work(working)
	if err != nil && working.Err() != nil && ctx.Err() == nil {
		return context.Cause(working)
	}
	return err
}

// Reclaim has Pebble compact a range of keys now, so that what was deleted there
// leaves the disk. If there is no space for that, it shrinks the tables instead.
func (s *Store) Reclaim(ctx context.Context, lower, upper []byte) error {
	err := s.longCall(ctx, func(ctx context.Context) error {
		if err := s.compact(ctx, lower, upper); err != nil {
			return err
		}
		return s.releaseWALSpace(ctx)
	})
	if errors.Is(err, errNoSpace) {
		return s.freeSpace(ctx)
	}
	return err
}

func (s *Store) compact(ctx context.Context, lower, upper []byte) error {
	if err := cmp.Or(s.checkWritable(), s.checkNotFull()); err != nil || bytes.Compare(lower, upper) >= 0 {
		return err
	}
	compacting, cancel := context.WithCancel(ctx)
	defer cancel()
	untilPause := s.compactions.start()
	stopWatching := context.AfterFunc(untilPause, cancel)
	defer stopWatching()
	// In parallel, Pebble compacts each range with data by itself, and leaves alone the tables between them.
	const inParallel = true
	switch err := dbOf(s).Compact(compacting, lower, upper, inParallel); {
	case err == nil:
		return cmp.Or(s.Err(), s.checkNotFull())
	case ctx.Err() != nil:
		return ctx.Err()
	case compacting.Err() != nil, errors.Is(err, errNoSpace):
		return s.noSpaceError()
	default:
		return s.dir.ReadError(err)
	}
}

// Scrub returns once nothing that was deleted from the ranges, or overwritten in
// them, is in any file. It waits for the snapshots that could still read it.
func (s *Store) Scrub(ctx context.Context, ranges ...[2][]byte) error {
	return s.longCall(ctx, func(ctx context.Context) error {
		if err := cmp.Or(s.checkWritable(), s.checkNotFull(), s.awaitSnapshots(ctx)); err != nil {
			return err
		}
		if err := s.scrubWALs(ctx); err != nil {
			return err
		}
		for _, r := range ranges {
			if err := s.compactFully(ctx, r[0], r[1]); err != nil {
				return err
			}
		}
		if err := s.awaitDeadFiles(ctx); err != nil {
			return err
		}
		s.fs.syncDir()
		return cmp.Or(s.Err(), s.checkNotFull())
	})
}

// scrubWALs removes every WAL that exists when it is called.
func (s *Store) scrubWALs(ctx context.Context) error {
	s.fs.wals.forbidReuse()
	if err := s.flushInBackground(ctx); err != nil {
		return err
	}
	return s.fitSpareSpace(ctx)
}

// compactFully compacts a range. Pebble rewrites a table that kept old versions for a snapshot
// only when newer data overlaps it. So one key of each such table is written again.
func (s *Store) compactFully(ctx context.Context, lower, upper []byte) error {
	if err := s.compact(ctx, lower, upper); err != nil {
		return err
	}
	levels, err := dbOf(s).SSTables(pebble.WithKeyRangeFilter(lower, upper), pebble.WithProperties())
	if err != nil {
		return s.dir.ReadError(err)
	}
	for _, table := range slices.Concat(levels...) {
		if table.Virtual || table.Properties.SnapshotPinnedKeys > 0 {
			key := table.Smallest.UserKey
			if err := s.Commit(ctx, s.rewrite(key)); err != nil {
				return err
			}
			if err := s.compact(ctx, key, rawfile.Successor(key)); err != nil {
				return err
			}
		}
	}
	return nil
}

// rewrite returns the op that writes a key again as it is.
func (s *Store) rewrite(key []byte) Op {
	var value []byte
	var exists bool
	return Funcs{
		OnCheck: func(*Writer) (err error) {
			value, exists, err = s.Get(key)
			return err
		},
		OnApply: func(w *Writer) {
			if exists {
				w.Set(key, value)
			} else {
				w.Delete(key)
			}
		},
	}
}

// Scrubbing reports whether a call of Scrub is waiting for snapshots to close.
func (s *Store) Scrubbing() bool { return s.waitingScrubs.Load() > 0 }

func (s *Store) awaitSnapshots(ctx context.Context) error {
	s.waitingScrubs.Add(1)
	defer s.waitingScrubs.Add(-1)
	for snapshot := range maps.Collect(s.snapshots.Range) {
		err := pollUntil(ctx, func() (bool, error) {
			_, open := s.snapshots.Load(snapshot)
			return !open, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// awaitDeadFiles waits until each table and WAL that is on disk now is either in use
// or gone. Pebble removes a table when the last iterator that could read it closes.
func (s *Store) awaitDeadFiles(ctx context.Context) error {
	waiting, err := s.deadFiles()
	if err != nil || len(waiting) == 0 {
		return err
	}
	return pollUntil(ctx, func() (bool, error) {
		dead, err := s.deadFiles()
		waiting = slices.DeleteFunc(waiting, func(name string) bool { return !slices.Contains(dead, name) })
		return len(waiting) == 0, err
	})
}

// deadFiles returns the names of the store's tables and WALs that are out of use and still on the disk.
func (s *Store) deadFiles() (dead []string, _ error) {
	live, err := s.liveTables()
	if err = cmp.Or(err, s.checkNotFull()); err != nil {
		return nil, err
	}
	names, listErr := s.fs.List(s.dir.Path)
	foreign, foreignErr := s.dir.FindForeignFiles(names, live)
	if err := errors.Join(listErr, foreignErr, s.fs.retryRemovals()); err != nil {
		return nil, fmt.Errorf("streambed: removing old files from %s: %w", s.dir.Path, err)
	}
	for _, name := range names {
		deadTable := rawfile.IsTable(name) && !live[name]
		deadWAL := rawfile.IsWAL(name) && !s.fs.wals.has(s.dir.Join(name))
		if (deadTable || deadWAL) && foreign[name] == nil {
			dead = append(dead, name)
		}
	}
	return dead, nil
}

// liveTables returns the names of the files that hold the store's present tables.
func (s *Store) liveTables() (map[string]bool, error) {
	levels, err := dbOf(s).SSTables()
	live := map[string]bool{}
	for _, table := range slices.Concat(levels...) {
		live[rawfile.TableName(table)] = true
	}
	return live, s.dir.ReadError(err)
}

// pollUntil waits for something that Pebble gives no event for.
func pollUntil(ctx context.Context, done func() (bool, error)) error {
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
