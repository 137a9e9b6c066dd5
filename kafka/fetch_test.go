package kafka_test

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/batch"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/kafka"
	"github.com/streambed/streambed/kafka/kafkatest"
	"github.com/streambed/streambed/partition"
)

func TestEveryStartInASparseTopicReachesTheEnd(t *testing.T) {
	addr, db := kafkatest.Start(t)
	kept := []int64{0, 5, 90}
	var pairs []string
	for i := range int64(100) {
		pairs = append(pairs, "gone=")
		if slices.Contains(kept, i) {
			pairs[i] = strconv.FormatInt(i, 10) + "="
		}
	}
	write(t, db, "t", pairs...)
	expect.OK(t, textTopic("t").Erase(t.Context(), db, "gone"))
	w := dial(t, addr)
	for from := range int64(100) {
		offsets, next := fetched(t, ask[*kmsg.FetchResponse](w, fetchRequest("t", 1<<20, from)).Topics[0].Partitions[0], from)
		want := slices.DeleteFunc(slices.Clone(kept), func(offset int64) bool { return offset < from })
		expect.Equal(t, fmt.Sprint(offsets, next), fmt.Sprint(want, 100))
	}
}

// KafkaJS passes only a control batch.
func TestEachVersionIsGivenAGapThatItsClientsPass(t *testing.T) {
	addr, db := kafkatest.Start(t)
	write(t, db, "t", "gone=", "gone=", "gone=")
	expect.OK(t, textTopic("t").Erase(t.Context(), db, "gone"))
	w := dial(t, addr)
	for version, records := range map[int16]int32{9: 0, 10: 0, 11: 1} {
		for from := range int64(3) {
			req := fetchRequest("t", 1<<20, from)
			req.Version = version
			req.MaxBytes++ // unlike kafka-go
			answer := ask[*kmsg.FetchResponse](w, req).Topics[0].Partitions[0]
			var b kmsg.RecordBatch
			expect.OK(t, b.ReadFrom(answer.RecordBatches))
			expect.Equal(t, b.NumRecords, records)
			expect.Equal(t, batch.Batch(answer.RecordBatches).Control(), version == 11)
			offsets, next := fetched(t, answer, from)
			expect.Equal(t, fmt.Sprint(offsets, next), "[] 3")
		}
	}
}

// It starts a partition again if a response's first batch has no record, and its Conn.Read delivers any record.
func TestKafkaGoIsToldThatAPartitionEndsWhereItsGapBegins(t *testing.T) {
	addr, db := kafkatest.Start(t)
	write(t, db, "t", "kept=", "gone=", "gone=")
	expect.OK(t, textTopic("t").Erase(t.Context(), db, "gone"))
	w, req := dial(t, addr), fetchRequest("t", 1<<20, 1)
	req.Version = 10
	answer := ask[*kmsg.FetchResponse](w, req).Topics[0].Partitions[0]
	expect.Equal(t, len(answer.RecordBatches), 0)
	expect.Equal(t, answer.HighWatermark, 1)
	write(t, db, "t", "later=")
	expect.Equal(t, w.batches(req), "none [3]")
}

func TestARecordOverEveryLimitArrives(t *testing.T) {
	_, db := kafkatest.Start(t)
	expect.OK(t, db.CreateTopic(t.Context(), "t", streambed.TopicConfig{Partitions: 2}))
	for p := range 4 {
		expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) error {
			_, err := textTopic("t").Write(tx, streambed.Message[string, string]{Value: string(testdb.Noise(0, 300_000)), To: partition.At(p % 2)})
			return err
		}))
	}
	w := dial(t, kafkatest.Serve(t, db, &kafka.Options{MaxBufferedBytes: 1000}))
	for _, step := range []struct {
		from []int64
		want string
	}{{[]int64{0, 0}, "[[0] []]"}, {[]int64{2, 1}, "[[] [1]]"}} {
		var got [][]int64
		for i, p := range ask[*kmsg.FetchResponse](w, fetchRequest("t", 10, step.from...)).Topics[0].Partitions {
			offsets, _ := fetched(t, p, step.from[i])
			got = append(got, offsets)
		}
		expect.Equal(t, fmt.Sprint(got), step.want)
	}
}

func TestALongPollEndsWithARecordOrTheTopic(t *testing.T) {
	addr, db := kafkatest.Start(t)
	expect.OK(t, db.CreateTopic(t.Context(), "t", streambed.TopicConfig{}))
	w := dial(t, addr)
	await := func(from int64, event func()) kmsg.FetchResponseTopicPartition {
		req := fetchRequest("t", 1<<20, from)
		req.MaxWaitMillis = 3_600_000
		w.send(req)
		ask[*kmsg.MetadataResponse](dial(t, addr), &kmsg.MetadataRequest{}) // gives the fetch a head start
		event()
		return receive(w, req.ResponseKind().(*kmsg.FetchResponse)).Topics[0].Partitions[0]
	}
	offsets, _ := fetched(t, await(0, func() { write(t, db, "t", "a=1") }), 0)
	expect.Equal(t, fmt.Sprint(offsets), "[0]")
	wantCode(t, await(1, func() { expect.OK(t, db.DeleteTopic(t.Context(), "t")) }).ErrorCode, kerr.UnknownTopicOrPartition)
}

// Java's consumer sends one as it closes, and waits for the response.
func TestAFetchOfNoPartitionsDoesNotWait(t *testing.T) {
	addr, _ := kafkatest.Start(t)
	w := dial(t, addr)
	expect.OK(t, w.SetDeadline(time.Now().Add(20*time.Second))) // less than the longest poll
	for _, topics := range [][]kmsg.FetchRequestTopic{nil, {{Topic: "t"}}} {
		req := fetchRequest("", 100)
		req.MaxWaitMillis = 3_600_000
		req.Topics = topics
		wantCode(t, ask[*kmsg.FetchResponse](w, req).ErrorCode, nil)
	}
}

func TestAFetchOutsideThePartitionOrOfAFormerTopic(t *testing.T) {
	addr, db := kafkatest.Start(t)
	write(t, db, "t", "a=1", "b=2")
	expect.OK(t, db.Trim(t.Context(), "t", streambed.Position{Offset: 1}))
	w := dial(t, addr)
	id := ask[*kmsg.MetadataResponse](w, &kmsg.MetadataRequest{Version: 12}).Topics[0].TopicID
	code := func(from int64) int16 {
		req := fetchRequest("", 100, from)
		req.Version = 13
		req.Topics[0].TopicID = id
		return ask[*kmsg.FetchResponse](w, req).Topics[0].Partitions[0].ErrorCode
	}
	wantCode(t, code(0), kerr.OffsetOutOfRange)
	wantCode(t, code(1), nil)
	wantCode(t, code(3), kerr.OffsetOutOfRange)
	expect.OK(t, db.DeleteTopic(t.Context(), "t"))
	write(t, db, "t", "a=1", "b=2")
	wantCode(t, code(1), kerr.UnknownTopicID)
}

func TestOffsetsByTime(t *testing.T) {
	addr, db := kafkatest.Start(t)
	for _, ms := range []int64{100, 300, 200} {
		expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) error {
			_, err := textTopic("t").Write(tx, streambed.Message[string, string]{Time: time.UnixMilli(ms)})
			return err
		}))
	}
	admin := kadm.NewClient(newClient(t, addr))
	for ms, want := range map[int64]string{0: "0 100", 101: "1 300", 300: "1 300", 301: "3 -1"} { // the client asks for the end itself
		listed, err := admin.ListOffsetsAfterMilli(deadline(t), ms, "t")
		expect.OK(t, err)
		expect.Equal(t, fmt.Sprint(listed["t"][0].Offset, listed["t"][0].Timestamp), want)
	}
}

// The listener reads ahead for them, in buffers that it shares between connections.
func TestClientsWithABacklogGetEveryRecordOnce(t *testing.T) {
	addr, db := kafkatest.Start(t)
	pairs := make([]string, 200)
	filler := string(testdb.Noise(0, 10<<10))
	for i := range pairs {
		pairs[i] = strconv.Itoa(i) + "=" + filler
	}
	write(t, db, "t", pairs...)
	for client := range 3 {
		t.Run(fmt.Sprint("client ", client), func(t *testing.T) {
			t.Parallel()
			records := poll(t, newClient(t, addr, kgo.ConsumeTopics("t"), kgo.FetchMaxPartitionBytes(200<<10)), len(pairs))
			expect.Equal(t, len(records), len(pairs))
			for i, r := range records {
				expect.Equal(t, string(r.Key)+"="+string(r.Value) == pairs[i], true)
			}
		})
	}
}
