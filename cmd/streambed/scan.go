package main

import (
	"bytes"
	"context"
	"iter"
	"math"
	"slices"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/render"
	"github.com/streambed/streambed/log"
)

// A scan finds the records of a topic that pass a filter.
type scan struct {
	topic        *topiclog.Topic
	since, until int64    // Unix milliseconds; until itself is outside
	keys         [][]byte // nil for any key

	// indexed says that keys has one key, and the topic's index has it in partition home.
	indexed bool
	home    int
}

func newScan(t *topiclog.Topic) *scan {
	return &scan{topic: t, since: math.MinInt64, until: math.MaxInt64}
}

// onlyKey narrows the scan to a key as a person typed it, which may have several encodings.
func (s *scan) onlyKey(ctx context.Context, text string) (err error) {
	codec, _ := s.topic.Codecs()
	s.keys, err = render.Readings(codec, text)
	if err != nil || !s.topic.Config().IndexKeys {
		return err
	}
	var found [][]byte
	for _, key := range s.keys {
		err := s.topic.Latest(ctx, key, func(partition int, _ *log.Record) {
			found = append(found, key)
			s.home = partition
		})
		if err != nil {
			return err
		}
	}
	s.indexed = len(found) <= 1
	if found == nil {
		s.keys = s.keys[:1]
		s.home = -1
	} else {
		s.keys = found
	}
	return nil
}

func (s *scan) passes(r *log.Record) bool {
	return s.since <= r.Time && (r.Time < s.until || s.until == math.MaxInt64) &&
		(s.keys == nil || r.Key != nil && slices.ContainsFunc(s.keys, func(key []byte) bool { return bytes.Equal(key, r.Key) }))
}

// records yields those of a span that pass, each valid until the next. An error ends it.
func (s *scan) records(ctx context.Context, in span) iter.Seq2[*log.Record, error] {
	return func(yield func(*log.Record, error) bool) {
		visit := func(_ int, r *log.Record) bool { return r.Offset < in.end && (!s.passes(r) || yield(r, nil)) }
		var err error
		if !s.indexed {
			err = s.readAll(ctx, in, visit)
		} else if in.partition == s.home {
			err = s.topic.History(ctx, s.keys[0], in.from, visit)
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

func (s *scan) readAll(ctx context.Context, in span, visit func(int, *log.Record) bool) error {
	reader, err := s.topic.NewReader(in.partition, max(in.from, in.start))
	if err != nil {
		return err
	}
	defer reader.MoveTo(in.end) // returns its buffer
	for ctx.Err() == nil {
		if r, err := reader.Next(in.end); r == nil || !visit(in.partition, r) {
			return err
		}
	}
	return ctx.Err()
}

// tail moves the beginning of a span up so that it still has its last n records that
// pass, and returns how many it then has, which may be more. Offsets may have gaps, so
// it counts backwards in steps that double.
func (s *scan) tail(ctx context.Context, in *span, n int64) (found int64, _ error) {
	first, step := max(in.from, in.start), *in
	for step.from = in.end; found < n && step.from > first; {
		step.from, step.end = step.from-min(max(n, in.end-step.from), step.from-first), step.from
		for _, err := range s.records(ctx, step) {
			if err != nil {
				return 0, err
			}
			found++
		}
	}
	in.from = step.from
	return found, nil
}
