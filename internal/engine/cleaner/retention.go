package cleaner

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/log"
)

const (
	// In the background a topic is trimmed once in trimEvery, so that the steps are
	// large, or sooner if it is over its size by more than its slack.
	trimEvery     = time.Second
	maxSlackBytes = 16 << 20

	// maxAtOnce is how many partitions are read or trimmed at once, so that they
	// wait for the disk together.
	maxAtOnce = 8
)

// retention is the trimming job's state for one topic.
type retention struct {
	pause  pause
	oldest []cachedArrival // by partition
	held   bool            // the latest trim stopped at a work group or an open transaction
}

func (t *topic) trimIfDue(ctx context.Context) (millis, error) {
	s := t.settings(0)
	due, err := t.trimDue(s)
	if err != nil || due > s.now {
		return due, err
	}
	t.retention = retention{pause: pause{s.now, trimEvery}}
	if err := t.trimByAge(ctx, s); err != nil {
		return never, err
	}
	err = t.trimBySize(ctx, s, s.slack())
	if s.held {
		t.retention.held = true
		t.warnOfWorkGroups(s.now)
		return s.now.add(checkHoldersEvery), err
	}
	return s.now.add(trimEvery), err
}

// slack is how far over its size a topic may be without being trimmed at once.
func (s *settings) slack() int64 { return min(max(s.config.RetainBytes/16, 0), maxSlackBytes) }

// trimDue returns when retention next has something to remove.
func (t *topic) trimDue(s *settings) (millis, error) {
	r := &t.retention
	due := never
	excess := s.policy.ExcessBytes(t.size())
	if excess > s.slack() && !r.held {
		return s.now, nil
	}
	if excess > 0 {
		due = s.now
	}
	if applies(s.policy.ExpiresAt) {
		allBounds := t.bounds()
		r.oldest = append(r.oldest, make([]cachedArrival, len(allBounds)-len(r.oldest))...)
		for i, bounds := range allBounds {
			if bounds.Bytes == 0 {
				continue
			}
			oldest, err := r.oldest[i].get(t, i, bounds.Start)
			if err != nil {
				return never, err
			}
			due = min(due, dueBy(s.policy.ExpiresAt, oldest))
		}
	}
	return max(due, r.pause.end(s.now)), nil
}

func (t *topic) trimByAge(ctx context.Context, s *settings) error {
	if !applies(s.policy.ExpiresAt) {
		return nil
	}
	cut, err := t.Cut()
	if err != nil {
		return err
	}
	before := map[int]int64{}
	for i, bounds := range cut {
		retained := min(t.retainedFrom(i), bounds.End)
		if retained <= bounds.Start {
			s.held = s.held || bounds.Bytes > 0
			continue
		}
		expired, err := t.firstTooYoung(ctx, i, bounds.Start, s.policy.ExpiresAt, s.now)
		if err != nil {
			return err
		}
		expired = min(expired, retained)
		if expired > bounds.Start {
			before[i] = expired
		}
	}
	return t.trim(ctx, before, s.guard)
}

// trimBySize removes the oldest commits, across partitions, until the topic is no
// more than slack over its size. It removes nothing that is written after
// it began, because a fast writer could keep it going for ever.
func (t *topic) trimBySize(ctx context.Context, s *settings, slack int64) error {
	initial := t.bounds()
	for excess := s.policy.ExcessBytes(t.size()); excess > 0; {
		oldest, err := t.oldestRuns(ctx, excess)
		if err != nil {
			return err
		}
		// If something else has shrunk the topic since, fewer records need go.
		excess = s.policy.ExcessBytes(t.size())
		before := map[int]int64{}
		for _, r := range oldest {
			if excess <= 0 || r.partition >= len(initial) || r.End > initial[r.partition].End {
				break
			}
			if r.End > t.retainedFrom(r.partition) { // and no newer record goes in its place
				s.held = true
				break
			}
			before[r.partition] = r.End
			excess -= r.Bytes
		}
		if err := t.trim(ctx, before, s.guard); err != nil || len(before) == 0 {
			return err
		}
		excess = s.policy.ExcessBytes(t.size())
		if excess <= slack {
			break
		}
	}
	return nil
}

func (t *topic) trim(ctx context.Context, before map[int]int64, guard topiclog.Guard) error {
	var trims errgroup.Group
	trims.SetLimit(maxAtOnce)
	for partition, offset := range before {
		trims.Go(func() error {
			removed, err := t.Trim(ctx, partition, offset, t.sparingWork(guard, partition, offset))
			t.recordWork(removed)
			t.cleaner.logger.Debug("trimmed", "topic", t.Name(), "partition", partition,
				"before", offset, "records", removed.Records, "bytes", removed.Bytes)
			return err
		})
	}
	return trims.Wait()
}

// retainedFrom returns the first offset that some work group has yet to acknowledge, or that
// belongs to an open transaction.
func (t *topic) retainedFrom(partition int) int64 {
	retained := t.cleaner.groups.RetainedFrom(t.Topic, partition)
	if bounds, stable, _ := t.StableBounds(partition); stable < bounds.End { // a deleted topic fails the trim
		return min(retained, stable)
	}
	return retained
}

// sparingWork adds to retention's guard that no work group has come to need a record before an
// offset. A trim that the user asked for has no guard, and gets none.
func (t *topic) sparingWork(guard topiclog.Guard, partition int, before int64) topiclog.Guard {
	if guard == nil {
		return nil
	}
	return func(config log.Config) error {
		if t.retainedFrom(partition) < before {
			return errChanged
		}
		return guard(config)
	}
}
