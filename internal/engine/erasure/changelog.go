package erasure

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/log"
)

// changelog returns that of a store, or nil. One that has been turned off still counts.
func (a *application) changelog(l *topiclog.Log, store string) *topiclog.Topic {
	t, err := l.Topic(a.name + "-" + store + "-changelog")
	if err != nil {
		return nil
	}
	s := a.catalog.Stores[store]
	unowned := t.Owner() == topiclog.Owner{}
	if t.Owner() == (topiclog.Owner{Application: a.name, Store: store}) || unowned && (t.ID() == s.Changelog || s.Rebuilding) {
		return t
	}
	return nil
}

// isPlain reports whether a changelog has the keys and values of rows, and not the bytes of entries.
func isPlain(t *topiclog.Topic, s layout.Store) bool {
	keys, values := t.Codecs()
	bytesInBoth := s.KeyFormat() == "bytes" && s.Codecs[layout.Values] == "bytes"
	if keys != "" && !bytesInBoth {
		return keys != "bytes" || values != "bytes"
	}
	return s.HasOnlyRows()
}

// loggedEntry returns the entry of the store, from its part on, that a changelog's record is of.
func loggedEntry(s layout.Store, plain bool, key []byte) ([]byte, error) {
	switch {
	case !plain:
		return s.KeyFromFormat1(key)
	case s.KeyWindows > 0:
		return s.KeyFromFormat1(append([]byte{layout.PartRows}, key...))
	}
	return layout.OrderOf(s.Codecs[layout.Keys]).Append([]byte{layout.PartRows}, key)
}

// eraseChangelog follows the sweep of a store. It removes the records of the key's entries, and of the rows that
// were joined with it, but for those which have what the store has now. So the changelog still rebuilds the store.
func (s *sweep) eraseChangelog(ctx context.Context, t *topiclog.Topic) error {
	now := s.entry
	now.Format1Keys = false // which is how loggedEntry returns them
	f := newFinder(s.finder.storeTarget, now)
	plain := isPlain(t, s.entry)
	parts := map[byte]layout.PartReader{}
	var failure error
	erasure := &topiclog.Erasure{Matches: func(r *log.Record) bool {
		entry, err := loggedEntry(now, plain, r.Key)
		if err != nil || len(entry) == 0 {
			return false // it is not from the store
		}
		if _, ok := parts[entry[0]]; !ok {
			parts[entry[0]], err = now.ReadPart(entry[0])
		}
		var remove bool
		if f.side == layout.ForeignSide && err == nil {
			remove, err = s.isOldJoinResult(entry, r)
		} else if err == nil && f.owns(parts[entry[0]], entry[1:], r.Value) {
			remove, err = s.isOutdated(entry, r, plain)
		}
		failure = cmp.Or(failure, err)
		return remove
	}}
	s.ranges = append(s.ranges, t.ErasedRanges(erasure)...)
	return cmp.Or(s.eraseTopic(ctx, t, erasure), failure)
}

// isOutdated reports whether a record of an entry has anything but its present value.
func (s *sweep) isOutdated(entry []byte, r *log.Record, plain bool) (bool, error) {
	if !s.spared || r.Value == nil {
		return true, nil
	}
	value, exists, err := s.store.Get(slices.Concat(s.app.prefixes(s.finder.store)[0], entry))
	if exists && plain {
		_, value, _ = layout.SplitRow(value)
	}
	return !exists || !bytes.Equal(value, r.Value), err
}

// isOldJoinResult reports whether a record has an earlier value of a row that refers to the key.
func (s *sweep) isOldJoinResult(entry []byte, r *log.Record) (bool, error) {
	if entry[0] != layout.PartRows || r.Value == nil {
		return false, nil
	}
	if s.entry.Format1Keys {
		entry = r.Key
	}
	prefix := s.app.prefixes(s.finder.store)[0]
	for foreign := range s.foreignKeys {
		_, refers, err := s.store.Get(slices.Concat(prefix, []byte{layout.PartLeft}, layout.AppendKey(nil, []byte(foreign)), entry[1:]))
		if err != nil {
			return false, err
		}
		if refers {
			value, _, err := s.store.Get(slices.Concat(prefix, entry))
			return !bytes.Equal(value, r.Value), err
		}
	}
	return false, nil
}
