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
)

// maintain runs long work inside Pebble, with a context that also ends when the
// store closes or fails.
func (s *Store) maintain(ctx context.Context, work func(ctx context.Context) error) error {
	if err := s.users.enter(); err != nil {
		return err
	}
	defer s.users.leave()
	working, cancel := context.WithCancelCause(ctx)
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		select {
		case <-s.Done():
			cancel(errs.DatabaseClosed)
		case <-s.guard.failed:
			cancel(s.Err())
		case <-working.Done():
		}
	}()
	defer func() { cancel(nil); <-watched }()
	err := work(working)
	if err != nil && working.Err() != nil && ctx.Err() == nil {
		return context.Cause(working)
	}
	return err
}

// Reclaim has Pebble compact a range of keys now, so that what was deleted there
// leaves the disk. If there is no room for that, it prunes the tables instead.
func (s *Store) Reclaim(ctx context.Context, lower, upper []byte) error {
	err := s.maintain(ctx, func(ctx context.Context) error {
		if err := s.compact(ctx, lower, upper); err != nil {
			return err
		}
		return s.shrinkWALs(ctx)
	})
	if errors.Is(err, errNoRoom) {
		return s.makeRoom(ctx)
	}
	return err
}

func (s *Store) compact(ctx context.Context, lower, upper []byte) error {
	if err := cmp.Or(s.writable(), s.notFull()); err != nil || bytes.Compare(lower, upper) >= 0 {
		return err
	}
	compacting, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.compactions.start(), cancel)()
	// In parallel means range by range, which leaves alone the tables between them.
	switch err := dbOf(s).Compact(compacting, lower, upper, true); {
	case err == nil:
		return cmp.Or(s.Err(), s.notFull())
	case ctx.Err() != nil:
		return ctx.Err()
	case compacting.Err() != nil, errors.Is(err, errNoRoom):
		return s.noRoom()
	default:
		return s.readError(err)
	}
}

// Scrub returns once nothing that was deleted from the ranges, or overwritten in
// them, is in any file. It waits for the snapshots that could still read it.
func (s *Store) Scrub(ctx context.Context, ranges ...[2][]byte) error {
	return s.maintain(ctx, func(ctx context.Context) error {
		if err := cmp.Or(s.writable(), s.notFull(), s.outwaitSnapshots(ctx)); err != nil {
			return err
		}
		if err := s.scrubWALs(ctx); err != nil {
			return err
		}
		for _, r := range ranges {
			if err := s.purge(ctx, r[0], r[1]); err != nil {
				return err
			}
		}
		if err := s.outwaitDeadFiles(ctx); err != nil {
			return err
		}
		_, _ = s.guard.try(s.dir, func() error { return syncDir(s.guard.FS, s.dir) })
		return cmp.Or(s.Err(), s.notFull())
	})
}

// scrubWALs removes every WAL that exists when it is called.
func (s *Store) scrubWALs(ctx context.Context) error {
	s.guard.retireWALs()
	if err := s.flushOrLeave(ctx); err != nil {
		return err
	}
	return s.tidy(ctx)
}

// purge compacts a range. A table that kept old versions for a snapshot is only
// rewritten if something lands on it, so such tables are given something.
func (s *Store) purge(ctx context.Context, lower, upper []byte) error {
	if err := s.compact(ctx, lower, upper); err != nil {
		return err
	}
	levels, err := dbOf(s).SSTables(pebble.WithKeyRangeFilter(lower, upper), pebble.WithProperties())
	if err != nil {
		return s.readError(err)
	}
	for _, table := range slices.Concat(levels...) {
		if table.Virtual || table.Properties.SnapshotPinnedKeys > 0 {
			key := table.Smallest.UserKey
			if err := s.Commit(ctx, s.touch(key)); err != nil {
				return err
			}
			if err := s.compact(ctx, key, append(bytes.Clone(key), 0)); err != nil {
				return err
			}
		}
	}
	return nil
}

// touch returns the op that writes a key again as it is.
func (s *Store) touch(key []byte) Op {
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

func (s *Store) outwaitSnapshots(ctx context.Context) error {
	s.waitingScrubs.Add(1)
	defer s.waitingScrubs.Add(-1)
	for snapshot := range maps.Collect(s.snapshots.Range) {
		err := until(ctx, func() (bool, error) {
			_, open := s.snapshots.Load(snapshot)
			return !open, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// outwaitDeadFiles waits until each table and WAL that is on disk now is either in use
// or gone. Pebble removes a table when the last iterator that could read it closes.
func (s *Store) outwaitDeadFiles(ctx context.Context) error {
	var waiting []string
	return until(ctx, func() (bool, error) {
		live, err := s.liveTables()
		if err = cmp.Or(err, s.notFull()); err != nil {
			return false, err
		}
		names, err := s.guard.List(s.dir)
		strangers, strangersErr := s.findStrangers(names, live)
		if err = errors.Join(err, strangersErr, s.guard.unremoved()); err != nil {
			return false, fmt.Errorf("streambed: removing old files from %s: %w", s.dir, err)
		}
		waiting = slices.DeleteFunc(names, func(name string) bool {
			_, isWAL := walNumber(name)
			dead := isTable(name) && !live[name] || isWAL && !s.guard.keepsWAL(s.guard.PathJoin(s.dir, name))
			return !dead || strangers[name] != nil || waiting != nil && !slices.Contains(waiting, name)
		})
		return len(waiting) == 0, nil
	})
}

// liveTables returns the names of the files that hold the store's present tables.
func (s *Store) liveTables() (map[string]bool, error) {
	levels, err := dbOf(s).SSTables()
	live := map[string]bool{}
	for _, table := range slices.Concat(levels...) {
		live[table.BackingSSTNum.String()+tableSuffix] = true
	}
	return live, s.readError(err)
}

// until waits for something that Pebble gives no event for.
func until(ctx context.Context, done func() (bool, error)) error {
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
