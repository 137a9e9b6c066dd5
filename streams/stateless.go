package streams

import (
	"slices"
	"strconv"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
)

// TryMap is [Map] with a function that may fail: see [Options.OnFailure].
func TryMap[K, V, K2, V2 any](s KStream[K, V], f func(key K, value V) (K2, V2, error), opts ...Option) KStream[K2, V2] {
	o := s.step.then("try map").needs(f != nil).takes(opts, keyCodecOption, valueCodecOption)
	return rekey(o, s, nil, func(out *flow.Task[K2, V2], m flow.Meta, key K, value V) error {
		k, v, err := f(key, value)
		out.Emit(m, k, v)
		return err
	})
}

// TryMapValues is [MapValues] with a function that may fail: see [Options.OnFailure].
func TryMapValues[K, V, V2 any](s KStream[K, V], f func(key K, value V) (V2, error), opts ...Option) KStream[K, V2] {
	return mapValues(s.step.then("try map values").needs(f != nil), s, f, opts)
}

// FlatMap replaces each record with any number, which f passes to emit before it
// returns. It skips tombstones.
func FlatMap[K, V, K2, V2 any](s KStream[K, V], f func(key K, value V, emit func(K2, V2)), opts ...Option) KStream[K2, V2] {
	o := s.step.then("flat map").needs(f != nil).takes(opts, keyCodecOption, valueCodecOption)
	return rekey(o, s, nil, func(out *flow.Task[K2, V2], m flow.Meta, key K, value V) error {
		f(key, value, func(k K2, v V2) { out.Emit(m, k, v) })
		return nil
	})
}

// FlatMapValues replaces each record with one for each value that f returns. It
// skips tombstones.
func FlatMapValues[K, V, V2 any](s KStream[K, V], f func(key K, value V) []V2, opts ...Option) KStream[K, V2] {
	o := s.step.then("flat map values").needs(f != nil).takes(opts, valueCodecOption)
	each(o.step, s, func(out *flow.Task[K, V2], e *flow.Event[K, V]) error {
		if e.Tombstone {
			out.Drop()
			return nil
		}
		for _, v := range f(e.Key, e.Value) {
			out.Emit(e.Meta, e.Key, v)
		}
		return nil
	})
	return KStream[K, V2]{step: o.step, keys: s.keys, values: valuesOr[V2](o, nil)}
}

// Records makes each record its own value, so that later steps see its time and
// headers, and tombstones too. Its Topic and Position are those of the input that
// caused it.
func Records[K, V any](s KStream[K, V]) KStream[K, streambed.Record[K, V]] {
	next := s.step.then("records")
	each(next, s, func(out *flow.Task[K, streambed.Record[K, V]], e *flow.Event[K, V]) error {
		m := e.Meta
		m.Tombstone = false
		out.Emit(m, e.Key, record(out.Slice, e))
		return nil
	})
	return KStream[K, streambed.Record[K, V]]{step: next, keys: s.keys}
}

func message[K, V any](e *flow.Event[K, V]) streambed.Message[K, V] {
	m := run.Message(e)
	m.Headers = typed.CloneHeaders(m.Headers)
	return m
}

func record[K, V any](s *flow.Slice, e *flow.Event[K, V]) streambed.Record[K, V] {
	origin := s.Origins[e.Seq]
	return streambed.Record[K, V]{
		Message: message(e), Topic: origin.Topic, Seq: origin.Seq,
		Position: streambed.Position{Partition: origin.Partition, Offset: origin.Offset},
	}
}

// Branch sends each record to the stream of the first predicate that is true of it.
// It returns one more stream than there are predicates, for the other records. It
// skips tombstones.
//
//go:noinline
func (s KStream[K, V]) Branch(predicates ...func(key K, value V) bool) []KStream[K, V] {
	predicates = slices.Clone(predicates)
	next := s.step.then("branch").needs(!slices.ContainsFunc(predicates, func(p func(K, V) bool) bool { return p == nil }))
	each(next, s, func(out *flow.Task[K, V], e *flow.Event[K, V]) error {
		if e.Tombstone {
			out.Drop()
			return nil
		}
		i := 0
		for i < len(predicates) && !predicates[i](e.Key, e.Value) {
			i++
		}
		m := e.Meta
		m.Branch = int32(i)
		out.Emit(m, e.Key, e.Value)
		return nil
	})
	s.step = next
	branches := make([]KStream[K, V], len(predicates)+1)
	for i := range branches {
		branches[i] = s
		branches[i].step = next.then("branch " + strconv.Itoa(i))
		each(branches[i].step, s, func(out *flow.Task[K, V], e *flow.Event[K, V]) error {
			if int(e.Branch) == i {
				out.Emit(e.Meta, e.Key, e.Value)
			}
			return nil
		})
	}
	return branches
}

// Merge yields the records of all the streams, in the application's order. The
// result has the codecs of s.
//
//go:noinline
func (s KStream[K, V]) Merge(others ...KStream[K, V]) KStream[K, V] {
	steps := []step{s.step}
	for _, other := range others {
		steps = append(steps, other.step)
	}
	s.step = merge[K, V]("merge", steps)
	return s
}

func merge[K, V any](kind string, inputs []step) step {
	next := inputs[0].then(kind, inputs[1:]...)
	yields(next, func(g *run.Graph, site *op.Site) *flow.Pipe[K, V] {
		var pipes []*flow.Pipe[K, V]
		for _, in := range inputs {
			pipes = append(pipes, run.Result[*flow.Pipe[K, V]](g, in.node))
		}
		return op.Merge(site, pipes)
	})
	return next
}
