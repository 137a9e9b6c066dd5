package run

import (
	"errors"
	"math"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/log"
)

// A partitionReader is the log.Reader of one partition of an input. It leaves out the stored
// copies of the records that the application has handed on.
type partitionReader struct {
	*topiclog.RangeReader
	app       *App
	input     *input
	topic     *topiclog.Topic
	partition int
	// from and to have, by source, the first offset that it takes, and the first after those.
	from, to [maxSources]int64
	// skipsTrimmed goes on from the oldest record, and logsTrimmed says so.
	skipsTrimmed, logsTrimmed bool

	skipsCopies bool
	// copies is the first run of them that ends after the reader's place, as of the present End.
	copies offsetRange
}

func (a *App) newPartitionReader(in *input, topic *topiclog.Topic, partition int, offset int64, skipsCopies bool) (*partitionReader, error) {
	reader, err := topiclog.Range{Topic: topic, Partition: partition, From: offset, To: offset}.Reader()
	r := &partitionReader{RangeReader: reader, app: a, input: in, topic: topic, partition: partition, skipsCopies: skipsCopies}
	r.to = [maxSources]int64{math.MaxInt64, math.MaxInt64}
	return r, err
}

func (r *partitionReader) setEnd(end int64) {
	r.End = end
	r.copies = offsetRange{}
}

// Peek implements log.Reader.
func (r *partitionReader) Peek() (*log.Record, error) {
	for {
		if err := r.skipCopies(); err != nil {
			return nil, err
		}
		record, err := r.RangeReader.Peek()
		switch {
		case err != nil && r.skipsTrimmed && errors.Is(err, errs.Trimmed):
			if r.logsTrimmed {
				r.app.db.Logger().Warn("skipping trimmed input", "application", r.app.name, "cause", err)
			}
			r.FromOldest()
		case record == nil || !r.skipsCopies || record.Offset < r.copies.from:
			return record, err
		}
	}
}

// skipCopies moves the reader past any that it is at.
func (r *partitionReader) skipCopies() (err error) {
	for r.skipsCopies && r.Offset() < r.End && err == nil {
		switch {
		case r.Offset() >= r.copies.to:
			r.copies, err = r.app.copiesAfter(r.topic, r.partition, r.Offset())
		case r.Offset() >= r.copies.from:
			r.MoveTo(min(r.copies.to, r.End))
		default:
			return nil
		}
	}
	return err
}

// takers returns a bit for each source that takes the record at an offset.
func (r *partitionReader) takers(offset int64) (sources uint8) {
	for i := range r.input.sources {
		if offset >= r.from[i] && offset < r.to[i] {
			sources |= 1 << i
		}
	}
	return sources
}

// arrival returns when a record's commit arrived, allowing for a system clock that was wrong then.
func (a *App) arrival(r *log.Record) int64 {
	tracker := a.db.Tracker()
	arrival, exact := tracker.Arrival(r.Seq.Commit, r.Arrival)
	if !exact {
		arrival = r.Arrival
	}
	return tracker.ReachedBy(r.Seq.Commit, arrival)
}
