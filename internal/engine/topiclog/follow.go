package topiclog

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/wake"
	"github.com/streambed/streambed/log"
)

// A Selection is the records of whole topics after a Seq.
type Selection struct {
	After log.Seq
	// Topics are names. None means every topic.
	Topics []string
	// Follow waits for more records, and for topics that do not exist yet.
	Follow bool
}

// A Selected is a record with its topic. The record is valid until the next.
type Selected struct {
	*log.Record
	From *Topic
}

// Select yields a selection in the one order. An error ends the loop, except that after one
// that matches errs.Trimmed the loop may go on, with the records that are left.
func (l *Log) Select(ctx context.Context, s Selection) iter.Seq2[Selected, error] {
	return func(yield func(Selected, error) bool) {
		f := &follower{Selection: s, log: l, yield: yield, topics: map[string]*followedTopic{}}
		f.Topics = slices.Compact(slices.Sorted(slices.Values(s.Topics)))
		if err := f.run(ctx); err != nil && !errors.Is(err, errLoopEnded) {
			yield(Selected{}, err)
		}
	}
}

var errLoopEnded = errors.New("the caller has left the loop")

// A follower works in rounds. It takes a cut of its topics, yields all that lies before the
// cut, and waits for a change. A later commit has larger Seqs than all that a cut has, so
// the rounds follow one another in order.
type follower struct {
	Selection // its After moves on with each record
	log       *Log
	yield     func(Selected, error) bool

	topics  map[string]*followedTopic
	changes *Changes // nil unless it follows
	cursor  log.Cursor[*RangeReader]
	// lookedAt is the number of the commit at which the round before took its cut.
	lookedAt uint64
	waited   bool // for a second round
	// held has the topics that the round before could not read to their ends, for an open transaction.
	held []string
	// missed is the first loss that the current round has found, and not yet reported.
	missed error
}

type followedTopic struct {
	*Topic
	readers []*RangeReader // by partition
}

func (f *follower) run(ctx context.Context) error {
	if err := f.check(); err != nil {
		return err
	}
	changed := wake.New()
	if f.Follow {
		f.changes = f.log.WatchChanges(changed, f.Topics...)
		defer f.changes.Stop()
	}
	for {
		if err := f.beginRound(ctx); err != nil {
			return err
		}
		if err := f.drain(ctx); err != nil || !f.Follow {
			return err
		}
		f.waited = true
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-f.log.store.Done():
			return errs.DatabaseClosed
		}
	}
}

func (f *follower) check() error {
	for _, name := range f.Topics {
		if _, err := f.log.Topic(name); err != nil && (!f.Follow || !errors.Is(err, errs.NotFound)) {
			return err
		}
	}
	return f.log.CheckSeq(f.After)
}

// A cut is some topics as of one commit. A topic that does not exist is nil.
type cut struct {
	commit uint64
	names  []string
	topics []*Topic
	bounds [][]log.Bounds
}

// cut looks at the topics that may have changed. It learns which those are under the same
// lock as their bounds, or it could see only a part of a commit.
func (f *follower) cut() (cut, error) {
	c, hold := f.look()
	f.held = nil
	if hold.IsZero() {
		return c, nil
	}
	for i, t := range c.topics {
		lowered, err := t.lowerEnds(c.bounds[i], hold)
		if err != nil {
			return c, err
		}
		if lowered {
			f.held = append(f.held, c.names[i])
		}
	}
	return c, nil
}

// look returns a cut with the partitions' true ends, and the hold on all that the follower selects.
func (f *follower) look() (c cut, _ Hold) {
	l := f.log
	l.store.RLock()
	defer l.store.RUnlock()
	switch {
	case f.waited:
		names := f.changes.takeNames()
		for _, name := range f.held {
			names[name] = struct{}{}
		}
		c.names = slices.Collect(maps.Keys(names))
	case len(f.Topics) > 0:
		c.names = f.Topics
	default:
		c.names = slices.Collect(maps.Keys(l.visible))
	}
	for _, name := range c.names {
		c.topics = append(c.topics, l.visible[name])
	}
	c.commit = l.store.VisibleLocked()
	c.bounds = boundsLocked(c.topics)
	return c, l.holdOnNames(f.Topics)
}

// beginRound fills the cursor with the readers that have something to read.
func (f *follower) beginRound(ctx context.Context) error {
	c, err := f.cut()
	if err != nil {
		return err
	}
	if !f.hasBegun() {
		f.lookedAt = c.commit // what went before a reader began is no loss to it
	}
	if !f.waited && len(f.Topics) == 0 {
		if err := f.noteMissed(f.log.checkDeleted("", f.lookedAt, f.After)); err != nil {
			return err
		}
	}
	for i, name := range c.names {
		t, err := f.topic(name, c.topics[i])
		if err == nil && t != nil {
			err = f.addReaders(ctx, t, c.bounds[i])
		}
		if err != nil {
			return err
		}
	}
	f.lookedAt = c.commit
	return f.reportMissed()
}

// topic returns the follower's state of the topic that now has a name, or nil if none has.
func (f *follower) topic(name string, now *Topic) (*followedTopic, error) {
	known := f.topics[name]
	if known != nil && known.Topic == now {
		return known, nil
	}
	if known != nil && len(f.Topics) > 0 {
		return nil, known.Err()
	}
	delete(f.topics, name)
	if err := f.noteMissed(f.log.checkDeleted(name, f.lookedAt, f.After)); err != nil || now == nil {
		return nil, err
	}
	f.topics[name] = &followedTopic{Topic: now}
	return f.topics[name], nil
}

func (f *follower) addReaders(ctx context.Context, t *followedTopic, bounds []log.Bounds) error {
	for partition, b := range bounds {
		if partition == len(t.readers) {
			reader, err := f.newReader(ctx, t.Topic, partition)
			if err != nil && t.Err() != nil && len(f.Topics) == 0 {
				f.noteDeleted(t.Topic)
				return nil
			}
			if err != nil {
				return err
			}
			t.readers = append(t.readers, reader)
		}
		reader := t.readers[partition]
		reader.End = b.End
		if reader.Offset() < reader.End {
			f.cursor.Add(reader)
		}
	}
	return nil
}

// newReader places a reader after f.After. All records of a partition that appears in a later
// round are new.
func (f *follower) newReader(ctx context.Context, t *Topic, partition int) (*RangeReader, error) {
	p, err := t.partition(partition)
	if err != nil {
		return nil, err
	}
	reader := &RangeReader{Reader: Reader{partition: p}}
	reader.SetBaseline(p.deletions().ForNewReader())
	switch {
	case !f.hasBegun():
		reader.next = p.start.Load()
	case !f.waited:
		reader.SetBaseline(p.deletions().SkipExpired(Baseline{})) // checkLost speaks for the tombstones so far
		if reader.next, err = t.OffsetAfter(ctx, partition, f.After); err == nil {
			err = f.noteMissed(p.checkLost(f.After))
		}
	}
	return reader, err
}

// drain yields the round's records.
func (f *follower) drain(ctx context.Context) error {
	for ctx.Err() == nil {
		reader, record, err := f.cursor.Peek()
		if err != nil {
			if err := f.recover(reader, err); err != nil {
				return err
			}
			continue
		}
		if record == nil {
			return nil
		}
		f.After = record.Seq
		if !f.yield(Selected{record, reader.partition.topic}, nil) {
			return errLoopEnded
		}
		f.cursor.Pass()
	}
	return ctx.Err()
}

// recover reports that a reader was overtaken, and moves it to what is left if the loop goes
// on. It returns any other failure.
func (f *follower) recover(reader *RangeReader, failure error) error {
	p := reader.partition
	switch {
	case errors.Is(failure, errs.Trimmed):
		reader.MoveTo(max(reader.Offset(), p.start.Load()))
		reader.SetBaseline(p.deletions().SkipExpired(reader.Baseline()))
		f.missed = p.checkLost(f.After)
	case p.topic.Err() != nil && len(f.Topics) == 0:
		f.noteDeleted(p.topic)
	default:
		return failure
	}
	return f.reportMissed()
}

// noteDeleted ends the reading of a topic that was deleted in the middle of a round.
func (f *follower) noteDeleted(t *Topic) {
	_ = f.noteMissed(t.deleted.Load().check(t.name, f.After))
	for _, reader := range f.topics[t.name].readers {
		reader.End = 0
	}
}

// noteMissed keeps a loss for reportMissed, and returns any other error.
func (f *follower) noteMissed(err error) error {
	if !errors.Is(err, errs.Trimmed) {
		return err
	}
	if f.missed == nil {
		f.missed = err
	}
	return nil
}

// hasBegun reports whether the caller has read a record, or has been found to be up to date.
// Until then it may as well begin now, with the oldest records that are left.
func (f *follower) hasBegun() bool { return !f.After.IsZero() || f.waited }

func (f *follower) reportMissed() error {
	missed := f.missed
	f.missed = nil
	if !f.hasBegun() {
		return nil
	}
	if missed != nil && !f.yield(Selected{}, missed) {
		return errLoopEnded
	}
	return nil
}
