package compact

import (
	"context"
	"time"
)

// Reclaiming flushes the memtables and rewrites the tables around the garbage, so
// the less there is to gain, the longer it waits.
const (
	minGarbageBytes    = 1 << 20  // less is left until there is more
	urgentGarbageBytes = 32 << 20 // so much does not wait
	reclaimMuchEvery   = 10 * time.Second
	reclaimLittleEvery = 10 * time.Minute // for less than an eighth of the topic's size
)

func (t *topic) reclaimIfDue(ctx context.Context) (instant, error) {
	c := t.cleaner
	if t.Err() != nil {
		if err := t.Reclaim(ctx); err != nil {
			return never, err
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.mu.topics, t.Topic)
		return never, nil
	}

	now, pause := c.now(), rest{from: t.reclaimedAt}
	switch garbage := t.Garbage(); {
	case garbage < minGarbageBytes:
		return never, nil
	case garbage >= urgentGarbageBytes:
	case garbage >= t.size()/8:
		pause.length = reclaimMuchEvery
	default:
		pause.length = reclaimLittleEvery
	}
	if due := pause.until(now); due > now {
		return due, nil
	}
	t.reclaimedAt = now
	return now, t.Reclaim(ctx)
}
