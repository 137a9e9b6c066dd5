package run

import (
	"context"
	"fmt"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// A Target is a topic that records are encoded for.
type Target struct {
	Spec *typed.Spec
	// Prepare is typed.Topic.Prepare. The zero Ref means none.
	Prepare func(r *typed.Placed, scratch *typed.Buffer, topic *topiclog.Topic, key, v untyped.Ref, labels *typed.Labels, now clock.Clock) error
}

// A sink is a step that writes records to topics.
type sink struct {
	graph *Graph
	step  *flow.Step
	// topicName is set if every record goes to one topic, and handsTo if the application reads that too.
	topicName string
	handsTo   *input

	scratch typed.Buffer
	labels  typed.Labels
	record  typed.Placed
	handed  log.Record
}

// Write builds a step that writes each record to a topic that its node declares.
func Write(g *Graph, step, in *flow.Step, target *Target) {
	s := &sink{graph: g, step: step, topicName: target.Spec.Name}
	g.sinks = append(g.sinks, s)
	topic := g.app.topics[s.topicName]
	step.Read(in, flow.Updated, func(e *flow.Event) {
		if s.write(e, target, topic) && s.handsTo != nil {
			s.handOn(e)
		}
	})
}

// A Chooser returns the name of a record's topic and, unless that is known already, the topic.
type Chooser func(e *flow.Event, isKnown func(name string) bool) (name string, _ *Target, _ error)

// WriteChosen builds a step that writes each record to the topic that is chosen for it, and creates that topic.
func WriteChosen(g *Graph, step, in *flow.Step, choose Chooser) {
	type bound struct {
		target *Target
		topic  *topiclog.Topic
	}
	s, known := &sink{graph: g, step: step}, map[string]bound{}
	isKnown := func(name string) bool { return known[name].topic != nil }
	step.Read(in, flow.Updated, func(e *flow.Event) {
		name, target, err := choose(e, isKnown)
		if target != nil && err == nil {
			var topic *topiclog.Topic
			if topic, err = g.declareChosen(step, target.Spec); err == nil {
				known[name] = bound{target, topic}
			}
		}
		if step.Check(err) {
			s.write(e, known[name].target, known[name].topic)
		}
	})
}

func (g *Graph) declareChosen(step *flow.Step, topic *typed.Spec) (*topiclog.Topic, error) {
	// Start cannot see such a topic, so it cannot rule out a cycle or wait for it.
	if g.input(topic.Name) != nil {
		return nil, fmt.Errorf("the application reads %s, so only To can write it", topic.Name)
	}
	if IsChangelog(g.app.name, g.app.nodes, topic.Name) {
		return nil, fmt.Errorf("%s is the changelog of one of the application's stores; choose another topic", topic.Name)
	}
	declared, err := g.app.declare(context.Background(), topic.Declaration)
	if err != nil {
		return nil, err
	}
	return declared, g.noteChosen(step.ID, topic.Name)
}

// write leaves the encoded record in s.record.
func (s *sink) write(e *flow.Event, target *Target, topic *topiclog.Topic) (ok bool) {
	g := s.graph
	key, v := e.Key, e.Value
	s.labels = typed.Labels{Time: clock.Time(e.Time), Headers: e.Headers}
	if e.NoKey {
		key = untyped.Ref{}
		if !target.Spec.HasPartitioner() {
			s.labels.To = partition.At(spread(&g.Origin, topic))
		}
	}
	if e.Tombstone {
		v = untyped.Ref{}
	}
	staged := &g.executor.staged
	staged.pack()
	s.scratch.Reset()
	s.record = typed.Placed{}
	err := target.Prepare(&s.record, &s.scratch, topic, key, v, &s.labels, g.app.db.Clock())
	if err != nil && topic.Err() != nil {
		g.Abort(topic.Err())
	}
	if !s.step.Check(err) {
		return false
	}
	s.step.Out++
	if s.handsTo != nil && g.executor.section.replay != nil {
		return true // the live section writes the copy
	}
	staged.add(destination{topic, s.handsTo != nil}, &s.record)
	if target.Spec.AliasesBytes() {
		staged.pack() // the step before may go on to change them
	}
	return true
}

// handOn gives the record that was just written to the sources of its topic.
func (s *sink) handOn(e *flow.Event) {
	wall := s.graph.Wall
	s.handed = log.Record{Entry: s.record.Entry, Topic: s.topicName, Partition: s.record.Partition, Arrival: wall}
	for _, to := range s.handsTo.sources {
		time, err := to.decode(&s.handed, to.key, to.value, wall)
		if to.step.Check(err) {
			to.event.Meta = e.Meta
			to.event.Time = time
			to.emit(to.key, to.value)
		}
	}
}

// spread places a record without a key by where its input was. Taking turns would
// depend on restarts.
func spread(origin *flow.Origin, to *topiclog.Topic) int {
	return int((int64(origin.Partition) + origin.Offset) % int64(to.Partitions()))
}
