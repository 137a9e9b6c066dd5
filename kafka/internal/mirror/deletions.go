package mirror

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/batch"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/kafka/internal/settings"
)

// A deletionState is what a copy needs to tell whether its source has removed a tombstone that
// the copy lacks. It is stored with the copy's records, as big-endian numbers.
type deletionState struct {
	// From and Misplaced are the copy's topiclog.Baseline in a source that is a Streambed.
	From      int64
	Misplaced uint64
	// Current is when the copy began or last had all of a source that is Kafka, in Unix
	// milliseconds. The tombstones that it needs were written after that.
	Current int64
}

func (f *follower) deletionStateKey() []byte {
	return keyspace.Pulls.Partition(f.topic.ID(), int(f.partition))
}

// loadDeletionState is called after findStart. empty says that no partition of the copy has records.
// A copy that format 1 made has no deletion state, and was current at best when it got its last record.
func (p *pull) loadDeletionState(f *follower, empty bool) error {
	found, err := p.load(f, f.deletionStateKey(), &f.deletionState)
	if !found {
		f.isNewCopy = empty
		if f.last != nil && f.tombstoneRetention >= 0 {
			f.deletionState.Current = f.last.Arrival
		}
	}
	return err
}

// checkAnswer refuses an answer by which the copy would miss a deletion, and else brings f's
// deletionState up to date.
func (p *pull) checkAnswer(f *follower, answer *kmsg.FetchResponseTopicPartition, fromStreambed bool) error {
	bounds, err := f.topic.Bounds(int(f.partition))
	switch {
	case err != nil:
		return err
	case fromStreambed:
		return f.checkDeletions(answer, bounds.End, bounds.Bytes == 0)
	}
	return f.checkGaps(answer, bounds.End, bounds.Bytes == 0, p.DB.Clock().Now())
}

// checkDeletions refuses the answer of a Streambed, which says what has expired, if the
// copy would miss a deletion by going on from offset end.
func (f *follower) checkDeletions(answer *kmsg.FetchResponseTopicPartition, end int64, empty bool) error {
	deletions, err := settings.Deletions(&answer.UnknownTags)
	if err != nil {
		return clusterError(err, "reading the source's account of %s/%d", f.source.name, f.partition)
	}
	baseline := deletions.Refresh(topiclog.Baseline{From: f.deletionState.From, Misplaced: f.deletionState.Misplaced, Unread: empty})
	if f.isNewCopy {
		baseline = deletions.ForNewReader()
		f.isNewCopy = false
	}
	if deletions.Missed(end, baseline) {
		return errs.New(errs.Trimmed, "%s/%d: the source removed tombstones between offsets %d and %d before they were mirrored, "+
			"so this copy may have keys that were deleted; to mirror it afresh, delete the topic here",
			f.topic.Name(), f.partition, end, deletions.Expired-1)
	}
	f.deletionState.From = baseline.From
	f.deletionState.Misplaced = baseline.Misplaced
	return nil
}

// checkGaps is checkDeletions for Kafka, which does not say what it removed. It does keep
// a tombstone for delete.retention.ms, so until then a gap cannot be one that the copy needs.
func (f *follower) checkGaps(answer *kmsg.FetchResponseTopicPartition, end int64, empty bool, now time.Time) error {
	if f.tombstoneRetention < 0 {
		return nil
	}
	behind := now.Sub(time.UnixMilli(f.deletionState.Current))
	if !empty && behind > f.tombstoneRetention && hasGap(answer.RecordBatches, end) {
		return errs.New(errs.Trimmed, "%s/%d: the source compacted records after offset %d while this copy was behind for over its "+
			"delete.retention.ms, so deletions may be lost; to mirror it afresh, delete the topic here", f.topic.Name(), f.partition, end)
	}
	// Current moves in steps, so that an idle mirror seldom commits.
	if (empty || f.next >= answer.LastStableOffset) && behind.Abs() > max(f.tombstoneRetention/16, time.Second) {
		f.deletionState.Current = now.UnixMilli()
	}
	return nil
}

// hasGap reports whether fetched batches lack a record at some offset from next on.
func hasGap(batches []byte, next int64) bool {
	for len(batches) > 0 {
		b, rest, err := batch.Cut(batches)
		if err != nil {
			return false // a response may end in the middle of a batch
		}
		batches = rest
		if b.LastOffset() < next {
			continue
		}
		if b.BaseOffset() > next || int64(b.Count()) <= b.LastOffset()-b.BaseOffset() {
			return true
		}
		next = b.LastOffset() + 1
	}
	return false
}
