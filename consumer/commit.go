package consumer

import (
	"context"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/errs"
	"github.com/streambed/streambed/internal/group"
)

// Commit records that the group has handled all that was polled or, given
// positions, each one's partition up to and including that record.
func (c *Consumer[K, V]) Commit(ctx context.Context, through ...streambed.Position) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.bind(ctx); err != nil {
		return err
	}
	if c.opts.Group == "" {
		return errs.New(errs.Invalid, "this consumer of %s has no group to commit to; set Options.Group", c.typed.Name)
	}
	if len(through) == 0 {
		return c.commitAll(ctx, (*cursor).Offset)
	}
	next := map[*cursor]int64{}
	for _, p := range through {
		cur, err := c.cursor(p.Partition)
		if err != nil {
			return err
		}
		if p.Offset < 0 || p.Offset >= cur.Offset() {
			return errs.New(errs.Invalid, "%s/%d: offset %d has not been polled; commit the Position of a record that was",
				c.typed.Name, p.Partition, p.Offset)
		}
		next[cur] = max(next[cur], p.Offset+1)
	}
	return c.commitAll(ctx, func(cur *cursor) int64 { return next[cur] })
}

func (c *Consumer[K, V]) autoCommits() bool { return c.opts.Group != "" && !c.opts.ManualCommit }

// autoCommit commits what has been handled, if that is due. If it is not due
// yet, and there is something to commit, it returns how long remains.
func (c *Consumer[K, V]) autoCommit(ctx context.Context) (dueIn time.Duration, err error) {
	if !c.autoCommits() || len(c.ahead((*cursor).handledOffset)) == 0 {
		return 0, nil
	}
	now := c.db.Clock().Now()
	if passed := now.Sub(c.mu.lastCommit); passed >= 0 && passed < c.opts.AutoCommitEvery {
		return c.opts.AutoCommitEvery - passed, nil
	}
	if err := c.commitAll(ctx, (*cursor).handledOffset); err != nil {
		return 0, err
	}
	c.mu.lastCommit = now
	return 0, nil
}

// ahead returns the offsets that next gives, where they are a step forward.
func (c *Consumer[K, V]) ahead(next func(*cursor) int64) (offsets []group.Offset) {
	for p, cur := range c.mu.cursors {
		if committed, _ := c.db.Groups().Committed(c.opts.Group, c.mu.topic, p); next(cur) > committed {
			offsets = append(offsets, group.Offset{Topic: c.mu.topic, Partition: p, Next: next(cur)})
		}
	}
	return offsets
}

func (c *Consumer[K, V]) commitAll(ctx context.Context, next func(*cursor) int64) error {
	offsets := c.ahead(next)
	if len(offsets) == 0 {
		return nil
	}
	return c.db.Store().Commit(ctx, c.db.Groups().Commit(c.opts.Group, offsets))
}
