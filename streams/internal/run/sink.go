package run

import (
	"context"
	"fmt"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/op"
)

// A Sink is a topic that records are encoded for.
type Sink[K, V any] struct {
	typed *typed.Topic[K, V]
	topic *topiclog.Topic
}

// Declared returns the sink for a topic that a node declares.
func Declared[K, V any](g *Graph, topic *typed.Topic[K, V]) *Sink[K, V] {
	return &Sink[K, V]{topic, g.app.topics[topic.Spec.Name]}
}

// Chosen returns the sink for a topic that a record chose, and creates the topic.
func Chosen[K, V any](g *Graph, topic *typed.Topic[K, V]) (*Sink[K, V], error) {
	bound, err := g.chosen(&topic.Spec)
	return &Sink[K, V]{topic, bound}, err
}

func (g *Graph) chosen(topic *typed.Spec) (*topiclog.Topic, error) {
	// Start cannot see such a topic, so it cannot rule out a cycle or wait for it.
	if slices.ContainsFunc(g.inputs, func(in *input) bool { return in.node.Source.Topic == topic.Name }) {
		return nil, fmt.Errorf("the application reads %s, so only To can write it", topic.Name)
	}
	if IsChangelog(g.app.name, g.app.nodes, topic.Name) {
		return nil, fmt.Errorf("%s is the changelog of one of the application's stores; choose another topic", topic.Name)
	}
	return g.app.declare(context.Background(), topic.Declaration)
}

// Write builds a step that writes each event to the sink that choose returns.
func Write[K, V any](g *Graph, site *op.Site, in *flow.Pipe[K, V], choose func(e *flow.Event[K, V]) (*Sink[K, V], error)) {
	tap, w := in.Tap(), newWriter(g, site)
	site.Run = func(s *flow.Slice) {
		events := tap.Read(s)
		w.run(s, flow.Over(events), func(i int, b *typed.Buffer) (*topiclog.Topic, error) {
			e := &events[i]
			to, err := choose(e)
			if err != nil {
				return nil, err
			}
			m := Message(e)
			if e.NoKey && !to.typed.Spec.HasPartitioner() {
				m.To = partition.At(spread(s.Origins[e.Seq], to.topic))
			}
			key, value, labels := access.Parts(&m)
			return to.topic, to.typed.Encode(b, to.topic, key, value, labels, w.clock)
		})
	}
}

// A writer is the part of a Write that has no types.
type writer struct {
	stage   *flow.Stage[*topiclog.Topic, typed.Placed]
	buffers []*typed.Buffer // by task
	clock   clock.Clock
}

//go:noinline
func newWriter(g *Graph, site *op.Site) *writer {
	w := &writer{stage: flow.NewStage[*topiclog.Topic, typed.Placed](site.Step, site.Tasks), clock: g.app.db.Clock()}
	for range site.Tasks {
		w.buffers = append(w.buffers, new(typed.Buffer))
	}
	g.outputs.Add(&w.stage.Out)
	return w
}

// run emits what encode adds to a buffer for each input, with its topic.
func (w *writer) run(s *flow.Slice, work flow.Work, encode func(i int, b *typed.Buffer) (*topiclog.Topic, error)) {
	for _, b := range w.buffers {
		if b.Size > maxRoundOutputBytes {
			*b = typed.Buffer{}
		}
		b.Reset()
	}
	w.stage.Run(s, work, func(t *flow.Task[*topiclog.Topic, typed.Placed], i int) error {
		b := w.buffers[t.ID]
		topic, err := encode(i, b)
		if err != nil {
			if topic != nil && topic.Err() != nil {
				return fatal{topic.Err()}
			}
			return err
		}
		t.Emit(work.Meta(i), topic, b.Records[0])
		b.Records = b.Records[:0]
		return nil
	})
}

// Message returns an event as it would be written. It shares the event's headers.
func Message[K, V any](e *flow.Event[K, V]) streambed.Message[K, V] {
	m := streambed.Message[K, V]{Key: e.Key, Value: e.Value, NoKey: e.NoKey, Tombstone: e.Tombstone, Time: clock.Time(e.Time)}
	if e.Headers != nil {
		m.Headers = *e.Headers
	}
	return m
}

// spread places a record without a key by where its input was. Taking turns would
// depend on restarts.
func spread(origin flow.Origin, to *topiclog.Topic) int {
	return int((int64(origin.Partition) + origin.Offset) % int64(to.Partitions()))
}

// outputs are the records that a round appends.
type outputs []*topiclog.Append

func (o *outputs) add(t *topiclog.Topic, r *typed.Placed) {
	for _, a := range *o {
		if a.Topic() == t {
			a.Add(r.Partition, &r.Entry).Compress()
			return
		}
	}
	*o = append(*o, t.NewAppend())
	o.add(t, r)
}

func (o outputs) size() (bytes int) {
	for _, a := range o {
		bytes += a.Size()
	}
	return bytes
}

// seal returns the ops that append o, in the name of the steps that write each topic.
func (a *App) seal(o outputs) (ops []store.Op, _ error) {
	for _, records := range o {
		for _, writer := range a.writersOf(records.Topic()) {
			if err := records.AddWriter(&writer); err != nil {
				return nil, err
			}
		}
		records.Seal()
		ops = append(ops, records)
	}
	return ops, nil
}
