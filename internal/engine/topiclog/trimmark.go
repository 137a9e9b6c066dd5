package topiclog

import (
	"context"
	"encoding/binary"
	"math"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

// On a topic with IndexKeys, a trim leaves a mark for each key that loses records: the
// version of the last that it lost. That tells a history that a trim cut into from one
// whose snapshot covers all that went. A mark lies just before its key's index entries.
//
// Retention would pile up marks for ever, so it drops a key's with its last record. The
// partition then remembers only the largest version that it has forgotten. A key without
// a mark may be one of those, unless it has a record from before any was forgotten.

func (t *Topic) trimMarkKey(hash keyHash) []byte {
	return append(keyspace.KeyIndex.Topic(t.id), hash[:]...)
}

// trimMark returns zero for a key that has none.
func (t *Topic) trimMark(hash keyHash) (version int64, _ error) {
	value, found, err := t.log.store.Get(t.trimMarkKey(hash))
	switch {
	case !found:
		return 0, err
	case len(value) != 8:
		return 0, t.damagedIndex()
	}
	return int64(binary.BigEndian.Uint64(value)), nil
}

// dropSpentMarks has the edit leave no mark for the keys that it leaves no record of.
func (e *edit) dropSpentMarks() error {
	t := e.partition.topic
	for hash, version := range e.marks {
		last, err := t.lastIndexed(hash, math.MaxInt64)
		if err != nil {
			return err
		}
		if last < version {
			delete(e.marks, hash)
			e.entries = append(e.entries, t.trimMarkKey(hash))
			e.forgotten = max(e.forgotten, version)
		}
	}
	return nil
}

func (t *Topic) eraseTrimMark(ctx context.Context, hash keyHash) error {
	_, found, err := t.log.store.Get(t.trimMarkKey(hash))
	if !found {
		return err
	}
	return t.log.store.Commit(ctx, store.Funcs{OnApply: func(w *store.Writer) { w.Delete(t.trimMarkKey(hash)) }})
}

// checkTrimmed reports a trim that took any of the key's records after a version. Call it
// after reading the index.
func (r *keyReader) checkTrimmed(version int64) error {
	p := r.partition
	if p.start.Load() <= version {
		return nil
	}
	mark, err := p.topic.trimMark(r.hash)
	switch {
	case err != nil:
		return err
	case mark > version:
		return errs.New(errs.Trimmed, "%s: the key's records up to version %d were trimmed, so its history after version %d is not whole; "+
			"use a snapshot of version %[2]d or later, or History for what is left", p, mark, version)
	case mark > 0:
		return nil
	}
	forgotten := p.forgotten.Load()
	// A forgotten key is at version zero, as a new one is, so its history begins anew.
	if version == 0 || version >= forgotten {
		return nil
	}
	if early, err := p.topic.lastIndexed(r.hash, p.remembered.Load()); err != nil || early >= 0 {
		return err
	}
	return errs.New(errs.Trimmed, "%s: retention or a trim removed records up to version %d and their keys are not known, "+
		"so this key's history after version %d may not be whole; use History for what is left, "+
		"or version %[2]d if you know that the key lost nothing that you need", p, forgotten, version)
}

// checkDeleted reports a key that had a value at a version, and whose later tombstone has
// expired. Compaction leaves any other key a record at or after that version.
func (r *keyReader) checkDeleted(version int64) error {
	p := r.partition
	if version == 0 || p.expiring.Load() <= version {
		return nil
	}
	last, err := p.topic.lastIndexed(r.hash, math.MaxInt64)
	if err != nil || last+1 >= version {
		return err
	}
	mark, err := p.topic.trimMark(r.hash)
	if err != nil || mark == version {
		return err
	}
	return errs.New(errs.Trimmed, "%s: the key was deleted after version %d, and compaction has removed the tombstone; "+
		"discard what was read of it, and read its history from the start", p, version)
}
