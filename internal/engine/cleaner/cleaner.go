package cleaner

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/streambed/streambed/compact"
	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// A Cleaner applies the retention and compaction settings of a database's topics.
// It is safe for concurrent use.
type Cleaner struct {
	store  *store.Store
	log    *topiclog.Log
	groups *group.Groups
	logger *slog.Logger
	// tracker gives the time, and the records' ages.
	tracker *clock.Tracker

	// rewriteLock is held while a topic is compacted or repacked, so that only one key table
	// exists at a time. It is a channel so that waiting can be cancelled.
	rewriteLock chan struct{}
	tableKeys   int // the most keys that a key table holds; under rewriteLock

	onRemoval func(context.Context, *topiclog.Topic) error

	deleted deletedTopics
	jobs    []*job // empty if nothing is cleaned in the background
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu struct {
		sync.Mutex
		topics map[*topiclog.Topic]*topic
	}
}

// A topic is the cleaner's state for one topic of the log.
type topic struct {
	*topiclog.Topic
	cleaner *Cleaner

	// Each of these is used by one job only.
	retention        retention
	retentionWarning pause        // after the work groups that hold retention back were logged
	partitions       []*partition // under Cleaner.rewriteLock
	reclaimedAt      millis
	deletionSeen     bool

	mu struct {
		sync.Mutex
		progress map[int]progress // as stored, by partition
		removed  topiclog.Removed
		lastRun  time.Time
		failures [len(jobNames)]failure
	}
}

// Start loads the cleaner's progress and, if it is to work in the background, starts its jobs.
func Start(s *store.Store, l *topiclog.Log, groups *group.Groups, tracker *clock.Tracker, logger *slog.Logger, background bool) (*Cleaner, error) {
	c := &Cleaner{
		store:       s,
		log:         l,
		groups:      groups,
		tracker:     tracker,
		logger:      logger,
		rewriteLock: make(chan struct{}, 1),
		tableKeys:   maxTableKeys,
		onRemoval:   func(context.Context, *topiclog.Topic) error { return nil },
	}
	c.deleted.topics = map[*topiclog.Topic]struct{}{}
	c.mu.topics = map[*topiclog.Topic]*topic{}
	if err := c.loadProgress(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	c.cancel = cancel
	if background {
		c.jobs = []*job{
			trimming:   c.newJob(trimming, (*topic).trimIfDue),
			rewriting:  c.newJob(rewriting, (*topic).rewriteIfDue),
			reclaiming: c.newJob(reclaiming, (*topic).reclaimIfDue),
		}
	}
	for _, j := range c.jobs {
		c.running.Go(func() { j.run(ctx) })
	}
	return c, nil
}

// OnRemoval has Trim and Erase call tell when they may have removed records that a work group has
// yet to handle. Call it before either.
func (c *Cleaner) OnRemoval(tell func(context.Context, *topiclog.Topic) error) { c.onRemoval = tell }

// Stop ends the background jobs, and waits for them.
func (c *Cleaner) Stop() {
	c.cancel()
	c.running.Wait()
}

// Compact does all that t's *settings allow now, whatever its dirty ratio, and
// gives the disk space back.
func (c *Cleaner) Compact(ctx context.Context, t *topiclog.Topic) error {
	if err := c.writable(ctx, t); err != nil {
		return err
	}
	for {
		if err := c.topic(t).clean(ctx); !errors.Is(err, errChanged) {
			return err
		}
	}
}

func (t *topic) clean(ctx context.Context) error {
	s := t.settings(0)
	if err := t.trimByAge(ctx, s); err != nil {
		return err
	}
	if err := t.rewriteAll(ctx, s); err != nil {
		return err
	}
	// Size comes last, so that no record goes to make room for superseded ones.
	if err := t.trimBySize(ctx, s, 0); err != nil {
		return err
	}
	t.recordWork(topiclog.Removed{})
	if err := t.Reclaim(ctx); err != nil {
		return err
	}
	return t.cleaner.saveAges(ctx)
}

// Trim removes the records before an offset from each of some partitions of t.
// If one of the offsets is out of range, it removes nothing.
func (c *Cleaner) Trim(ctx context.Context, t *topiclog.Topic, before map[int]int64) error {
	if err := c.writable(ctx, t); err != nil {
		return err
	}
	overrides := false
	for partition, offset := range before {
		bounds, err := t.Bounds(partition)
		if err != nil {
			return err
		}
		if offset < 0 || offset > bounds.End {
			return errs.New(errs.Invalid, "%s/%d: cannot trim before offset %d; use 0 to the partition's end, %d",
				t.Name(), partition, offset, bounds.End)
		}
		overrides = overrides || offset > c.groups.RetainedFrom(t, partition)
	}
	err := c.topic(t).trim(ctx, before, nil)
	if overrides {
		err = cmp.Or(err, c.onRemoval(ctx, t))
	}
	return err
}

// Erase removes an erasure's records from t, and returns how many there were.
func (c *Cleaner) Erase(ctx context.Context, t *topiclog.Topic, e *topiclog.Erasure) (records int64, _ error) {
	if err := c.writable(ctx, t); err != nil {
		return 0, err
	}
	removed, err := t.Erase(ctx, e)
	c.topic(t).recordWork(removed)
	if removed.Records > 0 {
		err = cmp.Or(err, c.onRemoval(ctx, t))
	}
	return removed.Records, err
}

// Deleted tells the cleaner that t was deleted, so that it gives the disk space back.
func (c *Cleaner) Deleted(t *topiclog.Topic) {
	state := c.topic(t)
	c.mu.Lock()
	delete(c.mu.topics, t)
	c.mu.Unlock()
	for _, j := range c.jobs {
		j.add(state)
	}
}

// Stats returns how far the cleaning of t has come.
func (c *Cleaner) Stats(t *topiclog.Topic) compact.Stats {
	state := c.topic(t)
	allBounds := state.bounds()
	state.mu.Lock()
	defer state.mu.Unlock()
	stats := compact.Stats{RemovedRecords: state.mu.removed.Records, RemovedBytes: state.mu.removed.Bytes, LastRun: state.mu.lastRun}
	for _, f := range state.mu.failures {
		stats.Err = errors.Join(stats.Err, f.err)
	}
	if t.Config().Compact {
		for i, bounds := range allBounds {
			stats.DirtyOffsets += state.mu.progress[i].dirty(bounds)
		}
	}
	return stats
}

// writable returns why records cannot be removed now. Calls check it first, so that they
// fail in the same way whether or not they would find anything to remove.
func (c *Cleaner) writable(ctx context.Context, t *topiclog.Topic) error {
	if c.store.ReadOnly() {
		return errs.New(errs.ReadOnly,
			"topic %s: the database was opened read-only; open it without that option to remove records", t.Name())
	}
	if err := c.store.Err(); err != nil {
		return err
	}
	return ctx.Err()
}

func (c *Cleaner) topic(t *topiclog.Topic) *topic {
	c.mu.Lock()
	defer c.mu.Unlock()
	state := c.mu.topics[t]
	if state == nil {
		state = &topic{Topic: t, cleaner: c}
		state.mu.progress = map[int]progress{}
		if t.Err() == nil { // a deleted topic would stay in the map for ever
			c.mu.topics[t] = state
		}
	}
	return state
}

func (c *Cleaner) topics() (all []*topic) {
	for _, t := range c.log.Topics() {
		all = append(all, c.topic(t))
	}
	return all
}

func (t *topic) bounds() []log.Bounds { return t.cleaner.log.AllBounds(t.Topic)[0] }

func (t *topic) size() (bytes int64) {
	for _, bounds := range t.bounds() {
		bytes += bounds.Bytes
	}
	return bytes
}

// recordWork adds a piece of work to the topic's statistics.
func (t *topic) recordWork(removed topiclog.Removed) {
	now := t.cleaner.now()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.mu.removed.Records += removed.Records
	t.mu.removed.Bytes += max(removed.Bytes, 0) // a rewrite with another compression may grow the topic
	t.mu.lastRun = clock.Time(int64(now))
}
