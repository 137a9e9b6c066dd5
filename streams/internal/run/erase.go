package run

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/engine/erasure"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/state"
)

// joinErasures keeps erasures away until started is called, and has them pause the application from then on.
func (a *App) joinErasures(ctx context.Context) (started func(), _ error) {
	started, leave, err := a.db.Eraser().Join(ctx, a.name, erasable{a})
	if err != nil {
		return nil, err
	}
	a.undo = append(a.undo, leave)
	return started, nil
}

// erasable implements erasure.Application.
type erasable struct{ *App }

func (erasable) InFunction() bool { return isExecutor() }

func (a erasable) Pause(ctx context.Context, r *erasure.Retraction, during func() error) error {
	var retracted, failed, halted bool
	retract := func(x *executor) error {
		followed, err := x.retract(r)
		retracted = retracted || x.section.replay == nil
		failed = failed || !followed
		return err
	}
	waiting, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go a.cancelIfStuck(waiting, cancel)
	err := a.pause(waiting, retract, func() error {
		halted = true
		r.Done = retracted && !failed
		err := a.hidden(during)
		return errors.Join(err, a.forgetDroppedMigrations())
	})
	switch stopped := a.Err(); {
	case halted:
	case stopped != nil && errors.Is(err, stopped):
		<-a.done
		return erasure.ErrStopped
	case ctx.Err() == nil && errors.Is(err, context.Canceled):
		return context.Cause(waiting)
	}
	return err
}

// cancelIfStuck returns when ctx ends, or when the application has committed no round for a long time.
func (a *App) cancelIfStuck(ctx context.Context, cancel context.CancelCauseFunc) {
	const stuckTime = 10 * time.Second
	for ctx.Err() == nil {
		a.mu.Lock()
		advanced := a.mu.advanced
		a.mu.Unlock()
		select {
		case <-advanced:
		case <-ctx.Done():
		case <-time.After(stuckTime):
			cancel(errs.New(erasure.ErrStuck, "application %s has not finished its round in %v, so the erasure goes on in the background; "+
				"call Erase again to wait for it or, if a function of the application waits for this call, make it on that function's goroutine",
				a.name, stuckTime))
		}
	}
}

// forgetDroppedMigrations keeps a later round from saving one that an erasure has dropped. Only a store
// that the topology no longer has can be in the midst of one.
func (a *App) forgetDroppedMigrations() error {
	for name, have := range a.catalog.Stores {
		if have.Migration.ID == 0 {
			continue
		}
		stored, err := layout.LoadCatalog(a.db.Store(), a.name)
		if err != nil {
			return err
		}
		have.Migration = stored.Stores[name].Migration
		a.catalog.Stores[name] = have
	}
	return nil
}

// hidden has queries see the commits of a pause all at once, when they are durable.
func (a *App) hidden(change func() error) error {
	a.mu.Lock()
	partial := a.mu.partial
	a.mu.Unlock()
	if partial { // queries have a snapshot from before, or wait
		return change()
	}
	if _, err := a.views.hideNextCommit(false); err != nil {
		return err
	}
	defer a.advance(ticket{}, false) // which wakes watchers
	defer a.views.unpin()
	return change()
}

// retract deletes rows from each table in turn, upstream first, and reports whether all the steps have followed.
func (x *executor) retract(r *erasure.Retraction) (followed bool, _ error) {
	g := x.graph
	tables := slices.DeleteFunc(slices.Clone(x.app.nodes), func(n *Node) bool {
		return n.Store == nil || !g.Runs(n) || g.Table(n) == nil
	})
	had := map[*Node]int64{}
	setRetracting := func(retracting bool) {
		for _, n := range tables {
			g.Table(n).SetRetracting(retracting)
		}
	}
	setRetracting(true)
	defer setRetracting(false)
	for _, n := range tables {
		err := x.eachRow(n, r.Rows[n.Store.Name], func([]byte) error {
			had[n]++
			return nil
		})
		if err != nil {
			return false, err
		}
	}
	followed = true
	spared := map[*Node]bool{}
	for _, n := range tables {
		kept, tableFollowed, err := x.retractRows(n, r.Rows[n.Store.Name])
		if err != nil {
			return false, err
		}
		followed = followed && tableFollowed && (had[n] == 0 || !x.holdsUpBelow(n))
		// A join by foreign key notes what each left row refers to, even if that gives no row.
		spared[n] = kept > 0 || n.Store.Kind == layout.KindForeignKeyJoin && spared[n.Inputs[0].keeper()]
		if x.section.shows(n) {
			r.Removed[n.Store.Name] = max(had[n]-kept, 0)
			r.Spared[n.Store.Name] = spared[n]
		}
	}
	return followed, nil
}

// retractRows commits, so that the rows of the next table are all stored. A step that fails on a
// deletion is passed over, since nothing may keep a key from being erased.
func (x *executor) retractRows(n *Node, rows []erasure.Rows) (kept int64, followed bool, _ error) {
	g := x.graph
	sides := x.keyGivers(n)
	followed = true
	uncommitted := false
	commit := func() error {
		uncommitted = false
		return x.commitRound(x.rounds.partial, ticket{})
	}
	err := x.eachRow(n, rows, func(key []byte) error {
		var isKept bool
		failure := g.Unit(func() { isKept = g.Table(n).Retract(key, sides...) })
		switch {
		case failure != nil && failure.Fatal:
			return failure
		case failure != nil:
			followed = false
			x.app.db.Logger().Warn("a step failed on the retraction of an erased row", "application", x.app.name, "step", failure.Step.Name)
		case isKept:
			kept++
		default:
			uncommitted = true
		}
		x.keepOutputs()
		g.State.Trim()
		if x.isFull() {
			return commit()
		}
		return nil
	})
	if err == nil && uncommitted {
		err = commit()
	}
	return kept, followed, err
}

// keyGivers returns the tables whose rows make a join's rows of the same keys.
func (x *executor) keyGivers(n *Node) (tables []*op.Table) {
	switch n.Store.Kind {
	case layout.KindTableJoin:
		return []*op.Table{x.graph.Table(n.Inputs[0]), x.graph.Table(n.Inputs[1])}
	case layout.KindForeignKeyJoin:
		return []*op.Table{x.graph.Table(n.Inputs[0])}
	}
	return nil
}

// eachRow visits the stored keys of some of a table's committed rows.
func (x *executor) eachRow(n *Node, all []erasure.Rows, visit func(key []byte) error) error {
	committed := x.graph.Step(n).Store.In(x.app.db.Store(), layout.PartRows)
	for _, rows := range all {
		var visitErr error
		err := state.Walk(committed, rows.Lower, rows.Upper, func(key, _ []byte) bool {
			if rows.Match(key) {
				visitErr = visit(key)
			}
			return visitErr == nil
		})
		if err := errors.Join(err, visitErr); err != nil {
			return err
		}
	}
	return nil
}
