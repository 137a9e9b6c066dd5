package run

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math"
	"sync/atomic"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/streams/internal/flow"
)

const (
	// sliceBuffers is how many slices exist: one being run, the rest read ahead.
	sliceBuffers  = 3
	maxSliceBytes = 2 << 20
)

// A slice is input on its way from the reader to the executor.
type slice struct {
	flow.Slice
	buffer int
	bytes  int
	// records has a copy of each input, if failures go to a dead-letter topic.
	records []log.Entry
	// moves says where the cursors that moved stand after the slice.
	moves []move
	// starting marks a slice of the first cut, in which global tables come first.
	starting bool
	// last marks the end of a cut, which covers the calls of CatchUp up to ticket.
	last   bool
	ticket uint64
	// err is why nothing follows the slice.
	err error
}

type move struct {
	source    int
	topic     *topiclog.Topic
	partition int
	next      int64
}

// An input is one source node's topic. It belongs to the reader.
type input struct {
	id      int
	node    *Node
	step    *flow.Step
	decoder decoder
	topic   *topiclog.Topic // nil until it exists
	cursors []*cursor
	awaited bool // its absence has been logged
}

// A reader merges the inputs into the application's one order. It works a cut at
// a time: the ends of all partitions as of one commit. Within a cut the order
// depends on the records alone, not on where slices begin.
type reader struct {
	app    *App
	inputs []*input
	// limit is how many records the executor wants in a slice.
	limit        atomic.Int64
	free, filled chan *slice
	// until, if set, replaces the ends of the first cut, and there is no other.
	until offsets

	streams, tables cursors
	starting        bool
	wall            int64
}

func newReader(a *App, inputs []*input, replay *halt) *reader {
	r := &reader{
		app: a, inputs: inputs, starting: true,
		free: make(chan *slice, sliceBuffers), filled: make(chan *slice, sliceBuffers),
	}
	if replay != nil {
		r.until, r.starting = replay.until, replay.starting
	}
	for i := range sliceBuffers {
		r.free <- &slice{buffer: i}
	}
	return r
}

// run returns when ctx ends, or after a slice with an error.
func (r *reader) run(ctx context.Context) {
	var ticket uint64
	for inCut := false; ; {
		var s *slice
		select {
		case s = <-r.free:
		case <-ctx.Done():
			return
		}
		r.reset(s)
		if !inCut {
			ticket = r.app.tickets.Load()
			s.err = r.cut(ctx)
		}
		if s.err == nil {
			s.err = r.fill(s)
		}
		r.report(s)
		inCut = len(r.streams)+len(r.tables) > 0
		s.starting, s.last, s.ticket = r.starting, !inCut && s.err == nil, ticket
		failed := s.err != nil
		if r.filled <- s; failed || !inCut && r.until != nil {
			return
		}
		if !inCut {
			r.starting = false
			select {
			case <-r.app.changed:
			case <-ctx.Done():
				return
			}
		}
	}
}

func (r *reader) reset(s *slice) {
	s.Reset()
	s.bytes, s.records, s.moves = 0, flow.Reuse(s.records), s.moves[:0]
	for _, in := range r.inputs {
		in.decoder.empty(s.buffer)
	}
	r.wall = r.app.db.Clock().Now().UnixMilli()
}

// bounds returns those of every input's partitions, as of one commit. It looks
// for missing topics afterwards and begins again if it finds one, which may have
// been written before that commit.
func (r *reader) bounds(ctx context.Context) (all [][]log.Bounds, err error) {
	topics := make([]*topiclog.Topic, len(r.inputs))
	for found := true; found; {
		for i, in := range r.inputs {
			topics[i] = in.topic
		}
		all, found = r.app.db.Log().Cut(topics...), false
		for _, in := range r.inputs {
			if in.topic == nil {
				if in.topic, err = in.node.Source.Find(context.WithoutCancel(ctx), r.app.db.Log()); err != nil {
					return nil, err
				}
				found = found || in.topic != nil
				if in.topic == nil && !in.awaited {
					in.awaited = true
					r.app.db.Logger().Info("waiting for a topic that does not exist", "application", r.app.name, "topic", in.node.Source.Topic)
				}
			}
		}
	}
	return all, nil
}

// cut takes new ends for all partitions, and finds each one's first record.
func (r *reader) cut(ctx context.Context) error {
	all, err := r.bounds(ctx)
	if err != nil {
		return err
	}
	for i, partitions := range all {
		in := r.inputs[i]
		if in.topic == nil {
			continue
		}
		// A writer may have changed the topic's types since the last cut.
		if err := cmp.Or(r.addCursors(in, partitions), in.topic.CheckReader(in.node.Source.Types)); err != nil {
			return err
		}
		for p, bounds := range partitions {
			c := in.cursors[p]
			if c.end = bounds.End; r.until != nil {
				c.end = r.until[place{in.id, p}]
			}
			if err := r.advance(c); err != nil {
				return err
			}
			if h := r.heapOf(in); c.record != nil {
				*h = append(*h, c)
			}
		}
	}
	r.streams.order()
	r.tables.order()
	return nil
}

func (r *reader) heapOf(in *input) *cursors {
	if in.node.Source.Role >= Table {
		return &r.tables
	}
	return &r.streams
}

// addCursors gives an input one for each partition that is new to it.
func (r *reader) addCursors(in *input, partitions []log.Bounds) error {
	if len(in.cursors) == len(partitions) {
		return in.topic.Err()
	}
	for p := len(in.cursors); p < len(partitions); p++ {
		c, err := r.newCursor(in, p)
		if err != nil {
			return err
		}
		in.cursors = append(in.cursors, c)
	}
	return nil
}

func (r *reader) newCursor(in *input, partition int) (*cursor, error) {
	offset, committed, err := r.app.committed(in.node.Source, in.topic, partition)
	if err != nil {
		return nil, err
	}
	c := &cursor{input: in, partition: partition, reported: offset}
	if c.reader, err = in.topic.NewReader(partition, offset); err != nil {
		return nil, err
	}
	if !committed {
		c.reader.FromOldest()
		c.reported = -1 // commit even the first offset, so that the group shows its lag
	}
	return c, nil
}

// advance finds the cursor's next record, if the cut has one.
func (r *reader) advance(c *cursor) (err error) {
	c.record, err = c.reader.Peek(c.end)
	if err != nil && r.app.opts.SkipTrimmed && errors.Is(err, errs.Trimmed) {
		r.app.db.Logger().Warn("skipping trimmed input", "application", r.app.name, "cause", err)
		c.reader.FromOldest()
		c.record, err = c.reader.Peek(c.end)
	}
	if c.record == nil {
		return err
	}
	time, commit := c.input.decoder.decode(c.record, r.wall), int64(c.record.Seq.Commit)
	switch role := c.input.node.Source.Role; {
	case role == Global && r.starting:
		c.rank = [2]int64{math.MinInt64 + commit, time}
	case role >= Table:
		c.rank = [2]int64{commit, time}
	default:
		c.rank = [2]int64{time, commit}
	}
	return nil
}

func (r *reader) fill(s *slice) error {
	for limit := int(r.limit.Load()); len(s.Origins) < limit && s.bytes < maxSliceBytes; {
		h := &r.streams
		if len(r.tables) > 0 && (len(r.streams) == 0 || r.tables[0].rank[0] <= r.streams[0].rank[1]) {
			h = &r.tables
		} else if len(r.streams) == 0 {
			break
		}
		c := (*h)[0]
		r.take(s, c)
		if err := r.advance(c); err != nil {
			return err
		}
		if last := len(*h) - 1; c.record == nil {
			(*h)[0], *h = (*h)[last], (*h)[:last]
		}
		h.sink(0)
	}
	return nil
}

func (r *reader) take(s *slice, c *cursor) {
	in, seq := c.input, len(s.Origins)
	s.Origins = append(s.Origins,
		flow.Origin{Source: in.id, Topic: in.node.Source.Topic, Partition: c.partition, Offset: c.record.Offset, Seq: c.record.Seq})
	s.bytes += c.record.Size()
	if err := in.decoder.take(c.partition, s.buffer, seq); err != nil {
		s.Fail(in.step, flow.Meta{Seq: int32(seq)}, err)
	}
	if r.app.deadLetters != nil {
		s.records = append(s.records, log.Entry{
			Time: c.record.Time, Key: bytes.Clone(c.record.Key), Value: bytes.Clone(c.record.Value),
			Headers: typed.CloneHeaders(c.record.Headers),
		})
	}
	c.reader.Pass()
}

func (r *reader) report(s *slice) {
	for _, in := range r.inputs {
		for _, c := range in.cursors {
			if next := c.reader.Offset(); next != c.reported {
				s.moves, c.reported = append(s.moves, move{in.id, in.topic, c.partition, next}), next
			}
		}
	}
}
