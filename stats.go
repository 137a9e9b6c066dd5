package streambed

import (
	"cmp"
	"time"
)

// Stats describe a database. Counts and times are since it was opened.
type Stats struct {
	// DiskBytes is the size of all its files.
	DiskBytes int64
	Commits   int64
	// CommitLatency is the time from a commit's submission until it is visible.
	CommitLatency Latency
	// Topics and Groups are in the order of their names.
	Topics []TopicStats
	Groups []GroupInfo
	// Holders are what compaction waits for, by topic and then by name.
	Holders []Holder
	// Err is the fault that makes the database refuse writes, or nil.
	Err error
}

// Latency summarises durations. A percentile is up to an eighth too high.
type Latency struct {
	Mean, Median, P99, Max time.Duration
}

// TopicStats describe a topic and its cleaning.
type TopicStats struct {
	TopicInfo
	Cleaner CleanerStats
}

// CleanerStats describe the retention and compaction of one topic.
type CleanerStats struct {
	// DirtyOffsets is how many offsets compaction has yet to cover. It is zero on a
	// topic without Compact.
	DirtyOffsets int64
	// RemovedRecords and RemovedBytes count what was cleaned, trimmed or erased. The
	// bytes are as stored.
	RemovedRecords, RemovedBytes int64
	// LastRun is when any of that last happened, or zero.
	LastRun time.Time
	// Err is why background work on the topic is failing, or nil. It is retried.
	Err error
}

// A Holder is an application or a push that reads a compacted topic. Compaction removes
// nothing that it has yet to read, even while it is stopped.
type Holder struct {
	// Name is that of its group, which is also an application's own name.
	Name string
	// Kind is "application" or "push".
	Kind    string
	Topic   string
	Running bool
	// Offsets is how many it has yet to read, and Bytes about their stored size.
	Offsets, Bytes int64
	// Since is when the oldest of those records arrived, or zero if there is none.
	Since time.Time
	// Release says how to remove a holder that is gone for good.
	Release string
}

// Stats returns the present figures. It reads one batch for each partition that a
// group is behind in.
func (db *DB) Stats() (stats Stats, err error) {
	if stats.Groups, err = db.Groups(); err != nil {
		return Stats{}, err
	}
	e := db.engine()
	stored, err := e.Store().Stats()
	if err != nil {
		return Stats{}, err
	}
	stats.DiskBytes, stats.Commits, stats.Err = stored.DiskBytes, stored.Commits, cmp.Or(e.Store().Err(), stored.Full)
	stats.CommitLatency = Latency{Mean: stored.Mean, Median: stored.Median, P99: stored.P99, Max: stored.Max}
	topics := e.Log().Topics()
	for i, info := range db.describe(topics...) {
		stats.Topics = append(stats.Topics, TopicStats{info, CleanerStats(e.Cleaner().Progress(topics[i]))})
		for _, holder := range e.Cleaner().Holders(topics[i]) {
			stats.Holders = append(stats.Holders, Holder(holder))
		}
	}
	return stats, nil
}
