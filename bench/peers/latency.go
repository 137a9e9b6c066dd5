package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/bench/peers/topology"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/producer"
)

// An arrival is the outcome of a poll.
type arrival struct {
	at      time.Time
	records digest
	err     error
}

// follow has a consumer wait for new events until the database is closed.
func follow(ctx context.Context, db *streambed.DB) (<-chan arrival, error) {
	c, err := consumer.New(db, topology.Events, &consumer.Options{Start: streambed.Latest()})
	if err != nil {
		return nil, err
	}
	arrivals := make(chan arrival, 1)
	go func() {
		for {
			polled, err := c.Poll(ctx)
			got := arrival{at: time.Now(), err: err}
			for _, r := range polled {
				got.records.add(r.Key, r.Value)
			}
			arrivals <- got
			if err != nil {
				return
			}
		}
	}()
	return arrivals, nil
}

// latencies calls once until the job's time is up, and summarises what it returns.
func (j job) latencies(once func(i int) (time.Duration, error)) (a answer, err error) {
	var micros []float64
	_, err = j.timed(func(timeUp func() bool) error {
		for ; !timeUp(); a.Written++ {
			took, err := once(a.Written)
			if err != nil {
				return err
			}
			micros = append(micros, float64(took)/float64(time.Microsecond))
		}
		return nil
	})
	a.Sample = sample{medianMicro: quantile(micros, 0.5), p99Micro: quantile(micros, 0.99)}
	return a, err
}

// deliver times one record after another, from the call of Send to the return of Poll.
func deliver(ctx context.Context, j job, w workload) (a answer, err error) {
	s, err := openOurs(ctx, j)
	if err != nil {
		return a, err
	}
	defer closing(s, &err)
	arrivals, err := follow(ctx, s.DB)
	if err != nil {
		return a, err
	}
	if j.Task == taskBusy {
		stop, busyErr := keepBusy(ctx, s.DB, j, w)
		if busyErr != nil {
			return a, busyErr
		}
		defer func() { err = errors.Join(err, stop()) }()
	}
	var intact digest
	a, err = j.latencies(func(i int) (time.Duration, error) {
		began := time.Now()
		if err := s.send(ctx, w.record(i)); err != nil {
			return 0, err
		}
		got := <-arrivals
		var sent digest
		sent.add(w.key(i), w.value(i))
		if got.records == sent {
			intact.Records++
		}
		return got.at.Sub(began), got.err
	})
	a.Found = []digest{intact}
	return a, err
}

// keepBusy fills a compacted topic as fast as it can, and has it cleaned without a
// pause. It returns once there is something to clean.
func keepBusy(ctx context.Context, db *streambed.DB, j job, w workload) (stop func() error, err error) {
	bulk := streambed.Topic[string, string]{Name: "bulk", Config: streambed.TopicConfig{Partitions: j.Partitions, Compact: true}}
	p, err := producer.New(db, bulk, nil)
	if err != nil {
		return nil, err
	}
	s := oursStore{DB: db, producer: p}
	if err := errors.Join(s.enqueue(ctx, w), p.Flush(ctx)); err != nil {
		return nil, err
	}
	running, cancel := context.WithCancel(ctx)
	var load errgroup.Group
	for _, work := range []func() error{
		func() error { return s.enqueue(running, w) },
		func() error { return db.Compact(ctx, bulk.Name) },
	} {
		load.Go(func() error {
			for running.Err() == nil {
				if err := work(); err != nil && !errors.Is(err, context.Canceled) {
					return err
				}
			}
			return nil
		})
	}
	return func() error {
		cancel()
		return errors.Join(load.Wait(), checkCleaned(db, bulk.Name))
	}, nil
}

func checkCleaned(db *streambed.DB, name string) error {
	stats, err := db.Stats()
	for _, topic := range stats.Topics {
		if topic.Name == name && topic.Cleaner.RemovedRecords > 0 {
			return err
		}
	}
	return errors.Join(err, fmt.Errorf("the cleaner removed nothing from %s", name))
}

// syncUnderLoad is syncInPlace beside the load that deliver has: a busy database in the same process, on the same disk.
func syncUnderLoad(ctx context.Context, j job, w workload) (a answer, err error) {
	db, err := streambed.Open(filepath.Join(j.Scratch, "load"), nil)
	if err != nil {
		return a, err
	}
	defer closing(db, &err)
	stop, err := keepBusy(ctx, db, j, w)
	if err != nil {
		return a, err
	}
	a, err = syncInPlace(ctx, j, w)
	return a, errors.Join(err, stop())
}

// syncInPlace times the cheapest durable write there is: one record over blocks that
// are already on disk, so that fdatasync has no metadata to write.
func syncInPlace(_ context.Context, j job, w workload) (a answer, err error) {
	f, err := os.Create(filepath.Join(j.Scratch, "plain"))
	if err != nil {
		return a, err
	}
	defer closing(f, &err)
	// A page at a time, since one large write is cached in large pieces that are slower to sync.
	const pages = 1024
	page := make([]byte, os.Getpagesize())
	for range pages {
		if _, err := f.Write(page); err != nil {
			return a, err
		}
	}
	if err := f.Sync(); err != nil {
		return a, err
	}
	var intact digest
	a, err = j.latencies(func(i int) (time.Duration, error) {
		at := int64(i % pages * len(page))
		began := time.Now()
		_, writeErr := f.WriteAt(w.record(i), at)
		syncErr := syncData(f)
		took := time.Since(began)
		_, readErr := f.ReadAt(page, at)
		if string(page[:w.recordBytes]) == string(w.record(i)) {
			intact.Records++
		}
		return took, errors.Join(writeErr, syncErr, readErr)
	})
	a.Found = []digest{intact}
	return a, err
}
