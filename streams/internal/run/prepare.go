package run

import (
	"context"
	"errors"
	"slices"

	"github.com/streambed/streambed/internal/apps/layout"
	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/errs"
	"github.com/streambed/streambed/internal/store"
	"github.com/streambed/streambed/log"
)

// prepare brings the catalog up to date and creates the topics. It writes nothing
// if it refuses the topology.
func (a *App) prepare(ctx context.Context) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	if a.catalog, err = layout.LoadCatalog(a.db.Store(), a.name); err != nil {
		return err
	}
	declarations, conflicts := a.declarations()
	misfits := a.misfits()
	reprocessing := len(misfits) > 0 && a.opts.OnChange == Reprocess
	// A changelog that goes with its store's rows need not fit the new codecs.
	outdated := a.outdatedChangelogs(misfits, reprocessing)
	problems := []error{conflicts, a.db.Log().Fits(slices.DeleteFunc(slices.Clone(declarations), func(d log.Declaration) bool {
		return slices.Contains(outdated, d.Name)
	})...)}
	for _, m := range misfits {
		if a.opts.OnChange == Refuse {
			problems = append(problems, errs.New(ErrChanged,
				"application %s: store %s %s; set Options.OnChange to Reprocess or StartEmpty, or call streams.Reset",
				a.name, m.store, m.problem))
		}
	}
	if err := errors.Join(append(problems, a.lostInSalvage())...); err != nil {
		return err
	}

	var ops []store.Op
	if reprocessing {
		ops, misfits = resetOps(a.db, a.name, a.catalog), nil
		a.catalog = layout.Catalog{Stores: map[string]layout.Store{}}
	} else {
		for _, name := range outdated {
			ops = append(ops, dropTopic(a.db, name)...)
		}
	}
	if ops = append(ops, a.updateCatalog(misfits, reprocessing)...); len(ops) > 0 {
		if err := a.db.Store().Commit(ctx, ops...); err != nil {
			return err
		}
	}
	a.topics, a.declared.configs = map[string]*log.Topic{}, map[string]log.Config{}
	for _, d := range declarations {
		if a.topics[d.Name], err = a.declare(ctx, d); err != nil {
			return err
		}
	}
	if a.opts.DeadLetters != nil {
		a.deadLetters = a.topics[a.opts.DeadLetters.Name]
	}
	return a.alignChangelogs(ctx)
}

// lostInSalvage refuses an application that may have run before without a trace, since
// it would write all its outputs again.
func (a *App) lostInSalvage() error {
	lost, err := a.db.MayHaveLostApplications()
	if err != nil || !lost || a.catalog.ID != 0 || a.opts.OnChange != Refuse {
		return err
	}
	return errs.New(ErrChanged, "application %s may have lost its offsets when the database was salvaged, and would then "+
		"repeat its outputs; check them, and set Options.OnChange to Reprocess or StartEmpty for one start", a.name)
}

// outdatedChangelogs names those of the stores that are to be emptied.
func (a *App) outdatedChangelogs(misfits []misfit, reprocessing bool) (topics []string) {
	for name := range a.catalog.Stores {
		topic := changelogName(a.name, name)
		emptied := reprocessing || slices.ContainsFunc(misfits, func(m misfit) bool { return m.store == name })
		if emptied && dropTopic(a.db, topic) != nil {
			topics = append(topics, topic)
		}
	}
	return topics
}

// Reset removes all that the database holds of an application that is not running.
func Reset(ctx context.Context, db *engine.DB, name string) error {
	release, err := db.Groups().Hold(name)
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
	return db.Store().Commit(ctx, resetOps(db, name, c)...)
}

func resetOps(db *engine.DB, name string, c layout.Catalog) []store.Op {
	ops := []store.Op{db.Groups().Delete(name), store.Funcs{OnApply: func(w *store.Writer) {
		w.Delete(layout.CatalogKey(name))
		w.DeletePrefix(layout.AppPrefix(c.ID))
	}}}
	for storeName := range c.Stores {
		ops = slices.Concat(ops, dropTopic(db, changelogName(name, storeName)))
	}
	return ops
}
