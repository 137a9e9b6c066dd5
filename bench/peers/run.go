package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A runner measures rows. All that it writes is under dir.
type runner struct {
	options
	dir      string
	machine  string
	results  *results
	progress io.Writer

	cluster    *cluster
	clusterErr error

	flink    *javaProgram
	flinkErr error
	flinkJVM *child // a quick run keeps one from row to row
}

// A trial is a contender in the course of its row.
type trial struct {
	contender
	workload workload
	jvm      *child // kept between jobs, so that it stays warm
	samples  []sample
	result   digest // of a NEXMark query
	err      error  // ends the trial, and no other
}

// measureAll saves the results after each row. A contender's failure does not stop the rest.
func measureAll(ctx context.Context, o options, rows []row, into *results, progress io.Writer) (err error) {
	machine, err := describeMachine(o.dataDir)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp(o.dataDir, "streambed-peers-")
	if err != nil {
		return err
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	r := &runner{options: o, dir: dir, machine: machine, results: into, progress: progress}
	defer func() {
		if r.cluster != nil && r.cluster.broker != nil {
			r.cluster.broker.kill()
		}
		if r.flinkJVM != nil {
			r.flinkJVM.kill()
		}
		err = errors.Join(err, os.RemoveAll(dir))
	}()
	for _, row := range rows {
		began := time.Now()
		rowErr := r.measureRow(ctx, row)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		err = errors.Join(err, rowErr, into.save(o.resultsFile))
		fmt.Fprintf(progress, "%s took %.0f s\n", row.name, time.Since(began).Seconds())
	}
	return err
}

// measureRow has the contenders take turns, in an order that is reversed after each run.
func (r *runner) measureRow(ctx context.Context, row row) (err error) {
	var trials []*trial
	for _, c := range row.contenders {
		if r.peers.MatchString(c.name) {
			t := &trial{contender: c}
			fmt.Fprintf(r.progress, "%s: preparing %s\n", row.name, t.name)
			t.err = r.prepare(ctx, row.name, t)
			trials = append(trials, t)
		}
	}
	for run := range r.runs {
		for _, t := range trials {
			if t.err != nil {
				continue
			}
			var a answer
			a, t.err = r.do(ctx, t, t.job)
			if t.err == nil {
				t.samples = append(t.samples, a.Sample)
				fmt.Fprintf(r.progress, "%s: %d/%d %-10s %v\n", row.name, run+1, r.runs, t.name, a.Sample)
			}
		}
		slices.Reverse(trials)
	}
	ended := time.Now()
	for _, t := range trials {
		outcome := series{At: ended, Machine: r.machine, Samples: t.samples, Result: t.result}
		switch {
		case errors.Is(t.err, errNoJava):
			outcome = series{At: ended, Missing: errNoJava.Error()}
		case t.err != nil:
			outcome = series{At: ended, Missing: "failed"}
			fmt.Fprintf(r.progress, "%s: %s failed: %v\n", row.name, t.name, t.err)
			err = errors.Join(err, fmt.Errorf("%s failed in %s", t.name, row.name))
		}
		r.results.set(row.name, t.name, outcome)
		err = errors.Join(err, r.cleanUp(ctx, t))
	}
	if differs := r.results.disagreement(row.name); differs != nil {
		fmt.Fprintln(r.progress, differs) // the report fails on it
	}
	return err
}

// prepare loads the trial's input, and does the run that is not counted if it needs one.
func (r *runner) prepare(ctx context.Context, rowName string, t *trial) (err error) {
	j := &t.job
	if j.Task == taskNexmark {
		return r.prepareQuery(ctx, t)
	}
	if j.System == kafka {
		if err := r.needCluster(ctx); err != nil {
			return err
		}
		j.Broker = r.cluster.address
	}
	if j.File, err = j.Input.file(r.dir); err != nil {
		return err
	}
	if t.workload, err = mapWorkload(j.File, j.Input); err != nil {
		return err
	}
	j.Dir = filepath.Join(r.dir, rowName+"-"+t.name)
	if err := os.Mkdir(j.Dir, 0o700); err != nil {
		return err
	}
	if j.Task.readsInput() {
		load := *j
		load.Load = true
		load.Limit = j.Limit / 2
		loaded, err := r.do(ctx, t, load)
		if err != nil {
			return err
		}
		j.Loaded = loaded.Written
	}
	if j.System == kafka || j.Task == taskRestart { // to warm the JVMs, or to build the table
		_, err = r.do(ctx, t, *j)
	}
	if r.cpuProfile != "" && (j.System == ours || j.System == listener) {
		j.Profile = r.cpuProfile + strings.TrimPrefix(t.name, string(j.System))
	}
	return err
}

func (r *runner) needCluster(ctx context.Context) error {
	if r.cluster == nil && r.clusterErr == nil {
		r.cluster, r.clusterErr = startCluster(ctx, filepath.Join(r.dir, "kafka"))
		if r.clusterErr == nil {
			r.results.Versions[kafka] = r.cluster.version
		}
	}
	return r.clusterErr
}

// do has a child do one of the trial's jobs, and checks its answer.
func (r *runner) do(ctx context.Context, t *trial, j job) (a answer, err error) {
	if j.Scratch, err = os.MkdirTemp(r.dir, "scratch-"); err != nil {
		return a, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(j.Scratch)) }()
	settleDisk()
	c, err := r.childFor(ctx, t, j)
	if err != nil {
		return a, err
	}
	if j.System == flink || j.System == kafka && j.Task != taskRestart {
		t.jvm = c
	} else {
		defer c.kill()
	}
	if a, err = c.do(j); err != nil {
		return a, err
	}
	if !j.Load {
		t.job.Round++
	}
	if j.Task == taskNexmark {
		return a, t.checkQuery(j, a)
	}
	return a, j.check(a, t.workload)
}

func (r *runner) childFor(ctx context.Context, t *trial, j job) (*child, error) {
	switch {
	case t.jvm != nil:
		return t.jvm, nil
	case j.System == kafka:
		return r.cluster.startClient(ctx)
	case j.System == flink:
		return startFlink(ctx, r.flink)
	case j.runsAlone():
		return startAlone(ctx, r.dir)
	}
	return startGoChild(ctx)
}

func (r *runner) cleanUp(ctx context.Context, t *trial) (err error) {
	if r.quick && t.job.System == flink && t.err == nil {
		r.flinkJVM = t.jvm
	} else if t.jvm != nil {
		t.jvm.kill()
	}
	if t.job.Broker != "" && t.job.Task.readsInput() {
		err = r.cluster.clear(ctx)
	}
	if t.workload.data != nil {
		err = errors.Join(err, t.workload.unmap())
	}
	return errors.Join(err, os.RemoveAll(t.job.Dir))
}
