package streams

import (
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// Grouped is a [KGroupedStream], with or without windows, a [KSessionStream] or a [KGroupedTable].
//
// The operators that take one, such as [Sum] and [TopN], keep a row for each group in the named store, and emit
// it only when it changes. Over a table, they follow its rows as those change or are deleted, and
// delete the row of a group that is emptied.
type Grouped[K, V any] interface {
	// groups has the types as parameters so that they can be inferred.
	groups(*K, *V) *grouping
}

func (g KGroupedStream[K, V]) groups(*K, *V) *grouping { return g.g }

func (s KSessionStream[K, V]) groups(*Windowed[K], *V) *grouping { return s.g }

func (g KGroupedTable[K, V]) groups(*K, *V) *grouping { return g.g }

// A Number is an integer or a float of any size, or a type such as [time.Duration] that is defined as one.
type Number interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64
}

// Sum adds up a number of each of a group's values.
//
// A sum of integers that does not fit in N fails its record, with an error that matches [streambed.ErrTooLarge].
// Floats are added exactly and rounded once, so the result depends neither on their order nor on those that have left.
// It is NaN while the group has a NaN or both infinities, and is infinite while it has one or is too large for N.
func Sum[K, V any, N Number](g Grouped[K, V], name string, of func(value V) N, opts ...Option) KTable[K, N] {
	return KTable[K, N]{h: summaryOf(g, layout.KindSum, name, of, opts).into(valuesBy[N](nil))}
}

// Mean is the exact [Sum] of a group's numbers, divided by how many there are. It never overflows.
func Mean[K, V any, N Number](g Grouped[K, V], name string, of func(value V) N, opts ...Option) KTable[K, float64] {
	return KTable[K, float64]{h: summaryOf(g, layout.KindMean, name, of, opts).into(valuesBy[float64](nil))}
}

// CountDistinct counts, exactly, the different results that of has for a group's values. D is any type
// that can be a key. Each result is an entry of the store, so they need not fit in memory.
func CountDistinct[K, V, D any](g Grouped[K, V], name string, of func(value V) D, opts ...Option) KTable[K, int64] {
	return KTable[K, int64]{h: summaryOf(g, layout.KindDistinct, name, of, opts).into(valuesBy[int64](nil))}
}

// A summary is a step that keeps a measure of each group, as it was declared.
type summary struct {
	groups   *grouping
	name     string
	given    bool // its function is not nil
	operands keyForm
	measure  op.Measure
	opts     []Option
}

//go:noinline
func summaryOf[K, V, O any](g Grouped[K, V], kind layout.Kind, name string, of func(V) O, opts []Option) *summary {
	s := &summary{name: name, given: of != nil, operands: keysBy[O](nil), opts: opts}
	if !isNil(g) {
		s.groups = g.groups(nil, nil)
	}
	s.groups = s.groups.orZero()
	s.measure = op.Measure{Kind: kind, Operands: s.operands.stored, Of: func(v, operand untyped.Ref) {
		*untyped.As[O](operand) = of(*untyped.As[V](v))
	}}
	return s
}

// into declares the step, given the form of its rows.
func (s *summary) into(values valueForm) *handle {
	next := s.groups.records.step.then(string(s.measure.Kind) + " " + s.name).needs(s.given)
	if s.operands.err != nil {
		next.refuse("its function must return a type that can be a key: %w", errs.Bare(s.operands.err))
	} else {
		next.stores(layout.Operands, s.operands.stored.Codec)
	}
	if number := s.operands.of.MarshalledNumber(); number != nil && s.measure.Kind != layout.KindDistinct {
		next.refuse("a %v marshals itself, and so would rank by what it writes and not by its value; convert it to an int64 or a float64", number)
	}
	var out *handle
	if s.groups.windows != nil {
		out = s.inWindows(next, values)
	} else {
		out = s.inGroups(next, values)
	}
	next.store().Ranks = s.measure.Ranks
	return out
}

func (s *summary) inGroups(next step, values valueForm) *handle {
	in, table := s.groups.records, s.groups.table
	settings := layout.Settings{Kind: s.measure.Kind}
	if table != nil {
		settings.Kind = settings.Kind.OverTable()
	}
	out, codecs := next.takes(s.opts, tableOptions...).keepsRecords(s.name, settings, in.keys, values)
	next.buildsTable(func(g *run.Graph, at *flow.Step) *op.Table {
		if table != nil {
			return op.SummarizeGroups(at, in.in(g), table.tableIn(g), codecs, &s.measure)
		}
		return op.Summarize(at, codecs, &s.measure)
	})
	return out
}

func (s *summary) inWindows(next step, values valueForm) *handle {
	out := s.groups.aggregateWindows(next, &aggregation{kind: s.measure.Kind, name: s.name, values: values, opts: s.opts})
	buildWindows := next.node.Build
	next.builds(func(g *run.Graph, at *flow.Step) {
		buildWindows(g, at)
		op.SummarizeWindows(out.tableIn(g), &s.measure, s.groups.windows.sessions)
	})
	return out
}
