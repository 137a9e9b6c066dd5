package erasure

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/wake"
)

const (
	// maxBatch is how many erasures share one scrubbing of the files.
	maxBatch = 256
	// After a failure, the work is tried again in a time that doubles between these.
	minRetry, maxRetry = time.Second, 5 * time.Minute
)

// background finishes the erasures that no caller waits for. It has a goroutine only while there are any.
type background struct {
	ctx     context.Context
	cancel  context.CancelFunc
	added   wake.Signal
	running sync.WaitGroup

	mu struct {
		sync.Mutex
		untried []*task // oldest first; those in hand stay here until they have been tried
		failed  []*task
		working bool
	}
}

// A task is a stored intent.
type task struct {
	intent []byte
	// tried is closed after the first attempt, and err is set before that. It is nil in a task that Await does not wait for.
	tried chan struct{}
	err   error
}

// recover finishes the stored intents before anything new is written, which they would erase too.
// If that fails, the database opens even so, since the way out may be to delete something from it.
func (e *Eraser) recover() {
	intents, err := e.storedIntents()
	if err != nil {
		e.logger.Error("could not look for unfinished erasures", "error", err)
	}
	for some := range slices.Chunk(intents, maxBatch) {
		var tasks []*task
		for _, key := range some {
			tasks = append(tasks, &task{intent: key})
		}
		for _, t := range e.attempt(tasks) {
			e.enqueue(t)
		}
	}
}

// postpone leaves a job to the background, where Await waits for it.
func (e *Eraser) postpone(ctx context.Context, j *job) error {
	if err := j.storeIntent(ctx); err != nil {
		return err
	}
	e.enqueue(&task{intent: j.intent, tried: make(chan struct{})})
	return nil
}

func (e *Eraser) enqueue(t *task) {
	b := &e.background
	b.mu.Lock()
	defer b.mu.Unlock()
	b.mu.untried = append(b.mu.untried, t)
	b.added.Notify()
	if !b.mu.working && b.ctx.Err() == nil {
		b.mu.working = true
		b.running.Go(e.work)
	}
}

func (e *Eraser) work() {
	b := &e.background
	for retry := minRetry; b.ctx.Err() == nil; {
		batch, more := b.next()
		switch {
		case !more:
			return
		case len(batch) > 0:
			b.settle(batch, e.attempt(batch))
			continue
		}
		select {
		case <-time.After(retry):
			retry = min(2*retry, maxRetry)
			b.retryFailed()
		case <-b.added:
		case <-b.ctx.Done():
		}
	}
}

// next returns the tasks to try now, and whether there are any at all. If not, the goroutine must end.
func (b *background) next() (batch []*task, more bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.mu.working = len(b.mu.untried)+len(b.mu.failed) > 0
	return slices.Clone(b.mu.untried[:min(len(b.mu.untried), maxBatch)]), b.mu.working
}

func (b *background) settle(batch, failed []*task) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.mu.untried = b.mu.untried[len(batch):]
	for _, t := range failed {
		b.mu.failed = append(b.mu.failed, &task{intent: t.intent})
	}
	for _, t := range batch {
		if t.tried != nil {
			close(t.tried)
		}
	}
}

func (b *background) retryFailed() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.mu.untried = append(b.mu.untried, b.mu.failed...)
	b.mu.failed = nil
}

// attempt carries out some tasks, and returns those that have failed.
func (e *Eraser) attempt(tasks []*task) (failed []*task) {
	ctx := e.background.ctx
	var jobs []*job
	for _, t := range tasks {
		var j *job
		if j, t.err = e.finishIntent(ctx, t.intent); t.err == nil {
			jobs = append(jobs, j)
		}
	}
	var scrubErr error
	if len(jobs) > 0 {
		scrubErr = e.scrub(ctx, jobs...)
	}
	for _, t := range tasks {
		t.err = cmp.Or(t.err, scrubErr)
		if t.err != nil {
			failed = append(failed, t)
		}
	}
	if len(failed) > 0 && ctx.Err() == nil {
		e.logger.Error("could not finish an erasure, and will try again", "error", failed[0].err)
	}
	return failed
}

// Await returns once the erasures that functions of applications have begun so far are finished. It
// returns the error of one that fails meanwhile, which is then tried again.
func (e *Eraser) Await(ctx context.Context) error {
	b := &e.background
	b.mu.Lock()
	tasks := slices.DeleteFunc(slices.Clone(b.mu.untried), func(t *task) bool { return t.tried == nil })
	b.mu.Unlock()
	for _, t := range tasks {
		select {
		case <-t.tried:
		case <-b.ctx.Done():
		case <-ctx.Done():
			return ctx.Err()
		}
		if b.ctx.Err() != nil {
			return errs.DatabaseClosed
		}
		if t.err != nil {
			return t.err
		}
	}
	return nil
}

// Stop ends the work in the background, and waits for it. The next Open finishes what is left.
func (e *Eraser) Stop() {
	b := &e.background
	b.mu.Lock()
	b.cancel()
	b.mu.Unlock()
	b.running.Wait()
}
