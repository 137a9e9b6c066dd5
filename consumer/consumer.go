// Package consumer reads a topic, and remembers how far a group has come.
package consumer

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/errs"
	"github.com/streambed/streambed/internal/group"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/internal/wake"
	"github.com/streambed/streambed/log"
)

const (
	defaultMaxPollRecords  = 1000
	defaultMaxPollBytes    = 1 << 20
	defaultAutoCommitEvery = 5 * time.Second
)

// Options configure a consumer. The zero value, like nil, reads every partition
// from its oldest record and remembers nothing.
type Options struct {
	// Group names the offsets to resume from and commit to. A new group starts
	// at the oldest record.
	Group string
	// ManualCommit turns off automatic commits, which otherwise cover what
	// earlier polls returned, never the records of the latest.
	ManualCommit bool
	// AutoCommitEvery is the time between automatic commits. Zero means 5 s.
	AutoCommitEvery time.Duration
	// MaxPollRecords bounds what one poll returns. Zero means 1,000.
	MaxPollRecords int
	// MaxPollBytes ends a poll with the record that reaches it. Zero means 1 MiB.
	MaxPollBytes int
}

// A Consumer reads one topic. It is safe for concurrent use.
type Consumer[K, V any] struct {
	db      *engine.DB
	typed   typed.Topic[K, V]
	opts    Options
	changed wake.Signal
	closed  chan struct{}
	undo    []func()

	mu struct {
		sync.Mutex
		topic      *log.Topic // nil until it exists
		cursors    []*cursor  // by partition
		turn       int        // the partition that the next poll begins with
		lastCommit time.Time
	}
}

// A cursor is the consumer's place in one partition.
type cursor struct {
	*log.Reader
	handled int64 // the reader's offset when the latest poll began
}

// New returns a consumer of topic.
func New[K, V any](db *streambed.DB, topic streambed.Topic[K, V], opts *Options) (_ *Consumer[K, V], err error) {
	c := &Consumer[K, V]{db: (*engine.DB)(db), changed: wake.New(), closed: make(chan struct{})}
	if err := c.db.Err(); err != nil {
		return nil, err
	}
	if opts != nil {
		c.opts = *opts
	}
	if o := c.opts; o.AutoCommitEvery < 0 || o.MaxPollRecords < 0 || o.MaxPollBytes < 0 {
		return nil, errs.New(errs.Invalid,
			"consumer: AutoCommitEvery, MaxPollRecords and MaxPollBytes cannot be negative; use zero for the default")
	}
	c.opts.AutoCommitEvery = cmp.Or(c.opts.AutoCommitEvery, defaultAutoCommitEvery)
	c.opts.MaxPollRecords = cmp.Or(c.opts.MaxPollRecords, defaultMaxPollRecords)
	c.opts.MaxPollBytes = cmp.Or(c.opts.MaxPollBytes, defaultMaxPollBytes)
	if c.typed, err = typed.New(topic.Name, topic.Key, topic.Value, log.Config(topic.Config), nil); err != nil {
		return nil, err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	defer func() {
		if err != nil {
			c.release()
		}
	}()
	if c.opts.Group != "" {
		release, err := c.db.Groups().Hold(c.opts.Group)
		if err != nil {
			return nil, err
		}
		c.undo = append(c.undo, release)
	}
	c.undo = append(c.undo, c.db.Log().Watch(c.changed, topic.Name))
	c.mu.lastCommit = c.db.Clock().Now()
	if err := c.bind(context.Background()); err != nil {
		return nil, err
	}
	detach, err := c.db.Attach(c.Close)
	if err != nil {
		return nil, err
	}
	c.undo = append(c.undo, detach)
	return c, nil
}

func (c *Consumer[K, V]) release() {
	for _, undo := range c.undo {
		undo()
	}
}

// bind checks that the consumer is open, and opens the partitions that are new.
func (c *Consumer[K, V]) bind(ctx context.Context) (err error) {
	select {
	case <-c.closed:
		return errs.New(errs.Closed, "the consumer of %s, or its database, is closed; make a new one", c.typed.Name)
	default:
	}
	if c.mu.topic == nil {
		if c.mu.topic, err = c.typed.IfExists(ctx, c.db.Log()); c.mu.topic == nil {
			return err
		}
	}
	for p := len(c.mu.cursors); p < c.mu.topic.Partitions(); p++ {
		offset, committed := c.db.Groups().Committed(c.opts.Group, c.mu.topic, p)
		reader, err := c.mu.topic.NewReader(p, offset)
		if err != nil {
			return err
		}
		if !committed {
			reader.FromOldest()
		}
		c.mu.cursors = append(c.mu.cursors, &cursor{Reader: reader, handled: reader.Offset()})
	}
	return c.mu.topic.Err()
}

// Poll blocks until there is at least one record. A record that cannot be
// decoded gives the records before it, and then a [streambed.DecodeError] until
// [Consumer.Seek] moves past it.
func (c *Consumer[K, V]) Poll(ctx context.Context) ([]streambed.Record[K, V], error) {
	for {
		if records, err := c.poll(ctx); err != nil || len(records) > 0 {
			return records, err
		}
		stop := func() {}
		if c.autoCommits() {
			stop = c.db.Clock().AfterFunc(c.opts.AutoCommitEvery, c.changed.Notify)
		}
		select {
		case <-c.changed:
		case <-c.closed:
		case <-ctx.Done():
		}
		stop()
	}
}

func (c *Consumer[K, V]) autoCommits() bool { return c.opts.Group != "" && !c.opts.ManualCommit }

func (c *Consumer[K, V]) poll(ctx context.Context) (records []streambed.Record[K, V], err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.bind(ctx); err != nil || c.mu.topic == nil {
		return nil, cmp.Or(err, ctx.Err())
	}
	for _, cur := range c.mu.cursors {
		cur.handled = cur.Offset()
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if now := c.db.Clock().Now(); c.autoCommits() && now.Sub(c.mu.lastCommit) >= c.opts.AutoCommitEvery {
		if err := c.commitAll(ctx, func(cur *cursor) int64 { return cur.handled }); err != nil {
			return nil, err
		}
		c.mu.lastCommit = now
	}
	bounds, size := c.db.Log().Cut(c.mu.topic)[0], 0
	for range c.mu.cursors {
		p := c.mu.turn % len(c.mu.cursors)
		c.mu.turn = p + 1
		for cur := c.mu.cursors[p]; ; cur.Pass() {
			if len(records) == c.opts.MaxPollRecords || size >= c.opts.MaxPollBytes {
				c.changed.Notify() // there may be more for another goroutine's Poll
				return records, nil
			}
			stored, err := cur.Peek(bounds[p].End)
			if stored == nil && err == nil {
				break
			}
			r := streambed.Record[K, V]{Topic: c.typed.Name}
			if err == nil {
				r.Position = streambed.Position{Partition: p, Offset: stored.Offset}
				if failure := c.typed.Decode(p, &stored.Record, (*typed.Message[K, V])(&r.Message)); failure != nil {
					err = (*streambed.DecodeError)(failure)
				}
			}
			if err != nil {
				if c.mu.turn = p; len(records) > 0 {
					return records, nil
				}
				return nil, err
			}
			if records == nil {
				records = make([]streambed.Record[K, V], 0, min(bounds[p].End-stored.Offset, int64(c.opts.MaxPollRecords)))
			}
			records, size = append(records, r), size+stored.Size()
		}
	}
	return records, nil
}

func (c *Consumer[K, V]) cursor(partition int) (*cursor, error) {
	if err := c.bind(context.Background()); err != nil {
		return nil, err
	}
	if partition < 0 || partition >= len(c.mu.cursors) {
		return nil, errs.New(errs.Invalid, "topic %s has %d partitions, so none is numbered %d",
			c.typed.Name, len(c.mu.cursors), partition)
	}
	return c.mu.cursors[partition], nil
}

// Offset returns the offset that the next poll reads a partition from.
func (c *Consumer[K, V]) Offset(partition int) (int64, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	cur, err := c.cursor(partition)
	if err != nil {
		return 0, err
	}
	return cur.Offset(), nil
}

// Committed returns the offset that the group would resume a partition from.
func (c *Consumer[K, V]) Committed(partition int) (offset int64, ok bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, err := c.cursor(partition); err != nil {
		return 0, false, err
	}
	offset, ok = c.db.Groups().Committed(c.opts.Group, c.mu.topic, partition)
	return offset, ok, nil
}

// Seek makes the next poll of a partition begin at an offset.
func (c *Consumer[K, V]) Seek(to streambed.Position) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	cur, err := c.cursor(to.Partition)
	if err != nil {
		return err
	}
	if to.Offset < 0 {
		return errs.New(errs.Invalid, "%s/%d: offset %d is negative; offsets begin at 0", c.typed.Name, to.Partition, to.Offset)
	}
	cur.MoveTo(to.Offset)
	cur.handled = to.Offset
	c.changed.Notify()
	return nil
}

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

// commitAll commits the offsets that next gives, where they are a step forward.
func (c *Consumer[K, V]) commitAll(ctx context.Context, next func(*cursor) int64) error {
	var offsets []group.Offset
	for p, cur := range c.mu.cursors {
		if committed, _ := c.db.Groups().Committed(c.opts.Group, c.mu.topic, p); next(cur) > committed {
			offsets = append(offsets, group.Offset{Topic: c.mu.topic, Partition: p, Next: next(cur)})
		}
	}
	if len(offsets) == 0 {
		return nil
	}
	return c.db.Store().Commit(ctx, c.db.Groups().Commit(c.opts.Group, offsets))
}

// Close makes a last automatic commit, and ends a Poll that is waiting. Closing
// again does nothing.
func (c *Consumer[K, V]) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	select {
	case <-c.closed:
		return nil
	default:
	}
	close(c.closed)
	defer c.release()
	if !c.autoCommits() {
		return nil
	}
	err := c.commitAll(context.Background(), func(cur *cursor) int64 { return cur.handled })
	if errors.Is(err, errs.NotFound) {
		return nil // the offsets went with the topic
	}
	return err
}
