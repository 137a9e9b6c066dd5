package main

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

// A queue is a store whose records are handled and acknowledged one by one.
type queue interface {
	appender
	// work runs the job's number of handlers until all its records are acknowledged.
	work(ctx context.Context, j job, handle handler) error
	unacknowledged(ctx context.Context) (records int, err error)
}

// A handler may be called concurrently. It says whether that record was the job's last.
type handler func(key, value string) (last bool)

// workersName is the name of the group, or of the consumer, that does the work.
const workersName = "workers"

// workOn times the work on a backlog, until the queue is closed and so has every
// acknowledgement on disk. It then opens the queue again to see what is left.
func workOn[Q queue](open opener[Q]) measurement {
	return func(ctx context.Context, j job, w workload) (a answer, err error) {
		if err := fill(ctx, open, j, w); err != nil {
			return a, err
		}
		q, err := open(ctx, j)
		if err != nil {
			return a, err
		}
		var records, sum atomic.Int64
		handle := func(key, value string) bool {
			time.Sleep(j.Takes)
			var d digest
			d.add(key, value)
			sum.Add(d.Sum)
			return records.Add(1) == int64(j.Records)
		}
		elapsed, err := j.timed(func(func() bool) error {
			return errors.Join(q.work(ctx, j, handle), q.Close())
		})
		if err != nil {
			return a, err
		}
		a.Found = []digest{{int(records.Load()), sum.Load()}}
		a.Sample = rate(j.Records, elapsed)
		if j.Takes > 0 {
			a.Sample[idealPerSecond] = float64(j.Goroutines) / j.Takes.Seconds()
		}
		if q, err = open(ctx, j); err != nil {
			return a, err
		}
		defer closing(q, &err)
		a.Unacknowledged, err = q.unacknowledged(ctx)
		return a, err
	}
}

// fill stores the backlog. Work uses it up, so each sample has one of its own.
func fill[Q queue](ctx context.Context, open opener[Q], j job, w workload) (err error) {
	j.Load = true
	q, err := open(ctx, j)
	if err != nil {
		return err
	}
	defer closing(q, &err)
	if _, err := appendAll(ctx, q, j, w, func() bool { return false }); err != nil {
		return err
	}
	settleDisk()
	return nil
}
