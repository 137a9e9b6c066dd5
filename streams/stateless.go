package streams

import (
	"slices"
	"strconv"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// TryMap is [Map] with a function that may fail: see [Options.OnFailure].
func TryMap[K, V, K2, V2 any](s KStream[K, V], f func(key K, value V) (K2, V2, error), opts ...Option) KStream[K2, V2] {
	m := &mapping{"try map", f != nil, keysBy[K2](nil), valuesBy[V2](nil), opts}
	return KStream[K2, V2]{h: s.h.mapEach(m, func(k, v, newKey, newValue untyped.Ref) (err error) {
		*untyped.As[K2](newKey), *untyped.As[V2](newValue), err = f(*untyped.As[K](k), *untyped.As[V](v))
		return err
	})}
}

// TryMapValues is [MapValues] with a function that may fail: see [Options.OnFailure].
func TryMapValues[K, V, V2 any](s KStream[K, V], f func(key K, value V) (V2, error), opts ...Option) KStream[K, V2] {
	m := &mapping{"try map values", f != nil, keyForm{}, valuesBy[V2](nil), opts}
	return KStream[K, V2]{h: s.h.mapEach(m, func(k, v, _, newValue untyped.Ref) (err error) {
		*untyped.As[V2](newValue), err = f(*untyped.As[K](k), *untyped.As[V](v))
		return err
	})}
}

func (h *handle) flatMap(m *mapping, expand func(k, v untyped.Ref, out *op.Output)) *handle {
	h = h.orZero()
	out := m.declare(h)
	out.step.builds(func(g *run.Graph, at *flow.Step) {
		op.FlatMap(at, h.in(g), op.Types{Key: m.keys.of, Value: m.values.of}, expand)
	})
	return out
}

// FlatMap replaces each record with any number, which f passes to emit before it
// returns. It skips tombstones.
func FlatMap[K, V, K2, V2 any](s KStream[K, V], f func(key K, value V, emit func(K2, V2)), opts ...Option) KStream[K2, V2] {
	m := &mapping{"flat map", f != nil, keysBy[K2](nil), valuesBy[V2](nil), opts}
	return KStream[K2, V2]{h: s.h.flatMap(m, func(k, v untyped.Ref, out *op.Output) {
		f(*untyped.As[K](k), *untyped.As[V](v), func(key K2, value V2) {
			*untyped.As[K2](out.Key), *untyped.As[V2](out.Value) = key, value
			out.Emit()
		})
	})}
}

// FlatMapValues replaces each record with one for each value that f returns. Tombstones
// pass.
func FlatMapValues[K, V, V2 any](s KStream[K, V], f func(key K, value V) []V2, opts ...Option) KStream[K, V2] {
	m := &mapping{"flat map values", f != nil, keyForm{}, valuesBy[V2](nil), opts}
	return KStream[K, V2]{h: s.h.flatMap(m, func(k, v untyped.Ref, out *op.Output) {
		for _, value := range f(*untyped.As[K](k), *untyped.As[V](v)) {
			*untyped.As[V2](out.Value) = value
			out.Emit()
		}
	})}
}

// Records makes each record its own value, so that later steps see its time and
// headers, and tombstones too. Its Topic and Position are those of the input that
// caused it.
func Records[K, V any](s KStream[K, V]) KStream[K, streambed.Record[K, V]] {
	describe := func(e *flow.Event, origin *flow.Origin, into untyped.Ref) {
		*untyped.As[streambed.Record[K, V]](into) = record[K, V](e, origin)
	}
	return KStream[K, streambed.Record[K, V]]{h: s.h.records(valuesBy[streambed.Record[K, V]](nil), describe)}
}

func (h *handle) records(values valueForm, describe func(*flow.Event, *flow.Origin, untyped.Ref)) *handle {
	h = h.orZero()
	out := h.follow(h.step.then("records"))
	out.values = values
	out.step.builds(func(g *run.Graph, at *flow.Step) { op.Records(at, h.in(g), values.of, describe) })
	return out
}

//go:noinline
func message[K, V any](e *flow.Event) streambed.Message[K, V] {
	return streambed.Message[K, V]{
		Key: *untyped.As[K](e.Key), Value: *untyped.As[V](e.Value), NoKey: e.NoKey, Tombstone: e.Tombstone,
		Time: clock.Time(e.Time), Headers: typed.CloneHeaders(e.Headers),
	}
}

func record[K, V any](e *flow.Event, origin *flow.Origin) streambed.Record[K, V] {
	return streambed.Record[K, V]{
		Message: message[K, V](e), Topic: origin.Topic, Seq: origin.Seq,
		Position: streambed.Position{Partition: origin.Partition, Offset: origin.Offset},
	}
}

// Branch sends each record to the stream of the first predicate that is true of it.
// It returns one more stream than there are predicates, for the other records. A
// tombstone goes to every stream.
//
//go:noinline
func (s KStream[K, V]) Branch(predicates ...func(key K, value V) bool) []KStream[K, V] {
	tests := make([]op.Predicate, len(predicates))
	for i, p := range predicates {
		tests[i] = predicate(p)
	}
	branches := make([]KStream[K, V], len(predicates)+1)
	for i, h := range s.h.branch(tests) {
		branches[i].h = h
	}
	return branches
}

func (h *handle) branch(predicates []op.Predicate) (branches []*handle) {
	h = h.orZero()
	chooser := h.follow(h.step.then("branch").needs(!slices.ContainsFunc(predicates, func(p op.Predicate) bool { return p == nil })))
	chooser.step.builds(func(g *run.Graph, at *flow.Step) { g.Results[at.ID].Choice = op.Branch(at, h.in(g), predicates) })
	for i := range len(predicates) + 1 {
		next := chooser.step.then("branch " + strconv.Itoa(i))
		next.builds(func(g *run.Graph, at *flow.Step) {
			op.OneBranch(at, chooser.in(g), g.Results[chooser.step.node.ID].Choice, i)
		})
		branches = append(branches, h.follow(next))
	}
	return branches
}

// Merge yields the records of all the streams, in the application's order. The
// result has the codecs of s.
//
//go:noinline
func (s KStream[K, V]) Merge(others ...KStream[K, V]) KStream[K, V] {
	handles := make([]*handle, len(others))
	for i := range others {
		handles[i] = others[i].h
	}
	return KStream[K, V]{h: s.h.merge(handles)}
}

func (h *handle) merge(others []*handle) *handle {
	h = h.orZero()
	var steps []step
	expires := h.expires
	for _, other := range others {
		steps = append(steps, other.orZero().step)
		expires = expires || other.orZero().expires
	}
	next := h.step.then("merge", steps...)
	next.builds(func(_ *run.Graph, at *flow.Step) { op.Merge(at) })
	out := h.follow(next)
	out.expires = expires
	return out
}
