package run

import (
	"errors"
	"slices"
	"time"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/untyped"
	"github.com/streambed/streambed/streams/internal/watermark"
)

// A Role says how a source reads its topic.
type Role int

// The roles. A table's compacted part is read ahead of other input, and so is all of a Global one.
const (
	Stream Role = iota
	Versioned
	Table
	Global
)

// A SourceSpec is a topic that a node reads.
type SourceSpec struct {
	Topic string
	Role  Role
	// Config is what the reader declares.
	Config log.Config
	// Spec finds the topic, and has the reader's types.
	Spec         *typed.Spec
	Keys, Values *untyped.Codec
	Timing
}

// Timing says which time a source gives its records. At most one field is set;
// none means the record's own.
type Timing struct {
	Extract               func(key, v untyped.Ref) time.Time
	Ingestion, Processing bool
}

// An input is a topic that the application reads: as a table, as a stream, or as both in that order.
type input struct {
	name    string
	index   int
	sources []*source
	// handedOn says that the application writes the topic too, and hands those records on directly.
	handedOn bool

	// takers has the sources for each value of row.sources.
	takers [1 << maxSources][]*source

	// The rest belongs to the executor.
	topic *topiclog.Topic // nil until it exists
	// skipsCopies says that some of the topic's records may be ones that were handed on.
	skipsCopies bool
	drained     byte    // the value for its drainedKey
	places      []place // by partition
	moved       []int   // the partitions that this round has read from
}

// maxSources is how many an input can have.
const maxSources = 2

// A source is a step that reads an input.
type source struct {
	spec  *SourceSpec
	step  *flow.Step
	input *input
	index int // in input.sources
	// skipsValues says that no step looks at the values, and that none could fail to decode.
	skipsValues bool
	// skipsKeys says the same of the keys of rows that are previewed, which leaves nothing to decode.
	skipsKeys bool
	// These say how it takes a run of records: see columns.go and together.go.
	takesColumns, takesTogether bool
	replays                     bool // it is a replay's
	previews                    []*preview

	// The rest belongs to the executor.
	event flow.Event
	// key and value are for the records that are handed on, and the peeked ones for the heads of partitions.
	key, value, peekedKey, peekedValue untyped.Ref
	saved                              sourceTimes
}

func (g *Graph) addSource(spec *SourceSpec, step *flow.Step) {
	in := g.input(spec.Topic)
	if in == nil {
		in = &input{name: spec.Topic, index: len(g.inputs)}
		g.inputs = append(g.inputs, in)
	}
	keys, values := spec.Keys.Type, spec.Values.Type
	s := &source{spec: spec, step: step, input: in, key: keys.New(), value: values.New(), peekedKey: keys.New(), peekedValue: values.New()}
	s.replays = g.executor.section.replay != nil
	g.sources = append(g.sources, s)
	in.sources = append(in.sources, s)
	if spec.Role != Stream { // so that the stream's record finds its own row
		slices.Reverse(in.sources)
	}
	for i, each := range in.sources {
		each.index = i
	}
	in.takers = [...][]*source{nil, in.sources[:1], in.sources[1:], in.sources}
}

// decode sets two variables to a record's key and value, and returns its time. Any goroutine may call it.
func (s *source) decode(r *log.Record, key, v untyped.Ref, wall int64) (time int64, err error) {
	defer flow.Recover(&err)
	spec := s.spec
	if r.Key == nil {
		spec.Keys.Type.Clear(key)
	} else if err := spec.Keys.Decode(r.Key, key); err != nil {
		return 0, typed.Undecodable(r, "key", err)
	}
	switch {
	case s.skipsValues:
	case r.Value == nil:
		spec.Values.Type.Clear(v)
	default:
		if err := spec.Values.Decode(r.Value, v); err != nil {
			return 0, typed.Undecodable(r, "value", err)
		}
	}
	switch {
	case spec.Ingestion, spec.Processing && s.replays:
		return r.Arrival, nil
	case spec.Processing:
		return wall, nil
	case spec.Extract == nil || r.Value == nil:
		return r.Time, nil
	}
	extracted := spec.Extract(key, v)
	if extracted.IsZero() {
		return 0, errors.New("the time extractor returned the zero time")
	}
	return typed.Millis(extracted)
}

// emit takes a record through the steps, once its Meta is in the source's event.
func (s *source) emit(key, v untyped.Ref) {
	s.event.Key, s.event.Value = key, v
	s.step.In++
	s.step.Emit(flow.Updated, &s.event)
}

// proven returns how far a record takes the time of its partition: not past its arrival, and
// nowhere if it is stamped too far ahead of that.
func (s *source) proven(time, arrival, maxFuture int64) int64 {
	switch {
	case s.spec.Processing:
		return time
	case time > arrival+maxFuture:
		return watermark.Beginning
	}
	return min(time, arrival)
}
