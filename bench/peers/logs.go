package main

import (
	"context"
	"errors"
	"io"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// A store keeps records. Each kind of work has one loop, in this file or in work.go,
// that drives every store that can do it.
type store interface {
	io.Closer
	count(ctx context.Context) (records int, err error)
}

type appender interface {
	store
	// enqueue may return before the records are stored, and finish may not.
	enqueue(ctx context.Context, batch workload) error
	finish(ctx context.Context) error
}

type sender interface {
	store
	// send returns once the record, a key followed by its value, is on disk.
	send(ctx context.Context, record []byte) error
}

type replayer interface {
	store
	// replay reads the store from its start, until it has had so many records.
	replay(ctx context.Context, records int) (digest, error)
}

type opener[S store] func(ctx context.Context, j job) (S, error)

const batchBytes = 1 << 20

func appendTo[S appender](open opener[S]) measurement {
	return writeTo(open, appendAll[S])
}

func appendAll[S appender](ctx context.Context, s S, j job, w workload, timeUp func() bool) (written int, err error) {
	for written < j.Records && !timeUp() {
		batch := w.batch(written, min(batchBytes/w.recordBytes, j.Records-written))
		if err := s.enqueue(ctx, batch); err != nil {
			return 0, err
		}
		written += batch.len()
	}
	return written, s.finish(ctx)
}

func sendTo[S sender](open opener[S]) measurement {
	return writeTo(open, func(ctx context.Context, s S, j job, w workload, timeUp func() bool) (int, error) {
		var taken atomic.Int64
		var senders errgroup.Group
		for range j.Goroutines {
			senders.Go(func() (err error) {
				for err == nil && !timeUp() {
					err = s.send(ctx, w.record(int(taken.Add(1)-1)))
				}
				return err
			})
		}
		err := senders.Wait()
		return int(taken.Load()), err
	})
}

// writeTo times write on a new store, and then opens the store again to see what it kept.
func writeTo[S store](open opener[S], write func(context.Context, S, job, workload, func() bool) (int, error)) measurement {
	return func(ctx context.Context, j job, w workload) (a answer, err error) {
		s, err := open(ctx, j)
		if err != nil {
			return a, err
		}
		elapsed, err := j.timed(func(timeUp func() bool) (err error) {
			a.Written, err = write(ctx, s, j, w, timeUp)
			return err
		})
		a.Sample = rate(a.Written, elapsed)
		if err := errors.Join(err, s.Close(), a.Sample.addResident("VmHWM", w)); err != nil {
			return a, err
		}
		if s, err = open(ctx, j); err != nil {
			return a, err
		}
		defer closing(s, &err)
		kept, err := s.count(ctx)
		a.Found = []digest{{Records: kept}}
		if r, ok := store(s).(replayer); ok && err == nil && j.readsBack() {
			a.Found[0], err = r.replay(ctx, kept)
		}
		return a, err
	}
}

// replayFrom reads a store that was just opened: its own cache is cold, the operating
// system's is not. A store that was too slow to load in full is read more than once.
func replayFrom[S replayer](open opener[S]) measurement {
	return func(ctx context.Context, j job, w workload) (a answer, err error) {
		s, err := open(ctx, j)
		if err != nil {
			return a, err
		}
		defer closing(s, &err)
		read := 0
		elapsed, err := j.timed(func(timeUp func() bool) error {
			for ; read < j.Records && !timeUp(); read += j.Loaded {
				found, err := s.replay(ctx, j.Loaded)
				if err != nil {
					return err
				}
				a.Found = append(a.Found, found)
			}
			return nil
		})
		a.Sample = rate(read, elapsed)
		return a, errors.Join(err, a.Sample.addResident("VmHWM", w))
	}
}
