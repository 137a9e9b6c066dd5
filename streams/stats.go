package streams

import (
	"time"
)

// Stats describe an application since it was started. They count work as it is done,
// which may be a round ahead of what is committed.
type Stats struct {
	// Lag is how many offsets of all its topics are not yet processed and committed.
	Lag int64
	// Steps is indexed by the numbers that [Topology.String] shows.
	Steps []StepStats
}

// StepStats describe one step.
type StepStats struct {
	Name string
	// In and Out count records, or a table's changes. A window's final result is one.
	In, Out int64
	// InPerSecond is the mean since the start.
	InPerSecond float64
	// Dropped counts what the step had no use for: tombstones, records without a key,
	// and those that an inner join with a table found no row for.
	Dropped int64
	// Late counts the records that came after their windows had closed.
	Late int64
	// Overtaken counts, in a source, the records of a partition that came back after the watermark had gone on
	// without it. In a join with a versioned table it counts the versions that came after a record of their time
	// had been joined. While it is zero everywhere, a replay gives the same results.
	Overtaken int64
	// Watermark is the time up to which the step takes its input as complete. It is zero until there is one.
	Watermark time.Time
	// HeldByTopic and HeldByPartition name the partition that keeps the watermark from rising.
	HeldByTopic     string
	HeldByPartition int
	// Failed counts failures: see [Options.OnFailure].
	Failed int64
	// Lag is that of the topic that the step reads, if it is a source.
	Lag int64
}

// Stats returns the present figures. They stay available once the application stops.
func (a *App) Stats() (stats Stats) {
	if !a.started() {
		return stats
	}
	counted := map[string]bool{}
	for i, c := range a.app.Counters() {
		s := StepStats{
			Name: a.app.StepName(i), In: c.In, Out: c.Out, InPerSecond: c.InPerSecond, Dropped: c.Dropped, Late: c.Late, Failed: c.Failed,
			Overtaken: c.Overtaken, Watermark: c.Watermark, HeldByTopic: c.HeldByTopic, HeldByPartition: c.HeldByPartition,
		}
		var topic string
		topic, s.Lag = a.app.Lag(i)
		if !counted[topic] {
			stats.Lag += s.Lag
			counted[topic] = true
		}
		stats.Steps = append(stats.Steps, s)
	}
	return stats
}
