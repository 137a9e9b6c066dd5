package topiclog

import (
	"errors"
	"math"
	"time"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/log"
)

// ErrTime is the kind of error for a timestamp that MaxTimeBehind or MaxTimeAhead refuses.
var ErrTime = errors.New("the timestamp is out of range")

// maxRefusedIndexes keeps the answer to a batch of bad records from being far larger than the batch.
const maxRefusedIndexes = 1000

// RefusedRecords is the error for a client's batch that is refused for some of its records.
type RefusedRecords struct {
	// Indexes are the places of the first of those in the batch.
	Indexes []int32
	first   error
}

func (r *RefusedRecords) Error() string { return r.first.Error() }
func (r *RefusedRecords) Unwrap() error { return r.first }

func (r *RefusedRecords) add(index int32, cause func() error) {
	if r.first == nil {
		r.first = cause()
	}
	if len(r.Indexes) < maxRefusedIndexes {
		r.Indexes = append(r.Indexes, index)
	}
}

// A timeRange is the timestamps that a topic takes from clients, both ends included.
type timeRange struct{ earliest, latest int64 }

func (t *Topic) allowedTimes(c *log.Config) timeRange {
	allowed := timeRange{math.MinInt64, math.MaxInt64}
	if c.ArrivalTime || c.MaxTimeBehind < 0 && c.MaxTimeAhead < 0 {
		return allowed
	}
	now := t.log.store.Now()
	if c.MaxTimeBehind > 0 {
		allowed.earliest = now - c.MaxTimeBehind.Milliseconds()
	}
	if c.MaxTimeAhead > 0 {
		// Clients go by the machine's clock, however far behind it a test has set the database's.
		allowed.latest = max(now, time.Now().UnixMilli()) + c.MaxTimeAhead.Milliseconds()
	}
	return allowed
}

func (r timeRange) has(ms int64) bool {
	const noTimestamp = -1
	return r.earliest <= ms && ms <= r.latest || ms == noTimestamp
}

func (r timeRange) refuse(t *Topic, ms int64) error {
	side := "before"
	if ms > r.latest {
		side = "after"
	}
	return errs.New(ErrTime, "topic %s: the timestamp %d, which is %s, is too far %s the present; send Unix milliseconds, or raise message.timestamp.%[4]s.max.ms",
		t.name, ms, time.UnixMilli(ms).UTC().Format(time.RFC3339), side)
}
