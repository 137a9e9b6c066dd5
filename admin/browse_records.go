package admin

import (
	"context"
	"math"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/doors/remote"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/log"
)

// A RecordQuery asks for a page of records. At most one of Before, After, Offset and TimeMillis
// says where the page lies. With none, it has the newest records.
type RecordQuery struct {
	Selection
	// Before asks for the records just before a Seq, and After for those just after one. The
	// oldest records come after the zero Seq.
	Before, After *streambed.Seq
	// Offset begins the page at the first selected record, in the one order, that has this offset or a
	// larger one. TimeMillis does the same for a timestamp in Unix milliseconds.
	Offset, TimeMillis *int64
	// Limit is the most records that the page has. Zero means 1,000, which is also the largest.
	Limit int
}

// A RecordPage is a stretch of the one order, as of one commit.
type RecordPage struct {
	// Records are oldest first. Each has up to 8 headers, and its texts are clipped to 1 KiB.
	Records []Record
	// Older is the Before of the page before this one, and Newer the After of the page after it.
	// Each is nil if no record lies that way. They stay right as records are written and removed.
	Older, Newer *streambed.Seq
	// OlderOffsets and NewerOffsets count the offsets that way, of any key and including gaps.
	OlderOffsets, NewerOffsets int64
	// Last is the Seq up to which the page reaches, or zero if no record is that old. End is the
	// Before of a page that reaches as far, so it finds the newest page again after more is written.
	Last, End streambed.Seq
	// Indexed says that the topic's index found the key. Otherwise a page looks at up to 100,000
	// records or 32 MiB for a key, so it may be short. Scanned is how many it looked at.
	Indexed bool
	Scanned int64
}

// Records returns a page of a topic's records, in the order of their [streambed.Seq]. Its cost
// does not grow with the number of records in the topic.
func (s *Service) Records(ctx context.Context, q RecordQuery) (RecordPage, error) {
	return recordsCall.Call(ctx, s.conn(), q)
}

var recordsCall = remote.Define("Records", readRecords)

func readRecords(ctx context.Context, db *streambed.DB, q RecordQuery) (RecordPage, error) {
	s, err := newSelector(ctx, db, q.Selection)
	if err != nil {
		return RecordPage{}, err
	}
	if err := s.checkPlace(q); err != nil {
		return RecordPage{}, err
	}
	all, err := s.ranges()
	if err != nil {
		return RecordPage{}, err
	}
	limit := pageLimit(q.Limit)
	switch {
	case q.Before != nil:
		older, newer, err := s.splitAfter(ctx, all, justBefore(*q.Before))
		if err != nil {
			return RecordPage{}, err
		}
		return s.pageBefore(ctx, older, newer, limit)
	case q.After != nil:
		return s.pageAfter(ctx, all, *q.After, limit)
	case q.Offset != nil || q.TimeMillis != nil:
		after, err := s.locate(ctx, all, q)
		if err != nil {
			return RecordPage{}, err
		}
		return s.pageAfter(ctx, all, after, limit)
	}
	return s.pageBefore(ctx, all, nil, limit)
}

// checkPlace refuses a query with several places, or with a Seq that this database never gave out.
func (s *selector) checkPlace(q RecordQuery) error {
	var given []string
	for _, place := range []struct {
		name  string
		given bool
	}{{"before", q.Before != nil}, {"after", q.After != nil}, {"offset", q.Offset != nil}, {"time", q.TimeMillis != nil}} {
		if place.given {
			given = append(given, place.name)
		}
	}
	switch {
	case len(given) > 1:
		return errs.New(errs.Invalid, "both %s and %s say where to begin; give only one", given[0], given[1])
	case q.Before != nil:
		return s.log.CheckSeq(*q.Before)
	case q.After != nil:
		return s.log.CheckSeq(*q.After)
	}
	return nil
}

// locate returns the Seq after which the page of an offset or a time begins.
func (s *selector) locate(ctx context.Context, all []topiclog.Range, q RecordQuery) (streambed.Seq, error) {
	_, reaching, err := split(all, func(partition int) (int64, error) {
		if q.Offset != nil {
			return *q.Offset, nil
		}
		return s.topic.OffsetAt(ctx, partition, *q.TimeMillis)
	})
	if err != nil {
		return streambed.Seq{}, err
	}
	// The first of these records may have another key, and the key's own may be stamped earlier.
	var after streambed.Seq
	var records int64
	size := 0
	found := false
	err = s.visit(ctx, reaching, forward, func(r *log.Record) bool {
		found = s.matches(r.Key) && (q.TimeMillis == nil || r.Time >= *q.TimeMillis) || s.searchedEnough(records, size)
		after = justBefore(r.Seq)
		records++
		size += r.Size()
		return !found
	})
	if err != nil || found {
		return after, err
	}
	_, newest, err := s.first(ctx, all, backward) // no record reaches so far
	return newest, err
}

// pageBefore returns the page that ends where older ends and newer begins.
func (s *selector) pageBefore(ctx context.Context, older, newer []topiclog.Range, limit int) (RecordPage, error) {
	found, err := s.scan(ctx, older, backward, limit)
	if err != nil {
		return RecordPage{}, err
	}
	page := s.newPage(found)
	if found.more {
		page.Older = &found.oldest
		page.OlderOffsets = countOffsets(older)
	}
	hasNewer, err := s.hasRecords(ctx, newer)
	if hasNewer {
		page.Newer = &found.newest
		page.NewerOffsets = countOffsets(newer)
	}
	return page, err
}

// pageAfter returns the page that begins after a Seq.
func (s *selector) pageAfter(ctx context.Context, all []topiclog.Range, after streambed.Seq, limit int) (RecordPage, error) {
	older, newer, err := s.splitAfter(ctx, all, after)
	if err != nil {
		return RecordPage{}, err
	}
	found, err := s.scan(ctx, newer, forward, limit)
	if err != nil {
		return RecordPage{}, err
	}
	if found.count == 0 {
		found.oldest = justAfter(after)
		found.newest = after
	}
	page := s.newPage(found)
	if found.more {
		page.Newer = &found.newest
		page.NewerOffsets = countOffsets(newer)
	}
	hasOlder, err := s.hasRecords(ctx, older)
	if hasOlder {
		page.Older = &found.oldest
		page.OlderOffsets = countOffsets(older)
	}
	return page, err
}

func (s *selector) newPage(found scan) RecordPage {
	return RecordPage{Records: found.records, Last: found.newest, End: justAfter(found.newest), Indexed: s.indexed, Scanned: found.count}
}

// justAfter returns the least Seq that is larger than seq. No record need have it.
func justAfter(seq streambed.Seq) streambed.Seq {
	seq.Index++
	return seq
}

// justBefore returns the largest Seq that is less than seq, or zero for zero.
func justBefore(seq streambed.Seq) streambed.Seq {
	switch {
	case seq.Index > 0:
		seq.Index--
	case seq.Timeline > 0:
		seq = streambed.Seq{Commit: seq.Commit, Timeline: seq.Timeline - 1, Index: math.MaxUint64}
	case seq.Commit > 0:
		seq = streambed.Seq{Commit: seq.Commit - 1, Timeline: math.MaxUint64, Index: math.MaxUint64}
	}
	return seq
}
