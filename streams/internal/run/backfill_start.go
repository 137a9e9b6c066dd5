package run

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/streambed/streambed/internal/engine/apps"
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
	lostTopic, err := a.replayLostTopic()
	if err != nil {
		return err
	}
	c.newReplay = lostTopic || !a.continues(c.replay) || slices.ContainsFunc(slices.Concat(was.Stores, was.Copies), c.empties)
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
	c.firstTarget, err = a.inheritOutputs(c.replay)
	return errors.Join(err, a.refuseReplay(c.replay))
}

// replayLostTopic reports whether the catalog's replay has read from a topic that has since been deleted.
func (a *App) replayLostTopic() (lost bool, _ error) {
	was := a.catalog.Replay
	if was.ID == 0 {
		return false, nil
	}
	keys, topics := a.keysIn(was.ID), a.existing(slices.Concat(was.Streams, was.Tables))
	err := store.Scan(a.db.Store(), appendInts(slices.Clip(keys), 0), store.After(keys), func(key, _ []byte) error {
		var id int64
		_, err := layout.CutInts(key[len(keys):], &id)
		lost = lost || !slices.ContainsFunc(topics, func(t *topiclog.Topic) bool { return int64(t.ID()) == id })
		return err
	})
	return lost, err
}

// inheritOutputs is for a replay that is given up while some of its outputs stay. They have had the input up to some
// place, so the next replay's first pass must end there. It returns nil if any place will do.
func (a *App) inheritOutputs(next *replayPlan) (*target, error) {
	was := a.catalog.Replay
	staying := setOf(a.nodes...).where(func(n *Node) bool { return slices.Contains(was.Outputs, n.Label) })
	if len(staying) == 0 {
		return nil, nil
	}
	place, err := a.placeOfOutputs()
	if err != nil {
		return nil, err
	}
	lacks := func(have []string) func(string) bool {
		return func(name string) bool { return !slices.Contains(have, name) }
	}
	if next != nil && len(staying.without(next.outputs)) == 0 && !slices.ContainsFunc(storeNames(next.copies), lacks(was.Copies)) &&
		!slices.ContainsFunc(next.topics(), lacks(slices.Concat(was.Streams, was.Tables))) {
		return place, nil
	}
	isBehind, err := a.isPast(place, slices.DeleteFunc(slices.Concat(was.Streams, was.Tables), func(topic string) bool { return slices.Contains(was.Unread, topic) }))
	if err != nil || !isBehind || a.opts.OnChange != Refuse {
		return nil, err
	}
	return nil, errs.New(ErrChanged, "application %s: the topology has changed during the backfill of store %s, so step %s would skip some input; "+
		"catch up with the topology that began it, or set Options.OnChange to KeepRows", a.name, was.Stores[0], staying.sorted()[0].Name)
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
	return a.checkHistory(p, nil)
}

// followsWallClock reports whether a store's contents depend on when its input was processed.
func followsWallClock(n *Node, l links) bool {
	timed := n.Store.HasGrace() || n.Store.Kind == layout.KindProcessor || n.Store.Kind == layout.KindSuppression
	return n.WallTimed || n.Store.Kind == layout.KindWallTimers ||
		timed && l.above(setOf(n)).has(func(up *Node) bool { return up.Source != nil && up.Source.Processing })
}

// obstacle says what keeps a replay from handing over to the live section, and the way out, or returns "".
func (a *App) obstacle(p *replayPlan) (string, error) {
	l := linksOf(a.nodes)
	for _, n := range p.copies.sorted() {
		if followsWallClock(n, l) {
			return "it is fed by store " + n.Store.Name + ", whose past results went by the wall clock; " +
				"make it from a table, or from a topic that has those results", nil
		}
	}
	if !p.alone {
		return "", nil
	}
	for _, topic := range p.asStored {
		if apps.Lag(a.db, a.name, topic) > 0 {
			return "the application writes topic " + topic + ", and has not read it to its end; first catch up with a topology that reads that topic", nil
		}
	}
	for _, t := range a.existing(p.reserved) {
		if t.WasWritten() {
			return "it feeds older steps, and topic " + t.Name() + " is new to the application; first catch up with a topology that reads that topic", nil
		}
	}
	isOld := func(n *Node) bool { return n.Store != nil && !a.lacksStore(n.Store.Name) && !p.stores[n] }
	for _, n := range p.stores.where(a.isNewBuffer).sorted() {
		if below := l.below(setOf(n)); below.has(isOld) || a.hasOldOutput(below) {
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
	watermarks, timed, err := a.storedWatermarks(s.ID)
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
func (a *App) checkHistory(p *replayPlan, keys ownKeys) error {
	// The rows of a store that was left out for a while are not given up for fewer.
	replacesRows := p.stores.has(func(n *Node) bool { return a.catalog.Stores[n.Store.Name].Detached && !n.Store.waits() })
	ways := "set Options.SkipTrimmed to build it from the records that are left, or Options.OnChange to StartEmpty"
	switch {
	case replacesRows:
		ways = waysPastInputs
	case a.opts.SkipTrimmed:
		return nil
	}
	for _, n := range p.history.where(isSource).sorted() {
		if problem := a.lostHistory(p, n.Source, keys); problem != "" {
			return errs.New(errHistoryGone, "application %s: store %s has missed input, and cannot be backfilled, since %s; %s",
				a.name, storeNames(p.stores)[0], problem, ways)
		}
	}
	return nil
}

// lostHistory says what has removed records that a replay needs of one source, or returns "".
func (a *App) lostHistory(p *replayPlan, source *SourceSpec, keys ownKeys) string {
	t, _ := a.db.Log().Topic(source.Topic)
	if t == nil || slices.Contains(p.unread, source.Topic) {
		return ""
	}
	isHandedOn := a.handsOn(source.Topic) && !slices.Contains(p.asStored, source.Topic)
	for partition := range t.Partitions() {
		var from offsets
		if keys != nil {
			from, _ = a.storedOffsets(keys, t, partition) // the reader reports an error
		}
		next, thinned := from.of(source.Role), t.Deletions(partition)
		if isHandedOn { // its copies are not needed
			if run, _ := a.copiesAfter(t, partition, next); run.from <= next {
				next = run.to
			}
		}
		switch {
		case t.Trimmed(partition, next) > 0:
			return "the oldest records of " + t.Name() + " have been trimmed"
		case source.Role <= Versioned && thinned.Applied > next && (thinned.Intact < thinned.Applied || thinned.Expired > 0):
			return "compaction has removed records from " + t.Name()
		}
	}
	return ""
}

var errHistoryGone = errors.Join(ErrChanged, errs.Trimmed)

// recordReplay makes a.catalog describe the replay, once it describes the stores. It returns the ops that go with saving it.
func (a *App) recordReplay(ctx context.Context, c *changes) (ops []store.Op, err error) {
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
	if c.firstTarget == nil {
		c.firstTarget, err = a.takeTarget(ctx, c.replay, true)
	}
	if err != nil {
		return nil, err
	}
	w.Put(keys.part(layout.PartTarget), nil, c.firstTarget.encode())
	for _, t := range a.existing(c.replay.topics()) {
		if !a.opts.SkipTrimmed && !slices.Contains(c.replay.unread, t.Name()) {
			continue
		}
		for partition, bounds := range a.db.Log().AllBounds(t)[0] {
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
