package streams

import (
	"sync"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
)

// To writes the records to a topic, with their times and headers, in the commit
// that consumes their input.
//
//go:noinline
func (s KStream[K, V]) To(topic streambed.Topic[K, V]) {
	next := s.step.then("to " + topic.Name)
	checked, ok := checkTopic(next, &topic)
	if ok {
		next.node.Sinks = []topiclog.Declaration{checked.Spec.Declaration}
	}
	next.node.Build = func(g *run.Graph, site *op.Site) {
		sink := run.Declared(g, checked)
		run.Write(g, site, pipeOf(g, s), func(*flow.Event[K, V]) (*run.Sink[K, V], error) { return sink, nil })
	}
}

// ToChosen is To with a topic chosen for each record, tombstones included. The
// first Topic with a given name says how that topic is created and encoded. It
// cannot be one that the application reads, or one of its changelogs, and a
// record fails if its Topic contradicts a setting that another step gave.
//
//go:noinline
func (s KStream[K, V]) ToChosen(choose func(m streambed.Message[K, V]) streambed.Topic[K, V]) {
	s.step.then("to chosen topics").needs(choose != nil).node.Build = func(g *run.Graph, site *op.Site) {
		var mu sync.Mutex
		sinks := map[string]*run.Sink[K, V]{}
		run.Write(g, site, pipeOf(g, s), func(e *flow.Event[K, V]) (*run.Sink[K, V], error) {
			topic := choose(message(e))
			mu.Lock()
			defer mu.Unlock()
			if sink := sinks[topic.Name]; sink != nil {
				return sink, nil
			}
			checked, err := typedTopic(&topic)
			if err != nil {
				return nil, err
			}
			sink, err := run.Chosen(g, checked)
			if err == nil {
				sinks[topic.Name] = sink
			}
			return sink, err
		})
	}
}

// AtMostOnce has [KStream.ForEach] make its calls after the commit, so that a crash
// can lose some but repeats none. A call that fails is not made again, nor written as a
// dead letter; under [Stop], the rest of its round's calls are lost with it.
func AtMostOnce() Option { return Option{name: atMostOnceOption, value: true} }

// ForEach calls f for each record but tombstones, to act outside the database. The
// calls of all ForEach and Peek steps are made one at a time, in the application's
// order. They come before the record's commit, so after a crash some are repeated.
//
//go:noinline
func (s KStream[K, V]) ForEach(f func(key K, value V) error, opts ...Option) {
	o := s.step.then("for each").needs(f != nil).takes(opts, atMostOnceOption)
	afterCommit, _ := option[bool](o, atMostOnceOption)
	act(s, o.step, afterCommit, f)
}

// Peek is ForEach in the middle of a chain, for logging and the like. It returns s.
//
//go:noinline
func (s KStream[K, V]) Peek(f func(key K, value V)) KStream[K, V] {
	act(s, s.step.then("peek").needs(f != nil), false, func(k K, v V) error {
		f(k, v)
		return nil
	})
	return s
}

//go:noinline
func act[K, V any](s KStream[K, V], next step, afterCommit bool, f func(K, V) error) {
	next.node.Build = func(g *run.Graph, site *op.Site) { run.Act(g, site, pipeOf(g, s), afterCommit, f) }
}
