package topiclog

import (
	"context"
	"iter"

	"github.com/streambed/streambed/log"
)

// A Range is the offsets of a partition from From up to, but not including, To. To is as
// the end for Reader.Next.
type Range struct {
	Topic     *Topic
	Partition int
	From, To  int64
}

// A RangeReader is a Reader with an end, which makes it a log.Reader.
type RangeReader struct {
	Reader
	// End is as for Reader.Next. It may be moved on.
	End int64
}

// Reader returns a reader of the range.
func (r Range) Reader() (*RangeReader, error) {
	reader, err := r.Topic.NewReader(r.Partition, r.From)
	if err != nil {
		return nil, err
	}
	return &RangeReader{Reader: *reader, End: r.To}, nil
}

// Peek implements log.Reader.
func (r *RangeReader) Peek() (*log.Record, error) { return r.Reader.Peek(r.End) }

// Read yields the records of the ranges in the one order. A record is valid until the next,
// and an error ends the loop.
func Read(ctx context.Context, ranges []Range) iter.Seq2[*log.Record, error] {
	return func(yield func(*log.Record, error) bool) {
		var cursor log.Cursor[*RangeReader]
		for _, r := range ranges {
			reader, err := r.Reader()
			if err != nil {
				yield(nil, err)
				return
			}
			cursor.Add(reader)
		}
		cursor.All(ctx)(yield)
	}
}

// ReadBackward is Read with the newest record first. It ends where a trim has cut a range off.
func ReadBackward(ctx context.Context, ranges []Range) iter.Seq2[*log.Record, error] {
	return func(yield func(*log.Record, error) bool) {
		cursor := log.Cursor[*backwardReader]{Backward: true}
		for _, r := range ranges {
			p, err := r.Topic.partition(r.Partition)
			if err != nil {
				yield(nil, err)
				return
			}
			cursor.AddFrom(newBackwardReader(p, r), p.published().newest)
		}
		cursor.All(ctx)(yield)
	}
}
