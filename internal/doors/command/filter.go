package command

import (
	"bytes"
	"context"
	"slices"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/render"
	"github.com/streambed/streambed/log"
)

// A Filter chooses records. A nil field lets every record pass.
type Filter struct {
	// SinceMillis and UntilMillis bound the timestamp. UntilMillis itself is outside.
	SinceMillis, UntilMillis *int64
	// Key is as a person typed it, which may stand for several encodings.
	Key *string
}

// A matcher applies a Filter to the records of one topic.
type matcher struct {
	Filter
	topic *topiclog.Topic
	keys  [][]byte // the encodings of Key, likeliest first
}

func newMatcher(t *topiclog.Topic, f Filter) (m matcher, err error) {
	m = matcher{Filter: f, topic: t}
	if f.Key != nil {
		codec, _ := t.Codecs()
		m.keys, err = render.Readings(codec, *f.Key)
	}
	return m, err
}

func (m *matcher) matches(r *log.Record) bool {
	switch {
	case m.SinceMillis != nil && r.Time < *m.SinceMillis:
		return false
	case m.UntilMillis != nil && r.Time >= *m.UntilMillis:
		return false
	case m.Key == nil:
		return true
	}
	return r.Key != nil && slices.ContainsFunc(m.keys, func(key []byte) bool { return bytes.Equal(key, r.Key) })
}

// An indexedKey is a key that a topic's index has, and the partition of its records.
type indexedKey struct {
	key       []byte
	partition int
}

// lookUp returns the encodings of the key that the topic has. It reports false if the index cannot
// serve the filter: if there is no index or no key, or if the records of several keys must be merged.
func (m *matcher) lookUp(ctx context.Context) (found []indexedKey, usable bool, _ error) {
	if m.Key == nil || !m.topic.Config().IndexKeys {
		return nil, false, nil
	}
	for _, key := range m.keys {
		err := m.topic.Latest(ctx, key, func(r *log.Record) {
			found = append(found, indexedKey{key: key, partition: r.Partition})
		})
		if err != nil {
			return nil, false, err
		}
	}
	return found, len(found) <= 1, nil
}
