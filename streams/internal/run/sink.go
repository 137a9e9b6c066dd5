package run

import (
	"github.com/streambed/streambed/internal/clock"
	"github.com/streambed/streambed/internal/store"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/op"
)

// Write builds the sink that a node declares. topics are in the order of the
// node's Sinks, and choose returns an index into them.
func Write[K, V any](g *Graph, site *op.Site, in *flow.Pipe[K, V], topics []typed.Topic[K, V],
	choose func(e *flow.Event[K, V]) (int, error),
) {
	var bound []*log.Topic
	for _, spec := range g.app.nodes[site.Step.ID].Sinks {
		bound = append(bound, g.app.topics[spec.Name])
	}
	buffers := make([]*typed.Buffer, site.Tasks)
	for i := range buffers {
		buffers[i] = new(typed.Buffer)
	}
	tap, stage := in.Tap(), flow.NewStage[*log.Topic, typed.Placed](site.Step, site.Tasks)
	g.outputs.Add(&stage.Out)
	site.Run = func(s *flow.Slice) {
		for _, b := range buffers {
			if b.Size > maxRoundOutputBytes {
				*b = typed.Buffer{}
			}
			b.Reset()
		}
		events := tap.Read(s)
		stage.Run(s, flow.Over(events), func(t *flow.Task[*log.Topic, typed.Placed], i int) error {
			e := &events[i]
			which, err := choose(e)
			if err != nil {
				return err
			}
			m := typed.Message[K, V]{Key: e.Key, Value: e.Value, NoKey: e.NoKey, Tombstone: e.Tombstone, Time: clock.Time(e.Time)}
			if e.Headers != nil {
				m.Headers = *e.Headers
			}
			if e.NoKey && !topics[which].HasPartitioner() {
				m.To = partition.At(spread(s.Origins[e.Seq], bound[which]))
			}
			b := buffers[t.ID]
			if err := topics[which].Encode(b, bound[which], &m, g.app.db.Clock()); err != nil {
				return err
			}
			t.Emit(e.Meta, bound[which], b.Records[0])
			b.Records = b.Records[:0]
			return nil
		})
	}
}

// spread places a record without a key by where its input was. Taking turns would
// depend on restarts.
func spread(origin flow.Origin, to *log.Topic) int {
	return int((int64(origin.Partition) + origin.Offset) % int64(to.Partitions()))
}

// outputs are the records that a round appends.
type outputs []*log.Append

func (o *outputs) add(t *log.Topic, r *typed.Placed) {
	for _, a := range *o {
		if a.Topic() == t {
			a.Add(r.Partition, &r.Record).Compress()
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

func (o outputs) seal(ops []store.Op) []store.Op {
	for _, a := range o {
		a.Seal()
		ops = append(ops, a)
	}
	return ops
}

// An effect is a step that acts outside the database.
type effect struct {
	step        *flow.Step
	afterCommit bool
}

// Act builds a step that calls a function for each event. The calls of all such
// steps are made on one goroutine, in the application's order. bind runs with
// the slice, and returns the call to make later.
func Act[K, V any](g *Graph, site *op.Site, in *flow.Pipe[K, V], afterCommit bool,
	bind func(s *flow.Slice, e *flow.Event[K, V]) func() error,
) {
	self := &effect{step: site.Step, afterCommit: afterCommit}
	tap, stage := in.Tap(), flow.NewStage[*effect, func() error](site.Step, 1)
	g.effects.Add(&stage.Out)
	site.Run = func(s *flow.Slice) {
		events := tap.Read(s)
		stage.Run(s, flow.Over(events), func(t *flow.Task[*effect, func() error], i int) error {
			if call := bind(s, &events[i]); call != nil {
				t.Emit(events[i].Meta, self, call)
			}
			return nil
		})
	}
}
