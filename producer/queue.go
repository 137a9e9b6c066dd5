package producer

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/errs"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/internal/wake"
	"github.com/streambed/streambed/log"
)

// maxFlightBytes is where a flight stops taking records. Larger commits are no
// faster, and hold up other writers.
const maxFlightBytes = 4 << 20

// A queue is the untyped half of a producer. Writers add records to the newest
// flight, and one goroutine commits flights in order. There is no timer: a
// flight leaves as soon as the one before it has landed, so it is as large as
// the disk is slow.
type queue struct {
	db    *engine.DB
	topic *log.Topic
	// sequence is nil unless the producer has a name.
	sequence *sequence

	room     *semaphore.Weighted
	capacity int64
	waiting  wake.Signal
	stopped  chan struct{}
	closing  sync.Once
	detach   func()

	mu struct {
		sync.Mutex
		flights []*flight // not yet taken by the sender, oldest first
		newest  *flight   // nil until the first record
		number  int64     // of the latest send that was taken
		failure error
		closed  bool
	}
}

func startQueue(db *engine.DB, topic *log.Topic, name string, capacity int) (q *queue, err error) {
	q = &queue{
		db: db, topic: topic, room: semaphore.NewWeighted(int64(capacity)), capacity: int64(capacity),
		waiting: wake.New(), stopped: make(chan struct{}),
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if name != "" {
		if q.sequence, err = openSequence(db, topic, name); err != nil {
			return nil, err
		}
		q.mu.number = q.sequence.committed.Load()
	}
	if q.detach, err = db.Attach(q.close); err != nil {
		q.sequence.release()
		return nil, err
	}
	go q.send()
	return q, nil
}

// add puts all of buffer in one flight, and fills in a slot for each record.
// With no records there is no flight. For a repeated number it returns ErrDuplicate,
// and the flight to wait for if the first may not have landed.
func (q *queue) add(ctx context.Context, number int64, buffer *typed.Buffer, slots []log.Slot) (*flight, error) {
	weight := min(int64(buffer.Size), q.capacity)
	if err := q.room.Acquire(ctx, weight); err != nil {
		return nil, err
	}
	q.mu.Lock()
	f := q.mu.newest
	if number == nextNumber {
		number = q.mu.number + 1
	}
	if err := q.errLocked(); err != nil || len(slots) == 0 || number <= q.mu.number {
		q.mu.Unlock()
		q.room.Release(weight)
		if err == nil && len(slots) > 0 {
			return f, ErrDuplicate
		}
		return nil, err
	}
	// A flight takes at most half the buffer, so that writers fill the next one
	// while it is committed.
	if len(q.mu.flights) == 0 || f.weight >= min(maxFlightBytes, q.capacity/2) {
		f = &flight{records: q.topic.NewAppend(), done: make(chan struct{})}
		q.mu.flights, q.mu.newest = append(q.mu.flights, f), f
		q.waiting.Notify()
	}
	f.weight, f.number, q.mu.number = f.weight+weight, number, number
	for i := range buffer.Records {
		r := &buffer.Records[i]
		slots[i] = f.records.Add(r.Partition, &r.Record)
	}
	q.mu.Unlock()

	for _, slot := range slots {
		slot.Compress()
	}
	return f, nil
}

func (q *queue) errLocked() error {
	if q.mu.closed {
		return errs.New(errs.Closed, "the producer for %s, or its database, is closed; make a new one", q.topic.Name())
	}
	return q.mu.failure
}

func (q *queue) send() {
	defer close(q.stopped)
	var failure error
	for f := q.take(); f != nil; f = q.take() {
		if failure == nil {
			if failure = q.commit(f); failure != nil {
				q.mu.Lock()
				q.mu.failure = failure
				q.mu.Unlock()
			}
		}
		f.err = failure
		close(f.done)
		q.room.Release(f.weight)
	}
}

func (q *queue) commit(f *flight) error {
	f.records.Seal()
	if q.sequence == nil {
		return q.db.Store().Commit(context.Background(), f.records)
	}
	return q.db.Store().Commit(context.Background(), f.records, q.sequence.advance(f.number))
}

// take waits for the oldest flight. It returns nil once closed and empty.
func (q *queue) take() *flight {
	for {
		q.mu.Lock()
		if flights := q.mu.flights; len(flights) > 0 {
			f := flights[0]
			q.mu.flights = slices.Delete(flights, 0, 1)
			q.mu.Unlock()
			return f
		}
		closed := q.mu.closed
		q.mu.Unlock()
		if closed {
			return nil
		}
		<-q.waiting
	}
}

func (q *queue) flush(ctx context.Context) error {
	q.mu.Lock()
	f, err := q.mu.newest, q.errLocked()
	q.mu.Unlock()
	if err != nil || f == nil {
		return err
	}
	return f.wait(ctx)
}

// close has later calls wait for the first, so that the name is free when any returns.
func (q *queue) close() (err error) {
	q.closing.Do(func() {
		q.mu.Lock()
		q.mu.closed = true
		q.mu.Unlock()
		q.waiting.Notify()
		<-q.stopped
		q.detach()
		q.sequence.release()
		err = q.mu.failure // the sender, its only writer, has stopped
	})
	return err
}
