package run

import (
	"context"
	"errors"
	"time"

	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// An Effect is a user's function that acts outside the database.
type Effect struct {
	// Call is given a context that ends when the application is closing, or closingTime later after a commit.
	Call         func(ctx context.Context, key, v untyped.Ref) error
	Keys, Values *untyped.Type
	// AfterCommit has the calls wait for their round's commit.
	AfterCommit bool
}

// Close makes all the calls that a committed round has left, so a round defers only as many as take about minRoundTime.
const firstDeferredCalls, maxDeferredCalls = 8, 1 << 16

// effects are the calls that wait for the round's commit.
type effects struct {
	deferred []deferredCall
	limit    int
}

type deferredCall struct {
	effect     *Effect
	step       *flow.Step
	origin     flow.Origin
	key, value untyped.Ref
}

// Act builds a step that calls a function for each record but tombstones.
func Act(g *Graph, step, in *flow.Step, effect *Effect) {
	x := g.executor
	g.hasEffects = true
	forget := g.State.Journal.Register(func(uint32, int64, []byte) { x.effects.deferred = x.effects.deferred[:len(x.effects.deferred)-1] })
	step.Read(in, flow.Updated, func(e *flow.Event) {
		switch {
		case e.Tombstone:
			step.Dropped++
		case effect.AfterCommit:
			call := deferredCall{effect, step, g.Origin, effect.Keys.Clone(e.Key), effect.Values.Clone(e.Value)}
			x.effects.deferred = append(x.effects.deferred, call)
			g.State.Journal.Record(forget, 0, 0)
			step.Out++
		case x.isClosing() && x.closingTimeLeft() <= 0:
			g.Abort(errClosing)
		default:
			x.act(step, effect, e)
		}
	})
}

// act leaves a record that Close has interrupted for the next start.
func (x *executor) act(step *flow.Step, effect *Effect, e *flow.Event) {
	step.Out++
	x.graph.State.Release() // open iterators would make Erase wait for the call, which may be its own caller
	x.app.calls.Add(1)
	defer x.app.calls.Add(1)
	err := step.Call(func() error { return effect.Call(x.app.closing, e.Key, e.Value) })
	if x.wasInterrupted(err) {
		x.graph.Abort(errClosing)
	} else {
		step.Check(err)
	}
}

func (x *executor) wasInterrupted(err error) bool {
	return err != nil && x.app.isClosing() && errors.Is(err, context.Canceled)
}

func (x *executor) actAfterCommit(calls []deferredCall) error {
	defer x.publish()
	if err := x.rounds.awaitLanding(); err != nil {
		return err
	}
	// A buffered commit has landed before it is on disk.
	if err := x.app.db.Store().Sync(); err != nil {
		return err
	}
	if turn := x.section.turn; turn != nil {
		turn.Lock()
		defer turn.Unlock()
	}
	ctx, cancel := outlast(x.app.closing, closingTime)
	defer cancel()
	began := time.Now()
	for _, c := range calls {
		err := flow.Protect(func() error { return c.effect.Call(ctx, c.key, c.value) })
		if err == nil || x.wasInterrupted(err) {
			continue
		}
		failure := &flow.Failure{Step: c.step, Origin: c.origin, Err: err}
		if !x.app.opts.Continue {
			return x.explain(failure)
		}
		_ = x.skip(failure)
	}
	each := max(time.Since(began)/time.Duration(len(calls)), 1)
	x.effects.limit = int(max(min(minRoundTime/each, maxDeferredCalls, 8*time.Duration(x.effects.limit)), 1))
	return nil
}

// outlast returns a context that ends some time after parent does. A call whose record is committed
// is never made again, so Close must not cut it short at once.
func outlast(parent context.Context, by time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	stop := context.AfterFunc(parent, func() {
		select {
		case <-time.After(by):
			cancel()
		case <-ctx.Done():
		}
	})
	return ctx, func() {
		stop()
		cancel()
	}
}
