package mirror

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/log"
)

// The names of Kafka's topic configs.
const (
	cleanupPolicy   = "cleanup.policy"
	maxMessageBytes = "max.message.bytes"
	timestampType   = "message.timestamp.type"
	maxTimeAhead    = "message.timestamp.after.max.ms"
	maxTimeBehind   = "message.timestamp.before.max.ms"
)

const (
	// framingBytes is room for what a batch adds to its one largest record.
	framingBytes = 256 << 10
	// noTimestamp is the only time before 1970 that Kafka knows. Any other stops its cleaner.
	noTimestamp = -1
)

// limits say which records a topic of the cluster takes.
type limits struct {
	batchBytes                int32
	needsKeys                 bool
	aheadMillis, behindMillis int64 // how far a record's time may be from the broker's
}

func limitsOf(configs map[string]string) limits {
	number := func(name string, otherwise int64) int64 {
		n, err := strconv.ParseInt(configs[name], 10, 64)
		if err != nil {
			return otherwise
		}
		return n
	}
	l := limits{
		batchBytes:  int32(min(max(number(maxMessageBytes, 1<<20), 512), topiclog.LargestMaxRecordBytes+framingBytes)),
		needsKeys:   strings.Contains(configs[cleanupPolicy], "compact"),
		aheadMillis: math.MaxInt64, behindMillis: math.MaxInt64,
	}
	if cmp.Or(configs[timestampType], "CreateTime") == "CreateTime" {
		l.aheadMillis = number(maxTimeAhead, math.MaxInt64)
		l.behindMillis = number(maxTimeBehind, math.MaxInt64)
	}
	return l
}

// check refuses a record that the cluster would refuse, or take and then fail on.
func (l limits) check(r *log.Record, nowMillis int64) error {
	var problem error
	switch {
	case r.Time < noTimestamp || !clientCanWrite(r.Time):
		problem = fmt.Errorf("is of the year %d, and a push can write only those from 1970 to 2261", time.UnixMilli(r.Time).UTC().Year())
	case r.Key == nil && l.needsKeys:
		problem = fmt.Errorf("has no key, which the cluster's topic needs while its %s is compact (%w)", cleanupPolicy, refusal{kerr.InvalidRecord})
	case r.Size() > int(l.batchBytes):
		problem = fmt.Errorf("has %d bytes (%w); raise the topic's %s there", r.Size(), refusal{kerr.MessageTooLarge}, maxMessageBytes)
	case r.Time-nowMillis > l.aheadMillis:
		problem = fmt.Errorf("is too far in the future (%w); raise the topic's %s there", refusal{kerr.InvalidTimestamp}, maxTimeAhead)
	case r.Time != noTimestamp && nowMillis-r.Time > l.behindMillis:
		problem = fmt.Errorf("is too old (%w); raise the topic's %s there", refusal{kerr.InvalidTimestamp}, maxTimeBehind)
	default:
		return nil
	}
	return errs.New(errs.Invalid, "%s/%d: the record at offset %d %w", r.Topic, r.Partition, r.Offset, problem)
}

// A refusal is the error that the cluster would give, by its name alone.
type refusal struct{ code *kerr.Error }

func (r refusal) Error() string { return r.code.Message }
func (r refusal) Unwrap() error { return r.code }
