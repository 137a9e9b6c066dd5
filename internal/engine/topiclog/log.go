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
	return l, nil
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

// Cut returns the bounds of every partition of topics as of one commit, so that
// a commit's records are all inside or all outside. A nil topic has none.
func (l *Log) Cut(topics ...*Topic) [][]log.Bounds {
	l.store.RLock()
	defer l.store.RUnlock()
	return cutLocked(topics)
}

// CutNamed is Cut for the topics with some names, and gives nil for one that does not exist. It calls
// also under the publish lock, so that what that reads is as of the same commit.
func (l *Log) CutNamed(also func(), names ...string) (topics []*Topic, _ [][]log.Bounds) {
	l.store.RLock()
	defer l.store.RUnlock()
	for _, name := range names {
		topics = append(topics, l.visible[name])
	}
	also()
	return topics, cutLocked(topics)
}

func cutLocked(topics []*Topic) [][]log.Bounds {
	cut := make([][]log.Bounds, len(topics))
	for i, t := range topics {
		if t == nil {
			continue
		}
		partitions := t.visible.Load().partitions
		cut[i] = make([]log.Bounds, len(partitions))
		for j, p := range partitions {
			cut[i][j] = p.visible.Bounds
		}
	}
	return cut
}
