package schedule

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/wake"
)

// A Scheduler has the scheduled messages of one database. It is safe for concurrent use.
type Scheduler struct {
	store  *store.Store
	log    *topiclog.Log
	clock  clock.Clock
	logger *slog.Logger

	ctx     context.Context // ends with Stop
	cancel  context.CancelFunc
	running sync.WaitGroup
	wake    wake.Signal // has the goroutine see what there is to do

	// delivering is held by whoever appends or unblocks messages. It is a channel so that waiting can be cancelled.
	delivering chan struct{}
	watches    map[*topiclog.Topic]*watch // of the topics with blocked messages; under delivering
	appended   atomic.Int64

	timer timer

	// Neither map has a topic without messages.
	mu struct {
		sync.Mutex
		// accepted changes only under the commit lock too, so either lock is enough to read it.
		accepted map[*topiclog.Topic]*queue
		visible  map[*topiclog.Topic]summary
	}
}

// A summary is what readers may know of a queue.
type summary struct {
	counts
	next instant // the earliest due time, if a message waits
}

func (q *queue) summary() summary {
	if len(q.front) == 0 {
		return summary{q.counts, never}
	}
	return summary{q.counts, q.front[0].due}
}

// Open loads the front of each topic's queue. Nothing is appended before Start.
func Open(st *store.Store, l *topiclog.Log, c clock.Clock, logger *slog.Logger) (*Scheduler, error) {
	s := &Scheduler{
		store: st, log: l, clock: c, logger: logger,
		wake: wake.New(), delivering: make(chan struct{}, 1), watches: map[*topiclog.Topic]*watch{},
	}
	s.mu.accepted = map[*topiclog.Topic]*queue{}
	s.mu.visible = map[*topiclog.Topic]summary{}
	ids, err := storedTopics(st)
	if err != nil {
		return nil, err
	}
	for _, t := range l.TopicsByID(slices.Values(ids)) {
		if err := s.load(t); err != nil {
			return nil, err
		}
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s, nil
}

// storedTopics returns the ids of the topics that have any key in the space.
func storedTopics(src store.Source) (ids []uint64, _ error) {
	upper := store.After(keyspace.Schedules.Key())
	for lower := keyspace.Schedules.Key(); lower != nil; {
		from := lower
		lower = nil
		err := store.Scan(src, from, upper, func(key, _ []byte) error {
			id, _, ok := keyspace.SplitTopic(key)
			if !ok {
				return nil
			}
			ids = append(ids, id)
			lower = store.After(keyspace.Schedules.Topic(id))
			return store.Stop
		})
		if err != nil {
			return nil, err
		}
	}
	return ids, nil
}

func (s *Scheduler) load(t *topiclog.Topic) error {
	stored, _, err := s.store.Get(partCounts.prefix(t.ID()))
	if err != nil {
		return err
	}
	c, ok := decodeCounts(stored)
	if !ok {
		return damaged(t, "the count of its scheduled messages")
	}
	q := &queue{counts: c}
	if q.front, q.rest, err = readFront(s.store, t, beginning, nil); err != nil {
		return err
	}
	s.mu.accepted[t] = q
	s.mu.visible[t] = q.summary()
	return nil
}

// Start has messages appended from now on, unless the store is read-only.
func (s *Scheduler) Start() {
	if s.store.ReadOnly() {
		return
	}
	s.setTimer()
	s.wake.Notify()
	s.running.Go(func() {
		for {
			select {
			case <-s.wake:
				s.attempt()
			case <-s.ctx.Done():
				return
			}
		}
	})
}

// Stop returns once no more messages are appended. They can still be scheduled.
func (s *Scheduler) Stop() {
	s.cancel()
	s.running.Wait()
	s.delivering <- struct{}{} // for good; a timer's call may have had it until now
	for _, w := range s.watches {
		w.stop()
	}
	s.setTimer()
}

// CatchUp returns once all that is due has been appended or found to be blocked. It returns how many
// messages have been appended since Open.
func (s *Scheduler) CatchUp(ctx context.Context) (appended int64, _ error) {
	if err := s.lock(ctx); err != nil {
		return 0, err
	}
	defer s.unlock()
	err := s.catchUp(ctx)
	if ctx.Err() == nil {
		s.resetTimer(err)
	}
	return s.appended.Load(), err
}

// attempt is CatchUp for the timer and the goroutine, which leave a pause after a failure.
func (s *Scheduler) attempt() {
	if s.lock(s.ctx) != nil {
		return
	}
	defer s.unlock()
	if !s.pausing() {
		s.resetTimer(s.catchUp(s.ctx))
	}
}

func (s *Scheduler) lock(ctx context.Context) error {
	select {
	case s.delivering <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-s.ctx.Done():
		return errs.DatabaseClosed
	}
}

func (s *Scheduler) unlock() { <-s.delivering }

func (s *Scheduler) publish(t *topiclog.Topic, after summary) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.mu.visible[t]
	if after.counts == (counts{}) {
		delete(s.mu.visible, t)
	} else {
		s.mu.visible[t] = after
	}
	if after.blocked < before.blocked {
		s.wake.Notify() // it may have a watch to stop
	}
}

// Forget returns the op that goes with a topic's deletion.
func (s *Scheduler) Forget(t *topiclog.Topic) store.Op {
	return store.Funcs{
		OnApply: func(*store.Writer) {
			s.mu.Lock()
			defer s.mu.Unlock()
			delete(s.mu.accepted, t)
		},
		OnPublish: func() {
			s.publish(t, summary{})
			s.wake.Notify() // the timer may be for this topic
		},
	}
}

// Stats is streambed.ScheduleStats, which documents it.
type Stats struct {
	Waiting int64
	Next    time.Time
	Overdue time.Duration
	Blocked int64
	Err     error
}

// Stats describes a topic's messages. It reads the store only if some are blocked.
func (s *Scheduler) Stats(t *topiclog.Topic) Stats {
	s.mu.Lock()
	visible := s.mu.visible[t]
	s.mu.Unlock()
	stats := Stats{Waiting: visible.waiting, Blocked: visible.blocked}
	if visible.waiting > 0 && visible.next != never {
		stats.Next = visible.next.time()
		stats.Overdue = max(s.clock.Now().Sub(stats.Next), 0)
	}
	if stats.Overdue > 0 {
		stats.Err = s.failure()
	}
	if stats.Err == nil && visible.blocked > 0 {
		stats.Err = s.whyBlocked(t)
	}
	return stats
}
