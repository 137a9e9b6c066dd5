package streams

import (
	"fmt"
	"time"

	"github.com/streambed/streambed/internal/clock"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
)

// Windowed is the key of a windowed aggregation's row.
type Windowed[K any] struct {
	Key        K
	Start, End time.Time
}

// Windows say how [Window] divides time. Durations are whole milliseconds.
//
// A window stays open to late records for its grace. The time that closes it is
// stream time: the largest timestamp that the aggregation has seen, over all keys.
type Windows struct {
	size, advance, grace time.Duration
}

// Tumbling returns the windows [start, start+size) that follow one another from
// the start of 1970, UTC.
func Tumbling(size, grace time.Duration) Windows {
	return Windows{size: size, advance: size, grace: grace}
}

// windowing is the half of a windowed aggregation that knows the type of the key
// inside the window.
type windowing[W, V any] struct {
	// resolve checks the windows for the step that aggregates them. It returns
	// their keys, a description that is stored, and how to build the operator.
	resolve func(o options) (keyForm[W], string, func(*run.Graph, *op.Site) op.Windower[W, V])
}

// Window groups the records further, by the windows that their times fall in.
func Window[K, V any](g KGroupedStream[K, V], windows Windows) KGroupedStream[Windowed[K], V] {
	in := g.records
	resolve := func(o options) (keyForm[Windowed[K]], string, func(*run.Graph, *op.Site) op.Windower[Windowed[K], V]) {
		s := o.step
		if g.windows != nil {
			s.refuse("its records are windowed twice; aggregate the first windows, and group their stream again")
		}
		keys, form := windowKeys(o, in.keys)
		size, grace := s.millis("the windows' size", windows.size, time.Millisecond), s.millis("the grace", windows.grace, 0)
		advance := windows.advance.Milliseconds()
		words := fmt.Sprintf("windows of %d ms every %d ms, grace %d ms", size, advance, grace)
		return form, words, func(graph *run.Graph, site *op.Site) op.Windower[Windowed[K], V] {
			return op.Hopping(site, in.pipe(graph), keys, size, advance, grace)
		}
	}
	return KGroupedStream[Windowed[K], V]{
		records: KStream[Windowed[K], V]{step: in.step, values: in.values},
		windows: &windowing[Windowed[K], V]{resolve},
	}
}

func windowKeys[K any](o options, inner keyForm[K]) (op.WindowKeys[K, Windowed[K]], keyForm[Windowed[K]]) {
	keys := op.WindowKeys[K, Windowed[K]]{
		Make: func(k K, start, end int64) Windowed[K] { return Windowed[K]{k, clock.Time(start), clock.Time(end)} },
		Split: func(w Windowed[K]) (K, int64, int64) {
			return w.Key, w.Start.UnixMilli(), w.End.UnixMilli()
		},
	}
	if keys.Inner, _ = inner.or(o).in(o.step); keys.Inner == nil {
		return keys, keyForm[Windowed[K]]{}
	}
	return keys, keyForm[Windowed[K]]{keyer: keys}
}
