package schedule

import (
	"slices"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

// maxFront is how many of a queue's entries are kept in memory.
const maxFront = 512

// An entry is a message's place in a queue.
type entry struct {
	position
	id string
}

// A queue is the accepted state of one topic's messages.
//
// The store is slow to pass over keys that were deleted lately, and a queue may have millions of
// those, where messages were appended or unscheduled. Keeping the front in memory means that the
// first message is known without a search, and that each search goes on where the last one ended.
type queue struct {
	counts
	// front has all the waiting entries that are before rest, in order. It is empty only if none waits.
	front []entry
	rest  position
}

func (q *queue) search(at position) (index int, found bool) {
	return slices.BinarySearchFunc(q.front, at, func(e entry, at position) int { return e.compare(at) })
}

func (q *queue) add(e entry) {
	q.waiting++
	if !e.before(q.rest) {
		return
	}
	i, _ := q.search(e.position)
	q.front = slices.Insert(q.front, i, e)
	if len(q.front) > maxFront {
		q.rest = q.front[maxFront].position
		q.front = slices.Delete(q.front, maxFront, len(q.front))
	}
}

func (q *queue) remove(at position) {
	q.waiting--
	if i, found := q.search(at); found {
		q.front = slices.Delete(q.front, i, i+1)
	}
}

// readFront returns the first of a topic's waiting entries from a position on, and where the others begin.
func readFront(src store.Source, t *topiclog.Topic, from position, skip map[position]bool) (front []entry, rest position, _ error) {
	rest = end
	err := scanQueue(src, t, partWaiting, from, func(e entry) error {
		switch {
		case skip[e.position]:
		case len(front) == maxFront:
			rest = e.position
			return store.Stop
		default:
			front = append(front, e)
		}
		return nil
	})
	return front, rest, err
}

func scanQueue(src store.Source, t *topiclog.Topic, which part, from position, visit func(entry) error) error {
	prefix := which.prefix(t.ID())
	return store.Scan(src, which.key(t.ID(), from), store.After(prefix), func(key, id []byte) error {
		at, ok := decodePosition(key[len(prefix):])
		if !ok {
			return damaged(t, "the order of its scheduled messages")
		}
		return visit(entry{at, string(id)})
	})
}

func damaged(t *topiclog.Topic, what string) error {
	return errs.New(errs.Corrupt, "topic %s: %s is damaged; %s", t.Name(), what, store.WayOut)
}

// An edit is what one commit does to one topic's queues. The op that has it fills in the
// entries, and stores the messages themselves.
type edit struct {
	scheduler *Scheduler
	topic     *topiclog.Topic
	waiting   queueChange
	blocked   queueChange

	// refill replaces a front that the removals leave empty. Check sets it.
	refill *queue
	after  summary // Apply sets it
}

type queueChange struct {
	removed []position
	added   []entry
}

// entryOverheadBytes is about what a commit stores for an entry or a message, beside its id and body.
const entryOverheadBytes = 40

// Check implements store.Op.
func (e *edit) Check(w *store.Writer) error {
	if err := e.topic.Err(); err != nil {
		return err
	}
	for _, change := range []queueChange{e.waiting, e.blocked} {
		w.Reserve(entryOverheadBytes * len(change.removed))
		for _, added := range change.added {
			w.Reserve(entryOverheadBytes + len(added.id))
		}
	}
	return e.prepareRefill()
}

func (e *edit) prepareRefill() (err error) {
	e.refill = nil
	q := e.scheduler.mu.accepted[e.topic]
	if q == nil || len(e.waiting.removed) < len(q.front) || int64(len(e.waiting.removed)) == q.waiting {
		return nil
	}
	removed := make(map[position]bool, len(e.waiting.removed))
	for _, at := range e.waiting.removed {
		removed[at] = true
	}
	if slices.ContainsFunc(q.front, func(first entry) bool { return !removed[first.position] }) {
		return nil
	}
	e.refill = &queue{}
	e.refill.front, e.refill.rest, err = readFront(e.scheduler.store, e.topic, q.rest, removed)
	return err
}

// Apply implements store.Op.
func (e *edit) Apply(w *store.Writer) {
	id := e.topic.ID()
	e.waiting.write(w, id, partWaiting)
	e.blocked.write(w, id, partBlocked)
	e.updateQueue()
	if e.after.counts == (counts{}) {
		w.Delete(partCounts.prefix(id))
	} else {
		w.Set(partCounts.prefix(id), e.after.encode())
	}
}

func (c queueChange) write(w *store.Writer, topic uint64, which part) {
	for _, at := range c.removed {
		w.Delete(which.key(topic, at))
	}
	for _, added := range c.added {
		w.Set(which.key(topic, added.position), []byte(added.id))
	}
}

func (e *edit) updateQueue() {
	s := e.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.mu.accepted[e.topic]
	if q == nil {
		q = &queue{}
		s.mu.accepted[e.topic] = q
	}
	// From the back, so that removing the whole front moves nothing.
	for _, at := range slices.Backward(e.waiting.removed) {
		q.remove(at)
	}
	if e.refill != nil {
		q.front = e.refill.front
		q.rest = e.refill.rest
	}
	if q.waiting == 0 {
		q.rest = end
	}
	for _, added := range e.waiting.added {
		q.add(added)
	}
	q.blocked += int64(len(e.blocked.added) - len(e.blocked.removed))
	e.after = q.summary()
	if q.counts == (counts{}) {
		delete(s.mu.accepted, e.topic)
	}
}

// Publish implements store.Op.
func (e *edit) Publish() { e.scheduler.publish(e.topic, e.after) }

// edits are all of one commit's.
type edits struct {
	scheduler *Scheduler
	all       []*edit
	byTopic   map[*topiclog.Topic]*edit
}

func (s *Scheduler) newEdits() edits {
	return edits{scheduler: s, byTopic: map[*topiclog.Topic]*edit{}}
}

func (es *edits) of(t *topiclog.Topic) *edit {
	e := es.byTopic[t]
	if e == nil {
		e = &edit{scheduler: es.scheduler, topic: t}
		es.byTopic[t] = e
		es.all = append(es.all, e)
	}
	return e
}

// Check implements store.Op.
func (es *edits) Check(w *store.Writer) error {
	for _, e := range es.all {
		if err := e.Check(w); err != nil {
			return err
		}
	}
	return nil
}

// Apply implements store.Op.
func (es *edits) Apply(w *store.Writer) {
	for _, e := range es.all {
		e.Apply(w)
	}
}

// Publish implements store.Op.
func (es *edits) Publish() {
	for _, e := range es.all {
		e.Publish()
	}
}
