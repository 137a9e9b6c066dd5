package mirror

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/batch"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/log"
)

// answerWith returns a batch for each list of offsets.
func answerWith(end int64, batches ...[]int64) *kmsg.FetchResponseTopicPartition {
	answer := &kmsg.FetchResponseTopicPartition{LastStableOffset: end}
	for _, offsets := range batches {
		var builder batch.Builder
		for _, offset := range offsets {
			builder.Add(&log.Entry{Offset: offset, Key: []byte("k")})
		}
		answer.RecordBatches = append(answer.RecordBatches, builder.Finish(nil, batch.None)...)
	}
	return answer
}

func TestAGapInKafkaCountsOnlyAfterItsTombstonesTime(t *testing.T) {
	began := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	f := &follower{topic: new(topiclog.Topic), tombstoneRetention: 24 * time.Hour}
	for _, step := range []struct {
		what   string
		hours  int
		end    int64 // of the copy
		next   int64 // after the answer
		answer *kmsg.FetchResponseTopicPartition
		want   error
	}{
		{"an empty copy", 0, 0, 6, answerWith(20, []int64{2, 5}), nil},
		{"a gap in time", 23, 6, 10, answerWith(20, []int64{9}), nil},
		{"a gap before a batch", 25, 10, 12, answerWith(20, []int64{11}), errs.Trimmed},
		{"a gap within a batch", 25, 10, 13, answerWith(20, []int64{10, 12}), errs.Trimmed},
		{"no gap after the copy's end", 50, 10, 12, answerWith(12, []int64{7, 9}, []int64{10, 11}), nil},
		{"a gap soon after catching up", 70, 12, 15, answerWith(20, []int64{14}), nil},
	} {
		f.next = step.next
		err := f.checkGaps(step.answer, step.end, step.end == 0, began.Add(time.Duration(step.hours)*time.Hour))
		if !errors.Is(err, step.want) {
			t.Errorf("%s: got %v, want %v", step.what, err, step.want)
		}
	}
}
