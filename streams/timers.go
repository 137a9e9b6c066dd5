package streams

import (
	"reflect"
	"time"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// Timers are a processor's timers, at most one for each key. They are stored and
// committed with the rest of its state, so each fires once, even across restarts.
type Timers[K any] struct {
	_    [0]func(K) // so that they cannot be converted to timers of another type
	step step
}

// NewTimers declares timers, kept in the named store. Give them to a processor with
// [OnTimer].
func NewTimers[K any](t *Topology, name string, kind TimeKind, opts ...Option) Timers[K] {
	return Timers[K]{step: t.addTimers(name, kind, keysBy[K](nil), opts)}
}

func (t *Topology) addTimers(name string, kind TimeKind, form keyForm, opts []Option) step {
	o := t.add("timers "+name).takes(opts, keyCodecOption, changelogOption)
	kind.check(o.step)
	settings := layout.Settings{Kind: layout.KindStreamTimers}
	if kind == WallTime {
		settings.Kind = layout.KindWallTimers
	}
	keys := form.or(o).storedIn(o.step, layout.Keys)
	o.keeps(name, settings)
	o.step.builds(func(g *run.Graph, at *flow.Step) { g.Results[at.ID].Timers = op.NewTimers(at, keys, kind == WallTime) })
	return o.step
}

// OnTimer has a processor call f when one of the timers falls due, earliest first. A
// stream-time timer fires when the watermark reaches it, or ahead of a record of its key whose time has.
func OnTimer[TK, K, V any](timers Timers[TK], f func(c *Context[K, V], key TK, at time.Time) error) Option {
	call := func(c untyped.Ref, due *op.Timers, key untyped.Ref, at time.Time) error {
		context := untyped.As[Context[K, V]](c)
		return context.in.call.Watch.DuringTimer(due, key, func() error { return f(context, *untyped.As[TK](key), at) })
	}
	return Option{name: timerOption, value: processorOption{reflect.TypeFor[Context[K, V]](), timers.step.calling(f != nil, call)}}
}

// calling has the step's timers call a function of their processor.
func (s step) calling(given bool, call func(c untyped.Ref, due *op.Timers, key untyped.Ref, at time.Time) error) func(step) processorPart {
	return func(processor step) processorPart {
		processor.needs(given).adopt(s)
		return func(g *run.Graph, at *flow.Step, c untyped.Ref, to *op.Processor) {
			result := &g.Results[s.node.ID]
			result.Owner = at
			fire := func(key untyped.Ref, due int64) error { return call(c, result.Timers, key, clock.Time(due)) }
			to.Timers = append(to.Timers, &op.TimerFunc{Timers: result.Timers, Call: fire})
		}
	}
}

// Set has the key's timer fire at a time, in place of any that it had. A timer's
// function can set only later timers on its own clock.
func (t Timers[K]) Set(c Scope, key K, at time.Time) error {
	return t.step.setTimer(c, untyped.To(&key), at)
}

func (s step) setTimer(c Scope, key untyped.Ref, at time.Time) error {
	millis, err := typed.Millis(at)
	if err != nil {
		return errs.New(errs.Invalid, "cannot set the timer: %w", err)
	}
	timers, stored, err := s.timerOf(c, key)
	if err != nil {
		return err
	}
	return timers.Set(c.scope().call, stored, millis)
}

// Cancel removes the key's timer, if it has one.
func (t Timers[K]) Cancel(c Scope, key K) error {
	return t.step.cancelTimer(c, untyped.To(&key))
}

func (s step) cancelTimer(c Scope, key untyped.Ref) error {
	timers, stored, err := s.timerOf(c, key)
	if err == nil {
		timers.Cancel(stored)
	}
	return err
}

func (s step) timerOf(c Scope, key untyped.Ref) (_ *op.Timers, storedForm []byte, _ error) {
	owned, _, err := s.ownedIn(c)
	if err != nil {
		return nil, nil, err
	}
	stored, err := storedKey(owned.Timers.Keys, key)
	return owned.Timers, stored, err
}
