package producer

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/wake"
	"github.com/streambed/streambed/internal/typed"
)

// maxCommitBytes is the size at which a pending commit takes no more records. Larger
// commits are no faster.
const maxCommitBytes = 16 << 20

// A queue is the part of a producer that does not depend on its types. Writers add encoded
// records to the newest pending commit, and pending commits go to the store one at a time,
// oldest first. There is no timer. Each goes as soon as the one before it is durable, so a
// slower disk makes for larger commits.
type queue struct {
	db    *engine.DB
	topic *topiclog.Topic
	// declaration is how the producer declared the topic.
	declaration topiclog.Declaration
	// sequence is nil unless the producer has a name.
	sequence *sequence

	// capacity is the size of the buffer in bytes, which all pending commits share.
	capacity int64
	// firstBlocked is a fair lock among the writers that wait for room in the buffer. The
	// writer that has it waits for roomFreed, and the others wait behind that writer.
	firstBlocked *semaphore.Weighted
	roomFreed    wake.Signal

	wakeSender wake.Signal
	senderDone chan struct{}
	closing    sync.Once
	detach     func()

	mu struct {
		sync.Mutex
		waiting    []*pendingCommit // not yet being committed, oldest first
		newest     *pendingCommit   // nil until the first record
		committing bool             // a goroutine is in commit now
		used       int64            // bytes of the capacity
		blocked    int              // how many writers are waiting for room
		numbering  *numbering       // nil unless the producer has a name
		failure    error            // of the first commit that failed
		closed     bool
	}
}

// A pendingCommit is the records that will be committed together.
type pendingCommit struct {
	records *topiclog.Append
	bytes   int64   // its share of the buffer
	numbers numbers // a named producer's, as of the last send in this commit
	done    chan struct{}
	err     error // set before done is closed
}

func startQueue(db *engine.DB, topic *topiclog.Topic, declaration topiclog.Declaration, name string, capacity int) (q *queue, err error) {
	q = &queue{
		db:           db,
		topic:        topic,
		declaration:  declaration,
		capacity:     int64(capacity),
		firstBlocked: semaphore.NewWeighted(1),
		roomFreed:    wake.New(),
		wakeSender:   wake.New(),
		senderDone:   make(chan struct{}),
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if name != "" {
		var stored numbers
		q.sequence, stored, err = openSequence(db, topic, name)
		if err != nil {
			return nil, err
		}
		q.mu.numbering = &numbering{topic: topic.Name(), name: name, numbers: stored, inherited: stored.latest}
	}
	q.detach, err = db.Attach(q.close)
	if err != nil {
		q.sequence.release()
		return nil, err
	}
	go q.runSender()
	return q, nil
}

// A send is the encoded records of one call.
type send struct {
	number  int64 // the one that the caller chose, or nextNumber
	records []typed.Placed
	size    int
	// callerWaits says that the caller has nothing to do until the records are committed.
	callerWaits bool
}

// add puts all of s in one pending commit, and fills in a slot for each record. With no
// records it returns nil. For a repeated number it returns ErrDuplicate, together with the
// newest pending commit: once that is durable, so is the send that was repeated.
//
// If the caller waits and the producer is idle, add also commits before it returns.
func (q *queue) add(ctx context.Context, s send, slots []topiclog.Slot) (*pendingCommit, error) {
	bytes := min(int64(s.size), q.capacity) // a larger send waits for an empty buffer
	if err := q.lockWithRoom(ctx, bytes); err != nil {
		return nil, err
	}
	if err := q.errLocked(); err != nil || len(slots) == 0 {
		q.mu.Unlock()
		return nil, err
	}
	if err := q.numberSendLocked(s.number); err != nil {
		newest := q.mu.newest
		q.mu.Unlock()
		return newest, err
	}
	// A caller that would only wait for an idle sender commits by itself. Waking the sender,
	// and being woken by it, would make a lone Send a tenth slower.
	commitInline := s.callerWaits && !q.mu.committing && len(q.mu.waiting) == 0
	if commitInline {
		q.mu.newest = q.newPending()
		q.mu.committing = true
	} else {
		q.openPendingLocked()
	}
	pending := q.mu.newest
	q.mu.used += bytes
	pending.bytes += bytes
	if q.mu.numbering != nil {
		pending.numbers = q.mu.numbering.numbers
	}
	for i := range s.records {
		r := &s.records[i]
		slots[i] = pending.records.Add(r.Partition, &r.Entry)
	}
	if !commitInline && q.isFull(pending) {
		go pending.prepare()
	}
	q.mu.Unlock()

	for _, slot := range slots {
		slot.Compress() // does nothing unless this record has filled a batch
	}
	if commitInline {
		q.commit(pending)
	}
	return pending, nil
}

// isFull gives one commit a third of the buffer, so that writers can fill one while two are written.
func (q *queue) isFull(pending *pendingCommit) bool {
	return pending.bytes >= min(maxCommitBytes, q.capacity/3)
}

// prepare compresses a full commit and writes its table, while it waits for those before it.
func (pending *pendingCommit) prepare() {
	pending.records.Seal()
	pending.records.Ingest(context.Background())
}

func (q *queue) newPending() *pendingCommit {
	return &pendingCommit{records: q.topic.NewAppend(), done: make(chan struct{})}
}

// openPendingLocked makes sure that the newest pending commit is waiting for the sender,
// and can take more records.
func (q *queue) openPendingLocked() {
	if len(q.mu.waiting) > 0 && !q.isFull(q.mu.newest) {
		return
	}
	q.mu.newest = q.newPending()
	q.mu.waiting = append(q.mu.waiting, q.mu.newest)
	if !q.mu.committing {
		q.wakeSender.Notify()
	}
}

// numberSendLocked gives a send its number, if the producer has a name.
func (q *queue) numberSendLocked(number int64) error {
	switch {
	case q.mu.numbering == nil:
		return nil
	case number == nextNumber:
		return q.mu.numbering.count()
	}
	return q.mu.numbering.choose(number)
}

// lockWithRoom waits until the buffer has room for so many bytes, and returns with q.mu
// locked. After an error it is not locked.
func (q *queue) lockWithRoom(ctx context.Context, bytes int64) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	q.mu.Lock()
	if q.mu.blocked == 0 && q.mu.used+bytes <= q.capacity {
		return nil
	}
	q.mu.blocked++
	q.mu.Unlock()

	err := q.firstBlocked.Acquire(ctx, 1)
	if err == nil {
		defer q.firstBlocked.Release(1)
	}
	q.mu.Lock()
	for err == nil && q.mu.used+bytes > q.capacity {
		q.mu.Unlock()
		select {
		case <-q.roomFreed:
		case <-ctx.Done():
			err = ctx.Err()
		}
		q.mu.Lock()
	}
	q.mu.blocked--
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

func (q *queue) flush(ctx context.Context) error {
	q.mu.Lock()
	newest := q.mu.newest
	err := q.errLocked()
	q.mu.Unlock()
	if err != nil || newest == nil {
		return err
	}
	return newest.wait(ctx)
}

// close waits for the sender to commit what is buffered. Later calls wait for the first,
// so that the producer's name is free when any of them returns.
func (q *queue) close() (err error) {
	q.closing.Do(func() {
		q.mu.Lock()
		q.mu.closed = true
		q.mu.Unlock()
		q.wakeSender.Notify()
		<-q.senderDone
		q.detach()
		q.sequence.release()
		err = q.mu.failure // no commit can change it any more
	})
	return err
}
