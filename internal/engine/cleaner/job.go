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
	// gatherFor is how long a job lets writes gather before it looks at them, so
	// that its cost does not grow with their rate. It limits the use of the CPU and
	// decides nothing, so it is real time and a manual clock need not be advanced.
	gatherFor = 50 * time.Millisecond

	// A job that failed leaves the topic alone for a time that doubles between these.
	firstBackoff = time.Second
	lastBackoff  = 5 * time.Minute

	// longestSleep keeps a far instant from overflowing a Duration.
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
	// step does what is due on a topic, and returns when to look again if nothing
	// is written meanwhile.
	step   func(*topic, context.Context) (instant, error)
	agenda agenda // belongs to run

	changed wake.Signal
	mu      struct {
		sync.Mutex
		added []*topic
	}
}

// A failure is a job's latest error on a topic. It is zero after a success.
type failure struct {
	err     error
	backoff rest
}

func (c *Cleaner) newJob(kind jobKind, step func(*topic, context.Context) (instant, error)) *job {
	return &job{cleaner: c, kind: kind, step: step, changed: wake.New()}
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
	planned := c.tracker.Steps()
	for ctx.Err() == nil && c.store.Err() == nil {
		now, steps := c.tracker.Now()
		due := instant(now)
		if steps != planned {
			due = never
			planned = steps // the agenda's times are of another clock
		}
		topics = slices.Concat(topics, j.takeAdded(), j.agenda.takeDue(due))
		for _, t := range changes.Take() {
			topics = append(topics, c.topic(t))
		}
		slices.SortFunc(topics, func(a, b *topic) int { return cmp.Compare(a.ID(), b.ID()) })
		for _, t := range slices.Compact(topics) {
			j.agenda.set(t, t.attempt(ctx, j))
		}
		topics = nil
		if err := c.saveAges(ctx); err != nil && ctx.Err() == nil {
			c.logger.Error("storing the clock's history failed", "error", err)
		}
		if c.tracker.Steps() == planned {
			c.sleep(ctx, j.agenda.next(), j.changed)
		}
	}
}

// attempt runs a step of j, unless it is backing off, and returns when the next is due.
func (t *topic) attempt(ctx context.Context, j *job) instant {
	gone := func() bool { return ctx.Err() != nil || j.kind != reclaiming && t.Err() != nil }
	now := t.cleaner.now()
	t.mu.Lock()
	f := t.mu.failures[j.kind]
	t.mu.Unlock()
	if gone() {
		return never
	}
	if retry := f.backoff.until(now); retry > now {
		return retry
	}

	due, err := j.step(t, ctx)
	switch {
	case gone():
		return never
	case errors.Is(err, errChanged):
		return now
	case err == nil:
		f = failure{}
	default:
		wait := min(max(2*f.backoff.length, firstBackoff), lastBackoff)
		f = failure{err, rest{t.cleaner.now(), wait}}
		due = f.backoff.from.plus(wait)
		t.cleaner.logger.Error("cleaning failed", "topic", t.Name(), "job", jobNames[j.kind], "retryIn", wait, "error", err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.mu.failures[j.kind] = f
	return due
}

// sleep returns at due, or soon after a change.
func (c *Cleaner) sleep(ctx context.Context, due instant, changed wake.Signal) {
	alarm := wake.New()
	if due != never {
		// A manual clock may jump between being read and being given the timer,
		// which is then late. The second timer is for that.
		for range 2 {
			now := c.now()
			if due <= now {
				return
			}
			wait := time.Duration(min(due, now.plus(longestSleep))-now) * time.Millisecond
			defer c.tracker.AfterFunc(wait, alarm.Notify)()
			if c.now() == now {
				break
			}
		}
	}
	var gathered <-chan time.Time
	for {
		select {
		case <-changed:
			changed = nil
			gathered = time.After(gatherFor)
			continue
		case <-gathered:
		case <-alarm:
		case <-ctx.Done():
		}
		return
	}
}
