package admin

import (
	"slices"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams"
)

// A Step is a step of the topology that the application was last started with.
type Step struct {
	ID int `json:"id"`
	// Name is the kind of step, with its topic or store: "from orders", "count totals".
	Name string `json:"name"`
	// Inputs are the ids of the steps that feed it, and Uses those of a processor's stores. All are less than ID.
	Inputs []int `json:"inputs,omitempty"`
	Uses   []int `json:"uses,omitempty"`
	// Source and Sink are the topics that it reads and writes.
	Source string `json:"source,omitempty"`
	Sink   string `json:"sink,omitempty"`
	// Store names the one that it keeps.
	Store string `json:"store,omitempty"`
	// Waits says that the step keeps results back until its watermark reaches them. It is set for Final, Suppress,
	// SortByTime, left and outer joins of streams, a table join with a Grace, and a processor with stream-time timers.
	Waits bool `json:"waits,omitempty"`
	// Lag is the application's lag in Source.
	Lag int64 `json:"lag"`
	// Counters has the step's counts and its watermark. It is nil unless the application is running.
	Counters *streams.StepStats `json:"counters,omitempty"`
}

// A measured is the part of a running application that engine.Application cannot declare.
type measured interface {
	StepStats() []streams.StepStats
	Backfills() []streams.BackfillStats
}

// backfills returns those of the stores that are yet to catch up, by name. Only a running application knows their progress.
func (s *appSnapshot) backfills() map[string]*streams.BackfillStats {
	all := map[string]*streams.BackfillStats{}
	for name, stored := range s.catalog.Stores {
		if stored.Backfilling && !stored.Detached {
			all[name] = &streams.BackfillStats{Store: name}
		}
	}
	if app, ok := s.running.(measured); ok {
		for _, progress := range app.Backfills() {
			all[progress.Store] = &progress
		}
	}
	return all
}

// steps returns no steps unless each refers only to earlier ones. So callers meet no
// cycle, even in a damaged catalog.
func (s *appSnapshot) steps() []Step {
	var figures []streams.StepStats
	if app, ok := s.running.(measured); ok {
		figures = app.StepStats()
	}
	steps := []Step{}
	for id, stored := range s.catalog.Steps {
		for _, other := range slices.Concat(stored.Inputs, stored.Uses) {
			if other < 0 || other >= id {
				return []Step{}
			}
		}
		step := Step{
			ID: id, Name: stored.Name, Inputs: stored.Inputs, Uses: stored.Uses,
			Source: stored.Source, Sink: stored.Sink, Store: stored.Store, Waits: waits(s.catalog, stored),
		}
		if len(figures) == len(s.catalog.Steps) {
			step.Counters = &figures[id]
		}
		steps = append(steps, step)
	}
	return steps
}

// waits reports whether a step keeps results back for the watermark.
func waits(catalog layout.Catalog, step layout.Step) bool {
	switch store := catalog.Stores[step.Store]; store.Kind {
	case layout.KindSuppression, layout.KindSort:
		return true
	case layout.KindStreamJoin:
		return store.Join == layout.LeftJoin || store.Join == layout.OuterJoin
	case layout.KindWaiting:
		return store.GraceMillis != 0
	case layout.KindProcessor:
		return slices.ContainsFunc(step.Uses, func(id int) bool {
			return catalog.Stores[catalog.Steps[id].Store].Kind == layout.KindStreamTimers
		})
	default:
		return step.Name == "final" // it has no store to be known by
	}
}

// watermarksToUTC undoes the socket's change to the local zone.
func watermarksToUTC(steps []Step) {
	for _, step := range steps {
		if c := step.Counters; c != nil {
			c.Watermark = c.Watermark.UTC()
		}
	}
}
