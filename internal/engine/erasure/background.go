package erasure

import (
	"context"
	"slices"
	"sync"
	"time"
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
	running sync.WaitGroup

	mu      sync.Mutex
	intents [][]byte      // oldest first
	done    int           // how many have been finished
	err     error         // of the latest attempt
	changed chan struct{} // closed after each attempt; nil unless the goroutine runs
}

// recover finishes the stored intents before anything new is written, which they would erase too.
// If that fails, the database opens even so, since the way out may be to delete something from it.
func (e *Eraser) recover() {
	intents, err := e.storedIntents()
	for len(intents) > 0 && err == nil {
		batch := intents[:min(len(intents), maxBatch)]
		if err = e.finishBatch(e.background.ctx, batch); err == nil {
			intents = intents[len(batch):]
		}
	}
	if err != nil {
		e.logger.Error("could not finish an erasure", "error", err)
		e.enqueue(intents...)
	}
}

// postpone leaves a job to the background.
func (e *Eraser) postpone(ctx context.Context, j *job) error {
	if err := j.storeIntent(ctx); err != nil {
		return err
	}
	e.enqueue(j.intent)
	return nil
}

func (e *Eraser) enqueue(intents ...[]byte) {
	b := &e.background
	b.mu.Lock()
	defer b.mu.Unlock()
	b.intents = append(b.intents, intents...)
	if b.changed == nil && len(b.intents) > 0 && b.ctx.Err() == nil {
		b.changed = make(chan struct{})
		b.running.Go(e.work)
	}
}

func (e *Eraser) work() {
	b := &e.background
	retry := minRetry
	for more := true; more; {
		b.mu.Lock()
		batch := slices.Clone(b.intents[:min(len(b.intents), maxBatch)])
		b.mu.Unlock()
		err := e.finishBatch(b.ctx, batch)
		more = b.attempted(len(batch), err)
		if err == nil || !more {
			retry = minRetry
			continue
		}
		e.logger.Error("could not finish an erasure, and will try again", "error", err)
		select {
		case <-time.After(retry):
		case <-b.ctx.Done():
		}
		retry = min(2*retry, maxRetry)
	}
}

// attempted notes the outcome for the first intents, and reports whether the goroutine has more to do.
func (b *background) attempted(intents int, err error) (more bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.err = err
	if err == nil {
		b.intents = b.intents[intents:]
		b.done += intents
	}
	close(b.changed)
	b.changed = nil
	if len(b.intents) > 0 && b.ctx.Err() == nil {
		b.changed = make(chan struct{})
	}
	return b.changed != nil
}

func (e *Eraser) finishBatch(ctx context.Context, intents [][]byte) error {
	var jobs []*job
	for _, key := range intents {
		j, err := e.finishIntent(ctx, key)
		if err != nil {
			return err
		}
		jobs = append(jobs, j)
	}
	return e.scrub(ctx, jobs...)
}

// Await returns once the erasures that are in the background now are finished, or an attempt at them has failed.
func (e *Eraser) Await(ctx context.Context) error {
	b := &e.background
	b.mu.Lock()
	target := b.done + len(b.intents)
	for b.done < target && b.err == nil && b.changed != nil {
		changed := b.changed
		b.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
		b.mu.Lock()
	}
	defer b.mu.Unlock()
	if b.done >= target {
		return nil
	}
	return b.err
}

// Stop ends the work in the background, and waits for it. The next Open finishes what is left.
func (e *Eraser) Stop() {
	b := &e.background
	b.mu.Lock()
	b.cancel()
	b.mu.Unlock()
	b.running.Wait()
}
