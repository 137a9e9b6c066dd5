package cleaner

import (
	"context"
	"time"

	"github.com/streambed/streambed/internal/engine/topiclog"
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
		return c.deleted.reclaimIfDue(ctx, t)
	}

	now := c.now()
	pause := rest{from: t.reclaimedAt}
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

// deleted has the deleted topics whose space is not yet back. Small topics share tables,
// so reclaiming them one by one would rewrite those over and over. It belongs to the
// reclaiming job.
type deleted struct {
	topics map[*topiclog.Topic]struct{}
	bytes  int64
	rest   rest
}

// reclaimIfDue adds t, and reclaims all of the topics once they are worth it or have waited.
func (d *deleted) reclaimIfDue(ctx context.Context, t *topic) (instant, error) {
	if !t.deletionSeen {
		t.deletionSeen = true
		d.topics[t.Topic] = struct{}{}
		d.bytes += t.size() + t.Garbage()
	}
	if _, waits := d.topics[t.Topic]; !waits {
		return never, nil
	}
	now := t.cleaner.now()
	if due := d.rest.until(now); due > now && d.bytes < minGarbageBytes {
		return due, nil
	}
	for waiting := range d.topics {
		if err := waiting.Reclaim(ctx); err != nil {
			return never, err
		}
		delete(d.topics, waiting)
	}
	d.bytes = 0
	d.rest = rest{now, reclaimMuchEvery}
	return never, nil
}
