package topiclog

import (
	"encoding/binary"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/wake"
	"github.com/streambed/streambed/log"
)

// A Log is the set of a database's topics. It is safe for concurrent use.
type Log struct {
	store    *store.Store
	accepted map[string]*Topic // under the commit lock
	visible  map[string]*Topic // under the publish lock
	byID     map[uint64]*Topic // the same topics as visible

	timeline timeline
	nextSeq  log.Seq // that of the next record of the current commit; under the commit lock

	transactions map[uint64]*transaction    // the open ones; under the commit lock
	held         map[*partitionLog]struct{} // those with an open transaction; under the publish lock

	prefetches prefetchQueue

	watchers struct {
		sync.Mutex
		byTopic map[string][]wake.Signal // those of every topic are under ""
		changes []*Changes
	}
}

// Open loads the topics that s holds.
func Open(s *store.Store) (*Log, error) {
	l, err := load(s, s)
	if err != nil {
		return nil, err
	}
	l.timeline, err = newTimeline(s, l.Topics())
	return l, err
}

func load(s *store.Store, src store.Source) (*Log, error) {
	l := &Log{store: s, accepted: map[string]*Topic{}, byID: map[uint64]*Topic{}}
	l.transactions = map[uint64]*transaction{}
	l.held = map[*partitionLog]struct{}{}
	l.watchers.byTopic = map[string][]wake.Signal{}
	err := store.ScanPrefix(src, keyspace.Topics.Key(), func(key, value []byte) error {
		stored, ok := decodeSettings(value)
		if len(key) != 9 || !ok {
			return errs.New(errs.Corrupt, "the description of topic %x is damaged", key[1:])
		}
		t := &Topic{log: l, id: binary.BigEndian.Uint64(key[1:]), name: stored.Name}
		t.format1Timeline = format1Timeline(t.id, stored.UID)
		t.accepted = t.describe(stored)
		t.visible.Store(t.accepted)
		l.accepted[t.name] = t
		l.byID[t.id] = t
		return nil
	})
	if err != nil {
		return nil, err
	}
	err = store.ScanPrefix(src, keyspace.Partitions.Key(), func(key, value []byte) error {
		id, index, _, ok := keyspace.SplitPartition(key)
		if t := l.byID[id]; ok && t != nil && index < len(t.accepted.partitions) {
			return t.accepted.partitions[index].load(value)
		}
		return errs.New(errs.Corrupt, "partition %x belongs to no topic", key[1:])
	})
	if err != nil {
		return nil, err
	}
	l.visible = maps.Clone(l.accepted)
	return l, l.loadShares(src)
}

// Topic returns the named topic, or an error that matches streambed.ErrNotFound.
func (l *Log) Topic(name string) (*Topic, error) {
	l.store.RLock()
	t := l.visible[name]
	l.store.RUnlock()
	if t != nil {
		return t, nil
	}
	return nil, missingTopic(name)
}

func missingTopic(name string) error {
	if err := validateName(name); err != nil {
		return err
	}
	return errs.New(errs.NotFound, "there is no topic %s; create it, or write to it first", name)
}

// ReadOnly reports whether nothing can be created or changed.
func (l *Log) ReadOnly() bool { return l.store.ReadOnly() }

// Topics returns all topics, by name.
func (l *Log) Topics() []*Topic {
	l.store.RLock()
	defer l.store.RUnlock()
	return slices.SortedFunc(maps.Values(l.visible), byName)
}

// TopicsByID returns the topics with those ids that still exist, by name.
func (l *Log) TopicsByID(ids iter.Seq[uint64]) (topics []*Topic) {
	l.store.RLock()
	defer l.store.RUnlock()
	for id := range ids {
		if t := l.byID[id]; t != nil {
			topics = append(topics, t)
		}
	}
	slices.SortFunc(topics, byName)
	return topics
}

func byName(a, b *Topic) int { return strings.Compare(a.name, b.name) }
