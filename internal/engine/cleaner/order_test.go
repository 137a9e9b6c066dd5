package cleaner

import (
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/log"
)

func TestNoValueOfFormat1IsRemovedAgainstItsTime(t *testing.T) {
	record := func(timeline, index uint64, time int64) recordOrder {
		return recordOrder{seq: log.Seq{Commit: 7, Timeline: timeline, Index: index}, time: time}
	}
	expect.Equal(t, record(1, 0, 20).before(record(1, 1, 10)), true, "a stored order")
	expect.Equal(t, record(1, 0, 10).before(record(2, 0, 10)), true, "a guess that the times allow")
	expect.Equal(t, record(1, 0, 20).before(record(2, 0, 10)), false, "a guess against the times")
	expect.Equal(t, record(2, 0, 10).before(record(1, 0, 20)), false, "times against the order that readers see")
}
