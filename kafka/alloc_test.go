package kafka_test

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/ground/alloctest"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/kafka/kafkatest"
)

func TestTheListenerDoesNotAllocateForEachRecord(t *testing.T) {
	const records, most = 2000, 100 // the client's allocations are counted too
	addr, db := kafkatest.Start(t)
	write(t, db, "events", "k=first")
	w := dial(t, addr)
	b := newBatch(nil, slices.Repeat([]string{"value"}, records)...)
	pin := func(name string, request func()) {
		if fewest := alloctest.Fewest(10, request); fewest > most {
			t.Errorf("a %s of %d records allocates %v times, want at most %d", name, records, fewest, most)
		}
	}
	pin("produce", func() { wantCode(t, w.produce("events", b).ErrorCode, nil) })
	pin("fetch", func() {
		resp := ask[*kmsg.FetchResponse](w, fetchRequest("events", 1, 1))
		expect.Equal(t, len(resp.Topics[0].Partitions[0].RecordBatches), len(b))
	})
}
