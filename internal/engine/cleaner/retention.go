package cleaner

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed/internal/engine/topiclog"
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

// retention is the trimming job's memory of a topic.
type retention struct {
	rest   rest
	oldest []arrival // by partition
}

func (t *topic) trimIfDue(ctx context.Context) (instant, error) {
	p := t.policy()
	due, err := t.trimDue(p)
	if err != nil || due > p.now {
		return due, err
	}
	t.retention = retention{rest: rest{p.now, trimEvery}}
	if err := t.trimByAge(ctx, p); err != nil {
		return never, err
	}
	return p.now.plus(trimEvery), t.trimBySize(ctx, p, p.slack())
}

// slack is how far over its size a topic may be without being trimmed at once.
func (p policy) slack() int64 { return min(p.RetainBytes/16, maxSlackBytes) }

func (t *topic) trimDue(p policy) (instant, error) {
	r, due := &t.retention, never
	if p.RetainBytes >= 0 {
		switch excess := t.size() - p.RetainBytes; {
		case excess > p.slack():
			return p.now, nil
		case excess > 0:
			due = p.now
		}
	}
	if p.RetainFor >= 0 {
		cut := t.bounds()
		r.oldest = append(r.oldest, make([]arrival, len(cut)-len(r.oldest))...)
		for i, bounds := range cut {
			if bounds.Bytes == 0 {
				continue
			}
			oldest, err := r.oldest[i].of(t, i, bounds.Start)
			if err != nil {
				return never, err
			}
			due = min(due, oldest.plus(p.RetainFor))
		}
	}
	return max(due, r.rest.until(p.now)), nil
}

func (t *topic) trimByAge(ctx context.Context, p policy) error {
	if p.RetainFor < 0 {
		return nil
	}
	before := map[int]int64{}
	for i, bounds := range t.bounds() {
		expired, err := t.horizon(ctx, i, bounds.Start, p.RetainFor, p.now)
		if err != nil {
			return err
		}
		if expired > bounds.Start {
			before[i] = expired
		}
	}
	return t.trim(ctx, before, p.guard)
}

// trimBySize removes the oldest commits, across partitions, until the topic is no
// more than slack over its size. So as not to chase a writer for ever, it removes
// nothing that is written meanwhile.
func (t *topic) trimBySize(ctx context.Context, p policy, slack int64) error {
	if p.RetainBytes < 0 {
		return nil
	}
	found := t.bounds()
	for excess := t.size() - p.RetainBytes; excess > 0; {
		oldest, err := t.oldestRuns(ctx, excess)
		if err != nil {
			return err
		}
		// If something else has shrunk the topic since, fewer records need go.
		excess = t.size() - p.RetainBytes
		before := map[int]int64{}
		for _, r := range oldest {
			if excess <= 0 || r.partition >= len(found) || r.End > found[r.partition].End {
				break
			}
			before[r.partition] = r.End
			excess -= r.Bytes
		}
		if err := t.trim(ctx, before, p.guard); err != nil || len(before) == 0 {
			return err
		}
		excess = t.size() - p.RetainBytes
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
			removed, err := t.Trim(ctx, partition, offset, guard)
			t.count(removed)
			t.cleaner.logger.Debug("trimmed", "topic", t.Name(), "partition", partition,
				"before", offset, "records", removed.Records, "bytes", removed.Bytes)
			return err
		})
	}
	return trims.Wait()
}
