package topiclog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// Create makes a topic, which must not exist.
func (l *Log) Create(ctx context.Context, name string, config log.Config) error {
	if err := Validate(name, config); err != nil {
		return err
	}
	_, err := l.define(ctx, name, func(t *Topic) (settings, error) {
		if t != nil {
			return settings{}, errs.New(errs.TopicExists, "topic %s already exists; change it with DB.ConfigureTopic", name)
		}
		return settings{Name: name, Config: config.WithDefaults()}, nil
	})
	return err
}

var errStale = errors.New("the topic changed meanwhile")

// Configure changes a topic's settings to what edit leaves. It calls edit again
// if the topic was changed by someone else in between.
func (l *Log) Configure(ctx context.Context, name string, edit func(*log.Config)) error {
	for {
		seen, err := l.Topic(name)
		if err != nil {
			return err
		}
		have := seen.Config()
		want := have
		edit(&want)
		_, err = l.define(ctx, name, func(t *Topic) (settings, error) {
			if t != seen || t.accepted.Config != have {
				return settings{}, errStale
			}
			return t.accepted.configured(want, t.hasAcceptedRecords())
		})
		if !errors.Is(err, errStale) {
			return err
		}
	}
}

// Allows reports why Configure would now refuse to give the topic these settings.
func (t *Topic) Allows(want log.Config) error {
	_, err := t.visible.Load().configured(want, t.HasRecords())
	return err
}

// define commits the settings that decide returns for the named topic, which is
// nil if there is none yet.
func (l *Log) define(ctx context.Context, name string, decide func(*Topic) (settings, error)) (*Topic, error) {
	var (
		t       *Topic
		want    settings
		encoded []byte
		next    *description
	)
	err := l.store.Commit(ctx, store.Funcs{
		OnCheck: func(*store.Writer) (err error) {
			t = l.accepted[name]
			if want, err = decide(t); err != nil {
				return err
			}
			if t == nil {
				want.UID = NewUID().String()
			}
			if encoded, err = json.Marshal(want); err != nil {
				return fmt.Errorf("streambed: topic %s: %w", name, err)
			}
			return nil
		},
		OnApply: func(w *store.Writer) {
			if t == nil {
				t = &Topic{log: l, id: w.Number, name: name}
				l.accepted[name] = t
			}
			next = t.describe(want)
			t.accepted = next
			w.Set(keyspace.Topics.Topic(t.id), encoded)
		},
		OnPublish: func() {
			t.visible.Store(next)
			l.visible[name] = t
			l.byID[t.id] = t
			l.notify(name)
		},
	})
	if err != nil {
		return nil, err
	}
	return t, nil
}

// Deletion returns the op that removes t with everything that is keyed by its
// id: records, indexes, offsets, sequences and the cleaner's marks.
func (t *Topic) Deletion() store.Op {
	return store.Funcs{
		OnCheck: func(w *store.Writer) error {
			w.Frees()
			return t.Err()
		},
		OnApply: func(w *store.Writer) {
			note := &deletedTopic{commit: w.Number, newest: t.newestSeq(w)}
			if !note.newest.IsZero() {
				w.Set(deletedTopicKey(t.name), note.encode())
			}
			t.deleted.Store(note)
			for _, p := range t.accepted.partitions {
				p.edits.Add(1)
			}
			delete(t.log.accepted, t.name)
			t.forgetTransactions()
			for _, space := range keyspace.TopicSpaces {
				w.DeletePrefix(space.Topic(t.id))
			}
			t.log.store.DeleteBodiesOf(w, t.id)
		},
		OnPublish: func() {
			delete(t.log.visible, t.name)
			delete(t.log.byID, t.id)
			maps.DeleteFunc(t.log.held, func(p *partitionLog, _ struct{}) bool { return p.topic == t })
			t.log.notify(t.name)
		},
	}
}
