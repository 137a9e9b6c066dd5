package schedule

import (
	"context"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// Erase removes those of a topic's messages with a key that match, and returns how many there were.
// Each that was scheduled before the call is then gone, or is a visible record: so erase the topic's
// records afterwards. The files keep the messages and their ids until the topic's keys in
// keyspace.Schedules are scrubbed.
func (s *Scheduler) Erase(ctx context.Context, t *topiclog.Topic, matches func(*log.Record) bool) (removed int64, _ error) {
	var found []change
	remove := func() error {
		n, err := s.remove(ctx, found)
		removed += n
		found = nil
		return err
	}
	err := s.walk(ctx, t, func(id []byte, at position, r *log.Record) error {
		if matches(r) {
			found = append(found, change{name: name{t, string(id)}, only: new(at)})
		}
		if len(found) < maxDelivery {
			return nil
		}
		return remove()
	})
	if err == nil && len(found) > 0 {
		err = remove()
	}
	return removed, err
}

// EachKeyed visits those of a topic's messages that have a key. A record is valid during the call.
func (s *Scheduler) EachKeyed(ctx context.Context, t *topiclog.Topic, visit func(*log.Record) error) error {
	return s.walk(ctx, t, func(_ []byte, _ position, r *log.Record) error { return visit(r) })
}

// walk visits the messages with a key as of one commit, once that is visible.
func (s *Scheduler) walk(ctx context.Context, t *topiclog.Topic, visit func(id []byte, at position, r *log.Record) error) error {
	snapshot, err := s.store.DurableSnapshot(ctx)
	if err != nil {
		return err
	}
	defer snapshot.Close()
	r := &log.Record{Topic: t.Name()}
	prefix := partMessages.prefix(t.ID())
	return store.Walk(ctx, snapshot, prefix, store.After(prefix), func(key, value []byte) error {
		id := key[len(prefix):]
		at, m, ok := decodeMessage(key, value)
		switch {
		case !ok:
			return name{t, string(id)}.damaged()
		case m.Key == nil:
			return nil
		}
		r.Entry = m.Entry
		return visit(id, at, r)
	})
}

// remove commits even if all the messages have just been appended, and so waits until their records are visible.
func (s *Scheduler) remove(ctx context.Context, found []change) (removed int64, _ error) {
	c := s.NewChanges()
	c.changes = found
	frees := store.Funcs{OnCheck: func(w *store.Writer) error {
		w.Frees()
		return nil
	}}
	if err := s.Commit(ctx, c, frees); err != nil {
		return 0, err
	}
	for _, done := range c.changes {
		if done.replaces {
			removed++
		}
	}
	return removed, nil
}
