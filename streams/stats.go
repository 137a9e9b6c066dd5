package streams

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
	// In and Out count records, or a table's changes. A window's closing is one.
	In, Out int64
	// InPerSecond is the mean since the start.
	InPerSecond float64
	// Dropped counts what the step had no use for: tombstones, records without a key,
	// and those that an inner join with a table found no row for.
	Dropped int64
	// Late counts the records that came after their windows had closed.
	Late int64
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
