package run

import (
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/op"
)

// An effect is a step that acts outside the database.
type effect struct {
	step        *flow.Step
	afterCommit bool
}

// Act builds a step that calls a function for each record. The calls of all such
// steps are made on one goroutine, in the application's order.
func Act[K, V any](g *Graph, site *op.Site, in *flow.Pipe[K, V], afterCommit bool,
	call func(key K, value V) error,
) {
	tap, run := in.Tap(), g.newEffect(site, afterCommit)
	site.Run = func(s *flow.Slice) {
		events := tap.Read(s)
		run(s, flow.Over(events), func(i int) func() error {
			key, value := events[i].Key, events[i].Value
			return func() error { return call(key, value) }
		})
	}
}

// newEffect returns the part of an Act that has no types. bind returns the call for an input.
//
//go:noinline
func (g *Graph) newEffect(site *op.Site, afterCommit bool) func(_ *flow.Slice, _ flow.Work, bind func(i int) func() error) {
	self, stage := &effect{step: site.Step, afterCommit: afterCommit}, flow.NewStage[*effect, func() error](site.Step, 1)
	g.effects.Add(&stage.Out)
	return func(s *flow.Slice, work flow.Work, bind func(i int) func() error) {
		stage.Run(s, work, func(t *flow.Task[*effect, func() error], i int) error {
			if m := work.Meta(i); m.Tombstone {
				t.Drop()
			} else {
				t.Emit(m, self, bind(i))
			}
			return nil
		})
	}
}

// A deferredCall is an effect that waits for its round's commit.
type deferredCall struct {
	step   *flow.Step
	origin flow.Origin
	call   func() error
}

// act makes the slice's calls to the world outside, up to a failure that will
// stop the application.
func (x *executor) act(s *slice) {
	var stop *flow.Meta
	if failures := s.Failures(); len(failures) > 0 && !x.app.opts.Continue {
		stop = new(failures[0].Meta)
	}
	for _, e := range x.graph.effects.Read(&s.Slice) {
		switch {
		case stop != nil && s.Compare(&e.Meta, stop) >= 0:
			return
		case e.Key.afterCommit:
			x.round.afterCommit = append(x.round.afterCommit, deferredCall{e.Key.step, s.Origins[e.Seq], e.Value})
		case x.replaying && !s.Tick:
		default:
			if err := flow.Protect(e.Value); err != nil {
				if s.Fail(e.Key.step, e.Meta, err); !x.app.opts.Continue {
					return
				}
			}
		}
	}
}

func (x *executor) actAfterCommit(calls []deferredCall) error {
	for _, c := range calls {
		if err := flow.Protect(c.call); err != nil {
			if err := x.failure(c.step, c.origin, err); !x.app.opts.Continue {
				return err
			}
		}
	}
	return nil
}
