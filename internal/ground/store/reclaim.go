package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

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

// TableBytes returns about how much of the tables a range of keys takes, with what was deleted there.
func (s *Store) TableBytes(lower, upper []byte) (int64, error) {
	if err := s.calls.enter(); err != nil {
		return 0, err
	}
	defer s.calls.leave()
	size, err := dbOf(s).EstimateDiskUsage(lower, upper)
	return int64(size), s.dir.ReadError(err)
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
