package streambed

import (
	"context"
	"slices"

	"github.com/streambed/streambed/compact"
	"github.com/streambed/streambed/internal/engine/erasure"
	"github.com/streambed/streambed/internal/engine/topiclog"
)

// An ErasureReport says what [Topic.Erase] removed, which stores it left stale, and what it could not reach.
type ErasureReport = compact.ErasureReport

// A Place is a topic, or a store of an application, in an [ErasureReport].
type Place = compact.Place

// An EraseOption is an option of [Topic.Erase].
type EraseOption struct {
	report       *ErasureReport
	evenIfShared bool
}

// ReportTo has [Topic.Erase] fill in a report. After an error, that has what was done so far.
func ReportTo(report *ErasureReport) EraseOption { return EraseOption{report: report} }

// EvenIfShared has [Topic.Erase] remove all that is kept under the key, also where that may have come from another
// topic's records, as after a Merge or in a processor's store. Give it if the key means the same in all those places.
func EvenIfShared() EraseOption { return EraseOption{evenIfShared: true} }

// Erase removes every record of key that was committed before the call, tombstones too. It also
// removes what streams applications keep of those records under that key, whether they run or not: rows,
// index entries, buffered records, timers, changelogs, dead letters and output records. It returns once
// none of the database's files holds any of that. After an error or a crash, call it again.
//
// A running application pauses, and retracts the key's rows, so a count by country goes down. What is
// kept under other keys for good, such as a total of a stream, stays. So does what the key shares with
// the records of another topic (see [EvenIfShared]). [ReportTo] names those places.
// Backups are not reached, and readers of the topics are not told.
//
// Called by a function of an application, it removes the topic's records and returns. The rest follows
// when that function's round has ended, even if the process crashes first.
func (t Topic[K, V]) Erase(ctx context.Context, db *DB, key K, opts ...EraseOption) error {
	return t.EraseAll(ctx, db, []K{key}, opts...)
}

// EraseAll is [Topic.Erase] for several keys. They share one pause of the applications, one
// rewriting of the files and one report, so it takes little longer than for one key.
func (t Topic[K, V]) EraseAll(ctx context.Context, db *DB, keys []K, opts ...EraseOption) error {
	// Erasing from a misspelt name must not succeed by creating the topic.
	topic, err := db.topic(t.Name)
	if err != nil {
		return err
	}
	encoded := make([][]byte, len(keys))
	for i, key := range keys {
		k, err := findKey(ctx, db, &t, key)
		if err != nil {
			return err
		}
		topic, encoded[i] = k.topic, k.encoded
	}
	return db.erase(ctx, topic, encoded, opts)
}

func (db *DB) erase(ctx context.Context, topic *topiclog.Topic, keys [][]byte, opts []EraseOption) error {
	evenIfShared := slices.ContainsFunc(opts, func(o EraseOption) bool { return o.evenIfShared })
	report, err := db.engine().Eraser().Erase(ctx, topic, erasure.Request{Keys: keys, EvenIfShared: evenIfShared})
	for _, o := range opts {
		if o.report != nil {
			*o.report = report
		}
	}
	return err
}
