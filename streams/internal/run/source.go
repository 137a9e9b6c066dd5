package run

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/op"
)

// Timing says which time a source gives its records. At most one field is set;
// none means the record's own.
type Timing[K, V any] struct {
	Extract               func(K, V) time.Time
	Ingestion, Processing bool
}

// A decoder is the typed half of a source. The reader fills one of its buffers
// while the executor works on another.
type decoder interface {
	// decode takes in the next record of a partition, and returns the time to
	// merge it by.
	decode(r *log.Record, wall int64) int64
	// take adds the record last decoded for a partition to a buffer, or returns
	// what is wrong with it.
	take(partition, buffer, seq int) error
	empty(buffer int)
	// deliver makes a buffer the source's output; a negative one means nothing.
	deliver(buffer int)
}

type source[K, V any] struct {
	topic     *typed.Topic[K, V]
	timing    Timing[K, V]
	maxFuture int64
	tracker   *clock.Tracker
	step      *flow.Step

	heads   []head[K, V] // by partition
	buffers [sliceBuffers][]flow.Event[K, V]
	out     flow.Pipe[K, V]
}

type head[K, V any] struct {
	event flow.Event[K, V]
	err   error
}

// Read builds the source that a node declares.
func Read[K, V any](g *Graph, site *op.Site, topic *typed.Topic[K, V], timing Timing[K, V]) *flow.Pipe[K, V] {
	s := &source[K, V]{topic: topic, timing: timing, maxFuture: site.MaxFuture, tracker: g.app.db.Tracker(), step: site.Step}
	g.inputs = append(g.inputs, &input{id: len(g.inputs), node: g.app.nodes[site.Step.ID], step: site.Step, decoder: s})
	return &s.out
}

func (s *source[K, V]) decode(r *log.Record, wall int64) int64 {
	for len(s.heads) <= r.Partition {
		s.heads = append(s.heads, head[K, V]{})
	}
	h := &s.heads[r.Partition]
	h.err = flow.Protect(func() error { return s.decodeInto(&h.event, r, wall) })
	switch {
	case h.err != nil:
		return math.MinInt64 // so that it holds nothing up
	case s.timing.Processing:
		return r.Arrival // so that the order does not depend on when it is read
	}
	if reached, ok := s.tracker.Reached(h.event.Time, wall+s.maxFuture); ok {
		return reached
	}
	return math.MinInt64
}

func (s *source[K, V]) decodeInto(e *flow.Event[K, V], r *log.Record, wall int64) (err error) {
	*e = flow.Event[K, V]{Meta: flow.Meta{Time: r.Time, NoKey: r.Key == nil, Tombstone: r.Value == nil}}
	if len(r.Headers) > 0 {
		e.Headers = new(typed.CloneHeaders(r.Headers))
	}
	if err := s.topic.Decode(r, &e.Key, &e.Value); err != nil {
		return err
	}
	switch {
	case s.timing.Ingestion:
		e.Time = r.Arrival
	case s.timing.Processing:
		e.Time = wall
	case s.timing.Extract != nil && !e.Tombstone:
		t := s.timing.Extract(e.Key, e.Value)
		if t.IsZero() {
			return errors.New("the time extractor returned the zero time")
		}
		if e.Time, err = typed.Millis(t); err != nil {
			return err
		}
	}
	err = CheckFuture(e.Time, max(wall, r.Arrival), s.maxFuture)
	if err != nil && s.tracker.Explains(e.Time, s.maxFuture) {
		return nil // and it drags no clock ahead
	}
	return err
}

// CheckFuture refuses a time that would drag clocks ahead of all real records.
func CheckFuture(t, wall, maxFuture int64) error {
	if t-wall > maxFuture {
		return fmt.Errorf("its time, %s, is too far ahead of the clock, %s; see Options.MaxFuture",
			clock.Time(t).Format(time.RFC3339), clock.Time(wall).Format(time.RFC3339))
	}
	return nil
}

func (s *source[K, V]) take(partition, buffer, seq int) error {
	h := &s.heads[partition]
	if h.err == nil {
		h.event.Seq = int32(seq)
		s.buffers[buffer] = append(s.buffers[buffer], h.event)
	}
	return h.err
}

func (s *source[K, V]) empty(buffer int) { s.buffers[buffer] = flow.Reuse(s.buffers[buffer]) }

func (s *source[K, V]) deliver(buffer int) {
	if s.out.Events = nil; buffer >= 0 {
		s.out.Events = s.buffers[buffer]
		s.step.In.Add(int64(len(s.out.Events)))
		s.step.Out.Add(int64(len(s.out.Events)))
	}
}
