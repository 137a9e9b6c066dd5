package consumer

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/engine/work"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/log"
)

const (
	defaultConcurrency = 16
	maxConcurrency     = 100_000
	defaultMaxAttempts = 20
	defaultTimeout     = time.Minute
)

// WorkOptions configure [Work]. The zero value, like nil, gives each record 20 attempts over about 8 hours.
type WorkOptions struct {
	// Concurrency is how many handlers may run at once, whatever the number of partitions.
	// Zero means 16, and the most is 100,000.
	Concurrency int
	// MaxAttempts is how many attempts may fail before the record becomes a dead letter. Zero means 20.
	MaxAttempts int
	// Backoff returns how long to wait after an attempt has failed. The first is number 1. It may be
	// called from several goroutines. Nil means a second, doubled each time up to an hour.
	Backoff func(attempt int) time.Duration
	// Timeout is how long an attempt may take. Its context then ends, and it has failed whatever it
	// returns. Its key waits until it has returned. Zero means a minute, and [streambed.Forever] no limit.
	Timeout time.Duration
}

// Work calls handle for each record of a topic, until ctx ends. Records of different keys are handled
// in parallel, and those of one key one at a time, in order. Records without a key have no order.
// The group remembers which are done. A new group begins with the oldest record.
//
// When handle returns nil, what it added to tx is committed together with the record's acknowledgement,
// so those writes happen exactly once. Anything else that it does, such as sending mail, may happen
// again after a crash. It holds no lock while it runs.
//
// When it returns an error, panics or runs out of time, nothing of tx is committed. The record is tried
// again after a back-off, which holds up only its own key: see [Permanent] and [RetryAt] for other ways.
// After [streambed.ErrConflict] it runs again at once, which uses up no attempt. A record that has no
// attempts left, or cannot be decoded, goes to the topic GROUP-dead-letters, and its key goes on.
// [streambed.DB.Redrive] brings those back.
//
// Retention and compaction never pass the group's oldest unacknowledged record, even while it is
// stopped. [streambed.DB.DeleteGroup] releases the topic.
//
// When ctx ends or the database is closed, the handlers' contexts end. Work waits for them, commits
// those that return nil, and returns the error of ctx or [streambed.ErrClosed]. The others use up no
// attempt. So a handler cannot close the database, and gets an error if it tries. Work also returns
// if the topic is deleted, or if the database is full or damaged, which uses up no attempt.
//
// An attempt commits nothing if its record is erased or trimmed while it runs.
//
// A group has one topic and one call of Work at a time, and no consumers:
// anything else is [streambed.ErrInUse].
func Work[K, V any](ctx context.Context, db *streambed.DB, topic streambed.Topic[K, V], group string,
	handle func(ctx context.Context, tx *streambed.Tx, r streambed.Record[K, V]) error, opts *WorkOptions,
) error {
	e := access.Engine(db)
	if err := e.Err(); err != nil {
		return err
	}
	if handle == nil {
		return errs.New(errs.Invalid, "consumer: Work needs a function that handles the records")
	}
	t, err := typed.New(topic.Name, topic.Key, topic.Value, topic.Config, nil)
	if err != nil {
		return err
	}
	job, err := opts.job(group, &t.Spec)
	if err != nil {
		return err
	}
	return e.Work(ctx, job, func(ctx context.Context, tx *engine.Tx, from *topiclog.Topic, stored *log.Record) error {
		var r streambed.Record[K, V]
		if err := access.Decode(&t, nil, from, stored, &r); err != nil {
			return Permanent(err)
		}
		return handle(ctx, (*streambed.Tx)(tx), r)
	})
}

// job checks the options, and fills in the defaults.
func (o *WorkOptions) job(group string, topic *typed.Spec) (work.Job, error) {
	if o == nil {
		o = &WorkOptions{}
	}
	job := work.Job{
		Group:       group,
		Topic:       topic.Name,
		Find:        topic.IfExists,
		Concurrency: cmp.Or(o.Concurrency, defaultConcurrency),
		MaxAttempts: min(cmp.Or(o.MaxAttempts, defaultMaxAttempts), math.MaxInt32),
		Backoff:     o.Backoff,
		Timeout:     cmp.Or(o.Timeout, defaultTimeout),
	}
	if job.Backoff == nil {
		job.Backoff = defaultBackoff
	}
	switch {
	case o.Concurrency < 0 || o.Concurrency > maxConcurrency:
		return job, errs.New(errs.Invalid, "consumer: Concurrency is %d; use 1 to %d, or zero for the default", o.Concurrency, maxConcurrency)
	case o.MaxAttempts < 0:
		return job, errs.New(errs.Invalid, "consumer: MaxAttempts is %d; use at least 1, or zero for the default", o.MaxAttempts)
	case o.Timeout < 0 && o.Timeout != streambed.Forever:
		return job, errs.New(errs.Invalid, "consumer: Timeout is %v; use a positive time, Forever, or zero for the default", o.Timeout)
	}
	return job, nil
}

func defaultBackoff(attempt int) time.Duration {
	return min(time.Second<<min(attempt-1, 12), time.Hour)
}

// Permanent returns an error with which a handler of [Work] says that another attempt would not
// help. The record becomes a dead letter at once. The error wraps err, and may be wrapped in turn.
// It is nil if err is.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &work.Verdict{Err: err, Permanent: true}
}

// RetryAt returns an error with which a handler of [Work] names the time of the next attempt, in place
// of the back-off. The attempt counts as failed, like any other. The error wraps err, which may be nil.
func RetryAt(t time.Time, err error) error { return &work.Verdict{Err: err, At: t} }

// Attempt returns the number of the attempt that a handler of [Work] was given ctx for. The first
// is 1. For any other context it returns zero.
func Attempt(ctx context.Context) int { return work.Attempt(ctx) }
