package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/bench/nexmark"
	"github.com/streambed/streambed/streams"
)

const (
	nexmarkPrefix = "nexmark-"
	nexmarkEvents = 10_000_000
)

func nexmarkRows(events int) (rows []row) {
	for i := range queryCount {
		name := fmt.Sprint("q", i)
		j := job{Task: taskNexmark, Query: name, Records: events}
		l := faster("NEXMark "+name, flink, "Flink", atLeast(1))
		l.metric = perCPUSecond
		rows = append(rows, row{nexmarkPrefix + name, j.on(ours, flink), []line{l}})
	}
	return rows
}

func isNexmark(rowName string) bool { return strings.HasPrefix(rowName, nexmarkPrefix) }

// summarize returns the geometric mean and the least of the queries' ratios. Neither has a figure until every query has.
func summarize(all []comparison) []comparison {
	each := slices.DeleteFunc(slices.Clone(all), func(c comparison) bool { return c.metric != perCPUSecond })
	if len(each) == 0 {
		return nil
	}
	mean := comparison{line: faster("NEXMark, geometric mean", flink, "Flink", atLeast(3))}
	least := comparison{line: faster("NEXMark, least", flink, "Flink", atLeast(1))}
	each = slices.DeleteFunc(each, func(c comparison) bool { return !c.complete() })
	if len(each) < queryCount {
		partial := figure{missing: fmt.Sprintf("%d of %d queries", len(each), queryCount)}
		mean.ourFigure, mean.peerFigure = partial, partial
		least.ourFigure, least.peerFigure = partial, partial
		return []comparison{mean, least}
	}
	mean.ourFigure = figure{value: 1, metric: perCPUSecond}
	mean.peerFigure = mean.ourFigure
	worst := each[0]
	for _, c := range each {
		mean.ourFigure.value *= math.Pow(c.ourFigure.value, 1.0/queryCount)
		mean.peerFigure.value *= math.Pow(c.peerFigure.value, 1.0/queryCount)
		mean.apart = mean.apart || c.apart
		if c.score() < worst.score() {
			worst = c
		}
	}
	worst.work = least.work + ": " + strings.TrimPrefix(worst.work, "NEXMark ")
	return []comparison{mean, worst}
}

// prepareQuery stores the events, once for all queries, and warms Flink up.
func (r *runner) prepareQuery(ctx context.Context, t *trial) error {
	j := &t.job
	if j.System == flink {
		if err := r.needFlink(ctx); err != nil {
			return err
		}
	}
	j.File = filepath.Join(r.dir, "events-"+t.name)
	if _, err := os.Stat(j.File); err != nil {
		if err := storeEvents(ctx, *j); err != nil {
			return errors.Join(err, os.RemoveAll(j.File))
		}
	}
	if j.System != flink {
		j.Profile = r.cpuProfile
		return nil
	}
	t.jvm, r.flinkJVM = r.flinkJVM, nil
	warmUp := *j
	warmUp.WarmUp = true
	_, err := r.do(ctx, t, warmUp)
	return err
}

func (r *runner) needFlink(ctx context.Context) error {
	if r.flink == nil && r.flinkErr == nil {
		r.flink, r.flinkErr = buildJava(ctx, "flink", "flink-runtime", filepath.Join(r.dir, "flink"))
		if r.flinkErr == nil {
			r.results.Versions[flink] = r.flink.version
		}
	}
	return r.flinkErr
}

func (j job) events() nexmark.Workload { return nexmark.Workload{Events: j.Records} }

// filesDir is where q10 writes.
func (j job) filesDir() string { return filepath.Join(j.Scratch, "files") }

func storeEvents(ctx context.Context, j job) (err error) {
	if err := os.Mkdir(j.File, 0o700); err != nil {
		return err
	}
	if j.System == flink {
		return writeEvents(j.File, j.events())
	}
	db, err := streambed.Open(j.File, nil)
	if err != nil {
		return err
	}
	defer closing(db, &err)
	return j.events().Load(ctx, db)
}

// checkQuery makes sure that a sample has results, and the same as the samples before it.
// The two systems' results are compared when both are known.
func (t *trial) checkQuery(j job, a answer) (err error) {
	if j.WarmUp {
		return nil
	}
	found := a.Found[0]
	if j.Query == filesQuery {
		if found, err = digestOfFiles(j.filesDir()); err != nil {
			return err
		}
	}
	if found.Records == 0 {
		return fmt.Errorf("%s has no results to compare; give it more -events", j.Query)
	}
	if t.result != (digest{}) && found != t.result {
		return fmt.Errorf("the results are %+v, and were %+v before", found, t.result)
	}
	t.result = found
	return nil
}

// runQuery times a query on a copy of the loaded database, from its start until the database is closed.
func runQuery(ctx context.Context, j job, _ workload) (a answer, err error) {
	dir := filepath.Join(j.Scratch, "db")
	if err := os.CopyFS(dir, os.DirFS(j.File)); err != nil {
		return a, err
	}
	settleDisk()
	db, err := streambed.Open(dir, nil)
	if err != nil {
		return a, err
	}
	var results checksum
	var before, after syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &before); err != nil {
		return a, err
	}
	elapsed, err := j.timed(func(func() bool) error {
		return errors.Join(j.runToTheEnd(ctx, db, &results), db.Close())
	})
	if err := errors.Join(err, syscall.Getrusage(syscall.RUSAGE_SELF, &after)); err != nil {
		return a, err
	}
	busy := time.Duration(after.Utime.Nano() + after.Stime.Nano() - before.Utime.Nano() - before.Stime.Nano())
	a.Sample = sample{perCPUSecond: float64(j.Records) / busy.Seconds(), seconds: elapsed.Seconds()}
	a.Found = []digest{results.digest()}
	return a, nil
}

// runToTheEnd takes every event through the job's query, and closes the last windows.
func (j job) runToTheEnd(ctx context.Context, db *streambed.DB, results *checksum) (err error) {
	t := streams.New(j.Query)
	if j.Query == filesQuery {
		files := &nexmark.CSVFiles{Dir: j.filesDir()}
		defer func() { err = errors.Join(err, files.Close(), syncFiles(files.Dir)) }()
		nexmark.Q10(t, files)
	} else {
		queries[j.Query](t, results)
	}
	app, err := streams.Start(ctx, db, t, nil)
	if err != nil {
		return err
	}
	defer closing(app, &err)
	if err := app.CatchUp(ctx); err != nil {
		return err
	}
	if j.Query == wallClockQuery {
		return app.AdvanceTo(ctx, time.Now().Add(time.Minute))
	}
	return app.AdvanceTo(ctx, j.events().End())
}

// syncFiles does for our files what Flink's sink does for its own.
func syncFiles(dir string) error {
	return filepath.WalkDir(dir, func(name string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		f, err := os.Open(name)
		if err != nil {
			return err
		}
		return errors.Join(f.Sync(), f.Close())
	})
}
