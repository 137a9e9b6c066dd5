package work

import (
	"hash/maphash"

	"github.com/streambed/streambed/log"
)

const (
	// maxHeldBytes bounds the tasks in memory, apart from those that the pool needs. Tasks that are not
	// the first of their queues may take half of it.
	maxHeldBytes = 16 << 20
	// taskBytes is about what a task takes beside its record's bytes, and headerBytes the same for a header.
	taskBytes   = 256
	headerBytes = 48
	// maxQueueTasks is how many tasks of one queue are in memory.
	maxQueueTasks = 256
)

// A task is a record to be handled.
type task struct {
	partition *partition
	entry
	record log.Record // as the handler gets it
	queue  *queue
	// removals is the worker's count of them from before the record was read.
	removals uint64
	// isNew says that its entry was not stored when the record was read.
	isNew bool
	// done says that the pool has removed the entry.
	done bool
}

func (t *task) bytes() int { return t.record.Size() + len(t.record.Headers)*headerBytes + taskBytes }

// A place is where a record is.
type place struct {
	partition *partition
	offset    int64
}

// A queue has the tasks of one key, in order: first those in memory, and then the items of the spill's
// pages from head up to tail. A record without a key has a queue to itself. A queue in memory is either among the
// dispatcher's runnable ones, or the pool has its first task.
//
// Two keys with one hash would share a queue, which keeps the order of both.
type queue struct {
	hash       int64
	tasks      []*task
	head, tail int64
	inPool     bool
	// flowing says that its latest task is done, so that it pays to load many at once.
	flowing bool
}

func (q *queue) hasSpilled() bool { return q.head < q.tail }

func (d *dispatcher) hash(t *task) int64 {
	if t.record.Key == nil {
		return int64(maphash.Comparable(d.seed, place{t.partition, t.offset}))
	}
	return int64(maphash.Bytes(d.seed, t.record.Key))
}

// newTask returns nil for a record among the dead letters that is not one of this worker's. The task
// shares the record's memory until it is held.
func (d *dispatcher) newTask(p *partition, e entry, stored *log.Record) *task {
	record, ok := d.original(p, stored)
	if !ok {
		return nil
	}
	return &task{partition: p, entry: e, record: record, removals: d.seenRemovals}
}

// enqueue adds a task to the end of its key's queue.
func (d *dispatcher) enqueue(t *task) error {
	hash := d.hash(t)
	if q := d.queues[hash]; q != nil {
		if q.hasSpilled() || !d.hasRoomIn(q) {
			d.spillTask(q, t)
		} else {
			d.hold(q, t)
		}
		return nil
	}
	q, err := d.spill.findParked(hash)
	switch {
	case err != nil:
		return err
	case q != nil:
		d.spillTask(q, t)
		d.spill.putParked(q)
	default:
		q = &queue{hash: hash}
		d.hold(q, t)
		d.admit(q)
	}
	return nil
}

func (d *dispatcher) spillTask(q *queue, t *task) {
	t.inBlock = t.inBlock || t.isNew
	d.spill.push(q, t)
}

func (d *dispatcher) admit(q *queue) {
	d.queues[q.hash] = q
	d.runnable = append(d.runnable, q)
}

func (d *dispatcher) hasRoomIn(q *queue) bool {
	return len(q.tasks) < maxQueueTasks && d.heldBytes < maxHeldBytes/2
}

// hold adds a task to those that a queue has in memory.
func (d *dispatcher) hold(q *queue, t *task) {
	if t.inBlock {
		d.batch.change(t.partition, t.entry, givenKey)
		t.inBlock = false
	}
	t.record = t.record.Clone()
	t.queue = q
	q.tasks = append(q.tasks, t)
	d.heldTasks++
	d.heldBytes += t.bytes()
}

// release undoes hold for some of a queue's tasks. The caller cuts them off.
func (d *dispatcher) release(tasks []*task) {
	for _, t := range tasks {
		d.heldTasks--
		d.heldBytes -= t.bytes()
	}
	clear(tasks)
}

// park takes a queue out of memory until a time.
func (d *dispatcher) park(q *queue, due int64) {
	d.spill.park(q, due)
	d.release(q.tasks)
	delete(d.queues, q.hash)
}

// requeue has a queue wait for its next turn, or forgets it if it is empty.
func (d *dispatcher) requeue(q *queue) {
	if len(q.tasks) > 0 || q.hasSpilled() {
		d.runnable = append(d.runnable, q)
	} else {
		delete(d.queues, q.hash)
	}
}

// load brings some of a queue's items into memory. It leaves none there if their records are gone.
func (d *dispatcher) load(q *queue) error {
	for range maxQueueTasks {
		if !q.hasSpilled() || len(q.tasks) > 0 && (!q.flowing || !d.hasRoomIn(q)) {
			break
		}
		i, err := d.spill.pop(q)
		if err != nil {
			return err
		}
		if err := d.loadItem(q, i); err != nil {
			return err
		}
	}
	return nil
}

func (d *dispatcher) loadItem(q *queue, i item) error {
	p := d.partition(uint64(i.topic), i.partition)
	if p == nil {
		return nil // it is a dead letter whose topic has been deleted
	}
	record, err := d.finder.at(&p.ledger, i.offset)
	if err != nil && p.topic.Err() == nil {
		return err
	}
	var t *task
	if record != nil {
		t = d.newTask(p, i.entry, record)
	}
	if t == nil {
		d.drop(p, i.entry)
	} else {
		d.hold(q, t)
	}
	return nil
}

// drop removes the entry of a record that is gone.
func (d *dispatcher) drop(p *partition, e entry) {
	d.batch.change(p, e, removed)
	d.behind[p] = true
}
