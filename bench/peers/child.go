package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime/pprof"
	"strconv"
	"time"
)

// childVariable, in the environment, makes the binary do one job.
const childVariable = "STREAMBED_PEERS_CHILD"

// A measurement does a job on one system.
type measurement func(ctx context.Context, j job, w workload) (answer, error)

// serveIfChild does a job and exits, if that is what the process was started for.
func serveIfChild() {
	if os.Getenv(childVariable) == "" {
		return
	}
	if err := serve(os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func serve(in io.Reader, out io.Writer) (err error) {
	var j job
	if err := json.NewDecoder(in).Decode(&j); err != nil {
		return err
	}
	measure := j.measurement()
	if measure == nil {
		return fmt.Errorf("%s has no task %q", j.System, j.Task)
	}
	var w workload
	if j.Task != taskNexmark && (j.Load || j.Task != taskRestart) { // a restart maps it once the clock has stopped
		if w, err = mapWorkload(j.File, j.Input); err != nil {
			return err
		}
	}
	a, err := measure(context.Background(), j, w)
	if err != nil {
		return err
	}
	if err := json.NewEncoder(out).Encode(a); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, in) // until the parent's SIGKILL, which a restart relies on
	return err
}

func (j job) measurement() measurement {
	switch {
	case j.System == ours && j.Load:
		return loadOurs
	case j.Load:
		return measurements[j.System][taskAppend]
	}
	return measurements[j.System][j.Task]
}

var measurements = map[system]map[task]measurement{
	ours: {
		taskAppend: appendTo(openOurs), taskSend: sendTo(openOurs), taskReplay: replayFrom(openOurs),
		taskLatency: deliver, taskBusy: deliver,
		taskCount: process, taskWindow: process, taskJoin: process, taskRestart: restart,
		taskWork: workOn(openOurs), taskNexmark: runQuery,
	},
	plainFile: {taskAppend: appendTo(openFile), taskLatency: syncInPlace, taskBusy: syncUnderLoad},
	tidwall:   {taskAppend: appendTo(openWAL), taskSend: sendTo(openWAL)},
	bbolt:     {taskSend: sendTo(openBolt)},
	jetStream: {
		taskAppend: appendTo(openJetStream), taskSend: sendTo(openJetStream), taskReplay: replayFrom(openJetStream),
		taskWork: workOn(openJetStream),
	},
	riverQueue: {taskWork: workOn(openRiver)},
	kFake:      {taskAppend: appendTo(openFake), taskReplay: replayFrom(openFake)},
	listener:   {taskAppend: appendTo(openListener), taskReplay: replayFrom(openListener)},
}

// dataDir is where the job's system keeps its records.
func (j job) dataDir() string {
	if j.Task.readsInput() {
		return j.Dir
	}
	return j.Scratch
}

// timed returns how long work takes, and profiles it if the job says so. work is
// given a function that says whether the job's time is up.
func (j job) timed(work func(timeUp func() bool) error) (elapsed time.Duration, err error) {
	if j.Profile != "" {
		f, createErr := os.Create(j.Profile)
		if createErr != nil {
			return 0, createErr
		}
		defer closing(f, &err)
		if err := pprof.StartCPUProfile(f); err != nil {
			return 0, err
		}
		defer pprof.StopCPUProfile()
	}
	began := time.Now()
	err = work(func() bool { return j.Limit > 0 && time.Since(began) >= j.Limit })
	return time.Since(began), err
}

// closing is a deferred Close whose error is kept.
func closing(c io.Closer, err *error) { *err = errors.Join(*err, c.Close()) }

// procField returns the value of a "name: value" line in a file of /proc.
func procField(file, name string) (string, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	match := regexp.MustCompile(`(?m)^` + name + `\s*:\s*(.*?)( kB)?$`).FindSubmatch(text)
	if match == nil {
		return "", fmt.Errorf("%s has no %s", file, name)
	}
	return string(match[1]), nil
}

// procMiB is procField for an amount of memory.
func procMiB(file, name string) (float64, error) {
	field, err := procField(file, name)
	if err != nil {
		return 0, err
	}
	kib, err := strconv.ParseFloat(field, 64)
	return kib / 1024, err
}

// addResident adds a figure of /proc/self/status to s, less the workload's share.
func (s sample) addResident(name string, w workload) error {
	mib, err := procMiB("/proc/self/status", name)
	s[residentMiB] = mib - float64(len(w.data))/(1<<20)
	return err
}
