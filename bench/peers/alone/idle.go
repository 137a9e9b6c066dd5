package main

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/bench/peers/topology"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/producer"
)

// idle watches a loaded database whose consumer waits, and then shows that it was waiting.
func idle(ctx context.Context, j job) (a answer, err error) {
	unopened, err := statusMiB("VmRSS")
	if err != nil {
		return a, err
	}
	db, err := streambed.Open(j.Dir, nil)
	if err != nil {
		return a, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	p, producerErr := producer.New(db, topology.Events, nil)
	c, consumerErr := consumer.New(db, topology.Events, &consumer.Options{Start: streambed.Latest()})
	if err := errors.Join(producerErr, consumerErr); err != nil {
		return a, err
	}
	var polled []streambed.Record[string, string]
	pollErr := make(chan error, 1)
	go func() {
		var err error
		polled, err = c.Poll(ctx)
		pollErr <- err
	}()

	time.Sleep(j.Limit / 2) // for the work of opening to end
	percent, cpuErr := cpuPercentOver(j.Limit)
	resident, memoryErr := statusMiB("VmRSS")
	const key, value = "ada", "awake"
	_, sendErr := p.Send(ctx, key, value)
	if err := errors.Join(cpuErr, memoryErr, sendErr); err != nil {
		return a, err
	}
	if err := <-pollErr; err != nil {
		return a, err
	}
	a.Sample = map[string]float64{"MiB": resident, "MiB before Open": unopened, "% of a core": percent}
	a.Found = []digest{{Records: len(polled)}}
	for _, r := range polled {
		if r.Key == key && r.Value == value {
			a.Found[0].Sum++
		}
	}
	return a, nil
}

func cpuPercentOver(d time.Duration) (float64, error) {
	var before, after syscall.Rusage
	began := time.Now()
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &before)
	time.Sleep(d)
	err = errors.Join(err, syscall.Getrusage(syscall.RUSAGE_SELF, &after))
	busy := after.Utime.Nano() + after.Stime.Nano() - before.Utime.Nano() - before.Stime.Nano()
	return 100 * float64(busy) / float64(time.Since(began)), err
}
