package main

import (
	"context"
	"errors"
	"os"
	"strconv"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/bench/peers/topology"
	"github.com/streambed/streambed/streams"
)

// process times an application from its start until the database is closed.
// It runs on a copy of the loaded database, so that no sample cleans up after another.
func process(ctx context.Context, j job, _ workload) (a answer, err error) {
	if err := os.CopyFS(j.Scratch, os.DirFS(j.Dir)); err != nil {
		return a, err
	}
	settleDisk()
	db, err := streambed.Open(j.Scratch, nil)
	if err != nil {
		return a, err
	}
	declared := topology.Count(j.Spin)
	output := topology.Counts.Name
	switch j.Task {
	case taskWindow:
		declared = topology.Window()
	case taskJoin:
		declared = topology.Join()
		output = topology.Joined.Name
	}
	elapsed, err := j.timed(func(func() bool) (err error) {
		defer closing(db, &err)
		app, err := streams.Start(ctx, db, declared.Topology, &streams.Options{Tasks: j.Tasks})
		if err != nil {
			return err
		}
		return app.CatchUp(ctx)
	})
	if err != nil {
		return a, err
	}
	reopened, err := streambed.Open(j.Scratch, nil)
	if err != nil {
		return a, err
	}
	defer closing(reopened, &err)
	written, err := countTopic(reopened, output)
	if err != nil {
		return a, err
	}
	a.Sample = rate(j.Loaded, elapsed)
	a.Sample[outputs] = float64(written)
	a.Found, err = resultsOf(ctx, reopened, declared, written)
	return a, err
}

// resultsOf digests a join's output, or both a table of counts and its output's last word on each key.
func resultsOf(ctx context.Context, db *streambed.DB, declared topology.App, written int) ([]digest, error) {
	if declared.All == nil {
		var joined digest
		err := consume(ctx, db, topology.Joined, written, joined.add)
		return []digest{joined}, err
	}
	// Only a running application can be queried, and it would finish what the timed one left.
	if group, err := db.DescribeGroup(declared.Name); err != nil || group.Lag() > 0 {
		return nil, errors.Join(err, errors.New("the timed run did not process all of its input"))
	}
	app, err := streams.Start(ctx, db, declared.Topology, nil)
	if err != nil {
		return nil, err
	}
	var table digest
	for row, err := range declared.All(app) {
		if err != nil {
			return nil, err
		}
		table.add(row.Key, strconv.FormatInt(row.Value, 10))
	}
	latest := map[string]int64{}
	err = consume(ctx, db, topology.Counts, written, func(key string, n int64) { latest[key] = n })
	return []digest{table, digestOfCounts(latest)}, err
}

// restart times the process from its start to its first answered query. It then counts
// more records and leaves everything open, so that the next start has a kill to recover from.
func restart(ctx context.Context, j job, _ workload) (a answer, err error) {
	key, err := lastChurned(j)
	if err != nil {
		return a, err
	}
	var s oursStore
	var app *streams.App
	var count int64
	_, err = j.timed(func(func() bool) (err error) {
		if s, err = openOurs(ctx, j); err != nil {
			return err
		}
		declared := topology.Count(0)
		if app, err = streams.Start(ctx, s.DB, declared.Topology, nil); err != nil {
			return err
		}
		if j.Round == 0 { // the table has yet to be built
			if err := app.CatchUp(ctx); err != nil {
				return err
			}
		}
		count, _, err = declared.Get(app, key)
		a.Sample = sample{seconds: time.Since(time.UnixMicro(j.SentMicros)).Seconds()}
		return err
	})
	if err != nil {
		return a, err
	}
	a.Found = make([]digest, 1)
	a.Found[0].add(key, strconv.FormatInt(count, 10))
	w, err := mapWorkload(j.File, j.Input)
	if err != nil {
		return a, err
	}
	return a, errors.Join(s.load(ctx, w, j.Churn), app.CatchUp(ctx))
}

// lastChurned returns the key of the last record that is counted before a kill.
func lastChurned(j job) (_ string, err error) {
	f, err := os.Open(j.File)
	if err != nil {
		return "", err
	}
	defer closing(f, &err)
	key := make([]byte, keyBytes)
	_, err = f.ReadAt(key, int64((j.Churn-1)*j.Input.recordBytes()))
	return string(key), err
}
