package admin

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/render"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/partition"
)

// These bound the search for a key that one page does, whatever the topic holds.
const (
	maxScanRecords = 100_000
	maxScanBytes   = 32 << 20
)

// A Selection says which of a topic's records to browse.
type Selection struct {
	Topic string
	// Partitions selects some partitions. None means all of them.
	Partitions []int
	// Key selects one key, which is written as in a [RowQuery].
	Key *string
}

// A selector reads the records of a Selection.
type selector struct {
	log        *topiclog.Log
	topic      *topiclog.Topic
	partitions []int    // in order; nil means all, including those that are added later
	keys       [][]byte // the encodings that the typed key may stand for; nil means any key
	indexed    bool     // there is one such encoding, and the topic's index finds it
	elsewhere  bool     // the index has the key in a partition that was not selected
}

func newSelector(ctx context.Context, db *streambed.DB, selection Selection) (*selector, error) {
	l := access.Engine(db).Log()
	topic, err := l.Topic(selection.Topic)
	if err != nil {
		return nil, err
	}
	s := &selector{log: l, topic: topic, partitions: slices.Compact(slices.Sorted(slices.Values(selection.Partitions)))}
	for _, p := range s.partitions {
		if _, err := topic.Bounds(p); err != nil {
			return nil, err
		}
	}
	if selection.Key == nil {
		return s, nil
	}
	keyCodec, _ := topic.Codecs()
	s.keys, err = render.Readings(keyCodec, *selection.Key)
	if *selection.Key == emptyKeyText {
		s.keys = [][]byte{{}}
	}
	if err == nil && topic.Config().IndexKeys {
		err = s.useIndex(ctx)
	}
	return s, err
}

// useIndex narrows the selector to the encoding of the key that has records, or else to the
// likeliest, and to the partition of that. Several such encodings need a scan to merge them.
func (s *selector) useIndex(ctx context.Context) error {
	var stored [][]byte
	for _, key := range s.keys {
		if err := s.topic.Latest(ctx, key, func(*log.Record) { stored = append(stored, key) }); err != nil {
			return err
		}
	}
	if len(stored) > 1 {
		return nil
	}
	key := append(stored, s.keys[0])[0]
	home := partition.Hash(key, s.topic.Partitions())
	s.elsewhere = s.partitions != nil && !slices.Contains(s.partitions, home)
	s.keys = [][]byte{key}
	s.partitions = []int{home}
	s.indexed = true
	return nil
}

// ranges returns all that can be read of the selected partitions, in their order.
func (s *selector) ranges() (ranges []topiclog.Range, _ error) {
	cut, err := s.topic.Cut(s.partitions...)
	if err != nil {
		return nil, err
	}
	for p, bounds := range cut {
		if s.elsewhere {
			bounds.Start = bounds.End
		}
		if _, selected := slices.BinarySearch(s.partitions, p); selected || s.partitions == nil {
			ranges = append(ranges, topiclog.Range{Topic: s.topic, Partition: p, From: bounds.Start, To: bounds.End})
		}
	}
	return ranges, nil
}

// split divides each range at the offset that at returns for its partition.
func split(ranges []topiclog.Range, at func(partition int) (int64, error)) (older, newer []topiclog.Range, _ error) {
	older = slices.Clone(ranges)
	newer = slices.Clone(ranges)
	for i, r := range ranges {
		if r.From == r.To {
			continue
		}
		offset, err := at(r.Partition)
		if err != nil {
			return nil, nil, err
		}
		offset = min(max(offset, r.From), r.To)
		older[i].To = offset
		newer[i].From = offset
	}
	return older, newer, nil
}

// splitAfter divides the ranges into the records up to a Seq, and those after it.
func (s *selector) splitAfter(ctx context.Context, ranges []topiclog.Range, seq log.Seq) (older, newer []topiclog.Range, _ error) {
	return split(ranges, func(partition int) (int64, error) {
		if seq.IsZero() {
			return 0, nil
		}
		return s.topic.OffsetAfter(ctx, partition, seq)
	})
}

func countOffsets(ranges []topiclog.Range) (offsets int64) {
	for _, r := range ranges {
		offsets += max(r.To-r.From, 0)
	}
	return offsets
}

// A direction is the way that a page is read.
type direction bool

const (
	forward  direction = false
	backward direction = true
)

// read yields the ranges' records in the one order, or just those of the key if the index finds them.
func (s *selector) read(ctx context.Context, ranges []topiclog.Range, way direction) iter.Seq2[*log.Record, error] {
	switch {
	case s.indexed:
		return s.readIndexed(ctx, ranges[0], way)
	case way == backward:
		return topiclog.ReadBackward(ctx, ranges)
	}
	return topiclog.Read(ctx, ranges)
}

func (s *selector) readIndexed(ctx context.Context, r topiclog.Range, way direction) iter.Seq2[*log.Record, error] {
	return func(yield func(*log.Record, error) bool) {
		visit := func(record *log.Record) bool {
			return r.From <= record.Offset && record.Offset < r.To && yield(record, nil)
		}
		var err error
		if way == backward {
			err = s.topic.HistoryBefore(ctx, s.keys[0], r.To, visit)
		} else {
			err = s.topic.History(ctx, s.keys[0], r.From, visit)
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

// visit calls keep with each record of the ranges until it returns false, and takes the records
// that it kept out of the ranges. If a trim overtakes it, it goes on with what is left.
func (s *selector) visit(ctx context.Context, ranges []topiclog.Range, way direction, keep func(*log.Record) bool) error {
	for {
		var failure error
		for record, err := range s.read(ctx, ranges, way) {
			if err != nil || !keep(record) {
				failure = err
				break
			}
			i, _ := slices.BinarySearchFunc(ranges, record.Partition, func(r topiclog.Range, p int) int { return r.Partition - p })
			if way == backward {
				ranges[i].To = record.Offset
			} else {
				ranges[i].From = record.Offset + 1
			}
		}
		if !errors.Is(failure, errs.Trimmed) || !s.skipTrimmed(ranges) {
			return failure
		}
	}
}

// skipTrimmed takes what has been trimmed out of the ranges, and reports whether there was any.
func (s *selector) skipTrimmed(ranges []topiclog.Range) (skipped bool) {
	bounds := s.log.AllBounds(s.topic)[0]
	for i, r := range ranges {
		if start := min(bounds[r.Partition].Start, r.To); start > r.From {
			ranges[i].From = start
			skipped = true
		}
	}
	return skipped
}

// first returns the offset and the Seq of the first record in a direction. The Seq is zero if there is none.
func (s *selector) first(ctx context.Context, ranges []topiclog.Range, way direction) (offset int64, seq log.Seq, err error) {
	err = s.visit(ctx, ranges, way, func(r *log.Record) bool {
		offset = r.Offset
		seq = r.Seq
		return false
	})
	return offset, seq, err
}

// hasRecords reports whether the ranges have more than gaps. It merges nothing, so it
// usually reads one batch.
func (s *selector) hasRecords(ctx context.Context, ranges []topiclog.Range) (bool, error) {
	for i, r := range ranges {
		if r.From >= r.To {
			continue
		}
		if _, seq, err := s.first(ctx, ranges[i:i+1], forward); err != nil || !seq.IsZero() {
			return err == nil, err
		}
	}
	return false, nil
}

// A scan is what one page's work has found.
type scan struct {
	records []Record // oldest first
	// count is how many records it has looked at, and oldest and newest are their extremes.
	count          int64
	oldest, newest log.Seq
	// more says that it stopped before the last record of its ranges.
	more bool
}

// scan reads until it has limit records or has done a page's work. It leaves in the
// ranges what it has not looked at.
func (s *selector) scan(ctx context.Context, ranges []topiclog.Range, way direction, limit int) (scan, error) {
	found := scan{records: []Record{}}
	size := 0
	err := s.visit(ctx, ranges, way, func(r *log.Record) bool {
		if len(found.records) == limit || s.searchedEnough(found.count, size) {
			found.more = true
			return false
		}
		if found.count == 0 || way == backward {
			found.oldest = r.Seq
		}
		if found.count == 0 || way == forward {
			found.newest = r.Seq
		}
		found.count++
		size += r.Size()
		if s.matches(r.Key) {
			found.records = append(found.records, s.newRecord(r, listClipBytes, listHeaders))
		}
		return true
	})
	if way == backward {
		slices.Reverse(found.records)
	}
	return found, err
}

// searchedEnough reports whether a search for a key has done one page's work.
func (s *selector) searchedEnough(records int64, bytes int) bool {
	return s.keys != nil && !s.indexed && (records >= maxScanRecords || bytes >= maxScanBytes)
}

func (s *selector) matches(key []byte) bool {
	if s.keys == nil {
		return true
	}
	return key != nil && slices.ContainsFunc(s.keys, func(wanted []byte) bool { return bytes.Equal(wanted, key) })
}
