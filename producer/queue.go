package producer

import (
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/wake"
	"github.com/streambed/streambed/internal/typed"
)

// maxFlightBytes is where a flight stops taking records. Larger commits are no
// faster, and hold up other writers.
const maxFlightBytes = 4 << 20

// A queue is the untyped half of a producer. Writers add records to the newest
// flight, and flights are committed one at a time. There is no timer: a
// flight leaves as soon as the one before it has landed, so it is as large as
// the disk is slow.
type queue struct {
	db    *engine.DB
	topic *topiclog.Topic
	// writer is how the producer declared the topic.
	writer topiclog.Declaration
	// sequence is nil unless the producer has a name.
	sequence *sequence

	capacity int64
	// line keeps the writers that wait for room in order. Its holder waits on freed.
	line    *semaphore.Weighted
	freed   wake.Signal
	waiting wake.Signal // there is work for the sender
	stopped chan struct{}
	closing sync.Once
	detach  func()

	mu struct {
		sync.Mutex
		flights   []*flight  // not yet taken by the sender, oldest first
		newest    *flight    // nil until the first record
		numbering *numbering // nil unless the producer has a name
		used      int64      // of the capacity
		inLine    int
		flying    bool // a flight is being committed
		failure   error
		closed    bool
	}
}

func startQueue(db *engine.DB, topic *topiclog.Topic, writer topiclog.Declaration, name string, capacity int) (q *queue, err error) {
	q = &queue{
		db: db, topic: topic, writer: writer, capacity: int64(capacity), line: semaphore.NewWeighted(1),
		freed: wake.New(), waiting: wake.New(), stopped: make(chan struct{}),
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if name != "" {
		var stored numbers
		if q.sequence, stored, err = openSequence(db, topic, name); err != nil {
			return nil, err
		}
		q.mu.numbering = &numbering{topic: topic.Name(), name: name, numbers: stored, inherited: stored.latest}
	}
	if q.detach, err = db.Attach(q.close); err != nil {
		q.sequence.release()
		return nil, err
	}
	go q.run()
	return q, nil
}

// A send is the records of one call.
type send struct {
	number  int64
	records []typed.Placed
	size    int
	// waits says that the caller has nothing to do until the records are committed.
	waits bool
}

// add puts all of s in one flight, and fills in a slot for each record.
// With no records there is no flight. For a repeated number it returns ErrDuplicate,
// and the flight to wait for if the first may not have landed.
func (q *queue) add(ctx context.Context, s send, slots []topiclog.Slot) (*flight, error) {
	weight := min(int64(s.size), q.capacity)
	if err := q.lockWithRoom(ctx, weight); err != nil {
		return nil, err
	}
	f := q.mu.newest
	if err := q.errLocked(); err != nil || len(slots) == 0 {
		q.mu.Unlock()
		return nil, err
	}
	if err := q.numberLocked(s.number); err != nil {
		q.mu.Unlock()
		return f, err
	}
	// Waking the sender, and being woken by it, would add a tenth to a lone Send.
	commitInline := s.waits && !q.mu.flying && len(q.mu.flights) == 0
	// A flight takes at most half the buffer, so that writers fill the next one
	// while it is committed.
	if len(q.mu.flights) == 0 || f.weight >= min(maxFlightBytes, q.capacity/2) {
		if len(q.mu.flights) > 0 {
			go f.records.Seal() // while it waits; with many partitions, none of its batches has filled
		}
		f = &flight{records: q.topic.NewAppend(), done: make(chan struct{})}
		q.mu.newest = f
		if commitInline {
			q.mu.flying = true
		} else {
			q.mu.flights = append(q.mu.flights, f)
		}
		if !q.mu.flying {
			q.waiting.Notify()
		}
	}
	q.mu.used += weight
	f.weight += weight
	if q.mu.numbering != nil {
		f.numbers = q.mu.numbering.numbers
	}
	for i := range s.records {
		r := &s.records[i]
		slots[i] = f.records.Add(r.Partition, &r.Entry)
	}
	q.mu.Unlock()

	for _, slot := range slots {
		slot.Compress()
	}
	if commitInline {
		q.fly(f)
	}
	return f, nil
}

// numberLocked has a send take a number, if the producer has a name.
func (q *queue) numberLocked(number int64) error {
	switch {
	case q.mu.numbering == nil:
		return nil
	case number == nextNumber:
		return q.mu.numbering.count()
	}
	return q.mu.numbering.choose(number)
}

// lockWithRoom takes q.mu at a time when the buffer has room, unless it returns an error.
func (q *queue) lockWithRoom(ctx context.Context, weight int64) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	q.mu.Lock()
	if q.mu.inLine == 0 && q.mu.used+weight <= q.capacity {
		return nil
	}
	q.mu.inLine++
	q.mu.Unlock()
	err := q.line.Acquire(ctx, 1)
	if err == nil {
		defer q.line.Release(1)
	}
	for q.mu.Lock(); err == nil && q.mu.used+weight > q.capacity; q.mu.Lock() {
		q.mu.Unlock()
		select {
		case <-q.freed:
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	q.mu.inLine--
	if err != nil {
		q.mu.Unlock()
	}
	return err
}

func (q *queue) errLocked() error {
	if q.mu.closed {
		return errs.New(errs.Closed, "the producer for %s, or its database, is closed; make a new one", q.topic.Name())
	}
	return q.mu.failure
}

// run is the sender, which commits the flights that no caller does.
func (q *queue) run() {
	defer close(q.stopped)
	for f := q.take(); f != nil; f = q.take() {
		q.fly(f)
	}
}

// fly commits f. Whoever set q.mu.flying calls it.
func (q *queue) fly(f *flight) {
	defer q.land(f)      // also if the user's clock panics, or the producer could never close
	f.err = q.mu.failure // only the flyer writes it
	if f.err == nil {
		f.err = errPanicked
		f.err = q.commit(f)
	}
}

var errPanicked = errors.New("streambed: a commit of this producer panicked; make a new one")

// land tells those who wait for f of its outcome.
func (q *queue) land(f *flight) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.mu.failure = f.err
	q.mu.flying = false
	q.mu.used -= f.weight
	close(f.done)
	q.freed.Notify()
	if len(q.mu.flights) > 0 || q.mu.closed {
		q.waiting.Notify()
	}
}

func (q *queue) commit(f *flight) error {
	if err := f.records.WrittenBy(&q.writer); err != nil {
		return err
	}
	f.records.Seal()
	if q.sequence == nil {
		return q.db.Store().Commit(context.Background(), f.records)
	}
	return q.db.Store().Commit(context.Background(), f.records, q.sequence.advance(f.numbers))
}

// take waits for the oldest flight. It returns nil once closed and empty.
func (q *queue) take() *flight {
	for {
		q.mu.Lock()
		if flights := q.mu.flights; len(flights) > 0 && !q.mu.flying {
			f := flights[0]
			q.mu.flights = slices.Delete(flights, 0, 1)
			q.mu.flying = true
			q.mu.Unlock()
			return f
		}
		closed := q.mu.closed && !q.mu.flying
		q.mu.Unlock()
		if closed {
			return nil
		}
		<-q.waiting
	}
}

func (q *queue) flush(ctx context.Context) error {
	q.mu.Lock()
	f := q.mu.newest
	err := q.errLocked()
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
		err = q.mu.failure // nothing flies any more
	})
	return err
}
