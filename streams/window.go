package streams

import (
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/calendar"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// Windowed is the key of a windowed aggregation's row. End is outside a tumbling,
// hopping or calendar window, and inside a sliding window or a session. A look-up needs all three
// fields; to find windows by time, use [WindowsOf].
type Windowed[K any] struct {
	Key        K
	Start, End time.Time
}

// Windows say how [Window] divides time. Durations are whole milliseconds.
//
// The grace is how far a record may be out of order within its partition and still count. It may
// be [streambed.Forever], and then nothing is late and no window closes.
type Windows struct {
	_                    [0]func() // not comparable, so that any field can be added
	size, advance, grace time.Duration
	slides               bool
	periods              *calendar.Periods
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

// A windowing says how a grouping divides time.
type windowing struct {
	Windows
	// sessions says that the size is a gap.
	sessions bool
	// of is the Windowed type of its keys.
	of *untyped.Type
	// cogrouped has the streams of a cogroup, while its aggregation is declared.
	cogrouped []cogroupInput
}

func windowsOver[K any](windows Windows) *windowing {
	return &windowing{Windows: windows, of: untyped.TypeOf[Windowed[K]]()}
}

// equal reports whether two groupings, either of which may have no windows, divide time alike.
func (w *windowing) equal(other *windowing) bool {
	return w != nil && other != nil && w.settings(step{}) == other.settings(step{})
}

func (g *grouping) windowedBy(w *windowing) *grouping {
	g = g.orZero()
	return &grouping{records: g.records, windows: w, twice: g.windows != nil}
}

// Window groups the records further, by the windows that their times fall in.
func Window[K, V any](g KGroupedStream[K, V], windows Windows) KGroupedStream[Windowed[K], V] {
	return KGroupedStream[Windowed[K], V]{g: g.g.windowedBy(windowsOver[K](windows))}
}

// settings checks the windows for the step that aggregates them.
func (w *windowing) settings(s step) layout.Settings {
	grace := s.grace(w.grace)
	switch {
	case w.sessions:
		return layout.Settings{Window: layout.SessionWindows, GapMillis: s.millis("the gap", w.size, 0), GraceMillis: grace}
	case w.periods != nil:
		return s.calendarSettings(w.periods, grace)
	case w.slides:
		return layout.Settings{Window: layout.SlidingWindows, SizeMillis: s.millis("the difference", w.size, 0), GraceMillis: grace}
	}
	size := s.millis("the windows' size", w.size, time.Millisecond)
	advance := size
	if w.advance != w.size {
		advance = s.millis("the advance", w.advance, time.Millisecond)
		if advance > size || advance > 0 && size/advance > maxOverlap {
			s.refuse("the advance is %v; use from a %dth of the size, %v, to all of it", w.advance, maxOverlap, w.size)
		}
	}
	return layout.Settings{Window: layout.HoppingWindows, SizeMillis: size, AdvanceMillis: advance, GraceMillis: grace}
}

func (g *grouping) aggregateWindows(next step, a *aggregation) *handle {
	in, o := g.records, next.takes(a.opts, windowOptions...)
	if g.twice {
		next.refuse("its records are windowed twice; aggregate the first windows, and group their stream again")
	}
	settings := g.windows.settings(next)
	settings.Kind = a.kind
	var inputs []op.SlidingInput
	if settings.Window == layout.SlidingWindows {
		inputs = g.slidingInputs(next, &a.folder)
		settings.Streams = len(g.windows.cogrouped)
	}
	out, codecs := o.keepsWindows(a.name, &settings, in.keys, g.windows.of, a.values)
	out.closes = true
	next.buildsTable(func(graph *run.Graph, at *flow.Step) *op.Table {
		switch settings.Window {
		case layout.SessionWindows:
			return op.Sessions(at, in.in(graph), codecs, settings, &a.folder, a.merge)
		case layout.SlidingWindows:
			return op.Sliding(at, in.in(graph), codecs, settings, inputs)
		default:
			return op.FixedWindows(at, in.in(graph), codecs, settings, &a.folder, g.windows.periods)
		}
	})
	return out
}

// slidingInputs notes the types of the records that sliding windows store.
func (g *grouping) slidingInputs(s step, folder *op.Folder) (inputs []op.SlidingInput) {
	if g.windows.cogrouped == nil {
		return []op.SlidingInput{{Values: g.records.values.storedIn(s, layout.InputValues), Folder: folder}}
	}
	for i, in := range g.windows.cogrouped {
		inputs = append(inputs, op.SlidingInput{Values: in.values.storedIn(s, layout.CogroupValues(i)), Folder: in.folder})
	}
	return inputs
}

// keepsWindows is keepsRecords for windows over some keys. It adds their retention to the settings.
func (o options) keepsWindows(name string, settings *layout.Settings, inner keyForm, window *untyped.Type, values valueForm) (*handle, op.Codecs) {
	settings.RetentionMillis = layout.Forever
	if d, ok := option[time.Duration](o, retainOption); ok && d != streambed.Forever {
		settings.RetentionMillis = o.step.millis(retainOption, d, 0)
	}
	// A KeyCodec is for the key inside the window.
	out, codecs := o.without(keyCodecOption).keepsRecords(name, *settings, inner.or(o).windowed(window), values)
	out.expires = settings.RetentionMillis != layout.Forever
	return out, codecs
}

// Final yields each window's result once, when the window closes. The table must be a
// windowed aggregation, or made from one by Filter, MapTableValues or Coalesce.
//
// The watermark closes windows, and that waits for the slowest partition that is still being written. The
// last windows stay open until more records come: see [App.AdvanceTo] and [Options.AdvanceIdleAfter].
//
//go:noinline
func (t KTable[K, V]) Final() KStream[K, V] {
	return KStream[K, V]{h: t.h.final()}
}

func (h *handle) final() *handle {
	h = h.orZero()
	next := h.step.then("final")
	if !h.closes {
		next.refuse("its table has no windows that close; use it on a windowed aggregation")
	}
	next.builds(func(g *run.Graph, at *flow.Step) { op.Final(at, h.tableIn(g)) })
	return &handle{step: next, keys: h.keys, values: h.values}
}

// A Result is a [KStream] or a [KTable], standing for the step that yields it.
type Result interface{ source() step }

// LateIn yields the records of s that a step dropped as late. That step is a join of
// streams, a windowed aggregation or [SortByTime], and s is one of its inputs.
//
//go:noinline
func (s KStream[K, V]) LateIn(result Result) KStream[K, V] {
	return KStream[K, V]{h: s.h.lateIn(result)}
}

func (h *handle) lateIn(result Result) *handle {
	h = h.orZero()
	var other step
	if !isNil(result) {
		other = result.source()
	}
	var inputs []int
	if n := other.node; n != nil && n.Store != nil && n.Store.HasGrace() && n.Store.Kind != layout.KindWaiting {
		for i, in := range n.Inputs {
			if in == h.step.node || readsThroughCogroup(in, h.step.node) {
				inputs = append(inputs, i)
			}
		}
	}
	next := h.step.then("late", other)
	if len(inputs) == 0 {
		next.refuse("it needs the result of a windowed step that reads these records directly")
	}
	next.node.FollowsFirst = true
	next.builds(func(g *run.Graph, at *flow.Step) { op.LateRecords(at, h.in(g), g.Step(other.node), inputs) })
	return &handle{step: next, keys: h.keys, values: h.values}
}

// LateIn yields the records of g that a windowed aggregation of it dropped as late:
// those that changed no window. Call it on g as it was before [Window].
//
//go:noinline
func (g KGroupedStream[K, V]) LateIn(aggregation Result) KStream[K, V] {
	return KStream[K, V]{h: g.g.lateIn(aggregation)}
}

func (g *grouping) lateIn(aggregation Result) *handle {
	g = g.orZero()
	late := g.records.lateIn(aggregation)
	if g.windows != nil {
		late.step.refuse("call LateIn on the grouped stream that was given to Window, whose keys the late records have")
	}
	return late
}
