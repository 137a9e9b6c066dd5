package streams

import (
	"reflect"
	"slices"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/engine/apps/layout"
)

// Min is the smallest result that of has for a group's values, in the order of [TopN].
func Min[K, V, R any](g Grouped[K, V], name string, of func(value V) R, opts ...Option) KTable[K, R] {
	return KTable[K, R]{h: summaryOf(g, layout.KindMin, name, of, opts).into(valuesBy[R](nil))}
}

// Max is [Min] for the largest.
func Max[K, V, R any](g Grouped[K, V], name string, of func(value V) R, opts ...Option) KTable[K, R] {
	return KTable[K, R]{h: summaryOf(g, layout.KindMax, name, of, opts).into(valuesBy[R](nil))}
}

// MinBy is the value that [BottomN] has first.
func MinBy[K, V, R any](g Grouped[K, V], name string, rank func(value V) R, opts ...Option) KTable[K, V] {
	return KTable[K, V]{h: summaryOf(g, layout.KindMinBy, name, rank, opts).intoValue()}
}

// MaxBy is the value that [TopN] has first.
func MaxBy[K, V, R any](g Grouped[K, V], name string, rank func(value V) R, opts ...Option) KTable[K, V] {
	return KTable[K, V]{h: summaryOf(g, layout.KindMaxBy, name, rank, opts).intoValue()}
}

// MinByWithTies is [MaxByWithTies] for the smallest rank.
func MinByWithTies[K, V, R any](g Grouped[K, V], name string, limit int, rank func(value V) R, opts ...Option) KTable[K, []V] {
	return KTable[K, []V]{h: intoList[V](summaryOf(g, layout.KindMinWithTies, name, rank, opts), limit)}
}

// MaxByWithTies lists the values that share a group's largest rank, in the order of [TopN]. A list is one
// row, so limit bounds its length: of more ties than that, it has the first.
func MaxByWithTies[K, V, R any](g Grouped[K, V], name string, limit int, rank func(value V) R, opts ...Option) KTable[K, []V] {
	return KTable[K, []V]{h: intoList[V](summaryOf(g, layout.KindMaxWithTies, name, rank, opts), limit)}
}

// BottomN is [TopN] for the smallest ranks, with the smallest first. Ties are in the same order.
func BottomN[K, V, R any](g Grouped[K, V], name string, n int, rank func(value V) R, opts ...Option) KTable[K, []V] {
	return KTable[K, []V]{h: intoList[V](summaryOf(g, layout.KindBottom, name, rank, opts), n)}
}

// TopN lists the n values of each group that have the largest ranks, with the largest first.
//
// A rank is of any type that can be a key, and sorts as in [KTable.All]: a number, a string, a time, or a struct
// by each field in turn. NaN comes after every number, also in [BottomN]. A number that marshals itself, such as a
// decimal, is refused. Of a stream's records that tie, the earliest comes first, and then the first to arrive. A table's
// rows that tie are in the order of their keys.
//
// A [ValueCodec] is for each value of the list.
func TopN[K, V, R any](g Grouped[K, V], name string, n int, rank func(value V) R, opts ...Option) KTable[K, []V] {
	return KTable[K, []V]{h: intoList[V](summaryOf(g, layout.KindTop, name, rank, opts), n)}
}

// intoValue is into for rows that are one of the group's values.
func (s *summary) intoValue() *handle { return s.into(s.groups.records.values) }

// intoList is into for rows that list up to n of the group's values. Such a row is a msgpack array, which is put
// together from the values' encodings. They are msgpack too, unless they need a codec of their own.
//
//go:noinline
func intoList[V any](s *summary, n int) *handle {
	return s.intoList(n, valuesBy(codec.Msgpack[V]()), valuesBy(codec.Msgpack[[]V]()))
}

func (s *summary) intoList(n int, element, list valueForm) *handle {
	own := s.groups.records.values
	given, isGiven := option[valueForm](options{given: s.opts}, valueCodecOption)
	isGiven = isGiven && given.of.Equal(element.of)
	if isGiven {
		own = given
	}
	// An interface may need its union, and a list of bytes is no array.
	kind := element.of.Kind()
	suitsMsgpack := element.err == nil && list.err == nil && kind != reflect.Interface && kind != reflect.Uint8
	keepsOwn := own.codec != nil && (isGiven || !suitsMsgpack || !own.codec.Shape.Builtin())
	if keepsOwn {
		element.codec, list.codec = own.codec.InList(list.of)
	}
	list.err = own.err

	// The option is for the values, so the step is given it for their list.
	s.opts = slices.Clone(s.opts)
	for i := range s.opts {
		if s.opts[i].name == valueCodecOption {
			s.opts[i].value = list
		}
	}
	s.measure.Ranks, s.measure.Elements = n, element.codec
	out := s.into(list)
	if keepsOwn {
		out.step.stores(layout.Elements, own.codec)
	}
	if given.of != nil {
		out.step.codecFits(valueCodecOption, given.of, element.of)
	}
	if n < 1 {
		out.step.refuse("it is to keep %d values of each group; use 1 or more", n)
	}
	return out
}
