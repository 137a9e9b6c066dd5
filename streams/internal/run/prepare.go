package run

import (
	"context"
	"errors"
	"slices"

	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

// prepare brings the catalog and the stores up to date, and creates the topics. It writes nothing
// if it refuses the topology.
func (a *App) prepare(ctx context.Context) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	if a.catalog, err = layout.LoadCatalog(a.db.Store(), a.name); err != nil {
		return err
	}
	a.notes = notes{inputs: map[*topiclog.Topic]bool{}, shapes: map[*StoreSpec]shapes{}}
	c, err := a.findChanges()
	if err != nil {
		return err
	}
	declarations, conflicts := a.declarations()
	reprocessing := len(c.misfits) > 0 && a.opts.OnChange == Reprocess
	unfillable := a.planBackfill(c)
	outdated := a.outdatedChangelogs(c, reprocessing)
	if err := errors.Join(conflicts, a.checkTopics(declarations, outdated), a.refuse(c.misfits), unfillable, a.lostInSalvage()); err != nil {
		return err
	}
	if reprocessing {
		c = &changes{}
	}
	if err := a.saveChanges(ctx, c, outdated, reprocessing); err != nil {
		return err
	}
	a.topics = map[string]*topiclog.Topic{}
	for _, d := range declarations {
		if a.topics[d.Name], err = a.declare(ctx, d); err != nil {
			return err
		}
	}
	a.deadLetters = a.topics[a.opts.DeadLetters]
	if err := a.migrate(ctx); err != nil {
		return err
	}
	if err := a.alignChangelogs(ctx); err != nil || c.replay == nil {
		return err
	}
	return a.resumeReplay(ctx, c.replay)
}

// saveChanges makes them in one commit.
func (a *App) saveChanges(ctx context.Context, c *changes, outdated []*topiclog.Topic, reprocessing bool) error {
	var ops []store.Op
	if reprocessing {
		ops = resetOps(a.db, a.name, a.catalog)
		a.catalog = layout.Catalog{Stores: map[string]layout.Store{}}
	} else {
		for _, t := range outdated {
			ops = append(ops, a.db.Deletion(t)...)
		}
		if err := a.claimChangelogs(ctx); err != nil {
			return err
		}
	}
	updates, err := a.updateCatalog(ctx, c, reprocessing)
	if err != nil {
		return err
	}
	trails, err := a.retrace()
	ops = slices.Concat(ops, updates, trails)
	if err != nil || len(ops) == 0 {
		return err
	}
	return a.db.Store().Commit(ctx, ops...)
}

// checkTopics reports the declarations that would be refused. A changelog that goes with
// its store's rows need not fit the new ones.
func (a *App) checkTopics(declarations []topiclog.Declaration, outdated []*topiclog.Topic) error {
	var all []topiclog.Declaration
	for _, d := range declarations {
		all = append(all, a.forNewTopic(d, a.declared.configs[d.Name]))
	}
	for _, n := range a.nodes {
		if n.Source != nil {
			all = append(all, topiclog.Declaration{Name: n.Source.Topic, Types: n.Source.Spec.Types, Reads: true})
		}
	}
	return a.db.Log().Fits(slices.DeleteFunc(all, func(d topiclog.Declaration) bool {
		return slices.ContainsFunc(outdated, func(t *topiclog.Topic) bool { return t.Name() == d.Name })
	})...)
}

// refuse returns an error for each misfit, unless Options.OnChange empties them.
func (a *App) refuse(misfits []misfit) (refusals error) {
	if a.opts.OnChange == Reprocess || a.opts.OnChange == StartEmpty {
		return nil
	}
	for _, m := range misfits {
		refusals = errors.Join(refusals, errs.New(ErrChanged, "application %s: store %s %s; %s", a.name, m.store, m.problem, m.ways))
	}
	return refusals
}

// lostInSalvage refuses an application that may have run before without a trace, since
// it would write all its outputs again.
func (a *App) lostInSalvage() error {
	lost, err := a.db.MayHaveLostApplications()
	if err != nil || !lost || a.catalog.ID != 0 || a.opts.OnChange == Reprocess || a.opts.OnChange == StartEmpty {
		return err
	}
	return errs.New(ErrChanged, "application %s may have lost its offsets when the database was salvaged, and would then "+
		"repeat its outputs; check them, and set Options.OnChange to Reprocess or StartEmpty for one start", a.name)
}

// outdatedChangelogs returns those of the stores that are to be emptied.
func (a *App) outdatedChangelogs(c *changes, reprocessing bool) (topics []*topiclog.Topic) {
	for name := range a.catalog.Stores {
		emptied := reprocessing || c.empties(name)
		if t := ownChangelog(a.db.Log(), a.name, a.catalog, name); emptied && t != nil {
			topics = append(topics, t)
		}
	}
	return topics
}

// Reset removes all that the database holds of an application that is not running.
func Reset(ctx context.Context, db *engine.DB, name string) error {
	release, err := db.Groups().Reserve(name)
	if err != nil {
		return err
	}
	defer release()
	c, err := layout.LoadCatalog(db.Store(), name)
	if err != nil {
		return err
	}
	if c.ID == 0 {
		return errs.New(errs.NotFound, "there is no application %s to reset", name)
	}
	ops := resetOps(db, name, c)
	// Erasure finds the output topics by the trails, which in format 1 only the catalog implies.
	if trails, recorded, err := layout.LoadTrails(db.Store(), name, c); err == nil && !recorded {
		ops = append(ops, trails.Save(name, &c))
	}
	return db.Store().Commit(ctx, ops...)
}

func resetOps(db *engine.DB, name string, c layout.Catalog) []store.Op {
	ops := []store.Op{db.Groups().Delete(name), store.Funcs{
		OnCheck: func(w *store.Writer) error {
			w.Frees()
			return nil
		},
		OnApply: func(w *store.Writer) {
			w.Delete(layout.CatalogKey(name))
			w.DeletePrefix(layout.AppPrefix(c.ID))
		},
	}}
	for storeName := range c.Stores {
		if t := ownChangelog(db.Log(), name, c, storeName); t != nil {
			ops = append(ops, db.Deletion(t)...)
		}
	}
	return ops
}
