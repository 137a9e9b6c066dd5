package run

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/streams/internal/state"
)

// planBackfill decides how the stores that are behind catch up, and empties those that cannot go on from where they are.
func (a *App) planBackfill(c *changes) error {
	c.replay = a.planReplay(c.behind)
	was := a.catalog.Replay
	c.newReplay = !a.continues(c.replay) || slices.ContainsFunc(slices.Concat(was.Stores, was.Copies), c.empties)
	if c.replay != nil {
		c.behind = c.behind.with(c.replay.stores)
	}
	if c.newReplay {
		c.emptied = append(c.emptied, was.Stores...)
	}
	if c.newReplay && c.replay != nil {
		c.emptied = append(c.emptied, slices.DeleteFunc(storeNames(c.replay.stores), a.lacksStore)...)
	}
	changed := len(c.emptied) > 0 || !slices.EqualFunc(storedSteps(a.nodes), a.catalog.Steps, layout.Step.Equal)
	for name, have := range a.catalog.Stores {
		if have.Backfilling && changed && !slices.Contains(was.Stores, name) {
			c.emptied = append(c.emptied, name) // it may be filled from other rows now
		}
	}
	a.planIndexes(c)
	if !c.newReplay {
		return nil
	}
	return errors.Join(a.refuseGapInOutputs(), a.refuseReplay(c.replay))
}

func (a *App) lacksStore(name string) bool { return a.catalog.Stores[name].ID == 0 }

// planIndexes has each index follow its table.
func (a *App) planIndexes(c *changes) {
	for _, n := range a.nodes {
		if !n.isIndex() {
			continue
		}
		name, table := n.Store.Name, n.Inputs[0].keeper()
		have, exists := a.catalog.Stores[name]
		startsEmpty := c.empties(table.Store.Name) || a.lacksStore(table.Store.Name) && !a.canRebuild(table.Store)
		if exists && (startsEmpty || a.lacksStore(table.Store.Name) || have.Indexes != table.Store.Name) {
			c.emptied = append(c.emptied, name)
		}
		isWhole := exists && !have.Backfilling && !c.empties(name)
		if !isWhole && (!startsEmpty || c.behind[table]) {
			c.behind[n] = true
		}
	}
}

// dropOutdatedIndexes has the indexes whose functions have changed filled anew, and reports whether there were any.
func (a *App) dropOutdatedIndexes(ctx context.Context) (dropped bool, _ error) {
	var ops []store.Op
	for _, n := range setOf(a.nodes...).where((*Node).isIndex).sorted() {
		have := a.catalog.Stores[n.Store.Name]
		if have.Backfilling {
			continue
		}
		agrees, err := a.graph.Results[n.ID].Index.Agrees(a.db.Store())
		if err != nil {
			return false, err
		}
		if !agrees {
			ops = append(ops, a.deleteStore(have.ID))
			have.ID, have.Backfilling = a.catalog.NewStoreID(), true
			a.catalog.Stores[n.Store.Name] = have
		}
	}
	if len(ops) == 0 {
		return false, nil
	}
	return true, a.db.Store().Commit(ctx, append(ops, a.catalog.Save(a.name))...)
}

// refuseGapInOutputs refuses to give up a replay that has begun to write outputs, unless those are given up too.
func (a *App) refuseGapInOutputs() error {
	was := a.catalog.Replay
	if len(was.Outputs) == 0 || a.opts.OnChange != Refuse {
		return nil
	}
	if _, silent, err := a.db.Store().Get(a.keysIn(was.ID).part(layout.PartTarget)); silent || err != nil {
		return err
	}
	for _, label := range was.Outputs {
		if len(setOf(a.nodes...).where((&Node{Label: label}).isAlike)) > a.ranBefore(label) {
			return errs.New(ErrChanged, "application %s: the topology has changed during the backfill of store %s, so step %q would "+
				"skip some input; catch up with the topology that began it, or set Options.OnChange to KeepRows", a.name, was.Stores[0], label)
		}
	}
	return nil
}

// refuseReplay reports why a new replay could not give the right rows.
func (a *App) refuseReplay(p *replayPlan) error {
	if p == nil {
		return nil
	}
	problem, err := a.obstacle(p)
	if problem != "" {
		return errs.New(ErrChanged, "application %s: store %s cannot be backfilled, since %s, or %s",
			a.name, storeNames(p.stores)[0], problem, waysPastChanges)
	}
	if err != nil {
		return err
	}
	for _, n := range p.history.where(isSource).sorted() {
		if err := a.checkHistory(p, n.Source, nil); err != nil {
			return err
		}
	}
	return nil
}

// obstacle says what keeps a replay from handing over to the steps that it holds up, and the way out, or returns "".
func (a *App) obstacle(p *replayPlan) (string, error) {
	if !p.alone {
		return "", nil
	}
	feedsHeldUp := linksOf(a.nodes).above(p.heldUp)
	for _, t := range a.existing(p.unread) {
		if t.WasWritten() && (p.readsLive(t.Name()) || feedsHeldUp.reads(t.Name())) {
			return "it feeds older steps, and topic " + t.Name() + " is new to the application; first catch up with a topology that reads that topic", nil
		}
	}
	isOld := func(n *Node) bool { return n.Store != nil && !a.lacksStore(n.Store.Name) && !p.stores[n] }
	for _, n := range p.stores.where(a.isNewBuffer).sorted() {
		if below := linksOf(a.nodes).below(setOf(n)); below.has(isOld) || a.hasOldOutput(below) {
			return "the old records that would wait in store " + n.Store.Name + " have already reached the steps after it; " +
				"add that step in a start of its own", nil
		}
	}
	progress, err := a.loadProgress(a.keysIn(0))
	for _, n := range p.copies.sorted() {
		var unfinished bool
		if err == nil {
			unfinished, err = a.mayHaveWorkDue(a.catalog.Stores[n.Store.Name], progress.isPartial())
		}
		if unfinished {
			return "it feeds older steps, and the application stopped with work in hand; first catch up with the old topology", nil
		}
	}
	return "", err
}

// mayHaveWorkDue reports whether a store may have yet to do what its watermark has made due. A copy would do that at
// once, and the store would repeat it. That is so inside a commit, and for a record that waits for unread versions.
func (a *App) mayHaveWorkDue(s layout.Store, inCommit bool) (due bool, _ error) {
	watermarks, timed, err := a.storedWatermarks(s)
	if !timed || inCommit || s.Kind != layout.KindWaiting {
		return timed && inCommit, err
	}
	prefix := append(layout.StorePrefix(a.catalog.ID, s.ID), layout.PartLeft)
	err = store.ScanPrefix(a.db.Store(), prefix, func(key, _ []byte) error {
		var first int64
		_, err := layout.CutInts(key[len(prefix):], &first)
		due = s.GraceMillis == 0 || s.GraceMillis != layout.Forever && first+s.GraceMillis <= watermarks[0]
		return cmp.Or(err, store.Stop)
	})
	return due, err
}

// checkHistory reports records that a replay needs, and that are gone. It is given the
// replay's keys, or nil if that is yet to begin.
func (a *App) checkHistory(p *replayPlan, source *SourceSpec, keys ownKeys) error {
	t, _ := a.db.Log().Topic(source.Topic)
	// The rows of a store that was left out for a while are not given up for fewer.
	replacesRows := p.stores.has(func(n *Node) bool { return a.catalog.Stores[n.Store.Name].Detached && !n.Store.waits() })
	if t == nil || slices.Contains(p.unread, source.Topic) {
		return nil
	}
	refuse := func(kind error, problem, ways string) error {
		return errs.New(kind, "application %s: store %s has missed input, and cannot be backfilled, since %s; %s",
			a.name, storeNames(p.stores)[0], problem, ways)
	}
	if doubtful, err := a.mayHaveUnlistedCopies(t); doubtful || err != nil {
		return errors.Join(err, refuse(ErrChanged, "the application wrote to "+t.Name()+" before it kept a list of such records", waysPastChanges))
	}
	if a.opts.SkipTrimmed && !replacesRows {
		return nil
	}
	ways := "set Options.SkipTrimmed to build it from the records that are left, or Options.OnChange to StartEmpty"
	if replacesRows {
		ways = waysPastInputs
	}
	for partition, bounds := range a.db.Log().Cut(t)[0] {
		var from offsets
		var err error
		if keys != nil {
			from, err = a.storedOffsets(keys, t, partition)
		}
		next, thinned := from.of(source.Role), t.Deletions(partition)
		switch {
		case err != nil:
			return err
		case bounds.Start > next:
			return refuse(errHistoryGone, "the oldest records of "+t.Name()+" have been trimmed", ways)
		case source.Role <= Versioned && thinned.Applied > next && (thinned.Intact < thinned.Applied || thinned.Expired > 0):
			return refuse(errHistoryGone, "compaction has removed records from "+t.Name(), ways)
		}
	}
	return nil
}

var errHistoryGone = errors.Join(ErrChanged, errs.Trimmed)

// recordReplay makes a.catalog describe the replay, once it describes the stores. It returns the ops that go with saving it.
func (a *App) recordReplay(ctx context.Context, c *changes) (ops []store.Op, _ error) {
	if !c.newReplay {
		return nil, nil
	}
	ops = a.forgetReplay()
	if c.replay == nil {
		return ops, nil
	}
	for _, n := range c.replay.copies.sorted() {
		have := a.catalog.Stores[n.Store.Name]
		have.Copy = a.catalog.NewStoreID()
		a.catalog.Stores[n.Store.Name] = have
	}
	a.catalog.Replay = c.replay.stored()
	a.catalog.Replay.ID = a.catalog.NewStoreID()
	keys, w := a.keysIn(a.catalog.Replay.ID), &state.Writes{}
	first, err := a.takeTarget(ctx, c.replay, true)
	if err != nil {
		return nil, err
	}
	w.Put(keys.part(layout.PartTarget), nil, first.encode())
	for _, t := range a.existing(c.replay.topics()) {
		if !a.opts.SkipTrimmed && !slices.Contains(c.replay.unread, t.Name()) {
			continue
		}
		for partition, bounds := range a.db.Log().Cut(t)[0] {
			w.Put(keys.offsets(t, partition), nil, offsets{bounds.Start, bounds.Start}.encode())
		}
	}
	return append(ops, w), nil
}

// forgetReplay takes the replay out of a.catalog, and returns the ops that remove what it kept for itself.
func (a *App) forgetReplay() (ops []store.Op) {
	if id := a.catalog.Replay.ID; id != 0 {
		ops = append(ops, a.deleteStore(id))
	}
	a.catalog.Replay = layout.Replay{}
	for name, have := range a.catalog.Stores {
		if have.Copy != 0 {
			ops = append(ops, a.deleteStore(have.Copy))
			have.Copy = 0
			a.catalog.Stores[name] = have
		}
	}
	return ops
}

// existing returns those of some topics that exist.
func (a *App) existing(names []string) (topics []*topiclog.Topic) {
	for _, name := range names {
		if t, err := a.db.Log().Topic(name); err == nil {
			topics = append(topics, t)
		}
	}
	return topics
}
