// Package erasure removes a key from a topic, from all that applications have made of its
// records under that key, and from the database's files.
//
// An erasure takes these steps:
//
//  1. It plans, from the trails that applications have recorded (plan.go), and leaves
//     out the places where the key may stand for something else (shared.go).
//  2. It removes the key's scheduled messages and records from the topics, while the applications run on.
//  3. It pauses those that run, upstream first. Each retracts the key's rows as it halts (hold.go).
//  4. It stores its intent, so that Open finishes the rest after a crash (intent.go).
//  5. It removes the records that have come since step 2, and sweeps the stores (sweep.go) and
//     their changelogs. All the applications are halted, so none can bring the key back.
//  6. It lets them go on, and scrubs the files.
//
// A crash before step 4 leaves each application as after some deletions of rows, and another
// call does the rest.
package erasure

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/streambed/streambed/compact"
	"github.com/streambed/streambed/internal/engine/cleaner"
	"github.com/streambed/streambed/internal/engine/schedule"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/rerun"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/wake"
)

// An Eraser carries out the erasures of one database. It is safe for concurrent use.
type Eraser struct {
	store     *store.Store
	log       *topiclog.Log
	cleaner   *cleaner.Cleaner
	scheduler *schedule.Scheduler
	logger    *slog.Logger

	// gate keeps applications from starting during steps 3 to 5. An erasure takes all of it.
	gate    *semaphore.Weighted
	running sync.Map // of Application, by name

	background background
}

// Open returns an Eraser, once it has finished the erasures that were cut short.
func Open(s *store.Store, l *topiclog.Log, c *cleaner.Cleaner, scheduler *schedule.Scheduler, logger *slog.Logger) *Eraser {
	e := &Eraser{store: s, log: l, cleaner: c, scheduler: scheduler, logger: logger, gate: semaphore.NewWeighted(wholeGate)}
	e.background.ctx, e.background.cancel = context.WithCancel(context.Background())
	e.background.added = wake.New()
	if !s.ReadOnly() {
		e.recover()
	}
	return e
}

// A Request says what to erase from a topic.
type Request struct {
	// Keys are as the topic stores them. They must not change afterwards.
	Keys [][]byte
	// EvenIfShared also erases them where they may stand for something else.
	EvenIfShared bool
}

// Erase returns once no file has some keys' records, or what was made of them under those keys. A function of
// an application cannot wait for that, so for it Erase removes the topic's records and leaves the rest to the background.
func (e *Eraser) Erase(ctx context.Context, t *topiclog.Topic, r Request) (compact.ErasureReport, error) {
	if rerun.Inside() { // the request has been honoured, and the key may since have come back
		return compact.ErasureReport{}, nil
	}
	if len(r.Keys) == 0 {
		return compact.ErasureReport{}, nil
	}
	j := e.newJob(t, r)
	if err := j.eraseSource(ctx); err != nil {
		return j.report.finish(), err
	}
	if e.calledByApplication() {
		err := e.postpone(ctx, j)
		return compact.ErasureReport{Records: j.report.records, Pending: err == nil}, err
	}
	err := j.remove(ctx)
	if err == nil {
		err = e.scrub(ctx, j)
	}
	switch {
	case errors.Is(err, ErrStuck):
		if postponeErr := e.postpone(ctx, j); postponeErr != nil {
			err = postponeErr
		}
	case err != nil && j.intent != nil: // a store must not stay half swept
		e.enqueue(&task{intent: j.intent})
	}
	return j.report.finish(), err
}

// ReachesApplications reports whether an erasure from a topic goes on to some application.
func (e *Eraser) ReachesApplications(t *topiclog.Topic) (bool, error) {
	p, err := e.newJob(t, Request{Keys: [][]byte{{}}}).follow()
	return err == nil && len(p.apps) > 0, err
}

// scrub is the last step of some jobs.
func (e *Eraser) scrub(ctx context.Context, jobs ...*job) error {
	var ranges [][2][]byte
	var intents [][]byte
	for _, j := range jobs {
		ranges = append(ranges, j.ranges...)
		if j.intent != nil {
			intents = append(intents, j.intent)
		}
	}
	if err := e.store.Scrub(ctx, distinct(ranges)...); err != nil || len(intents) == 0 {
		return err
	}
	return e.store.Commit(ctx, deletion(intents))
}

func distinct(ranges [][2][]byte) (kept [][2][]byte) {
	seen := map[[2]string]bool{}
	for _, r := range ranges {
		if id := [2]string{string(r[0]), string(r[1])}; !seen[id] {
			seen[id] = true
			kept = append(kept, r)
		}
	}
	return kept
}

// deletion returns the op that deletes some keys.
func deletion(keys [][]byte) store.Op {
	return store.Funcs{OnApply: func(w *store.Writer) {
		for _, key := range keys {
			w.Delete(key)
		}
	}}
}
