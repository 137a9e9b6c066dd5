package streambed

import (
	"cmp"
	"time"

	"github.com/streambed/streambed/compact"
	"github.com/streambed/streambed/log"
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
	// Transactions are those that Kafka clients have open, oldest first.
	Transactions []KafkaTransaction
	// Err is the fault that makes the database refuse writes, or nil.
	Err error
}

// Latency summarises durations. A percentile is up to an eighth too high.
type Latency struct {
	Mean, Median, P99, Max time.Duration
	// Total is the exact sum of the durations.
	Total time.Duration
}

// TopicStats describe a topic, its cleaning and its scheduled messages.
type TopicStats struct {
	TopicInfo
	Cleaner   CleanerStats
	Scheduled ScheduleStats
}

// CleanerStats describe the retention and compaction of one topic.
type CleanerStats = compact.Stats

// A Holder is an application, a push or a work group that cleaning waits for.
type Holder = compact.Holder

// A KafkaTransaction is one that a Kafka client has open. Readers of its topics wait for it.
type KafkaTransaction = log.KafkaTransaction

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
	stats.DiskBytes = stored.DiskBytes
	stats.Commits = stored.Commits
	stats.Err = cmp.Or(e.Store().Err(), stored.Full)
	stats.CommitLatency = Latency{Mean: stored.Mean, Median: stored.Median, P99: stored.P99, Max: stored.Max, Total: stored.Total}
	stats.Transactions = e.Transactions().Stats()
	topics := e.Log().Topics()
	for i, info := range db.describe(topics...) {
		stats.Topics = append(stats.Topics, TopicStats{info, e.Cleaner().Stats(topics[i]), ScheduleStats(e.Scheduler().Stats(topics[i]))})
		stats.Holders = append(stats.Holders, e.Cleaner().Holders(topics[i])...)
	}
	return stats, nil
}
