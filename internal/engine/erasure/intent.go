package erasure

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"slices"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/store"
)

// intentPrefix and the number of a commit make the key of an intent.
var intentPrefix = append(keyspace.Meta.Key(), "erasure "...)

// An intent is an erasure that must be finished. The tags are part of the stored format.
type intent struct {
	// Topic is an id. It and Keys are left out once only the files remain to be scrubbed.
	Topic        uint64      `json:"topic,omitempty"`
	Keys         [][]byte    `json:"keys,omitempty"`
	EvenIfShared bool        `json:"evenIfShared,omitempty"`
	Ranges       [][2][]byte `json:"ranges,omitempty"`
}

func (j *job) storeIntent(ctx context.Context) error {
	if j.intent != nil {
		return nil
	}
	return j.writeIntent(ctx, intent{Topic: j.topic.ID(), Keys: j.Keys, EvenIfShared: j.EvenIfShared})
}

func (j *job) dropKeyFromIntent(ctx context.Context) error {
	return j.writeIntent(ctx, intent{Ranges: distinct(j.ranges)})
}

func (j *job) writeIntent(ctx context.Context, i intent) error {
	encoded, err := json.Marshal(i)
	if err != nil {
		return err
	}
	key := j.intent
	err = j.store.Commit(ctx, store.Funcs{OnApply: func(w *store.Writer) {
		if key == nil {
			key = binary.BigEndian.AppendUint64(bytes.Clone(intentPrefix), w.Number)
		}
		w.Set(key, encoded)
	}})
	if err == nil {
		j.intent = key
	}
	return err
}

// finishIntent takes the steps of a stored erasure, up to the scrubbing of the files.
func (e *Eraser) finishIntent(ctx context.Context, key []byte) (*job, error) {
	stored, _, err := e.store.Get(key)
	if err != nil {
		return nil, err
	}
	var i intent
	if json.Unmarshal(stored, &i) != nil {
		e.logger.Error("the record of an unfinished erasure is damaged; erase the key again")
	}
	topics := e.log.TopicsByID(slices.Values([]uint64{i.Topic}))
	if len(topics) == 0 || len(i.Keys) == 0 {
		j := e.newJob(nil, Request{})
		j.intent = key
		j.ranges = append(i.Ranges, prefixRange(intentPrefix))
		return j, j.dropKeyFromIntent(ctx)
	}
	j := e.newJob(topics[0], Request{Keys: i.Keys, EvenIfShared: i.EvenIfShared})
	j.intent = key
	if err := j.eraseSource(ctx); err != nil {
		return nil, err
	}
	if err := j.remove(ctx); err != nil {
		return nil, err
	}
	for _, place := range j.report.finish().Stale {
		e.logger.Warn("an erasure has left a store stale", "topic", j.topic.Name(), "application", place.Application, "store", place.Store)
	}
	return j, nil
}

// storedIntents returns the keys of all.
func (e *Eraser) storedIntents() (keys [][]byte, err error) {
	err = store.ScanPrefix(e.store, intentPrefix, func(key, _ []byte) error {
		keys = append(keys, bytes.Clone(key))
		return nil
	})
	return keys, err
}
