package streams

import (
	"time"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
	"github.com/streambed/streambed/streams/internal/state"
)

// Timers are a processor's timers, at most one for each key. They are stored and
// committed with the rest of its state, so each fires once, even across restarts.
type Timers[K any] struct {
	step step
	keys state.Keyer[K]
}

// NewTimers declares timers, kept in the named store. Give them to a processor with
// [OnTimer].
func NewTimers[K any](t *Topology, name string, kind TimeKind, opts ...Option) Timers[K] {
	o := t.add("timers "+name).takes(opts, keyCodecOption, changelogOption)
	kind.check(o.step)
	timers := Timers[K]{step: o.step}
	settings := layout.Settings{Kind: layout.KindStreamTimers}
	if kind == WallTime {
		settings.Kind = layout.KindWallTimers
	}
	timers.keys = keysBy[K](nil).or(o).storedIn(o.step, layout.Keys)
	o.keeps(name, settings)
	yields(o.step, func(_ *run.Graph, site *op.Site) *op.Timers { return op.NewTimers(site, kind == WallTime) })
	return timers
}

// OnTimer has a processor call f when one of the timers falls due, earliest first. A
// stream-time timer fires ahead of the record that takes stream time to it.
func OnTimer[TK, K, V any](timers Timers[TK], f func(c *Context[K, V], key TK, at time.Time) error) Option {
	return Option{name: timerOption, value: processorOption[K, V](func(processor step) func(*Context[K, V], *processorParts) {
		processor.needs(f != nil).adopt(timers.step)
		return func(c *Context[K, V], parts *processorParts) {
			built := run.Result[*op.Timers](c.graph, timers.step.node)
			built.Owner = parts.site
			parts.timers = append(parts.timers, built)
			built.Call = func(stored []byte, at int64) error {
				key, _, err := timers.keys.Decode(stored)
				if err != nil {
					built.Store.Fail(err)
					return nil
				}
				return f(c, key, clock.Time(at))
			}
		}
	})}
}

// Set has the key's timer fire at a time, in place of any that it had. A timer's
// function can set only later timers on its own clock.
func (t Timers[K]) Set(c Scope, key K, at time.Time) error {
	millis, err := typed.Millis(at)
	if err != nil {
		return errs.New(errs.Invalid, "cannot set the timer: %w", err)
	}
	return t.set(c, key, millis, true)
}

// Cancel removes the key's timer, if it has one.
func (t Timers[K]) Cancel(c Scope, key K) error { return t.set(c, key, 0, false) }

func (t Timers[K]) set(c Scope, key K, at int64, set bool) error {
	timers, scope, err := owned[*op.Timers](c, t.step)
	if err != nil {
		return err
	}
	stored, err := storedKey(t.keys, key)
	if err != nil {
		return err
	}
	return timers.Set(scope, stored, at, set)
}
