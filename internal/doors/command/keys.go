package command

import (
	"context"
	"maps"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/doors/remote"
	"github.com/streambed/streambed/internal/engine/work"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/partition"
)

// A KeyQuery asks for a key as a person typed it.
type KeyQuery struct {
	Topic TopicRef
	Key   string
}

// A FoundKey has the encodings of a typed key that a topic has, and the number of their records and scheduled messages.
// If there is no record it has every encoding, since tables and files may still hold what was removed.
type FoundKey struct {
	Encodings []string
	Records   int64
	// HasApplications says that some application has read the topic.
	HasApplications bool
	// HasDeadLetters says that some work group has a topic for its dead letters of the topic's records.
	HasDeadLetters bool
}

// FindKey looks for a key in all of a topic.
var FindKey = remote.Define("command.FindKey", findKey)

func findKey(ctx context.Context, db *streambed.DB, q KeyQuery) (found FoundKey, _ error) {
	r, err := newReader(db, q.Topic, nil, Filter{Key: &q.Key})
	if err != nil {
		return found, err
	}
	encodings := map[string]bool{}
	count := func(record *log.Record) error {
		if r.matches(record) {
			encodings[string(record.Key)] = true
			found.Records++
		}
		return nil
	}
	if err := access.Engine(db).Scheduler().EachKeyed(ctx, r.topic, count); err != nil {
		return found, err
	}
	for p, bounds := range r.log.AllBounds(r.topic)[0] { // an erasure reaches into open transactions
		r.ranges = append(r.ranges, Range{
			Partition: p, From: bounds.Start, To: bounds.End, Oldest: bounds.Start, FromOldest: true,
			Baseline: r.topic.Deletions(p).ForNewReader(),
		})
	}
	if err := r.each(ctx, count); err != nil {
		return found, err
	}
	for _, key := range r.keys {
		if found.Records == 0 {
			encodings[string(key)] = true
		}
	}
	found.Encodings = slices.Sorted(maps.Keys(encodings))
	engine := access.Engine(db)
	letters, err := work.LettersOf(engine.Store(), engine.Log(), r.topic.Name())
	if err != nil {
		return found, err
	}
	found.HasDeadLetters = len(letters) > 0
	found.HasApplications, err = engine.Eraser().ReachesApplications(r.topic)
	return found, err
}

// A Growth is a topic and the number of partitions that it is to have.
type Growth struct {
	Topic      TopicRef
	Partitions int
}

// MovesKeys reports whether a key among the first records of a partition would hash to another
// after the growth. None does in a restored topic that gets its old number of partitions back.
var MovesKeys = remote.Define("command.MovesKeys", movesKeys)

func movesKeys(ctx context.Context, db *streambed.DB, g Growth) (bool, error) {
	const sampled = 1000
	t, err := g.Topic.find(db)
	if err != nil {
		return false, err
	}
	for p := range t.Partitions() {
		bounds, stable, err := t.StableBounds(p)
		if err != nil {
			return false, err
		}
		reader, err := t.NewReader(p, bounds.Start)
		if err != nil {
			return false, err
		}
		reader.FromOldest()
		for range sampled {
			record, err := reader.Next(stable)
			if err != nil {
				return false, err
			}
			if record == nil {
				break
			}
			if record.Key != nil && partition.Hash(record.Key, g.Partitions) != p {
				return true, nil
			}
		}
		if err := ctx.Err(); err != nil {
			return false, err
		}
	}
	return false, nil
}
