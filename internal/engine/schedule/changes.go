package schedule

import (
	"fmt"
	"time"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

const (
	maxIDBytes = 1024
	// maxChanges bounds a transaction's ids, each of which is looked up under the commit lock.
	maxChanges = 100_000
)

// Changes is the op that has all that one transaction schedules and unschedules. A commit can
// have only one. Commit it with [Scheduler.Commit]. It is not safe for concurrent use.
type Changes struct {
	edits
	changes []change
	byName  map[name]int // the index in changes
	calls   uint32
}

// A name identifies a message.
type name struct {
	topic *topiclog.Topic
	id    string
}

func (n name) key() []byte { return messageKey(n.topic.ID(), n.id) }

func (n name) damaged() error { return damaged(n.topic, fmt.Sprintf("the scheduled message %q", n.id)) }

// A change is the last that a transaction has said about one id.
type change struct {
	name
	at   position // Check sets its commit
	body []byte   // nil to unschedule
	// only, if it is set, leaves a message at any other position as it is.
	only *position

	replaces bool // Check has found a message to remove
}

// NewChanges returns an op that changes nothing yet.
func (s *Scheduler) NewChanges() *Changes {
	return &Changes{edits: edits{scheduler: s}, byName: map[name]int{}}
}

// Schedule has m appended to t when it is due, in place of any message with that id. It copies m.
func (c *Changes) Schedule(t *topiclog.Topic, id string, due time.Time, m *Message) error {
	c.calls++
	return c.add(change{name: name{t, id}, at: position{due: instantOf(due), index: c.calls}, body: m.encodeBody()})
}

// Unschedule removes t's message with that id, if there is one.
func (c *Changes) Unschedule(t *topiclog.Topic, id string) error {
	return c.add(change{name: name{t, id}})
}

func (c *Changes) add(next change) error {
	i, known := c.byName[next.name]
	switch {
	case next.id == "":
		return errs.New(errs.Invalid, "topic %s: a scheduled message's id is empty; give each message its own", next.topic.Name())
	case len(next.id) > maxIDBytes:
		return errs.New(errs.TooLarge, "topic %s: a scheduled message's id has %d bytes, over the limit of %d; use a shorter one",
			next.topic.Name(), len(next.id), maxIDBytes)
	case known:
		c.changes[i] = next
	case len(c.changes) == maxChanges:
		return errs.New(errs.TooLarge, "a transaction is over the limit of %d scheduled and unscheduled messages; split it", maxChanges)
	default:
		c.byName[next.name] = len(c.changes)
		c.changes = append(c.changes, next)
	}
	return nil
}

// Check implements store.Op.
func (c *Changes) Check(w *store.Writer) error {
	c.edits = c.scheduler.newEdits()
	it, err := c.scheduler.store.Iter(nil, nil)
	if err != nil {
		return err
	}
	defer func() { _ = it.Close() }() // removeOld has returned the error of each move
	for i := range c.changes {
		next := &c.changes[i]
		if err := c.removeOld(it, next); err != nil {
			return err
		}
		if next.body != nil {
			next.at.commit = w.Number
			e := c.of(next.topic)
			e.waiting.added = append(e.waiting.added, entry{next.at, next.id})
		}
		w.Reserve(entryOverheadBytes + len(next.id) + len(next.body))
	}
	return c.edits.Check(w)
}

// removeOld takes the message that a change replaces out of its queue.
func (c *Changes) removeOld(it *store.Iter, next *change) error {
	next.replaces = false
	q := c.scheduler.mu.accepted[next.topic]
	if q == nil {
		return nil
	}
	key := next.key()
	if !it.Find(key) {
		return it.Err()
	}
	at, _, ok := decodeMessage(key, it.Value())
	switch {
	case it.Err() != nil:
		return it.Err()
	case !ok:
		return next.damaged()
	case next.only != nil && *next.only != at:
		return nil
	}
	next.replaces = true
	e := c.of(next.topic)
	from := &e.waiting
	if q.blocked > 0 && it.Find(partBlocked.key(next.topic.ID(), at)) {
		from = &e.blocked
	}
	from.removed = append(from.removed, at)
	return it.Err()
}

// Apply implements store.Op.
func (c *Changes) Apply(w *store.Writer) {
	for _, next := range c.changes {
		key := next.key()
		if next.body != nil {
			w.Set(key, encodeHeader(key, next.at, next.body), next.body)
		} else if next.replaces {
			w.Delete(key)
		}
	}
	c.edits.Apply(w)
}
