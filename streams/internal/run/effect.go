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
	self := &effect{step: site.Step, afterCommit: afterCommit}
	tap, stage := in.Tap(), flow.NewStage[*effect, func() error](site.Step, 1)
	g.effects.Add(&stage.Out)
	site.Run = func(s *flow.Slice) {
		events := tap.Read(s)
		stage.Run(s, flow.Over(events), func(t *flow.Task[*effect, func() error], i int) error {
			if e := &events[i]; e.Tombstone {
				t.Drop()
			} else {
				key, value := e.Key, e.Value
				t.Emit(e.Meta, self, func() error { return call(key, value) })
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
