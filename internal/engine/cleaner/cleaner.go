package cleaner

import (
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

	// rewriting is held while a topic is compacted or repacked, so that there is
	// one table at a time. It is a channel so that waiting can be cancelled.
	rewriting chan struct{}
	tableKeys int // the most that a table holds; under rewriting

	deleted deleted
	jobs    []*job // none unless it works in the background
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu struct {
		sync.Mutex
		topics map[*topiclog.Topic]*topic
	}
}

// A topic is what the cleaner knows of one.
type topic struct {
	*topiclog.Topic
	cleaner *Cleaner

	// Each of these belongs to one job.
	retention    retention
	partitions   []*partition // under Cleaner.rewriting
	reclaimedAt  instant
	deletionSeen bool

	mu struct {
		sync.Mutex
		marks    map[int]mark // as stored, by partition
		removed  topiclog.Removed
		lastRun  time.Time
		failures [len(jobNames)]failure
	}
}

// Start loads the cleaner's progress and, if it is to work in the background, starts its jobs.
func Start(s *store.Store, l *topiclog.Log, groups *group.Groups, tracker *clock.Tracker, logger *slog.Logger, background bool) (*Cleaner, error) {
	c := &Cleaner{
		store: s, log: l, groups: groups, tracker: tracker, logger: logger,
		rewriting: make(chan struct{}, 1), tableKeys: maxTableKeys,
	}
	c.deleted.topics = map[*topiclog.Topic]struct{}{}
	c.mu.topics = map[*topiclog.Topic]*topic{}
	if err := c.loadMarks(); err != nil {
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

// Stop ends the background jobs, and waits for them.
func (c *Cleaner) Stop() {
	c.cancel()
	c.running.Wait()
}

// Compact does all that t's settings allow now, whatever its dirty ratio, and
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
	p := t.policy()
	if err := t.trimByAge(ctx, p); err != nil {
		return err
	}
	if err := t.rewriteAll(ctx, p); err != nil {
		return err
	}
	// Size comes last, so that no record goes to make room for superseded ones.
	if err := t.trimBySize(ctx, p, 0); err != nil {
		return err
	}
	t.count(topiclog.Removed{})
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
	for partition, offset := range before {
		bounds, err := t.Bounds(partition)
		if err != nil {
			return err
		}
		if offset < 0 || offset > bounds.End {
			return errs.New(errs.Invalid, "%s/%d: cannot trim before offset %d; use 0 to the partition's end, %d",
				t.Name(), partition, offset, bounds.End)
		}
	}
	return c.topic(t).trim(ctx, before, nil)
}

// Erase removes every record of key from t, and from the database's files.
func (c *Cleaner) Erase(ctx context.Context, t *topiclog.Topic, key []byte) error {
	if err := c.writable(ctx, t); err != nil {
		return err
	}
	removed, err := t.Erase(ctx, key)
	c.topic(t).count(removed)
	return err
}

// Deleted has the disk space of a deleted topic given back.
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
	cut := state.bounds()
	state.mu.Lock()
	defer state.mu.Unlock()
	p := compact.Stats{RemovedRecords: state.mu.removed.Records, RemovedBytes: state.mu.removed.Bytes, LastRun: state.mu.lastRun}
	for _, f := range state.mu.failures {
		p.Err = errors.Join(p.Err, f.err)
	}
	if t.Config().Compact {
		for i, bounds := range cut {
			p.DirtyOffsets += state.mu.marks[i].dirty(bounds)
		}
	}
	return p
}

// writable refuses a call whether or not it would find anything to remove.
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
		state.mu.marks = map[int]mark{}
		if t.Err() == nil { // or nothing would remove it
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

func (t *topic) bounds() []log.Bounds { return t.cleaner.log.Cut(t.Topic)[0] }

func (t *topic) size() (bytes int64) {
	for _, bounds := range t.bounds() {
		bytes += bounds.Bytes
	}
	return bytes
}

// count records a piece of work.
func (t *topic) count(removed topiclog.Removed) {
	now := t.cleaner.now()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.mu.removed.Records += removed.Records
	t.mu.removed.Bytes += removed.Bytes
	t.mu.lastRun = clock.Time(int64(now))
}
