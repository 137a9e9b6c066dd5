package work

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/wake"
	"github.com/streambed/streambed/log"
)

// Workers is all of a database's work groups. It is safe for concurrent use.
type Workers struct {
	store  *store.Store
	log    *topiclog.Log
	groups *group.Groups
	clock  clock.Clock
	logger *slog.Logger

	running   sync.Map      // of *worker, by group
	redriving chan struct{} // lets one Redrive happen at a time
}

// New returns the work groups of a database, none of which runs yet.
func New(s *store.Store, l *topiclog.Log, groups *group.Groups, c clock.Clock, logger *slog.Logger) *Workers {
	ws := &Workers{store: s, log: l, groups: groups, clock: c, logger: logger, redriving: make(chan struct{}, 1)}
	groups.SetLedgers(ledgers{ws})
	return ws
}

// A Handler handles a record of a topic. It must not change or keep the record.
type Handler func(ctx context.Context, from *topiclog.Topic, r *log.Record) error

// A Job is what a worker is to do. consumer.WorkOptions documents the settings, all of which are filled in.
type Job struct {
	Group, Topic string
	// Find returns the topic, or nil while there is none.
	Find func(context.Context, *topiclog.Log) (*topiclog.Topic, error)
	// Transact calls run with a handler that writes to a new transaction. If run succeeds, it commits
	// that together with ack, even if ctx has ended.
	Transact func(ctx context.Context, ack store.Op, run func(Handler) error) error
	// Serve is called once on each goroutine of the pool. It calls serve, which runs that goroutine's handlers.
	Serve func(serve func())

	Concurrency int
	MaxAttempts int
	Backoff     func(attempt int) time.Duration
	Timeout     time.Duration
}

// A worker is what a running job's dispatcher and pool share.
type worker struct {
	*Workers
	Job
	errTimeout error

	source  *input
	letters atomic.Pointer[input] // nil while there is no such topic
	changed wake.Signal

	// Each of these has room for all the tasks that the pool may have, so no send blocks.
	toPool, fromPool chan *task

	// removals counts the calls of Removed. A task that was read before the latest is not run.
	removals atomic.Uint64
	// These count the handlers that run: for an untried record, and for any other.
	runningFirst, runningAgain atomic.Int64
}

func (w *worker) inputs() []*input {
	if letters := w.letters.Load(); letters != nil {
		return []*input{w.source, letters}
	}
	return []*input{w.source}
}

func (ws *Workers) worker(name string) *worker {
	found, _ := ws.running.Load(name)
	w, _ := found.(*worker)
	return w
}

// Run does a job until ctx ends, and then returns nil once its handlers have returned.
func (ws *Workers) Run(ctx context.Context, job Job) error {
	if err := ws.check(job); err != nil {
		return err
	}
	release, err := ws.groups.ReserveForWork(job.Group, job.Topic)
	if err != nil {
		return err
	}
	defer release()
	w := &worker{
		Workers: ws, Job: job, changed: wake.New(),
		toPool: make(chan *task, 2*job.Concurrency), fromPool: make(chan *task, 2*job.Concurrency),
		errTimeout: fmt.Errorf("the attempt took longer than its limit of %v: %w", job.Timeout, context.DeadlineExceeded),
	}
	stopWatching := ws.log.Watch(w.changed, job.Topic, LettersName(job.Group))
	defer stopWatching()
	topic, err := w.begin(ctx)
	if topic == nil {
		if ctx.Err() != nil {
			return nil // it was stopped
		}
		return err
	}
	w.source = &input{topic: topic}
	ws.running.Store(job.Group, w)
	defer ws.running.Delete(job.Group)
	return w.run(ctx)
}

func (ws *Workers) check(job Job) error {
	if err := group.ValidateName(job.Group); err != nil {
		return err
	}
	letters := LettersName(job.Group)
	if err := topiclog.Validate(letters, log.Config{}); err != nil {
		return errs.New(errs.Invalid, "the name of a work group begins that of its dead letters, and %w", errs.Bare(err))
	}
	if letters == job.Topic {
		return errs.New(errs.Invalid, "topic %s has the dead letters of group %s, which would come back to it for ever; "+
			"use another group, or DB.Redrive", letters, job.Group)
	}
	if ws.store.ReadOnly() {
		return errs.New(errs.ReadOnly, "group %s cannot work on a read-only database; open it without that option", job.Group)
	}
	return nil
}

// begin makes the group a holder of its topic, and waits until that exists.
func (w *worker) begin(ctx context.Context) (*topiclog.Topic, error) {
	topic, err := w.Find(ctx, w.log) // first, so that a worker with the wrong types holds nothing
	if err != nil {
		return nil, err
	}
	err = w.store.Commit(ctx, store.Funcs{OnApply: func(out *store.Writer) { out.Set(originKey(w.Topic, w.Group)) }})
	if err != nil {
		return nil, err
	}
	err = w.groups.SetHolding(ctx, w.Group, group.Holding{Kind: group.Work, Topics: []string{w.Topic}})
	for topic == nil && err == nil {
		select {
		case <-w.changed:
			topic, err = w.Find(ctx, w.log)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	if err != nil {
		return nil, err
	}
	return topic, nil
}

func (w *worker) run(ctx context.Context) error {
	d := newDispatcher(w)
	if err := d.open(); err != nil {
		return cmp.Or(err, d.awaitSyncs())
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var (
		first   sync.Once
		failure error
		pool    sync.WaitGroup
	)
	fail := func(err error) {
		first.Do(func() { failure = err })
		stop()
	}
	for range w.Concurrency {
		pool.Go(func() {
			w.Serve(func() { w.serve(ctx, fail) })
		})
	}
	if err := d.run(ctx); err != nil {
		fail(err)
	}
	close(w.toPool)
	pool.Wait()
	if failure == nil {
		failure = d.close()
	}
	return cmp.Or(failure, d.awaitSyncs())
}

// Removed says that records of t which a work group had yet to handle may have been erased or
// trimmed. Once it returns, no attempt on one of them begins or commits, apart from the caller's own,
// and all their dead letters are visible.
func (ws *Workers) Removed(ctx context.Context, t *topiclog.Topic) error {
	caller, _ := ctx.Value(attemptKey{}).(*handling)
	found := false
	for _, running := range ws.running.Range {
		if w := running.(*worker); w.source.topic == t || LettersName(w.Group) == t.Name() {
			if caller != nil && caller.worker == w {
				caller.removes.Store(true)
			}
			w.removals.Add(1)
			w.changed.Notify()
			found = true
		}
	}
	if !found {
		return nil
	}
	snapshot, err := ws.store.DurableSnapshot(ctx) // it waits for the commits that have been accepted
	if err == nil {
		snapshot.Close()
	}
	return err
}
