package streambed

import (
	"context"

	"github.com/streambed/streambed/compact"
)

// An ErasureReport says what [Topic.Erase] removed, which stores it left stale, and what it could not reach.
type ErasureReport = compact.ErasureReport

// A Place is a topic, or a store of an application, in an [ErasureReport].
type Place = compact.Place

// An EraseOption is an option of [Topic.Erase].
type EraseOption struct{ report *ErasureReport }

// ReportTo has [Topic.Erase] fill in a report. After an error, that has what was done so far.
func ReportTo(report *ErasureReport) EraseOption { return EraseOption{report: report} }

// Erase removes every record of key that was committed before the call, tombstones too. It also
// removes what streams applications keep of those records under that key, whether they run or not: rows,
// index entries, buffered records, timers, changelogs, dead letters and output records. It returns once
// none of the database's files holds any of that. After an error or a crash, call it again.
//
// A running application pauses, and retracts the key's rows, so a count by country goes down. What is
// kept under other keys for good, such as a total of a stream, stays: [ReportTo] names those places.
// Backups are not reached, and readers of the topics are not told.
//
// Called by a function of an application, it removes the topic's records and returns. The rest follows
// when that function's round has ended, even if the process crashes first.
func (t Topic[K, V]) Erase(ctx context.Context, db *DB, key K, opts ...EraseOption) error {
	// Erasing from a misspelt name must not succeed by creating the topic.
	if _, err := db.topic(t.Name); err != nil {
		return err
	}
	k, err := findKey(ctx, db, &t, key)
	if err != nil {
		return err
	}
	return db.erase(ctx, k, opts)
}

func (db *DB) erase(ctx context.Context, k boundKey, opts []EraseOption) error {
	report, err := db.engine().Eraser().Erase(ctx, k.topic, k.encoded)
	for _, o := range opts {
		if o.report != nil {
			*o.report = report
		}
	}
	return err
}
