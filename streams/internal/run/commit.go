package run

import (
	"cmp"
	"context"
	"time"

	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/streams/internal/flow"
)

// endRound gives the steps a tick, and commits. idle says that no input waits.
func (x *executor) endRound(idle bool) error {
	began, tick := time.Now(), &x.tick
	tick.Reset()
	tick.Origins, tick.Tick = append(tick.Origins, flow.Origin{}), true
	tick.Wall, tick.Timed, tick.Idle = x.app.db.Clock().Now().UnixMilli(), !x.replaying, idle && !x.replaying
	if err := x.process(tick); err != nil {
		return err
	}
	x.setAlarm(tick.Alarm)

	var ops []store.Op
	err := flow.Protect(func() (err error) {
		ops, err = x.changes()
		return err
	})
	if err != nil {
		return err
	}
	calls := x.round.afterCommit
	x.round = round{}
	if err := x.commit(ops, len(calls) > 0); err != nil {
		return err
	}
	x.commitTime = time.Since(began)
	x.graph.state.Trim()
	if len(calls) == 0 {
		return nil
	}
	if <-x.landed; x.hasFailed() {
		return nil
	}
	// A buffered commit has landed before it is on disk.
	if err := x.app.db.Store().Sync(); err != nil {
		return err
	}
	if err := x.actAfterCommit(calls); err != nil {
		return err
	}
	x.app.advance(x.ticket)
	return nil
}

// changes returns all that the round did, as the ops of one commit.
func (x *executor) changes() ([]store.Op, error) {
	writes := x.graph.state.Flush()
	offsets, err := x.progress.flush(x.graph, writes)
	if err = cmp.Or(x.graph.state.Err(), err); err != nil {
		return nil, err
	}
	if err := x.app.logChanges(writes, &x.round.outputs); err != nil {
		return nil, err
	}
	ops, err := x.app.seal(x.round.outputs)
	if err != nil {
		return nil, err
	}
	if writes.Len() > 0 {
		ops = append(ops, writes)
	}
	if len(offsets) > 0 {
		ops = append(ops, x.app.db.Groups().Commit(x.app.name, offsets))
	}
	noted, err := x.app.noteInputs(offsets)
	if writes.Len() > 0 && x.app.noteShapes() || noted {
		ops = append(ops, x.app.catalog.Save(x.app.name))
	}
	return ops, err
}

// commit submits ops once the commit before has landed, and leaves a goroutine to
// wait for them. Unless more is to follow, that goroutine answers CatchUp.
func (x *executor) commit(ops []store.Op, more bool) error {
	if <-x.landed; x.hasFailed() {
		return x.waiters.Wait()
	}
	ticket := x.ticket
	if more {
		ticket = 0
	}
	if len(ops) == 0 {
		x.app.advance(ticket)
		return nil
	}
	hide, err := x.app.views.hideNextCommit()
	if err != nil {
		return err
	}
	c, err := x.app.db.Store().Submit(context.Background(), append([]store.Op{hide}, ops...)...)
	if err != nil {
		return err
	}
	landed := make(chan struct{})
	x.landed = landed
	x.waiters.Go(func() error {
		defer close(landed)
		if err := c.Wait(); err != nil {
			close(x.failed)
			return err
		}
		x.app.views.unpin()
		x.app.advance(ticket)
		return nil
	})
	return nil
}

func (x *executor) hasFailed() bool {
	select {
	case <-x.failed:
		return true
	default:
		return false
	}
}

func (x *executor) setAlarm(at int64) {
	x.stopAlarm()
	x.stopAlarm = func() {}
	if at == flow.Never || x.replaying {
		return
	}
	const longest = int64(365 * 24 * time.Hour / time.Millisecond)
	clock := x.app.db.Clock()
	wait := min(at-clock.Now().UnixMilli(), longest)
	x.stopAlarm = clock.AfterFunc(time.Duration(max(wait, 0))*time.Millisecond, x.app.changed.Notify)
	if clock.Now().UnixMilli() >= at {
		x.app.changed.Notify() // a manual clock may have moved in between
	}
}
