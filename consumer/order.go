package consumer

import (
	"context"
	"errors"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/internal/typed/access"
)

// A consumer reads up to a cut, which is the ends of all its partitions as of one commit. Its
// cursor merges the records before the cut by Seq, over as many polls as that takes. Only then
// is the next cut taken. Records that are written meanwhile have larger Seqs, so they can wait.
// A cut stops before a Kafka transaction that is open in a partition which may be read.
//
// The cursor stays right while readers move forward or drop out. When one moves back or
// joins, the cursor is reset, and the next poll takes a new cut.

// resetCursor must be called when a reader may have an earlier record than the cursor knows of.
func (c *core) resetCursor() {
	c.mu.cursor.Reset()
	c.mu.needsCut = true
}

// takeCut fills the empty cursor with the readers that have records. It is the only regular step
// of a poll whose cost follows the number of partitions.
func (c *core) takeCut() error {
	err := c.db.Log().SetEnds(func(yield func(*topiclog.RangeReader) bool) {
		for _, s := range c.subs {
			for _, r := range s.readers {
				if r.mayRead() && !yield(&r.RangeReader) {
					return
				}
			}
		}
	})
	// A topic or partition that was made since the last refresh may have records before this
	// cut. The poll must find it first, and then take another cut.
	if err != nil || slices.ContainsFunc(c.subs, c.hasGrown) {
		return err
	}
	c.mu.needsCut = false
	c.mu.backlog = 0
	for _, s := range c.subs {
		for _, r := range s.readers {
			if !r.mayRead() {
				r.Shrink(0)
			} else if r.Offset() < r.End {
				c.mu.cursor.AddFrom(r, r.peeked)
				c.mu.backlog += r.End - r.Offset()
			}
		}
	}
	return nil
}

// hasGrown reports whether a topic has partitions that the latest refresh did not see.
func (c *core) hasGrown(s *subscription) bool {
	if s.topic != nil {
		return s.topic.Partitions() != s.partitions
	}
	t, _ := c.db.Log().Topic(s.name)
	return t != nil
}

// A pollResult is the records of one poll.
type pollResult[K, V any] struct {
	*Consumer[K, V]
	records    []streambed.Record[K, V]
	memory     *typed.Memory
	bytes      int
	maxRecords int
}

// borrow has the result overwrite what is in a buffer.
func (p *pollResult[K, V]) borrow(b *Buffer[K, V]) {
	clear(b.records)
	b.memory.Lend()
	p.records = b.records[:0]
	p.memory = &b.memory
	b.records = nil // a codec's panic would leave records in it that clear does not reach
}

func (p *pollResult[K, V]) full() bool {
	return len(p.records) == p.maxRecords || p.bytes >= p.core.opts.MaxPollBytes
}

// fill reads what is left before the cut. If there is room for more, it takes the next cut
// and reads on. After an error, the records before it are still in the result.
func (p *pollResult[K, V]) fill(ctx context.Context) error {
	c := p.core
	c.mu.reads++
	panicked := true
	defer func() {
		if panicked { // in a codec, so nobody gets these records
			c.putBack()
		}
	}()
	err := p.readToCut(ctx)
	if err == nil && !p.full() && c.mu.needsCut {
		err = c.takeCut()
		if err == nil {
			err = p.readToCut(ctx)
		}
	}
	panicked = false
	return err
}

// readToCut takes records from the cursor until it is empty or the result is full.
func (p *pollResult[K, V]) readToCut(ctx context.Context) error {
	c := p.core
	for _, s := range c.subs {
		s.typesChecked = false // a writer may have changed them since
	}
	for !p.full() {
		r, stored, err := c.mu.cursor.Peek()
		if err != nil && len(p.records) == 0 {
			// This may move the reader back, so it is not done in the middle of a poll.
			err = c.recoverFromTrim(ctx, r, err)
			if err == nil {
				continue
			}
		}
		if stored == nil {
			return err
		}
		topic := &p.topics[r.sub.index]
		if !r.sub.typesChecked {
			if err := r.sub.topic.CheckReader(topic.Spec.Types); err != nil {
				return err
			}
			r.sub.typesChecked = true
		}
		n := len(p.records)
		if n == cap(p.records) {
			p.grow()
		}
		// The record is decoded where it stays, in memory that is still zero.
		grown := p.records[:n+1]
		if err := access.Decode(topic, p.memory, r.sub.topic, stored, &grown[n]); err != nil {
			return err
		}
		p.records = grown
		p.bytes += stored.Size()
		c.mu.backlog--
		if r.lastRead != c.mu.reads {
			c.noteRead(r)
		}
		r.returned = stored.Offset + 1
		c.mu.cursor.Pass()
	}
	return nil
}

// grow makes room for the records that are likely to come. It does not go by a high
// MaxPollRecords alone, since MaxPollBytes may let far fewer in.
func (p *pollResult[K, V]) grow() {
	room := min(p.maxRecords-len(p.records), defaultMaxPollRecords)
	likely := min(p.core.mu.backlog, int64(room))
	p.records = slices.Grow(p.records, int(max(likely, 1)))
}

// recoverFromTrim moves r to Options.IfTrimmed, if that is set and failure is ErrTrimmed.
// Otherwise it returns failure.
func (c *core) recoverFromTrim(ctx context.Context, r *partitionReader, failure error) error {
	if !errors.Is(failure, errs.Trimmed) || c.opts.IfTrimmed == (streambed.Start{}) {
		return failure
	}
	c.db.Logger().Warn("a consumer skips records that were trimmed",
		"group", c.opts.Group, "topic", r.sub.name, "partition", r.partition(), "offset", r.Offset())
	return c.seek(ctx, c.opts.IfTrimmed, []*partitionReader{r})
}
