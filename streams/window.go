package streams

import (
	"time"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
)

// Windowed is the key of a windowed aggregation's row. End is outside a tumbling or
// hopping window, and inside a sliding window or a session. A look-up needs all three
// fields; to find windows by time, use [WindowsOf].
type Windowed[K any] struct {
	Key        K
	Start, End time.Time
}

// Windows say how [Window] divides time. Durations are whole milliseconds.
//
// A window stays open to late records for its grace. The time that closes it is
// stream time: the largest timestamp that the aggregation has seen, over all keys.
type Windows struct {
	_                    [0]func() // not comparable, so that any field can be added
	size, advance, grace time.Duration
	slides               bool
}

// Tumbling returns the windows [start, start+size) that follow one another from
// the start of 1970, UTC.
func Tumbling(size, grace time.Duration) Windows { return Hopping(size, size, grace) }

// Hopping returns the windows [start, start+size) that begin at every multiple of
// advance, and so overlap.
func Hopping(size, advance, grace time.Duration) Windows {
	return Windows{size: size, advance: advance, grace: grace}
}

// Sliding returns the windows [start, start+difference] that end at a record or begin
// just after one: one for each distinct set of records that are that close. A record
// costs as much as its key has records within difference of it.
func Sliding(difference, grace time.Duration) Windows {
	return Windows{size: difference, grace: grace, slides: true}
}

// maxOverlap bounds how many hopping windows one record is in.
const maxOverlap = 100_000

// windowing is the half of a windowed aggregation that knows the type of the key
// inside the window.
type windowing[W, V any] struct {
	// resolve checks the windows for the step that aggregates them, and returns their
	// keys, the settings that are stored, and how to build the operator.
	resolve func(o options) (*keyForm[W], layout.Settings, func(*run.Graph, *op.Site) op.Windower[W, V])
	// The methods of a grouped stream find these here, so that they are compiled only
	// for the types that are windowed.
	count  aggregator[W, V, int64]
	reduce aggregator[W, V, V]
}

// Window groups the records further, by the windows that their times fall in.
func Window[K, V any](g KGroupedStream[K, V], windows Windows) KGroupedStream[Windowed[K], V] {
	type windower = op.Windower[Windowed[K], V]
	in := g.records
	resolve := func(o options) (*keyForm[Windowed[K]], layout.Settings, func(*run.Graph, *op.Site) windower) {
		s := o.step
		keys, form := windowKeys(o, g)
		grace := s.millis("the grace", windows.grace, 0)
		if windows.slides {
			difference := s.millis("the difference", windows.size, 0)
			values := valuesIn(s, layout.InputValues, in.values)
			settings := layout.Settings{Window: layout.SlidingWindows, SizeMillis: difference, GraceMillis: grace}
			return form, settings, func(graph *run.Graph, site *op.Site) windower {
				return op.Sliding(site, pipeOf(graph, in), keys, values, difference, grace)
			}
		}
		size := s.millis("the windows' size", windows.size, time.Millisecond)
		advance := size
		if windows.advance != windows.size {
			advance = s.millis("the advance", windows.advance, time.Millisecond)
			if advance > size || advance > 0 && size/advance > maxOverlap {
				s.refuse("the advance is %v; use from a %dth of the size, %v, to all of it", windows.advance, maxOverlap, windows.size)
			}
		}
		settings := layout.Settings{Window: layout.HoppingWindows, SizeMillis: size, AdvanceMillis: advance, GraceMillis: grace}
		return form, settings, func(graph *run.Graph, site *op.Site) windower {
			return op.Hopping(site, pipeOf(graph, in), keys, size, advance, grace)
		}
	}
	return KGroupedStream[Windowed[K], V]{
		records: KStream[Windowed[K], V]{step: in.step, values: in.values},
		windows: &windowing[Windowed[K], V]{resolve, aggregateWindows[Windowed[K], V, int64], aggregateWindows[Windowed[K], V, V]},
	}
}

// windowKeys returns how the windows over g's keys are stored.
func windowKeys[K, V any](o options, g KGroupedStream[K, V]) (op.WindowKeys[K, Windowed[K]], *keyForm[Windowed[K]]) {
	if g.windows != nil {
		o.step.refuse("its records are windowed twice; aggregate the first windows, and group their stream again")
	}
	return windowsOver(o, g.records.keys)
}

func windowsOver[K any](o options, inner *keyForm[K]) (op.WindowKeys[K, Windowed[K]], *keyForm[Windowed[K]]) {
	keys := op.WindowKeys[K, Windowed[K]]{
		Make: func(k K, start, end int64) Windowed[K] { return Windowed[K]{k, clock.Time(start), clock.Time(end)} },
		Split: func(w Windowed[K]) (K, int64, int64) {
			return w.Key, w.Start.UnixMilli(), w.End.UnixMilli()
		},
	}
	keys.Inner, _ = inner.or(o).in(o.step)
	if keys.Inner == nil {
		return keys, &keyForm[Windowed[K]]{}
	}
	return keys, &keyForm[Windowed[K]]{keyer: keys}
}

// closing marks the table of a windowed aggregation.
func closing[K, V any](t KTable[K, V]) KTable[K, V] {
	t.step.node.Closes = true
	return t
}

// closesAs marks a table that has the windows of another, if that has any.
func (s step) closesAs(table step) step {
	s.node.Closes = table.node != nil && table.node.Closes
	return s
}

// Final yields each window's result once, when the window closes. The table must be a
// windowed aggregation, or made from one by Filter, MapTableValues or Coalesce.
//
// Records close windows, so the last ones stay open until more come: see
// [Options.AdvanceIdleAfter].
//
//go:noinline
func (t KTable[K, V]) Final() KStream[K, V] {
	next := t.step.then("final").closesAs(t.step)
	if !next.node.Closes {
		next.refuse("its table has no windows that close; use it on a windowed aggregation")
	}
	return changes(t, next, op.Closed)
}

// A Result is a [KStream] or a [KTable], standing for the step that yields it.
type Result interface{ source() step }

// LateIn yields the records of s that a step dropped as late. That step is a join of
// streams or a windowed aggregation, and s is one of its inputs.
//
//go:noinline
func (s KStream[K, V]) LateIn(result Result) KStream[K, V] {
	next, other, sides := s.step.lateIn(result)
	yields(next, func(g *run.Graph, site *op.Site) *flow.Pipe[K, V] {
		return op.LateRecords(site, pipeOf(g, s), g.Site(other), sides)
	})
	late := s
	late.step = next
	return late
}

// lateIn declares a LateIn, and says which inputs of the other step s is.
func (s step) lateIn(result Result) (next step, _ *run.Node, sides []int) {
	var other step
	if !isNil(result) {
		other = result.source()
	}
	if n := other.node; n != nil && n.Store != nil && n.Store.HasGrace() {
		for side, in := range n.Inputs {
			if in == s.node {
				sides = append(sides, side)
			}
		}
	}
	next = s.then("late", other)
	if len(sides) == 0 {
		next.refuse("it needs the result of a windowed step that reads these records directly")
	}
	return next, other.node, sides
}

// LateIn yields the records of g that a windowed aggregation of it dropped as late:
// those that changed no window. Call it on g as it was before [Window].
func (g KGroupedStream[K, V]) LateIn(aggregation Result) KStream[K, V] {
	late := g.records.LateIn(aggregation)
	if g.windows != nil {
		late.step.refuse("call LateIn on the grouped stream that was given to Window, whose keys the late records have")
	}
	return late
}
