package work

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

// A handler that meets a conflict runs again at once. One that expects a version which will never
// come must not keep a goroutine busy, so it waits for conflictPause after maxConflicts in a row, or
// after maxFutileConflicts during which nothing was committed.
const (
	maxConflicts       = 1000
	maxFutileConflicts = 16
	conflictPause      = time.Second
)

// A Verdict is a handler's error that says what is to become of the record.
type Verdict struct {
	Err error
	// Permanent makes the record a dead letter. Otherwise the next attempt is due At.
	Permanent bool
	At        time.Time
}

func (v *Verdict) Error() string {
	switch {
	case v.Err != nil:
		return v.Err.Error()
	case v.Permanent:
		return "the handler gave the record up"
	}
	return "the handler asked to be run again at " + v.At.Format(time.RFC3339)
}

func (v *Verdict) Unwrap() error { return v.Err }

var errGoexit = errs.New(errs.Invalid, "a handler ended its goroutine, as runtime.Goexit and testing's Fatal do; have it return an error")

// errGone refuses the outcome of an attempt whose record has been erased, trimmed or deleted meanwhile.
var errGone = errors.New("the record is gone")

// serve is a goroutine of the pool. It calls fail if an outcome cannot be stored.
func (w *worker) serve(ctx context.Context, fail func(error)) {
	returned := false
	defer func() {
		if !returned {
			fail(errGoexit)
		}
	}()
	for t := range w.toPool {
		switch err := w.process(ctx, t); {
		case errors.Is(err, errGone):
			w.logger.Warn("a record was removed while its handler ran, so nothing of the attempt is committed", w.describe(t)...)
		case err != nil:
			fail(err)
		}
		w.fromPool <- t
	}
	returned = true
}

// process makes one attempt, and stores its outcome. It leaves the task as it is if the worker is
// stopping, if the record may have been erased, or if the database is at fault.
func (w *worker) process(ctx context.Context, t *task) error {
	for conflicts, futile := 0, 0; conflicts < maxConflicts && futile < maxFutileConflicts; conflicts++ {
		if ctx.Err() != nil || t.removals != w.removals.Load() {
			return nil //nolint:nilerr // stopping is no failure
		}
		newest := w.store.Visible()
		failure := w.attempt(ctx, t)
		if failure == nil {
			t.done = true
			return nil
		}
		verdict, hasVerdict := errors.AsType[*Verdict](failure)
		switch {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // stopping uses up no attempt
		case errors.Is(failure, errGone), !hasVerdict && store.IsFault(failure):
			return failure
		case hasVerdict || !errors.Is(failure, errs.Conflict):
			return w.recordFailure(t, failure, verdict)
		case w.store.Visible() == newest:
			futile++
		}
	}
	w.logger.Warn("a handler meets one conflict after another", w.describe(t)...)
	return w.postpone(t, t.failures, w.clock.Now().Add(conflictPause))
}

// attempt runs the handler, and commits its writes with the acknowledgement.
func (w *worker) attempt(ctx context.Context, t *task) (err error) {
	running := &w.runningFirst
	if t.retry != untried {
		running = &w.runningAgain
	}
	running.Add(1)
	defer running.Add(-1)
	current := &handling{worker: w, number: int(t.failures) + 1}
	ctx, cancel := w.limit(context.WithValue(ctx, attemptKey{}, current))
	defer cancel()
	return w.Transact(ctx, t.acknowledgement(current), func(handle Handler) (err error) {
		defer func() {
			if p := recover(); p != nil {
				err = fmt.Errorf("the handler panicked: %v\n\n%s", p, debug.Stack())
			}
		}()
		err = handle(ctx, w.source.topic, &t.record)
		switch {
		case !errors.Is(context.Cause(ctx), w.errTimeout):
			return err
		case err == nil || errors.Is(err, errs.Conflict):
			return w.errTimeout
		}
		return fmt.Errorf("%w: %s", w.errTimeout, err.Error()) // its verdict has come too late to count
	})
}

type attemptKey struct{}

// A handling is one call of the handler. Its context has it.
type handling struct {
	worker *worker
	number int
	// removes says that the handler has itself erased or trimmed records of its group.
	removes atomic.Bool
}

// Attempt returns the number of the attempt that a handler's context is for, or zero.
func Attempt(ctx context.Context) int {
	if current, ok := ctx.Value(attemptKey{}).(*handling); ok {
		return current.number
	}
	return 0
}

// limit returns a context that ends when an attempt's time is up on the database's clock.
func (w *worker) limit(ctx context.Context) (context.Context, func()) {
	if w.Timeout < 0 {
		return context.WithCancel(ctx)
	}
	if _, isSystem := w.clock.(*clock.System); isSystem {
		return context.WithTimeoutCause(ctx, w.Timeout, w.errTimeout)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	stop := w.clock.AfterFunc(w.Timeout, func() { cancel(w.errTimeout) })
	return clockContext{ctx}, func() {
		stop()
		cancel(nil)
	}
}

// A clockContext times out by a clock other than the system's, so it has no deadline to tell.
type clockContext struct{ context.Context }

func (c clockContext) Err() error {
	if errors.Is(context.Cause(c.Context), context.DeadlineExceeded) {
		return context.DeadlineExceeded
	}
	return c.Context.Err()
}

// recordFailure uses up an attempt. The verdict may be nil.
func (w *worker) recordFailure(t *task, failure error, verdict *Verdict) error {
	failures := t.failures + 1
	if failures >= int64(w.MaxAttempts) || verdict != nil && verdict.Permanent {
		return w.bury(t, failure)
	}
	var due time.Time
	if verdict != nil {
		due = verdict.At
	} else {
		wait, err := w.backoff(int(failures))
		if err != nil {
			return err
		}
		due = w.clock.Now().Add(wait)
	}
	if err := w.postpone(t, failures, due); err != nil {
		return err
	}
	w.logger.Warn("a handler failed", append(w.describe(t), "attempt", failures, "retryAt", due, "error", failure)...)
	return nil
}

func (w *worker) backoff(attempt int) (_ time.Duration, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = errs.New(errs.Invalid, "work group %s: Backoff panicked for attempt %d: %v", w.Group, attempt, p)
		}
	}()
	return w.Backoff(attempt), nil
}

// postpone stores when a task is to be tried again.
func (w *worker) postpone(t *task, failures int64, due time.Time) error {
	const farthest = 1 << 42 // in seconds; its microseconds still fit
	next := retry{failures, min(max(due.Unix(), -farthest), farthest)*1e6 + int64(due.Nanosecond()/1e3)}
	write := func(w *store.Writer) { w.Set(t.partition.entryKey(t.offset), next.appendTo(nil)) }
	err := w.store.Commit(context.Background(), store.Funcs{OnCheck: t.check, OnApply: write, OnPublish: func() {
		t.partition.tally.count(t.retry, -1)
		t.partition.tally.count(next, 1)
	}})
	if err == nil {
		t.retry = next
	}
	return err
}

// acknowledgement returns the op that removes a task's entry. A handler that erases its own record
// knows what it keeps of it, such as a receipt, so its writes stand.
func (t *task) acknowledgement(current *handling) store.Op {
	return store.Funcs{
		OnCheck: func(w *store.Writer) error {
			err := t.check(w)
			if errors.Is(err, errGone) && current.removes.Load() && t.partition.topic.Err() == nil {
				return nil
			}
			return err
		},
		OnApply:   func(w *store.Writer) { w.Delete(t.partition.entryKey(t.offset)) },
		OnPublish: func() { t.partition.tally.count(t.retry, -1) },
	}
}

// check is the condition of every outcome: that the record is still there. An erasure counts itself
// among the removals, and then waits for the commits that have passed this.
func (t *task) check(*store.Writer) error {
	p := t.partition
	w := p.dispatcher.worker
	switch err := w.source.topic.Err(); {
	case err != nil:
		return err
	case p.topic.Err() != nil:
		return errGone
	case t.removals == w.removals.Load():
		return nil
	}
	stored, err := new(finder).at(&p.ledger, t.offset)
	if stored == nil && err == nil {
		return errGone
	}
	return err
}

// describe returns attributes for the logger. They leave the key out, since Erase cannot reach a log.
func (w *worker) describe(t *task) []any {
	return []any{"group", w.Group, "topic", t.record.Topic, "partition", t.record.Partition, "offset", t.record.Offset}
}
