package consumer

import (
	"context"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/typed"
)

// Poll blocks until there is at least one record. A record that cannot be
// decoded gives the records before it, and then a [streambed.DecodeError] until
// [Consumer.Seek] moves past it.
//
// Calling Poll, even with a context that has ended, tells automatic commits that
// the records of earlier polls have been handled.
func (c *Consumer[K, V]) Poll(ctx context.Context) ([]streambed.Record[K, V], error) {
	// A change wakes one Poll, which may leave records or an error for the next.
	defer c.changed.Notify()
	c.markHandled()
	for {
		records, commitIn, err := c.poll(ctx)
		if err != nil || len(records) > 0 {
			return records, err
		}
		stop := func() {}
		if commitIn > 0 {
			stop = c.db.Clock().AfterFunc(commitIn, c.changed.Notify)
		}
		select {
		case <-c.changed:
		case <-c.closed:
		case <-ctx.Done():
		}
		stop()
	}
}

func (c *Consumer[K, V]) markHandled() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, cur := range c.mu.cursors {
		cur.handled = cur.Offset()
	}
}

// poll does not wait for records. commitIn is autoCommit's result.
func (c *Consumer[K, V]) poll(ctx context.Context) (records []streambed.Record[K, V], commitIn time.Duration, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.bind(ctx); err != nil {
		return nil, 0, err
	}
	if err := ctx.Err(); err != nil || c.mu.topic == nil {
		return nil, 0, err
	}
	if commitIn, err = c.autoCommit(ctx); err != nil {
		return nil, 0, err
	}
	if records, err = c.read(); len(records) == 0 {
		return nil, commitIn, err
	}
	return records, 0, nil // the next poll meets the error, if there was one
}

// read takes the partitions in turn until a limit or an error stops it. After a
// limit the next read begins with the next partition, so that none is starved.
func (c *Consumer[K, V]) read() (records []streambed.Record[K, V], err error) {
	bounds, size := c.db.Log().Cut(c.mu.topic)[0], 0
	for range c.mu.cursors {
		p := c.mu.turn % len(c.mu.cursors)
		c.mu.turn = p + 1
		for cur := c.mu.cursors[p]; ; cur.Pass() {
			if len(records) == c.opts.MaxPollRecords || size >= c.opts.MaxPollBytes {
				return records, nil
			}
			stored, err := cur.Peek(bounds[p].End)
			if err != nil {
				c.mu.turn = p
				return records, err
			}
			if stored == nil {
				break
			}
			if records == nil {
				// A high MaxPollRecords is no promise that MaxPollBytes lets so many in.
				room := min(c.opts.MaxPollRecords, defaultMaxPollRecords)
				records = make([]streambed.Record[K, V], 0, min(bounds[p].End-stored.Offset, int64(room)))
			}
			r := streambed.Record[K, V]{Topic: c.typed.Name, Position: streambed.Position{Partition: p, Offset: stored.Offset}}
			if failure := c.typed.Decode(p, &stored.Record, (*typed.Message[K, V])(&r.Message)); failure != nil {
				c.mu.turn = p
				return records, (*streambed.DecodeError)(failure)
			}
			records, size = append(records, r), size+stored.Size()
		}
	}
	return records, nil
}
