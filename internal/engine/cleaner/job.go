package cleaner

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/streambed/streambed/internal/ground/wake"
)

const (
	// debounce is how long a job waits after a write before it looks at the topic, so that its
	// cost does not grow with the rate of writes. It only saves CPU time, so it is measured in
	// real time, and a test with a manual clock need not advance that.
	debounce = 50 * time.Millisecond

	// A job that failed leaves the topic alone for a time that doubles between these.
	firstBackoff = time.Second
	lastBackoff  = 5 * time.Minute

	// longestSleep keeps a distant time from overflowing a Duration.
	longestSleep = 365 * 24 * time.Hour
)

type jobKind int

const (
	trimming jobKind = iota
	rewriting
	reclaiming
)

var jobNames = [...]string{trimming: "retention", rewriting: "compaction", reclaiming: "reclaiming space"}

// A job is one kind of background work. It looks at a topic when that has changed, or
// when its time has come, so an idle topic costs it nothing.
type job struct {
	cleaner *Cleaner
	kind    jobKind
	// work does what is due on a topic, and returns when to look again if nothing
	// is written meanwhile.
	work  func(*topic, context.Context) (millis, error)
	queue dueQueue // only run uses it

	changed wake.Signal
	mu      struct {
		sync.Mutex
		added []*topic
	}
}

// A failure is a job's latest error on a topic. It is zero after a success.
type failure struct {
	err     error
	backoff pause
}

func (c *Cleaner) newJob(kind jobKind, work func(*topic, context.Context) (millis, error)) *job {
	return &job{cleaner: c, kind: kind, work: work, changed: wake.New()}
}

// add has the job look at a topic soon, for a reason other than a write to it.
func (j *job) add(t *topic) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.mu.added = append(j.mu.added, t)
	j.changed.Notify()
}

func (j *job) takeAdded() (added []*topic) {
	j.mu.Lock()
	defer j.mu.Unlock()
	added = j.mu.added
	j.mu.added = nil
	return added
}

// run works until ctx ends, or the store takes no more writes.
func (j *job) run(ctx context.Context) {
	c := j.cleaner
	select {
	case <-c.store.Written(): // a backup is not cleaned before its first write
	case <-ctx.Done():
		return
	}
	changes := c.log.WatchChanges(j.changed)
	defer changes.Stop()
	topics := c.topics()
	knownSteps := c.tracker.Steps()
	for ctx.Err() == nil && c.store.Err() == nil {
		now, steps := c.tracker.Now()
		due := millis(now)
		if steps != knownSteps {
			// The clock has stepped, so the times in the queue mean nothing. Look at every topic.
			due = never
			knownSteps = steps
		}
		topics = slices.Concat(topics, j.takeAdded(), j.queue.takeDue(due))
		for _, t := range changes.Take() {
			topics = append(topics, c.topic(t))
		}
		slices.SortFunc(topics, func(a, b *topic) int { return cmp.Compare(a.ID(), b.ID()) })
		for _, t := range slices.Compact(topics) {
			j.queue.set(t, t.attempt(ctx, j))
		}
		topics = nil
		if err := c.saveAges(ctx); err != nil && ctx.Err() == nil {
			c.logger.Error("storing the clock's history failed", "error", err)
		}
		if c.tracker.Steps() == knownSteps {
			c.sleep(ctx, j.queue.next(), j.changed)
		}
	}
}

// attempt does j's work on t, unless it is backing off after a failure. It returns when to look again.
func (t *topic) attempt(ctx context.Context, j *job) millis {
	// Only the reclaiming job still has work on a topic that was deleted.
	gone := func() bool { return ctx.Err() != nil || j.kind != reclaiming && t.Err() != nil }
	now := t.cleaner.now()
	t.mu.Lock()
	f := t.mu.failures[j.kind]
	t.mu.Unlock()
	if gone() {
		return never
	}
	if retry := f.backoff.end(now); retry > now {
		return retry
	}

	due, err := j.work(t, ctx)
	switch {
	case gone():
		return never
	case errors.Is(err, errChanged):
		return now
	case err == nil:
		f = failure{}
	default:
		wait := min(max(2*f.backoff.length, firstBackoff), lastBackoff)
		f = failure{err, pause{t.cleaner.now(), wait}}
		due = f.backoff.from.add(wait)
		t.cleaner.logger.Error("cleaning failed", "topic", t.Name(), "job", jobNames[j.kind], "retryIn", wait, "error", err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.mu.failures[j.kind] = f
	return due
}

// sleep returns when the time due has come, or soon after a topic has changed.
func (c *Cleaner) sleep(ctx context.Context, due millis, changed wake.Signal) {
	alarm := wake.New()
	if due != never {
		// A manual clock may jump after it is read and before the timer is set, which makes
		// the timer late. In that case a second timer is set.
		for range 2 {
			now := c.now()
			if due <= now {
				return
			}
			wait := time.Duration(min(due, now.add(longestSleep))-now) * time.Millisecond
			stop := c.tracker.AfterFunc(wait, alarm.Notify)
			defer stop()
			if c.now() == now {
				break
			}
		}
	}
	var debounced <-chan time.Time
	for {
		select {
		case <-changed:
			changed = nil
			debounced = time.After(debounce)
			continue
		case <-debounced:
		case <-alarm:
		case <-ctx.Done():
		}
		return
	}
}
