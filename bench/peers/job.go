package main

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/streambed/streambed/bench/peers/topology"
)

// A task is a kind of work, which each system does in its own way.
type task string

const (
	taskAppend  task = "append"
	taskSend    task = "send"
	taskLatency task = "latency"
	taskBusy    task = "busy" // taskLatency under bulk load
	taskReplay  task = "replay"
	taskIdle    task = "idle"
	taskCount   task = "count"
	taskWindow  task = "window"
	taskJoin    task = "join"
	taskRestart task = "restart"
	taskWork    task = "work"
	taskTable   task = "large-table"
	taskNexmark task = "nexmark"
)

// readsInput says whether the task's records are loaded beforehand, once for all its samples.
func (t task) readsInput() bool {
	return !slices.Contains([]task{taskAppend, taskSend, taskLatency, taskBusy, taskWork, taskTable, taskNexmark}, t)
}

// A job is one order to a child process, in Go or Java, sent as a line of JSON.
type job struct {
	System system
	Task   task
	// Load asks for the task's input to be stored, in place of the task.
	Load bool

	Input input
	File  string // holds Input, or is the directory of NEXMark's events
	// The work ends after Records or, if it is not zero, after Limit.
	Records int
	Limit   time.Duration
	Loaded  int // how many records the load stored

	Partitions int
	Goroutines int  // that send, or that handle records
	Tasks      int  // of an application; zero means the default
	Spin       int  // steps of arithmetic that counting a record costs
	Churn      int  // records that are counted again before each kill
	Synced     bool // a broker syncs before it acknowledges
	Borrows    bool // a replay has its records lent, and not given

	Takes time.Duration // how long a handler sleeps
	Keeps bool          // JetStream keeps the messages that are acknowledged

	Query  string // of NEXMark
	WarmUp bool   // Flink reads only a part of the events

	Dir     string // lasts as long as the row
	Scratch string // lasts as long as the job
	Broker  string // Kafka's address
	Profile string // the file for a CPU profile, if any

	Round      int   // how many times the task has been done before
	SentMicros int64 // the wall time just before the child was started or called
}

// runsAlone says whether the job is for the program in alone/, which links no peer.
func (j job) runsAlone() bool { return !j.Load && (j.Task == taskIdle || j.Task == taskTable) }

// timeout is when a child is taken to hang, and is ended so that the other rows are still measured.
func (j job) timeout() time.Duration {
	const usual, perEvent = 10 * time.Minute, 300 * time.Microsecond
	if j.Task == taskNexmark {
		return usual + time.Duration(j.Records)*perEvent
	}
	return usual
}

// readsBack says whether a write is checked by its records, and not only by their number.
func (j job) readsBack() bool {
	return (j.System == ours || j.System == listener) && !j.Load && (j.Task == taskAppend || j.Task == taskSend)
}

// A sample is the figures of one measurement.
type sample map[metric]float64

// A metric names a figure by its unit.
type metric string

const (
	perSecond      metric = "records/s"
	perCPUSecond   metric = "events/CPU-s"
	idealPerSecond metric = "records/s if only the handlers took time"
	seconds        metric = "s"
	medianMicro    metric = "median µs"
	p99Micro       metric = "p99 µs"
	residentMiB    metric = "MiB"
	unopenedMiB    metric = "MiB before Open"
	cpuPercent     metric = "% of a core"
	outputs        metric = "records written"
)

// An answer is a child's reply to a job. The child only reports what it found, and
// the parent judges it.
type answer struct {
	Sample  sample
	Written int // records, where the clock decides how many
	Found   []digest
	// Unacknowledged is how many records a queue would hand out again after the work.
	Unacknowledged int
}

func rate(records int, elapsed time.Duration) sample {
	return sample{perSecond: float64(records) / elapsed.Seconds(), seconds: elapsed.Seconds()}
}

// check returns an error unless all that the child found is what the job must leave.
func (j job) check(a answer, w workload) error {
	want := j.expected(a, w)
	if len(a.Found) == 0 || want.Records == 0 {
		return fmt.Errorf("%s did no work that can be checked", j.System)
	}
	if a.Unacknowledged != 0 {
		return fmt.Errorf("%s left %d records unacknowledged", j.System, a.Unacknowledged)
	}
	for i, found := range a.Found {
		if found != want {
			return fmt.Errorf("result %d of %s is %+v, want %+v", i, j.System, found, want)
		}
	}
	return nil
}

func (j job) expected(a answer, w workload) (want digest) {
	switch {
	case j.readsBack():
		want = w.digest(a.Written)
	case j.Task == taskWork:
		want = w.digest(j.Records)
	case j.Task == taskTable: // every row, with two updates on average
		want = digest{j.Records, 2 * int64(j.Records)}
	case j.Load || !j.Task.readsInput():
		want.Records = a.Written
	case j.Task == taskIdle: // one record, which is the one that was sent
		want = digest{1, 1}
	case j.Task == taskRestart:
		want.add(w.key(j.Churn-1), strconv.Itoa(1+j.Round))
	case j.Task == taskReplay:
		want = w.digest(j.Loaded)
	case j.Task == taskJoin:
		for i := range j.Loaded {
			want.add(w.key(i), w.value(i)+profileOf(w.key(i)))
		}
	default:
		counts := map[string]int64{}
		for i := range j.Loaded {
			key := w.key(i)
			if j.Task == taskWindow {
				key = topology.WindowKey(key, millisOf(i)-millisOf(i)%topology.WindowSize.Milliseconds())
			}
			counts[key]++
		}
		want = digestOfCounts(counts)
	}
	return want
}

func digestOfCounts(counts map[string]int64) (d digest) {
	for key, n := range counts {
		d.add(key, strconv.FormatInt(n, 10))
	}
	return d
}
