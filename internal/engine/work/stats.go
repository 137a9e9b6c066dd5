package work

import (
	"errors"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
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
		c := census{Workers: ws, group: name, stats: stats, oldest: never, live: ws.worker(name)}
		// A damaged database is when the figures are wanted most, so it gets those that can be had.
		if err := c.take(); err != nil && !errors.Is(err, errs.Corrupt) && !errors.Is(err, errs.NotFound) {
			return nil, err
		}
		if ws.worker(name) == c.live { // or else another worker has changed the ledgers
			return &c.stats, nil
		}
	}
}

// A census works out the figures of one group as of one commit, so that each record counts once. It takes
// the topics' bounds together with the worker's tallies. No worker has yet changed a partition that has no
// tally then, so that is counted from what was stored before.
type census struct {
	*Workers
	group string
	live  *worker // or nil

	committed map[partitionID]int64
	snapshot  *store.Snapshot
	tallies   map[partitionID]tally

	stats  log.WorkStats
	sum    tally // of all the entries that are not dead
	oldest int64 // the earliest arrival so far
	finder finder
}

type partitionID struct {
	topic *topiclog.Topic
	index int
}

func (c *census) take() (err error) {
	c.committed = map[partitionID]int64{}
	if t, err := c.log.Topic(c.stats.Topic); err == nil {
		for _, o := range c.groups.Offsets(c.group, t) {
			c.committed[partitionID{t, o.Partition}] = o.Next
		}
	}
	if c.snapshot, err = c.store.Snapshot(); err != nil {
		return err
	}
	defer c.snapshot.Close()
	topics, cut := c.log.NamedBounds(c.copyTallies, c.stats.Topic, c.stats.DeadLetters)
	for i, t := range topics {
		for index, bounds := range cut[i] {
			l := newLedger(c.snapshot, c.group, t, index)
			err = errors.Join(err, c.addPartition(&l, bounds))
		}
	}
	c.divideEntries()
	if c.oldest != never && c.sum.entries+c.stats.Waiting > 0 {
		c.stats.OldestAge = max(c.clock.Now().Sub(clock.Time(c.oldest)), 0)
	}
	return err
}

// copyTallies runs under the publish lock.
func (c *census) copyTallies() {
	if c.live == nil {
		return
	}
	c.tallies = map[partitionID]tally{}
	for _, in := range c.live.inputs() {
		for _, loaded := range in.loaded.Range {
			p := loaded.(*partition)
			c.tallies[partitionID{p.topic, p.index}] = p.tally
		}
	}
}

// divideEntries counts each entry as running, retrying or waiting.
func (c *census) divideEntries() {
	var first, again int64
	if c.live != nil {
		first = c.live.runningFirst.Load()
		again = c.live.runningAgain.Load()
	}
	first = min(first, c.sum.entries-c.sum.retries)
	again = min(again, c.sum.retries)
	c.stats.Running = first + again
	c.stats.Retrying = c.sum.retries - again
	c.stats.Waiting += c.sum.entries - c.sum.retries - first
}

func (c *census) addPartition(l *ledger, bounds log.Bounds) error {
	id := partitionID{l.topic, l.index}
	from, end := max(bounds.Start, c.committed[id]), bounds.End
	known, hasTally := c.tallies[id]
	c.sum.add(known)
	if l.topic.Name() == c.stats.DeadLetters {
		redriven, err := l.offset(partRedriven)
		if err != nil {
			return err
		}
		var dead int64
		if hasTally {
			dead, err = countFrom(l, bounds, max(redriven, known.position))
		} else {
			dead, err = countDead(l, bounds)
		}
		c.stats.Dead += dead
		if err != nil || redriven == 0 {
			return err
		}
		end = min(end, redriven)
	}
	position, err := l.offset(partPosition)
	if err != nil {
		return err
	}
	if err := c.addEntries(l, from, position, hasTally); err != nil {
		return err
	}
	next, err := c.first(l, max(from, position), end)
	if err == nil && hasTally {
		next, err = c.first(l, max(from, known.position), end)
	}
	c.stats.Waiting += end - next
	return err
}

// first returns the offset of the first record in a range, or its end, and notes the record's age.
func (c *census) first(l *ledger, from, end int64) (int64, error) {
	record, err := c.finder.from(l, from, end)
	if record == nil {
		return end, err
	}
	c.oldest = min(c.oldest, record.Arrival)
	return record.Offset, nil
}

// addEntries leaves out those whose records are gone. Of entries that are in a tally, it needs only the oldest.
func (c *census) addEntries(l *ledger, from, to int64, hasTally bool) error {
	return l.scan(from, to, func(e entry) error {
		found, err := c.first(l, e.offset, e.offset+1)
		switch {
		case found != e.offset:
			return err
		case hasTally:
			return errEnough
		}
		c.sum.count(e.retry, 1)
		return nil
	})
}
