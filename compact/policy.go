package compact

import (
	"math"
	"time"

	"github.com/streambed/streambed/log"
)

// A Policy answers what a topic's settings allow to be removed. The zero Policy allows nothing.
//
// A method that returns a time takes the time of a record's arrival. It returns false if
// the policy never allows what it asks about.
type Policy struct {
	config log.Config
}

// NewPolicy returns the policy of a topic with these settings. A zero field means its default.
func NewPolicy(config log.Config) Policy { return Policy{config.WithDefaults()} }

// ExpiresAt returns when retention removes a record for its age.
func (p Policy) ExpiresAt(arrival time.Time) (time.Time, bool) {
	if p.config.RetainFor <= 0 {
		return time.Time{}, false
	}
	return arrival.Add(p.config.RetainFor), true
}

// ExcessBytes returns how many bytes of its oldest records retention removes from a topic
// of this size, as stored.
func (p Policy) ExcessBytes(topicBytes int64) int64 {
	if p.config.RetainBytes <= 0 || topicBytes <= p.config.RetainBytes {
		return 0
	}
	return topicBytes - p.config.RetainBytes
}

// CompactableAt returns when compaction begins to consider a record. Until then the record is
// not removed, and does not replace the earlier records of its key.
func (p Policy) CompactableAt(arrival time.Time) (time.Time, bool) {
	if !p.config.Compact {
		return time.Time{}, false
	}
	return arrival.Add(max(p.config.MinCompactionLag, 0)), true
}

// CompactionDueAt returns when a record is compacted, however little of the partition is dirty.
func (p Policy) CompactionDueAt(arrival time.Time) (time.Time, bool) {
	if !p.config.Compact || p.config.MaxCompactionLag <= 0 {
		return time.Time{}, false
	}
	return arrival.Add(max(p.config.MaxCompactionLag, p.config.MinCompactionLag)), true
}

// DeletionDueAt returns when the values that a tombstone deletes are removed, however little of
// the partition is dirty. That is half way through RetainTombstonesFor, so that readers who begin
// in the second half do not need the tombstone. If tombstones are kept forever, there is no such
// time, and the values go with the next compaction.
func (p Policy) DeletionDueAt(arrival time.Time) (time.Time, bool) {
	return p.tombstoneTime(arrival, p.config.RetainTombstonesFor/2)
}

// TombstoneExpiresAt returns when compaction removes a tombstone that is its key's latest record.
func (p Policy) TombstoneExpiresAt(arrival time.Time) (time.Time, bool) {
	return p.tombstoneTime(arrival, p.config.RetainTombstonesFor)
}

// tombstoneTime returns when a tombstone has reached an age and is also compactable.
func (p Policy) tombstoneTime(arrival time.Time, age time.Duration) (time.Time, bool) {
	if !p.config.Compact || p.config.RetainTombstonesFor < 0 {
		return time.Time{}, false
	}
	return arrival.Add(max(age, p.config.MinCompactionLag)), true
}

// MinDirtyRecords returns how many new records make a partition dirty enough to be compacted in
// the background, given how many its clean part has. It returns false if no number does.
func (p Policy) MinDirtyRecords(cleanRecords int64) (int64, bool) {
	if !p.config.Compact {
		return 0, false
	}
	if cleanRecords <= 0 {
		return 1, true
	}
	ratio := p.config.MinDirtyRatio
	needed := math.Ceil(float64(cleanRecords) * ratio / (1 - ratio))
	if ratio < 1 && needed < math.MaxInt64 {
		return max(int64(needed), 1), true
	}
	return 0, false
}
