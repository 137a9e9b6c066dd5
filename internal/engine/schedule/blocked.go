package schedule

import (
	"context"
	"errors"
	"fmt"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// A watch waits for a change to a topic that has blocked messages.
type watch struct {
	stop func()
	// refusedBy are the rules under which all of them have been refused. It is zero if there are none such.
	refusedBy rules
}

// rules are all that decides whether a topic accepts a message.
type rules struct {
	config log.Config
	source string
	owner  topiclog.Owner
}

func rulesOf(t *topiclog.Topic) rules { return rules{t.Config(), t.Source(), t.Owner()} }

// unblock puts the blocked messages that their topics now accept back among the waiting. It reads them
// only after Open, and after a change to the rules. The caller holds s.delivering.
func (s *Scheduler) unblock(ctx context.Context) error {
	s.updateWatches()
	for t, w := range s.watches {
		now := rulesOf(t)
		if now == w.refusedBy {
			continue
		}
		for from := beginning; from != end; {
			var err error
			if from, err = s.unblockSome(ctx, t, from); err != nil && t.Err() == nil {
				return err
			}
		}
		w.refusedBy = now
	}
	return nil
}

func (s *Scheduler) updateWatches() {
	blocked := map[*topiclog.Topic]bool{}
	s.mu.Lock()
	for t, visible := range s.mu.visible {
		if visible.blocked > 0 {
			blocked[t] = true
		}
	}
	s.mu.Unlock()
	for t, w := range s.watches {
		if !blocked[t] {
			w.stop()
			delete(s.watches, t)
		}
	}
	for t := range blocked {
		if s.watches[t] == nil {
			s.watches[t] = &watch{stop: s.log.Watch(s.wake, t.Name())}
		}
	}
}

// unblockSome makes at most one commit, and returns where to go on. After an error that is the end.
func (s *Scheduler) unblockSome(ctx context.Context, t *topiclog.Topic, from position) (next position, _ error) {
	var accepted []entry
	next = end
	seen := 0
	err := scanQueue(s.store, t, partBlocked, from, func(e entry) error {
		if seen++; seen > maxDelivery {
			next = e.position
			return store.Stop
		}
		refusal, err := refusalOf(s.store, topicEntry{t, e})
		if refusal == nil && err == nil {
			accepted = append(accepted, e)
		}
		return errors.Join(err, ctx.Err())
	})
	if err == nil && len(accepted) > 0 {
		err = s.store.Commit(ctx, &unblocking{edit: edit{scheduler: s, topic: t}, entries: accepted})
	}
	if err != nil {
		return end, err
	}
	return next, nil
}

// refusalOf returns why an entry's message cannot be appended now, apart from what kept it from finding out.
func refusalOf(src store.Source, e topicEntry) (refusal, _ error) {
	m, err := readMessage(src, e)
	switch {
	case errors.Is(err, errs.Corrupt):
		return err, nil
	case err != nil:
		return nil, err
	}
	_, refusal = place(e, &m, func() int { return 0 })
	return refusal, nil
}

// An unblocking is the op that moves entries back among the waiting, if they are still blocked.
type unblocking struct {
	edit
	entries []entry
}

// Check implements store.Op.
func (u *unblocking) Check(w *store.Writer) error {
	w.Unprompted()
	u.waiting = queueChange{}
	u.blocked = queueChange{}
	for _, e := range u.entries {
		_, found, err := u.scheduler.store.Get(partBlocked.key(u.topic.ID(), e.position))
		if err != nil {
			return err
		}
		if found {
			u.blocked.removed = append(u.blocked.removed, e.position)
			u.waiting.added = append(u.waiting.added, e)
		}
	}
	return u.edit.Check(w)
}

// whyBlocked explains the first of a topic's blocked messages. It returns nil if that is about to be appended.
func (s *Scheduler) whyBlocked(t *topiclog.Topic) (reason error) {
	snapshot, err := s.store.Snapshot()
	if err != nil {
		return err
	}
	defer snapshot.Close()
	err = scanQueue(snapshot, t, partBlocked, beginning, func(e entry) error {
		refusal, err := refusalOf(snapshot, topicEntry{t, e})
		if err != nil {
			return err
		}
		if refusal != nil {
			reason = fmt.Errorf("streambed: the scheduled message %q is blocked: %w", e.id, errs.Bare(refusal))
		}
		return store.Stop
	})
	return errors.Join(reason, err)
}
