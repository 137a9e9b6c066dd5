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

// The rewriting job warns of a holder that is logHolderAfter behind, and repeats
// the warning every logHolderEvery.
const (
	logHolderAfter = time.Hour
	logHolderEvery = 24 * time.Hour
)

// Holders returns the holders that the cleaning of t waits for, sorted by name.
func (c *Cleaner) Holders(t *topiclog.Topic) []compact.Holder { return c.topic(t).holders() }

func (t *topic) holders() (holders []compact.Holder) {
	config := t.Config()
	expires := config.RetainFor != log.Forever || config.RetainBytes != log.Forever
	if !config.Compact && !expires {
		return nil
	}
	for _, h := range t.cleaner.groups.Holders(t.Topic) {
		if config.Compact || h.Kind == group.Work {
			holders = append(holders, t.measure(h))
		}
	}
	return holders
}

// measure works out how far behind h is. It reads one batch for each partition that h is behind in.
func (t *topic) measure(h group.Holder) compact.Holder {
	holder := compact.Holder{Name: h.Name, Kind: h.Kind, Topic: t.Name(), Running: h.Running}
	switch h.Kind {
	case group.Push:
		holder.Release = fmt.Sprintf("run the push again, or remove group %s with DB.DeleteGroup", h.Name)
	case group.Work:
		holder.Release = fmt.Sprintf("let consumer.Work finish its records, or remove group %s with DB.DeleteGroup", h.Name)
	default:
		holder.Release = fmt.Sprintf("start application %s again, or remove it with streams.Reset", h.Name)
	}
	oldest := never
	for partition, bounds := range t.bounds() {
		next := max(t.cleaner.groups.NextOf(h, t.Topic, partition), bounds.Start)
		if next >= bounds.End {
			continue
		}
		arrived, err := new(cachedArrival).get(t, partition, next)
		if arrived == never && err == nil {
			continue // all of those offsets have been removed
		}
		oldest = min(oldest, arrived)
		holder.Offsets += bounds.End - next
		holder.Bytes += t.storedProgress(partition).bytesFrom(bounds, next)
	}
	if oldest != never {
		holder.Since = clock.Time(int64(oldest))
	}
	return holder
}

// bytesFrom estimates the stored size of a partition's records from offset next on,
// assuming that all records have the same size.
func (p progress) bytesFrom(b log.Bounds, next int64) int64 {
	clean := max(p.Clean, b.Start)
	cleanRecords := float64(min(p.CleanRecords, clean-b.Start))
	held := float64(b.End - max(next, clean))
	if next < clean {
		held += cleanRecords * float64(clean-next) / float64(clean-b.Start)
	}
	return int64(float64(b.Bytes) * held / max(cleanRecords+float64(p.dirty(b)), 1))
}

// logHolders warns of the chosen holders that have something left to read.
func (t *topic) logHolders(chosen func(compact.Holder) bool) {
	message := "compaction is held back"
	if !t.Config().Compact {
		message = "retention is held back"
	}
	for _, h := range t.holders() {
		if h.Offsets > 0 && chosen(h) {
			t.cleaner.logger.Warn(message, "topic", h.Topic, h.Kind, h.Name, "running", h.Running,
				"offsets", h.Offsets, "bytes", h.Bytes, "since", h.Since, "release", h.Release)
		}
	}
}

// warnOfWorkGroups logs the work groups that retention has to wait for, if they are far behind.
func (t *topic) warnOfWorkGroups(now millis) {
	if t.retentionWarning.end(now) > now {
		return
	}
	t.logHolders(func(h compact.Holder) bool {
		isFarBehind := h.Kind == group.Work && millis(h.Since.UnixMilli()).add(logHolderAfter) <= now
		if isFarBehind {
			t.retentionWarning = pause{now, logHolderEvery}
		}
		return isFarBehind
	})
}

// stopAtHolders lowers c.bounds.End to the first offset that a holder has yet to read, and
// warns of holders that are far behind. It returns when to look again.
func (c *compaction) stopAtHolders(all []*compaction) (millis, error) {
	if !c.config.Compact {
		return never, nil
	}
	now := c.now
	heldFrom := max(c.heldFrom(), c.bounds.Start)
	if heldFrom >= c.bounds.End {
		return never, nil
	}
	c.bounds.End = heldFrom
	arrived, err := c.arrivals.held.get(c.topic, c.index, heldFrom)
	if err == nil && arrived.add(logHolderAfter) <= now && c.warningPause.end(now) <= now {
		c.topic.logHolders(func(h compact.Holder) bool { return millis(h.Since.UnixMilli()).add(logHolderAfter) <= now })
		for _, other := range all {
			other.warningPause = pause{now, logHolderEvery}
		}
	}
	return now.add(checkHoldersEvery), err
}
