package streams

import (
	"slices"
	"strings"
	"time"

	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/streams/internal/run"
)

// Stats describe an application since it was started. They count work as it is done,
// which may be a round ahead of what is committed.
type Stats struct {
	// Lag is how many offsets of all its topics are not yet processed and committed.
	Lag int64 `json:"lag"`
	// Steps is indexed by the numbers that [Topology.String] shows.
	Steps []StepStats `json:"steps"`
	// Backfills has the stores that are yet to catch up with the rest, in the order of their names.
	Backfills []BackfillStats `json:"backfills,omitempty"`
}

// BackfillStats describe a store that is being built from history.
type BackfillStats struct {
	Store string `json:"store"`
	// Done and Total count the offsets of its topics or, if it is made from tables alone, their rows.
	// Total is zero until it is known, and grows with the input.
	Done  int64 `json:"done"`
	Total int64 `json:"total"`
}

// StepStats describe one step.
type StepStats struct {
	// Name is the kind of step, and where it was declared.
	Name string `json:"name"`
	// In and Out count records, or a table's changes. A window's final result is one.
	In  int64 `json:"in"`
	Out int64 `json:"out"`
	// InPerSecond is the mean since the start.
	InPerSecond float64 `json:"inPerSecond"`
	// Dropped counts what the step had no use for: tombstones, records without a key,
	// and those that an inner join with a table found no row for.
	Dropped int64 `json:"dropped"`
	// Late counts the records that came after their windows had closed.
	Late int64 `json:"late"`
	// Overtaken counts, in a source, the records of a partition that came back after the watermark had gone on
	// without it. In a join with a versioned table it counts the versions that came after a record of their time
	// had been joined. While it is zero everywhere, a replay gives the same results.
	Overtaken int64 `json:"overtaken"`
	// Watermark is the time up to which the step takes its input as complete. It is zero until there is one,
	// and is never shown as later than the year 9999.
	Watermark time.Time `json:"watermark,omitzero"`
	// HeldByTopic and HeldByPartition name the partition that keeps the watermark from rising.
	// The topic is empty if no partition feeds the step.
	HeldByTopic     string `json:"heldByTopic,omitempty"`
	HeldByPartition int    `json:"heldByPartition"`
	// Failed counts failures: see [Options.OnFailure].
	Failed int64 `json:"failed"`
	// Lag is that of the topic that the step reads, if it is a source.
	Lag int64 `json:"lag"`
}

// Stats returns the present figures. They stay available once the application stops.
func (a *App) Stats() (stats Stats) {
	if !a.started() {
		return stats
	}
	stats.Steps = observed{a.app}.StepStats()
	stats.Backfills = observed{a.app}.Backfills()
	counted := map[string]bool{}
	for i := range stats.Steps {
		topic, lag := a.app.Lag(i)
		stats.Steps[i].Lag = lag
		if !counted[topic] {
			stats.Lag += lag
			counted[topic] = true
		}
	}
	return stats
}

// observed is a running application as package admin finds it in the engine.
type observed struct{ app *run.App }

func observe(app *run.App) engine.Application { return observed{app} }

// View implements engine.Application.
func (o observed) View() (_ store.Source, done func(), _ error) {
	view, err := o.app.View()
	if err != nil {
		return nil, nil, err
	}
	return view, view.Close, nil
}

// Backfills is for package admin too.
func (o observed) Backfills() (all []BackfillStats) {
	for name, p := range o.app.Backfills() {
		all = append(all, BackfillStats{Store: name, Done: p.Done, Total: p.Total})
	}
	slices.SortFunc(all, func(a, b BackfillStats) int { return strings.Compare(a.Store, b.Store) })
	return all
}

// StepStats leaves out each step's Lag, which takes reads of the log.
func (o observed) StepStats() []StepStats {
	samples, elapsed := o.app.Samples()
	steps := make([]StepStats, len(samples))
	for i, sample := range samples {
		s := StepStats{
			Name: o.app.StepName(i), In: sample.In, Out: sample.Out, Dropped: sample.Dropped, Late: sample.Late,
			Overtaken: sample.Overtaken, Watermark: sample.Watermark, Failed: sample.Failed,
		}
		if elapsed > 0 {
			s.InPerSecond = float64(s.In) / elapsed.Seconds()
		}
		if p := sample.HeldBy; p != nil {
			s.HeldByTopic = p.Topic.Name
			s.HeldByPartition = p.Index
		}
		steps[i] = s
	}
	return steps
}
