package main

import (
	"slices"
	"time"

	"github.com/streambed/streambed/bench/peers/topology"
)

// A system is Streambed or one of its peers.
type system string

const (
	ours       system = "ours"
	listener   system = "listener" // ours, through the Kafka protocol
	plainFile  system = "file"
	tidwall    system = "wal"
	bbolt      system = "bbolt"
	jetStream  system = "jetstream"
	riverQueue system = "river"
	kFake      system = "kfake"
	kafka      system = "kafka"
	flink      system = "flink"
)

// A row is contenders that are measured in turns, and the lines of the table that
// compare them.
type row struct {
	name       string
	contenders []contender
	lines      []line
}

// A contender is a system with its job. It has the system's name, and a suffix if the
// row has that system twice.
type contender struct {
	name string
	job  job
}

// A line compares one figure of two contenders or, without a peer, holds ours to a bound.
type line struct {
	work, against      string
	ours, peer         string
	metric, peerMetric metric // the peer's is the same, if empty
	target             target
	// sooner turns the ratio over, for times of which less is better.
	sooner bool
}

// A target bounds a line's ratio, or its figure if it has no peer. The zero target only reports.
type target struct {
	value  float64
	atMost bool
	// orAtMost, if it is not zero, is a figure of ours that meets the target whatever the ratio.
	orAtMost float64
}

func atLeast(value float64) target { return target{value: value} }
func atMost(value float64) target  { return target{value: value, atMost: true} }

// faster is the usual line: our throughput over a peer's.
func faster(work string, peer system, against string, t target) line {
	return line{work: work, against: against, ours: string(ours), peer: string(peer), metric: perSecond, target: t}
}

func bounded(work, contender string, m metric, t target) line {
	return line{work: work, ours: contender, metric: m, target: t}
}

// on returns the job's contenders.
func (j job) on(systems ...system) (contenders []contender) {
	for _, j.System = range systems {
		contenders = append(contenders, contender{string(j.System), j})
	}
	return contenders
}

// variant returns a contender of ours whose job differs.
func (j job) variant(name string, edit func(*job)) contender {
	j.System = ours
	edit(&j)
	return contender{name, j}
}

// A scale divides every amount of work and time.
type scale int

const (
	full  scale = 1
	quick scale = 100
)

func (s scale) of(n int) int                       { return n / int(s) }
func (s scale) time(d time.Duration) time.Duration { return d / time.Duration(min(s, 20)) }

func (s scale) events() input {
	return input{Records: s.of(1_000_000), Keys: s.of(100_000), ValueBytes: eventBytes}
}

func (s scale) noise() input {
	return input{Records: s.of(100_000), Keys: s.of(100_000), ValueBytes: noiseBytes}
}

// perGiB returns how many such records make a GiB.
func (in input) perGiB() int { return 1<<30/in.recordBytes() + 1 }

// bulk is a job that ends after a GiB or 30 s.
func (s scale) bulk(t task, in input) job {
	return job{Task: t, Input: in, Partitions: 8, Records: s.of(in.perGiB()), Limit: s.time(30 * time.Second)}
}

// brief is a job that the clock alone ends.
func (s scale) brief(t task, d time.Duration) job {
	return job{Task: t, Input: s.events(), Partitions: 8, Records: s.events().Records, Limit: s.time(d)}
}

// application is a job that processes so many records with so many keys.
func (s scale) application(t task, records, keys int) job {
	in := input{Records: s.of(max(keys, 1_000_000)), Keys: s.of(keys), ValueBytes: eventBytes}
	if keys > 100_000 {
		in.Records = in.Keys
		in.EveryKey = true
	}
	return job{Task: t, Input: in, Partitions: 8, Records: s.of(records)}
}

// rows returns every row, with so many events for NEXMark.
func (s scale) rows(events int) []row {
	return slices.Concat(s.writeRows(), s.readRows(), s.workRows(), s.streamsRows(), s.growthRows(), s.wireRows(), nexmarkRows(events))
}

const residentBound = 400 // MiB

func (s scale) writeRows() []row {
	appending := func(name, work string, in input, timesFile, timesKafka float64) row {
		return row{name, s.bulk(taskAppend, in).on(ours, plainFile, tidwall, kafka, jetStream), []line{
			faster(work, plainFile, "plain file", atLeast(timesFile)),
			faster(work, tidwall, "tidwall/wal, synced", atLeast(1.5)),
			faster(work, jetStream, "JetStream, unsynced", atLeast(10)),
			faster(work, kafka, "Kafka, acks=all", atLeast(timesKafka)),
			bounded(work+": peak memory", "ours", residentMiB, atMost(residentBound)),
		}}
	}
	one := s.brief(taskSend, 2*time.Second)
	many := s.brief(taskSend, 2*time.Second)
	one.Goroutines = 1
	many.Goroutines = 64
	return []row{
		appending("append", "Bulk append", s.events(), 0.7, 2),
		appending("append-1k", "Bulk append, 1 KiB", s.noise(), 1, 1),
		{"send-1", one.on(ours, tidwall), []line{faster("Send, 1 goroutine", tidwall, "tidwall/wal, synced", atLeast(0.85))}},
		{"send-64", many.on(ours, bbolt, jetStream), []line{
			faster("Send, 64 goroutines", bbolt, "bbolt, Batch", atLeast(1.5)),
			faster("Send, 64 goroutines", jetStream, "JetStream, synced", atLeast(10)),
		}},
	}
}

func (s scale) readRows() []row {
	replaying := func(name, work string, in input, timesKafka float64) row {
		j := s.bulk(taskReplay, in)
		borrowing := j.variant("ours-borrowed", func(j *job) { j.Borrows = true })
		return row{name, append(j.on(ours, kafka, kFake, jetStream), borrowing), []line{
			faster(work, jetStream, "JetStream", atLeast(10)),
			faster(work, kFake, "kfake", atLeast(3)),
			faster(work, kafka, "Kafka", atLeast(timesKafka)),
			{work: work + ", borrowed", against: "Kafka", ours: borrowing.name, peer: string(kafka), metric: perSecond, target: atLeast(timesKafka)},
			bounded(work+": peak memory", "ours", residentMiB, atMost(residentBound)),
		}}
	}
	delay := func(work, contender string, m metric, t target) line {
		return line{work: work, against: "one fdatasync", ours: contender, peer: string(plainFile), metric: m, peerMetric: medianMicro, target: t}
	}
	latency := s.brief(taskLatency, 2*time.Second)
	busy := latency.variant("ours-busy", func(j *job) {
		j.Task = taskBusy
		j.Limit = 5 * j.Limit
	})
	busyFile := contender{"file-busy", busy.job}
	busyFile.job.System = plainFile
	loaded := func(work string, m metric, t target) line {
		return line{work: work, against: "fdatasync, same load", ours: busy.name, peer: busyFile.name, metric: m, target: t}
	}
	return []row{
		replaying("replay", "Replay", s.events(), 2),
		replaying("replay-1k", "Replay, 1 KiB", s.noise(), 1.3),
		{"latency", append(latency.on(ours, plainFile), busy, busyFile), []line{
			delay("Send to consumer, median", "ours", medianMicro, atMost(2)),
			delay("Send to consumer, p99", "ours", p99Micro, target{}),
			loaded("Send to consumer under load, median", medianMicro, target{}),
			loaded("Send to consumer under load, p99", p99Micro, target{value: 3, atMost: true, orAtMost: 10_000}),
		}},
	}
}

func (s scale) workRows() []row {
	backlog := func(records, workers int) job {
		return job{Task: taskWork, Input: s.events(), Partitions: 8, Records: s.of(records), Goroutines: workers}
	}
	acknowledging := func(name, work string, workers int) row {
		long := backlog(500_000, workers)
		short := backlog(50_000, workers) // for the peers that would take minutes over the long one
		limits := contender{"jetstream-limits", long}
		limits.job.System = jetStream
		limits.job.Keeps = true
		return row{name, slices.Concat(long.on(ours), short.on(jetStream, riverQueue), []contender{limits}), []line{
			faster(work, jetStream, "JetStream, synced", atLeast(5)),
			faster(work, riverQueue, "River on SQLite", atLeast(5)),
			faster(work, system(limits.name), "JetStream, synced later", atLeast(5)),
		}}
	}
	slow := backlog(500_000, 1000)
	slow.Takes = 10 * time.Millisecond
	return []row{
		{"work-10ms", slow.on(ours), []line{{
			work: "1,000 workers of 10 ms", against: "the ideal rate", ours: "ours", peer: "ours",
			metric: perSecond, peerMetric: idealPerSecond, target: atLeast(0.7),
		}}},
		acknowledging("work-64", "Acknowledge, 64 workers", 64),
		acknowledging("work-1000", "Acknowledge, 1,000 workers", 1000),
	}
}

func (s scale) streamsRows() []row {
	processing := func(name, work string, j job, times float64) row {
		return row{name, j.on(ours, kafka), []line{faster(work, kafka, "Kafka Streams", atLeast(times))}}
	}
	gib := s.events().perGiB()
	costly := s.application(taskCount, 2_000_000, 10_000)
	costly.Spin = topology.SpinFor(5 * time.Microsecond)
	large := s.application(taskRestart, 5_000_000, 5_000_000)
	small := s.application(taskRestart, 500_000, 500_000)
	large.Churn = s.of(100_000)
	small.Churn = large.Churn
	const cacheMiB, rowsPerMiB, firstReleaseRate = 128, 1024, 31_000
	outgrowing := job{Task: taskTable, Input: s.events(), Records: s.of(10 * cacheMiB * rowsPerMiB)}
	const restarting = "First query after a kill, 5 M rows"
	return []row{
		processing("count", "Count by key, 10 k keys", s.application(taskCount, gib, 10_000), 10),
		processing("window", "Tumbling count", s.application(taskWindow, gib, 10_000), 6),
		processing("join", "Stream-table join", s.application(taskJoin, gib, 10_000), 4),
		processing("count-1m", "Count by key, 1 M keys", s.application(taskCount, 5_000_000, 1_000_000), 6),
		{"large-table", outgrowing.on(ours), []line{
			bounded("A table of ten times its cache", "ours", perSecond, atLeast(3*firstReleaseRate)),
			bounded("A table of ten times its cache: peak memory", "ours", residentMiB, atMost(3*cacheMiB)),
		}},
		{"tasks", []contender{
			costly.variant("ours", func(j *job) { j.Tasks = 2 }),
			costly.variant("ours-1", func(j *job) { j.Tasks = 1 }),
		}, []line{faster("5 µs aggregation, two tasks", "ours-1", "ours, one task", atLeast(1.6))}},
		{"restart", append(large.on(ours, kafka), small.variant("ours-500k", func(*job) {})), []line{
			{work: restarting, against: "ours, 500 k rows", ours: "ours", peer: "ours-500k", metric: seconds, target: atMost(2)},
			{work: restarting, against: "Kafka Streams", ours: "ours", peer: "kafka", metric: seconds, target: atLeast(10), sooner: true},
		}},
	}
}

func (s scale) growthRows() []row {
	growing := func(name, work string, t task, shareWith1000 float64) row {
		j := s.bulk(t, s.events())
		r := row{name: name, contenders: j.on(ours)}
		add := func(c contender, how, against string, share float64) {
			r.contenders = append(r.contenders, c)
			r.lines = append(r.lines,
				line{work: work + how, against: against, ours: c.name, peer: "ours", metric: perSecond, target: atLeast(share)},
				bounded(work+how+": peak memory", c.name, residentMiB, atMost(residentBound)))
		}
		add(j.variant("ours-10x", func(j *job) {
			j.Records = 10 * j.Records
			j.Limit = 0
		}), ", ten times the data", "ours, 1 GiB", 0.8)
		add(j.variant("ours-1000", func(j *job) { j.Partitions = 1000 }), ", 1,000 partitions", "ours, 8 partitions", shareWith1000)
		return r
	}
	return []row{
		growing("growth", "Bulk append", taskAppend, 0.7),
		growing("growth-replay", "Replay", taskReplay, 0.5),
		{"idle", s.brief(taskIdle, 2*time.Second).on(ours), []line{
			bounded("Idle: memory", "ours", residentMiB, atMost(32)),
			bounded("Idle: of that, the program before Open", "ours", unopenedMiB, target{}),
			bounded("Idle: CPU", "ours", cpuPercent, atMost(0.1)),
		}},
	}
}

func (s scale) wireRows() []row {
	serving := func(name, work string, j job) row {
		return row{name, j.on(listener, kFake), []line{
			{work: work, against: "kfake", ours: string(listener), peer: string(kFake), metric: perSecond, target: atLeast(1)},
		}}
	}
	synced := s.bulk(taskAppend, s.events())
	synced.Synced = true
	return []row{
		serving("wire-synced", "franz-go produces, both synced", synced),
		serving("wire-unsynced", "franz-go produces, neither synced", s.bulk(taskAppend, s.events())),
		serving("wire-replay", "franz-go consumes", s.bulk(taskReplay, s.events())),
	}
}
