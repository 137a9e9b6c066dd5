package admin

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/doors/remote"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/wake"
	"github.com/streambed/streambed/internal/typed/access"
)

// A TailQuery asks for the newest records as they are written.
type TailQuery struct {
	Selection
	// After is the Last of a page that the caller has. Nil begins with the records that are written next.
	After *streambed.Seq
	// Limit is that of each page, as in a [RecordQuery].
	Limit int
}

// Tail yields a page at once, which may be empty, and then another whenever there are new records.
// A page has the newest records since the one before, so a slow caller never falls behind. If it
// passes over some to keep up, its Older leads to them, and its OlderOffsets counts them. To read
// every record, use [streambed.DB.Follow].
//
// It ends with an error when ctx ends, the topic is deleted or the database is closed.
func (s *Service) Tail(ctx context.Context, q TailQuery) iter.Seq2[RecordPage, error] {
	return tailCall.Call(ctx, s.conn(), q)
}

var tailCall = remote.DefineStream("Tail", tail)

func tail(ctx context.Context, db *streambed.DB, q TailQuery, out remote.Sender[RecordPage]) error {
	if err := out.BeginFollowing(); err != nil {
		return err
	}
	s, err := newSelector(ctx, db, q.Selection)
	if err != nil {
		return err
	}
	changed := wake.New()
	stopWatching := s.log.Watch(changed, q.Topic)
	defer stopWatching()
	all, err := s.ranges()
	if err != nil {
		return err
	}
	last, unseen, err := s.beginTail(ctx, all, q.After)
	if err != nil {
		return err
	}
	for isFirst := true; ; isFirst = false {
		page, err := s.pageBefore(ctx, unseen, nil, pageLimit(q.Limit))
		if err = cmp.Or(s.topic.Err(), err); err != nil {
			return err
		}
		if page.Scanned == 0 {
			page.Last = last
			page.End = justAfter(last)
		}
		last = page.Last
		if isFirst || len(page.Records) > 0 || page.Older != nil {
			if err := cmp.Or(out.Send(page), out.Flush()); err != nil {
				return err
			}
		}
		select {
		case <-changed:
		case <-access.Engine(db).Store().Done():
			return errs.DatabaseClosed
		case <-ctx.Done():
			return ctx.Err()
		}
		seen := all
		if all, err = s.ranges(); err != nil {
			return err
		}
		unseen = slices.Clone(all)
		for i, r := range seen { // partitions that were added come last, and are all unseen
			unseen[i].From = max(unseen[i].From, r.To)
		}
	}
}

// beginTail returns the Seq after which a tail begins, and the part of the ranges after it.
func (s *selector) beginTail(ctx context.Context, all []topiclog.Range, after *streambed.Seq) (streambed.Seq, []topiclog.Range, error) {
	if after == nil {
		_, newest, err := s.first(ctx, all, backward)
		if err != nil {
			return newest, nil, err
		}
		after = &newest
	}
	if err := s.log.CheckSeq(*after); err != nil {
		return *after, nil, err
	}
	if !after.IsZero() && after.Commit < s.topic.ID() { // a topic's id is the number of the commit that made it
		return *after, nil, errs.New(errs.NotFound, "topic %s was deleted and made again; begin with a page of the new one", s.topic.Name())
	}
	_, unseen, err := s.splitAfter(ctx, all, *after)
	return *after, unseen, err
}

// Clock returns the database's clock, by which a view tells ages and takes samples. That of a
// database in another process, or of a closed one, is the system's.
func (s *Service) Clock() streambed.Clock {
	db, err := s.conn().DB()
	if err != nil {
		return &clock.System{}
	}
	return access.Engine(db).Clock()
}
