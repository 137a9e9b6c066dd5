package console

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/log"
)

// A lane reads ahead by chunks, which double up to these bounds.
const (
	maxChunkRecords = 4096
	maxChunkBytes   = 2 << 20
)

// A head is what merging needs to know of a record. Only the records that make it
// onto a page are read again and copied.
type head struct {
	commit       uint64
	time, offset int64
	partition    int
	size         int
	matches      bool
}

// compare orders records of different partitions: as they were committed, and
// within a commit by time.
func (h *head) compare(other *head) int {
	if h.commit != other.commit {
		return cmp.Compare(h.commit, other.commit)
	}
	return cmp.Or(cmp.Compare(h.time, other.time), cmp.Compare(h.partition, other.partition))
}

// A lane walks the selected records of one partition, in either direction.
type lane struct {
	*selection
	partition int
	backward  bool
	low, high int64 // the offsets that are still to be read
	chunk     int   // how many records to read next
	width     int64 // how many offsets are likely to hold a chunk
	heads     []head
}

// peek returns the lane's next record, or nil at its end.
func (l *lane) peek(ctx context.Context) (*head, error) {
	for len(l.heads) == 0 {
		if l.low >= l.high {
			return nil, nil
		}
		fill := l.fillForward
		if l.backward {
			fill = l.fillBackward
		}
		if err := cmp.Or(ctx.Err(), fill(ctx)); err != nil {
			return nil, err
		}
		if len(l.heads) > 0 {
			l.chunk = min(2*l.chunk, maxChunkRecords)
		}
	}
	return &l.heads[0], nil
}

func (l *lane) fillForward(ctx context.Context) error {
	heads, more, err := l.read(ctx, l.low)
	l.heads = heads
	l.low = l.high
	if more {
		l.low = heads[len(heads)-1].offset + 1
	}
	return err
}

// fillBackward tries the last offsets of what is left, since the log reads only
// forward. The window widens over what compaction has thinned and narrows where it
// holds more than a chunk, so a gap costs the logarithm of its length.
func (l *lane) fillBackward(ctx context.Context) error {
	l.width = min(l.width, l.high-l.low)
	heads, more, err := l.read(ctx, l.high-l.width)
	if more {
		l.width /= 2 // at least 1, as the window has two records
		return err
	}
	slices.Reverse(heads)
	l.heads = heads
	l.high -= l.width
	if len(heads) <= l.chunk/2 || len(heads) == l.chunk && l.chunk < maxChunkRecords {
		l.width += min(l.width, l.high-l.low)
	}
	return err
}

// read returns the first chunk from an offset on, and whether the lane has more.
func (l *lane) read(ctx context.Context, from int64) (heads []head, more bool, err error) {
	size := 0
	visit := func(_ int, r *log.Record) bool {
		if r.Offset >= l.high {
			return false
		}
		more = len(heads) == l.chunk || size >= maxChunkBytes
		if more {
			return false
		}
		matches := l.keys == nil || r.Key != nil && slices.ContainsFunc(l.keys, func(key []byte) bool { return bytes.Equal(key, r.Key) })
		heads = append(heads, head{r.Seq.Commit, r.Time, r.Offset, l.partition, r.Size(), matches})
		size += r.Size()
		return true
	}
	if !l.indexed {
		err = scan(l.topic, l.partition, from, l.high, visit)
	} else if err = l.topic.History(ctx, l.keys[0], from, visit); errors.Is(err, errs.Trimmed) && len(heads) > 0 {
		return l.read(ctx, heads[len(heads)-1].offset+1) // what was read so far is gone too
	}
	return heads, more, err
}

// scan visits the records from one offset up to another, until visit returns false.
// It passes over what retention has taken.
func scan(t *topiclog.Topic, partition int, from, to int64, visit func(partition int, r *log.Record) bool) error {
	r, err := t.NewReader(partition, from)
	if err != nil {
		return err
	}
	defer r.MoveTo(to) // returns its buffer
	for {
		record, err := r.Next(to)
		if errors.Is(err, errs.Trimmed) {
			r.FromOldest()
		} else if record == nil || !visit(partition, record) {
			return err
		}
	}
}
