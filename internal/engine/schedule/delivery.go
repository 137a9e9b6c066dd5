package schedule

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/partition"
)

// One commit appends at most maxDelivery messages, and no more once it has maxDeliveryBytes.
const (
	maxDelivery      = maxFront
	maxDeliveryBytes = 256 << 10
)

// errOvertaken refuses a delivery because of a commit that came just before it. Another can follow at once.
var errOvertaken = errors.New("the messages or their topics changed meanwhile")

// catchUp does all that there is to do. The caller holds s.delivering.
func (s *Scheduler) catchUp(ctx context.Context) error {
	for {
		if err := cmp.Or(ctx.Err(), s.ctx.Err(), s.unblock(ctx)); err != nil {
			return err
		}
		d := &delivery{edits: edits{scheduler: s}, now: instantOf(s.clock.Now()), loaded: map[position]Message{}}
		due := s.dueEntries(d.now)
		if len(due) == 0 {
			// A commit that is not yet visible may have removed some. Wait, or the timer would be set for them.
			return s.awaitRemovals(ctx, d.now)
		}
		d.preload(due)
		switch err := s.store.Commit(ctx, d); {
		case errors.Is(err, errOvertaken):
		case err != nil:
			return err
		default:
			s.appended.Add(int64(len(d.appended)))
			d.noteRefusals()
		}
	}
}

func (s *Scheduler) awaitRemovals(ctx context.Context, now instant) error {
	if !s.looksDue(now) {
		return nil
	}
	snapshot, err := s.store.DurableSnapshot(ctx)
	if err == nil {
		snapshot.Close()
	}
	return err
}

// looksDue reports whether a message is due in the visible state.
func (s *Scheduler) looksDue(now instant) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, visible := range s.mu.visible {
		if visible.next.compare(now) <= 0 {
			return true
		}
	}
	return false
}

// A topicEntry is an entry in some topic's queue.
type topicEntry struct {
	topic *topiclog.Topic
	entry
}

func (e topicEntry) name() name { return name{e.topic, e.id} }

// dueEntries returns the first of the entries that are due in all topics, in order.
func (s *Scheduler) dueEntries(now instant) []topicEntry {
	s.mu.Lock()
	defer s.mu.Unlock()
	var due []topicEntry
	// What is past the front of one queue may be ahead of entries in another's.
	limit := position{due: now, commit: math.MaxUint64}
	keepFirst := func() {
		slices.SortFunc(due, func(a, b topicEntry) int { return a.compare(b.position) })
		if len(due) > maxDelivery {
			limit = earlier(limit, due[maxDelivery].position)
		}
		due = slices.DeleteFunc(due, func(e topicEntry) bool { return !e.before(limit) })
	}
	for t, q := range s.mu.accepted {
		limit = earlier(limit, q.rest)
		n, _ := q.search(limit)
		for _, e := range q.front[:n] {
			due = append(due, topicEntry{t, e})
		}
		if len(due) > 2*maxDelivery {
			keepFirst()
		}
	}
	keepFirst()
	return due
}

func earlier(a, b position) position {
	if a.before(b) {
		return a
	}
	return b
}

// A delivery is the op that appends the first messages that are due, and blocks those that their topics refuse.
type delivery struct {
	edits
	now    instant
	loaded map[position]Message

	// Check sets these.
	appends  map[*topiclog.Topic]*topiclog.Append
	first    *topiclog.Append // all share its order
	appended []name
	refusals map[*topiclog.Topic]refusal // the first in each topic
}

// A refusal is why a topic did not take a message, and under which rules.
type refusal struct {
	err   error
	rules rules
}

// preload reads the messages that Check is likely to need, so that the commit lock is not held for that.
func (d *delivery) preload(due []topicEntry) {
	size := 0
	for _, e := range due {
		m, err := readMessage(d.scheduler.store, e)
		if err != nil {
			continue // it may just have been replaced, and Check will tell
		}
		d.loaded[e.position] = m
		size += m.Size()
		if size >= maxDeliveryBytes {
			return
		}
	}
}

// readMessage returns an entry's message, in memory of its own.
func readMessage(src store.Source, e topicEntry) (m Message, err error) {
	key := e.name().key()
	value, _, err := store.Get(src, key)
	if err != nil {
		return m, err
	}
	at, m, ok := decodeMessage(key, value)
	if !ok || at != e.position {
		return m, e.name().damaged()
	}
	return m, nil
}

// Check implements store.Op.
func (d *delivery) Check(w *store.Writer) error {
	s := d.scheduler
	*d = delivery{
		edits: s.newEdits(), now: d.now, loaded: d.loaded,
		appends: map[*topiclog.Topic]*topiclog.Append{}, refusals: map[*topiclog.Topic]refusal{},
	}
	w.Unprompted()
	size := 0
	for _, e := range s.dueEntries(d.now) {
		if !e.topic.IsSettled() {
			return errOvertaken
		}
		m, err := d.message(e)
		if err != nil && !errors.Is(err, errs.Corrupt) {
			return err
		}
		d.take(w, e, &m, err)
		size += m.Size()
		if size >= maxDeliveryBytes {
			break
		}
	}
	if len(d.all) == 0 {
		return errOvertaken
	}
	for _, records := range d.appends {
		records.Seal()
		if err := records.Check(w); err != nil {
			return err
		}
	}
	return d.edits.Check(w)
}

func (d *delivery) message(e topicEntry) (Message, error) {
	if m, ok := d.loaded[e.position]; ok {
		return m, nil
	}
	return readMessage(d.scheduler.store, e)
}

// take moves a message from its queue to its topic or, if it is damaged or refused, among the blocked.
func (d *delivery) take(w *store.Writer, e topicEntry, m *Message, damage error) {
	change := d.of(e.topic)
	change.waiting.removed = append(change.waiting.removed, e.position)
	index, err := 0, damage
	if err == nil {
		index, err = place(e, m, e.topic.NextPartition)
	}
	if err != nil {
		if len(change.blocked.added) == 0 {
			d.refusals[e.topic] = refusal{err, rulesOf(e.topic)}
		}
		change.blocked.added = append(change.blocked.added, e.entry)
		return
	}
	if !m.HasTime {
		m.Time = w.Time
	}
	d.appendTo(e.topic).Add(index, &m.Entry)
	d.appended = append(d.appended, e.name())
	w.Reserve(entryOverheadBytes + len(e.id))
}

// place returns the partition that a message goes to now, or why its topic refuses it.
func place(e topicEntry, m *Message, inTurn func() int) (index int, _ error) {
	switch {
	case m.Partition != AnyPartition:
		index = m.Partition
	case m.Key != nil:
		index = partition.Hash(m.Key, e.topic.Partitions())
	default:
		index = inTurn()
	}
	return index, cmp.Or(e.topic.Admit(index, &m.Entry), e.topic.AdmitProgram())
}

func (d *delivery) appendTo(t *topiclog.Topic) *topiclog.Append {
	records := d.appends[t]
	if records != nil {
		return records
	}
	if d.first == nil {
		records = t.NewAppend()
		d.first = records
	} else {
		records = d.first.Beside(t)
	}
	records.AddRecordedWriter()
	d.appends[t] = records
	return records
}

// Apply implements store.Op.
func (d *delivery) Apply(w *store.Writer) {
	for _, records := range d.appends {
		records.Apply(w)
	}
	for _, n := range d.appended {
		w.Delete(n.key())
	}
	d.edits.Apply(w)
}

// Publish implements store.Op.
func (d *delivery) Publish() {
	d.edits.Publish()
	for _, records := range d.appends {
		records.Publish()
	}
}

// noteRefusals follows the commit.
func (d *delivery) noteRefusals() {
	s := d.scheduler
	for t, first := range d.refusals {
		s.logger.Error("scheduled messages are blocked, and are kept until their topic accepts them",
			"topic", t.Name(), "messages", len(d.byTopic[t].blocked.added), "error", first.err)
		if w := s.watches[t]; w != nil && w.refusedBy != first.rules {
			w.refusedBy = rules{}
		}
	}
}
