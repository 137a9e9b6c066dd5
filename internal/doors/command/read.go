package command

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/doors/remote"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/wake"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/log"
)

// A ReadQuery asks for the records of some ranges that pass a filter.
type ReadQuery struct {
	Topic  TopicRef
	Ranges []Range
	Filter Filter
	// Last, unless it is nil, keeps only so many of them, from the end.
	Last *int64
	// Follow goes on past the ends of the ranges, and waits for more. NewPartitions has it
	// also read the partitions that the topic gains.
	Follow, NewPartitions bool
	// Commits has a program that closes wait a little, so that the caller can commit what it has read.
	Commits bool
}

// An Event is one result of Read: a layout, a record, or news of how far it has come.
type Event struct {
	_msgpack struct{} `msgpack:",as_array"` //nolint:unused // the encoder reads the tag, and leaves out the fields' names

	// Layout describes the records that come after it.
	Layout *Layout
	// Record is in Partition.
	Record    *log.Entry
	Partition int
	// CaughtUp says that the caller has had all that there was at the last look.
	CaughtUp bool
	// Last says that no more will come. The caller commits before it leaves its loop.
	// Without CaughtUp, the read was cut short.
	Last bool
}

// A Layout is what is needed to show a topic's records. It can change while the topic is followed.
type Layout struct {
	KeyCodec, ValueCodec string
	Partitions           int
}

// Read yields records in the database's one order. It holds nothing in the store while its
// caller is busy. If cleaning overtakes it, it ends with an error that matches errs.Trimmed.
var Read = remote.DefineStream("command.Read", read)

func read(ctx context.Context, db *streambed.DB, q ReadQuery, out remote.Sender[Event]) (err error) {
	waitForCommit := func() {}
	if q.Commits {
		if waitForCommit, err = out.DelayClose(); err != nil {
			return err
		}
	}
	err = sendRecords(ctx, db, q, out)
	if err != nil && ctx.Err() == nil {
		return err
	}
	if err := out.Send(Event{Last: true, CaughtUp: err == nil}); err != nil {
		return err
	}
	waitForCommit()
	return nil
}

func sendRecords(ctx context.Context, db *streambed.DB, q ReadQuery, out remote.Sender[Event]) error {
	r, err := newReader(db, q.Topic, slices.Clone(q.Ranges), q.Filter)
	if err != nil {
		return err
	}
	if q.Last != nil {
		if err := r.keepLast(ctx, *q.Last); err != nil {
			return err
		}
	}
	if q.Follow {
		return r.follow(ctx, q.NewPartitions, out)
	}
	return r.send(ctx, out)
}

// A reader finds the records of a topic's ranges that pass a filter.
type reader struct {
	matcher
	log    *topiclog.Log
	ranges []Range // by partition, in order
}

func newReader(db *streambed.DB, topic TopicRef, ranges []Range, f Filter) (*reader, error) {
	t, err := topic.find(db)
	if err != nil {
		return nil, err
	}
	m, err := newMatcher(t, f)
	return &reader{matcher: m, log: access.Engine(db).Log(), ranges: ranges}, err
}

func (r *reader) send(ctx context.Context, out remote.Sender[Event]) error {
	layout := Layout{Partitions: r.topic.Partitions()}
	layout.KeyCodec, layout.ValueCodec = r.topic.Codecs()
	if err := out.Send(Event{Layout: &layout}); err != nil {
		return err
	}
	return r.each(ctx, func(record *log.Record) error {
		return out.Send(Event{Record: &record.Entry, Partition: record.Partition})
	})
}

// follow sends the ranges, and then what is written after them, until ctx ends. It returns nil
// if nothing is left then.
func (r *reader) follow(ctx context.Context, newPartitions bool, out remote.Sender[Event]) error {
	if err := out.BeginFollowing(); err != nil {
		return err
	}
	written := wake.New()
	stopWatching := r.log.Watch(written, r.topic.Name())
	defer stopWatching()
	written.Notify() // for what has been written since the ranges were found

	// A program often closes its database just after a write, so there is one short pass after ctx has ended.
	const lastPassTime = 100 * time.Millisecond
	reading, stopReading := context.WithCancel(context.WithoutCancel(ctx))
	defer stopReading()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lastPassTime, stopReading) })()

	for isLastPass := false; ; {
		if err := r.send(reading, out); err != nil {
			return err
		}
		if isLastPass {
			return nil
		}
		if err := cmp.Or(out.Send(Event{CaughtUp: true}), out.Flush()); err != nil {
			return err
		}
		select {
		case <-written:
		case <-ctx.Done():
		}
		isLastPass = ctx.Err() != nil
		if err := r.extend(newPartitions); err != nil {
			return err
		}
	}
}

// extend replaces the ranges, which have been read, with what has been written after them.
func (r *reader) extend(newPartitions bool) error {
	var read []int
	for i := 0; i < len(r.ranges) && !newPartitions; i++ {
		read = append(read, r.ranges[i].Partition)
	}
	bounds, err := r.topic.Cut(read...)
	if err := cmp.Or(r.topic.Err(), err); err != nil {
		return err
	}
	for newPartitions && len(r.ranges) < len(bounds) {
		r.ranges = append(r.ranges, Range{Partition: len(r.ranges)})
	}
	for i := range r.ranges {
		in := &r.ranges[i]
		in.Baseline.Unread = in.Baseline.Unread && in.From >= in.To
		in.FromOldest = false
		in.From = max(in.From, in.To)
		in.To = bounds[in.Partition].End
	}
	r.matcher, err = newMatcher(r.topic, r.Filter) // the topic's first writer sets its codecs
	return err
}

// rangeOf returns the range of a partition, or nil.
func (r *reader) rangeOf(partition int) *Range {
	i, found := slices.BinarySearchFunc(r.ranges, partition, func(in Range, p int) int { return cmp.Compare(in.Partition, p) })
	if !found {
		return nil
	}
	return &r.ranges[i]
}

// each calls visit with the records that pass, in order, until it fails. Each is valid during the call.
func (r *reader) each(ctx context.Context, visit func(*log.Record) error) error {
	keys, indexed, err := r.lookUp(ctx)
	switch {
	case err != nil:
		return err
	case !indexed:
		return r.scan(ctx, visit)
	case len(keys) == 0:
		return nil
	}
	return r.history(ctx, keys[0], visit)
}

// scan is each without the index.
func (r *reader) scan(ctx context.Context, visit func(*log.Record) error) error {
	var cursor log.Cursor[*topiclog.RangeReader]
	for _, in := range r.ranges {
		if in.From >= in.To {
			continue
		}
		reader, err := r.logRange(in).Reader()
		if err != nil {
			return err
		}
		if in.FromOldest {
			reader.FromOldest()
		}
		reader.SetBaseline(in.Baseline)
		cursor.Add(reader)
	}
	for record, err := range cursor.All(ctx) {
		if err == nil && r.matches(record) {
			err = visit(record)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) logRange(in Range) topiclog.Range {
	return topiclog.Range{Topic: r.topic, Partition: in.Partition, From: max(in.From, in.Oldest), To: in.To}
}

// history is each for one key of the index.
func (r *reader) history(ctx context.Context, key indexedKey, visit func(*log.Record) error) error {
	in := r.rangeOf(key.partition)
	if in == nil {
		return nil
	}
	var visitErr error
	err := r.topic.History(ctx, key.key, in.From, func(record *log.Record) bool {
		if record.Offset >= in.To {
			return false
		}
		if r.matches(record) {
			visitErr = visit(record)
		}
		return visitErr == nil
	})
	return cmp.Or(visitErr, err)
}

// keepLast narrows the ranges to their last n records that pass.
func (r *reader) keepLast(ctx context.Context, n int64) error {
	keys, indexed, err := r.lookUp(ctx)
	if err != nil || indexed && len(keys) == 0 {
		return err
	}
	if indexed {
		return r.keepLastOfKey(ctx, keys[0], n)
	}
	whole := make([]topiclog.Range, len(r.ranges))
	for i := range r.ranges {
		in := &r.ranges[i]
		whole[i] = r.logRange(*in)
		in.From = max(in.From, in.To)
		in.FromOldest = false
	}
	if n == 0 {
		return nil
	}
	for record, err := range topiclog.ReadBackward(ctx, whole) {
		if err != nil {
			return err
		}
		if !r.matches(record) {
			continue
		}
		r.rangeOf(record.Partition).From = record.Offset
		n--
		if n == 0 {
			break
		}
	}
	return nil
}

// keepLastOfKey reads the key's history twice, since the index leads only forward.
func (r *reader) keepLastOfKey(ctx context.Context, key indexedKey, n int64) error {
	surplus := -n
	err := r.history(ctx, key, func(*log.Record) error {
		surplus++
		return nil
	})
	if err != nil || surplus <= 0 {
		return err
	}
	in := r.rangeOf(key.partition)
	from := in.From
	err = r.history(ctx, key, func(record *log.Record) error {
		if surplus > 0 {
			surplus--
			from = record.Offset + 1
		}
		return nil
	})
	in.From = from
	return err
}
