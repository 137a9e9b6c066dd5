package streams

import (
	"context"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/run"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// To writes the records to a topic, with their times and headers, in the commit
// that consumes their input. If the application reads the topic too, it hands them on at once.
//
//go:noinline
func (s KStream[K, V]) To(topic streambed.Topic[K, V]) {
	target, err := targetOf(&topic)
	s.h.to(topic.Name, target, err)
}

//go:noinline
func targetOf[K, V any](topic *streambed.Topic[K, V]) (*run.Target, error) {
	checked, err := typed.New(topic.Name, topic.Key, topic.Value, topic.Config, topic.Partitioner)
	prepare := func(r *typed.Placed, b *typed.Buffer, to *topiclog.Topic, k, v untyped.Ref, labels *typed.Labels, now clock.Clock) error {
		return checked.Prepare(r, b, to, untyped.As[K](k), untyped.As[V](v), labels, now)
	}
	return &run.Target{Spec: &checked.Spec, Prepare: prepare}, err
}

func (h *handle) to(name string, target *run.Target, problem error) {
	h = h.orZero()
	next := h.step.then("to " + name)
	next.node.Output = true
	next.check(problem)
	if problem == nil {
		next.node.Sinks = []topiclog.Declaration{target.Spec.Declaration}
	}
	next.builds(func(g *run.Graph, at *flow.Step) { run.Write(g, at, h.in(g), target) })
}

// ToChosen is To with a topic chosen for each record, tombstones included. The
// first Topic with a given name says how that topic is created and encoded. It
// cannot be one that the application reads, or one of its changelogs, and a
// record fails if its Topic contradicts a setting that another step gave.
//
//go:noinline
func (s KStream[K, V]) ToChosen(choose func(m streambed.Message[K, V]) streambed.Topic[K, V]) {
	s.h.toChosen(choose != nil, func(e *flow.Event, isKnown func(string) bool) (string, *run.Target, error) {
		topic := choose(message[K, V](e))
		if isKnown(topic.Name) {
			return topic.Name, nil, nil
		}
		target, err := targetOf(new(topic))
		return topic.Name, target, err
	})
}

func (h *handle) toChosen(given bool, choose run.Chooser) {
	h = h.orZero()
	next := h.step.then("to chosen topics").needs(given)
	next.node.Output = true
	next.builds(func(g *run.Graph, at *flow.Step) { run.WriteChosen(g, at, h.in(g), choose) })
}

// AtMostOnce has [KStream.ForEach] make its calls after the commit, so that a crash
// can lose some but repeats none. A call that fails is not made again, nor written as a
// dead letter; under [Stop], the rest of its round's calls are lost with it. The context of [Do]
// then ends a second after the application begins to close, so that those calls can finish.
func AtMostOnce() Option { return Option{name: atMostOnceOption, value: true} }

// ForEach calls f for each record but tombstones, to act outside the database. The
// calls of all ForEach and Peek steps are made one at a time, in the application's
// order. They come before the record's commit, so after a crash some are repeated.
// For a function that should learn when the application is closing, see [Do].
//
//go:noinline
func (s KStream[K, V]) ForEach(f func(key K, value V) error, opts ...Option) {
	s.h.act("for each", f != nil, opts, func(_ context.Context, k, v untyped.Ref) error { return f(*untyped.As[K](k), *untyped.As[V](v)) })
}

// Do is [KStream.ForEach] for a function that takes a context, which ends when the application is closing. If
// f then returns the context's error, that is no failure: its record is processed again at the next start.
func Do[K, V any](s KStream[K, V], f func(ctx context.Context, key K, value V) error, opts ...Option) {
	s.h.act("do", f != nil, opts, func(ctx context.Context, k, v untyped.Ref) error { return f(ctx, *untyped.As[K](k), *untyped.As[V](v)) })
}

// Peek is ForEach in the middle of a chain, for logging and the like. It returns s.
//
//go:noinline
func (s KStream[K, V]) Peek(f func(key K, value V)) KStream[K, V] {
	s.h.act("peek", f != nil, nil, func(_ context.Context, k, v untyped.Ref) error {
		f(*untyped.As[K](k), *untyped.As[V](v))
		return nil
	})
	return s
}

func (h *handle) act(kind string, given bool, opts []Option, call func(ctx context.Context, k, v untyped.Ref) error) {
	h = h.orZero()
	o := h.step.then(kind).needs(given).takes(opts, atMostOnceOption)
	o.step.node.Output = true
	effect := &run.Effect{Call: call, Keys: h.keys.of, Values: h.values.of}
	effect.AfterCommit, _ = option[bool](o, atMostOnceOption)
	o.step.builds(func(g *run.Graph, at *flow.Step) { run.Act(g, at, h.in(g), effect) })
}
