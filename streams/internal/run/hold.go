package run

import (
	"context"
	"fmt"

	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/log"
)

// holdInputs has compaction wait for the application in the topics that it reads, and
// in no others. It refuses an input that lost a deletion while it was not among them.
func (a *App) holdInputs(ctx context.Context) error {
	if err := a.setHolding(ctx); err != nil {
		return err
	}
	if r := a.replay; r != nil { // the cleaner may have come since the replay was planned
		if err := a.checkHistory(r.replayPlan, a.keysIn(a.catalog.Replay.ID)); err != nil {
			return err
		}
	}
	for _, n := range setOf(a.nodes...).where(isSource).sorted() {
		name := n.Source.Topic
		err := a.missedDeletion(name)
		if err != nil && !a.opts.SkipTrimmed {
			return fmt.Errorf("%w (application %s was not reading the topic then: call streams.Reset, or set Options.SkipTrimmed)", err, a.name)
		}
		if err != nil {
			a.db.Logger().Warn("skipping trimmed input", "application", a.name, "cause", err)
		}
	}
	return nil
}

func (a *App) setHolding(ctx context.Context) error {
	holding := group.Holding{Kind: group.Application}
	for n := range setOf(a.nodes...).where(isSource) {
		holding.Topics = append(holding.Topics, n.Source.Topic)
	}
	if a.replay != nil {
		holding.Whole = a.replay.topics()
	}
	return a.db.Groups().SetHolding(ctx, a.name, holding)
}

func (a *App) missedDeletion(topic string) error {
	t, _ := a.db.Log().Topic(topic)
	if t == nil {
		return nil // it is read from its beginning once it exists
	}
	for _, o := range a.db.Groups().Offsets(a.name, t) {
		baseline := a.db.Groups().Baseline(a.name, t, o.Partition, log.Earliest())
		if err := t.CheckDeletions(o.Partition, o.Next, baseline); err != nil {
			return err
		}
	}
	return nil
}
