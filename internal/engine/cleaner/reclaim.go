package cleaner

import (
	"context"
	"time"

	"github.com/streambed/streambed/internal/engine/topiclog"
)

// Reclaiming flushes the memtables and rewrites the tables around the garbage, so
// the less there is to gain, the longer it waits.
const (
	minGarbageBytes    = 1 << 20  // less than this is not reclaimed
	urgentGarbageBytes = 32 << 20 // this much is reclaimed at once
	reclaimMuchEvery   = 10 * time.Second
	reclaimLittleEvery = 10 * time.Minute // for less than an eighth of the topic's size
)

func (t *topic) reclaimIfDue(ctx context.Context) (millis, error) {
	c := t.cleaner
	if t.Err() != nil {
		return c.deleted.reclaimIfDue(ctx, t)
	}

	now := c.now()
	wait := pause{from: t.reclaimedAt}
	garbage := t.Garbage()
	switch {
	case garbage < minGarbageBytes:
		return never, nil
	case garbage >= urgentGarbageBytes:
	case garbage >= t.size()/8:
		wait.length = reclaimMuchEvery
	default:
		wait.length = reclaimLittleEvery
	}
	if due := wait.end(now); due > now {
		return due, nil
	}
	t.reclaimedAt = now
	return now, t.ReclaimWhatPays(ctx)
}

// deletedTopics has the deleted topics whose space has not been given back. Small topics share tables,
// so reclaiming them one by one would rewrite those over and over. Only the
// reclaiming job uses it.
type deletedTopics struct {
	topics map[*topiclog.Topic]struct{}
	bytes  int64
	pause  pause
}

// reclaimIfDue adds t, and reclaims all of the topics once they are large enough or the pause has ended.
func (d *deletedTopics) reclaimIfDue(ctx context.Context, t *topic) (millis, error) {
	if !t.deletionSeen {
		t.deletionSeen = true
		d.topics[t.Topic] = struct{}{}
		d.bytes += t.size() + t.Garbage()
	}
	if _, pending := d.topics[t.Topic]; !pending {
		return never, nil
	}
	now := t.cleaner.now()
	if due := d.pause.end(now); due > now && d.bytes < minGarbageBytes {
		return due, nil
	}
	for waiting := range d.topics {
		if err := waiting.Reclaim(ctx); err != nil {
			return never, err
		}
		delete(d.topics, waiting)
	}
	d.bytes = 0
	d.pause = pause{now, reclaimMuchEvery}
	return never, nil
}
