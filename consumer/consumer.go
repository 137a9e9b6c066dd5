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

// A Consumer reads one topic. It is safe for concurrent use, but each call of
// Poll says that all records returned so far have been handled: goroutines that
// share a group's consumer should set [Options.ManualCommit].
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

func (cur *cursor) handledOffset() int64 { return cur.handled }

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

func (c *Consumer[K, V]) cursor(partition int) (*cursor, error) {
	if err := c.bind(context.Background()); err != nil {
		return nil, err
	}
	if c.mu.topic == nil {
		return nil, errs.New(errs.NotFound, "there is no topic %s yet; create it, or write to it first", c.typed.Name)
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

// Seek makes the next poll of a partition begin at an offset, which is at most
// the partition's end. It never moves a group's committed offset back.
func (c *Consumer[K, V]) Seek(to streambed.Position) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	cur, err := c.cursor(to.Partition)
	if err != nil {
		return err
	}
	bounds, err := c.mu.topic.Bounds(to.Partition)
	if err != nil {
		return err
	}
	// An offset past the end, once committed, would skip records not yet written.
	if to.Offset < 0 || to.Offset > bounds.End {
		return errs.New(errs.Invalid, "%s/%d: cannot seek to offset %d; use %d to %d",
			c.typed.Name, to.Partition, to.Offset, bounds.Start, bounds.End)
	}
	cur.MoveTo(to.Offset)
	cur.handled = min(cur.handled, to.Offset) // the records in hand are not handled yet
	c.changed.Notify()
	return nil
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
	err := c.commitAll(context.Background(), (*cursor).handledOffset)
	if errors.Is(err, errs.NotFound) {
		return nil // the offsets went with the topic
	}
	return err
}
