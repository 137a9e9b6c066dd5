package cleaner

import (
	"fmt"
	"time"

	"github.com/streambed/streambed/compact"
	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/log"
)

// The background logs a holder once it is so far behind, and again at that interval.
const (
	logHolderAfter = time.Hour
	logHolderEvery = 24 * time.Hour
)

// Holders returns those that compaction of t waits for, by name.
func (c *Cleaner) Holders(t *topiclog.Topic) []compact.Holder { return c.topic(t).holders() }

func (t *topic) holders() (holders []compact.Holder) {
	if !t.Config().Compact {
		return nil
	}
	for _, h := range t.cleaner.groups.Holders(t.Topic) {
		holders = append(holders, t.measure(h))
	}
	return holders
}

// measure reads one batch for each partition that h is behind in.
func (t *topic) measure(h group.Holder) compact.Holder {
	holder := compact.Holder{Name: h.Name, Kind: h.Kind, Topic: t.Name(), Running: h.Running}
	holder.Release = fmt.Sprintf("start application %s again, or remove it with streams.Reset", h.Name)
	if h.Kind == group.Push {
		holder.Release = fmt.Sprintf("run the push again, or remove group %s with DB.DeleteGroup", h.Name)
	}
	oldest := never
	for partition, bounds := range t.bounds() {
		next, _ := t.cleaner.groups.Committed(h.Name, t.Topic, partition)
		next = max(next, bounds.Start)
		if next >= bounds.End {
			continue
		}
		arrived, err := new(arrival).of(t, partition, next)
		if arrived == never && err == nil {
			continue // only a gap is left
		}
		oldest = min(oldest, arrived)
		holder.Offsets += bounds.End - next
		holder.Bytes += t.storedMark(partition).bytesFrom(bounds, next)
	}
	if oldest != never {
		holder.Since = clock.Time(int64(oldest))
	}
	return holder
}

// bytesFrom estimates the stored size of a partition's records from offset next on,
// taking all records to be alike.
func (m mark) bytesFrom(b log.Bounds, next int64) int64 {
	clean := max(m.Clean, b.Start)
	survivors := float64(min(m.Survivors, clean-b.Start))
	held := float64(b.End - max(next, clean))
	if next < clean {
		held += survivors * float64(clean-next) / float64(clean-b.Start)
	}
	return int64(float64(b.Bytes) * held / max(survivors+float64(m.dirty(b)), 1))
}

// logHolders warns of the chosen holders that have something left to read.
func (t *topic) logHolders(chosen func(compact.Holder) bool) {
	for _, h := range t.holders() {
		if h.Offsets > 0 && chosen(h) {
			t.cleaner.logger.Warn("compaction is held back", "topic", h.Topic, h.Kind, h.Name, "running", h.Running,
				"offsets", h.Offsets, "bytes", h.Bytes, "since", h.Since, "release", h.Release)
		}
	}
}

// stopAtHolders has the background take the partition to end where its holders stand,
// and logs them if they are far behind. It returns when to look again.
func (c *compaction) stopAtHolders(all []*compaction) (instant, error) {
	if !c.policy.Compact {
		return never, nil
	}
	now := c.policy.now
	floor := max(c.floor(), c.bounds.Start)
	if floor >= c.bounds.End {
		return never, nil
	}
	c.bounds.End = floor
	arrived, err := c.waits.held.of(c.topic, c.index, floor)
	if err == nil && arrived.plus(logHolderAfter) <= now && c.warned.until(now) <= now {
		c.topic.logHolders(func(h compact.Holder) bool { return instant(h.Since.UnixMilli()).plus(logHolderAfter) <= now })
		for _, other := range all {
			other.warned = rest{now, logHolderEvery}
		}
	}
	return now.plus(floorEvery), err
}
