package work

import (
	"errors"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/log"
)

// Stats describes a work group. It returns nil for any other group.
func (ws *Workers) Stats(name string) (*log.WorkStats, error) {
	topic, isWork := ws.groups.WorkTopic(name)
	if !isWork {
		return nil, nil
	}
	for {
		stats := log.WorkStats{Topic: topic, DeadLetters: LettersName(name), Active: ws.groups.IsWorking(name)}
		c := census{Workers: ws, group: name, stats: stats, oldest: never, live: ws.counting(name)}
		// A damaged database is when the figures are wanted most, so it gets those that can be had.
		if err := c.take(); err != nil && !errors.Is(err, errs.Corrupt) && !errors.Is(err, errs.NotFound) {
			return nil, err
		}
		if c.live != nil || ws.counting(name) == nil { // or else a worker has begun to change the entries
			return &c.stats, nil
		}
	}
}

// counting returns a group's worker if that has the counts of its entries.
func (ws *Workers) counting(name string) *worker {
	if w := ws.worker(name); w != nil && w.counted.Load() {
		return w
	}
	return nil
}

// A census works out the figures of one group.
type census struct {
	*Workers
	group  string
	stats  log.WorkStats
	oldest int64 // the earliest arrival so far
	finder finder
	// live is nil unless a worker has the counts of the entries, so that they need not be read.
	live *worker
}

func (c *census) take() error {
	s := &c.stats
	err := c.addTopic(s.Topic)
	if w := c.live; w != nil {
		// A record may become a dead letter meanwhile, or stop being one. Either way it must be counted.
		before := w.count()
		err = errors.Join(err, c.addTopic(s.DeadLetters))
		after := w.count()
		if before.entries > after.entries {
			after = before
		}
		c.addCounts(after)
	} else {
		err = errors.Join(err, c.addTopic(s.DeadLetters))
	}
	if c.oldest != never {
		s.OldestAge = max(c.clock.Now().Sub(clock.Time(c.oldest)), 0)
	}
	return err
}

// counts are a worker's, over all its inputs.
type counts struct{ entries, retries, runningFirst, runningAgain int64 }

func (w *worker) count() counts {
	n := counts{runningFirst: w.runningFirst.Load(), runningAgain: w.runningAgain.Load()}
	for _, in := range w.inputs() {
		n.entries += in.entries.Load()
		n.retries += in.retries.Load()
	}
	return n
}

func (c *census) addCounts(n counts) {
	c.stats.Running = n.runningFirst + n.runningAgain
	c.stats.Retrying = max(n.retries-n.runningAgain, 0)
	c.stats.Waiting += max(n.entries-c.stats.Running-c.stats.Retrying, 0)
}

func (c *census) addTopic(name string) error {
	t, err := c.log.Topic(name)
	if err != nil {
		return nil //nolint:nilerr // there is no such topic yet
	}
	for i, bounds := range c.log.Cut(t)[0] {
		err = errors.Join(err, c.addPartition(t, i, bounds))
	}
	return err
}

func (c *census) addPartition(t *topiclog.Topic, index int, bounds log.Bounds) error {
	l := newLedger(c.store, c.group, t, index)
	from, end := bounds.Start, bounds.End
	if t.Name() == c.stats.Topic {
		committed, _ := c.groups.Committed(l.group, t, index)
		from = max(from, committed)
	} else {
		dead, err := countDead(&l, bounds)
		if err != nil {
			return err
		}
		c.stats.Dead += dead
		if end, err = l.offset(partRedriven); err != nil {
			return err
		}
	}
	position, err := l.offset(partPosition)
	if err != nil {
		return err
	}
	if err := c.addEntries(&l, from, position); err != nil {
		return err
	}
	next, err := c.finder.from(&l, max(from, position), end)
	if next != nil {
		c.stats.Waiting += end - next.Offset
		c.oldest = min(c.oldest, next.Arrival)
	}
	return err
}

// addEntries leaves out those whose records are gone.
func (c *census) addEntries(l *ledger, from, to int64) error {
	return l.scan(from, to, func(e entry) error {
		record, err := c.finder.at(l, e.offset)
		if record == nil {
			return err
		}
		c.oldest = min(c.oldest, record.Arrival)
		switch {
		case c.live != nil:
			return errEnough
		case e.retry == untried:
			c.stats.Waiting++
		default:
			c.stats.Retrying++
		}
		return nil
	})
}

// countDead returns how many of a partition's dead letters have not been redriven. It reads them
// only if some may have been removed.
func countDead(l *ledger, bounds log.Bounds) (count int64, _ error) {
	next, err := l.offset(partRedriven)
	next = max(next, bounds.Start)
	if err != nil || l.topic.Deletions(l.index).Intact >= bounds.End {
		return max(bounds.End-next, 0), err
	}
	var f finder
	for ; ; count++ {
		letter, err := f.from(l, next, bounds.End)
		if letter == nil {
			return count, err
		}
		next = letter.Offset + 1
	}
}
