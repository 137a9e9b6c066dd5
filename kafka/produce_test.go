package kafka_test

import (
	"fmt"
	"math"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/batch"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/kafka/kafkatest"
	"github.com/streambed/streambed/streambedtest"
)

func TestEveryCompressionKeepsNullApartFromEmpty(t *testing.T) {
	long := []byte(strings.Repeat("compressible ", 100))
	show := func(r *kgo.Record) string {
		return fmt.Sprintf("%d %#v %#v %#v %d", r.Offset, r.Key, r.Value, r.Headers, r.Timestamp.UnixMilli())
	}
	for name, codec := range map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
		"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	} {
		t.Run(name, func(t *testing.T) {
			addr, db := kafkatest.Start(t)
			sent := []*kgo.Record{
				{Key: nil, Value: long, Timestamp: time.UnixMilli(5000)},
				{Key: []byte{}, Value: []byte{}, Headers: []kgo.RecordHeader{{Key: "a"}, {Key: "a", Value: []byte{}}}},
				{Key: []byte("k"), Value: nil},
			}
			client := newClient(t, addr, kgo.ProducerBatchCompression(codec), kgo.DefaultProduceTopic("t"), kgo.ConsumeTopics("t"))
			expect.OK(t, client.ProduceSync(deadline(t), sent...).FirstErr())
			for i, r := range poll(t, client, len(sent)) {
				expect.Equal(t, show(r), show(sent[i]))
			}
			var kinds []string
			for r, err := range textTopic("t").Scan(t.Context(), db, streambed.Position{}) {
				expect.OK(t, err)
				kinds = append(kinds, fmt.Sprint(r.NoKey, r.Tombstone))
			}
			expect.Equal(t, fmt.Sprint(kinds), "[true false false false false true]")
			expect.OK(t, db.Verify(t.Context()))
		})
	}
}

func numbered(epoch int16, first int32, values ...string) []byte {
	return newBatch(func(b *kmsg.RecordBatch) {
		b.ProducerID = 42
		b.ProducerEpoch = epoch
		b.FirstSequence = first
	}, values...)
}

func TestResendsAreRecognisedAfterACrashAndAcrossTheLargestNumber(t *testing.T) {
	disk := disktest.New()
	db := testdb.On(t, disk)
	expect.OK(t, db.CreateTopic(t.Context(), "t", streambed.TopicConfig{}))
	number := func(i int) int32 { return int32((math.MaxInt32 - 6 + 2*int64(i)) & math.MaxInt32) }
	w := dial(t, kafkatest.Serve(t, db, nil))
	for i := range 6 {
		expect.Equal(t, w.produce("t", numbered(3, number(i), "a", "b")).BaseOffset, int64(2*i))
	}

	db = testdb.On(t, disk.Crash(1, 0))
	w = dial(t, kafkatest.Serve(t, db, nil))
	for i := 1; i < 6; i++ {
		answer := w.produce("t", numbered(3, number(i), "a", "b"))
		wantCode(t, answer.ErrorCode, nil)
		expect.Equal(t, answer.BaseOffset, int64(2*i))
	}
	wantCode(t, w.produce("t", numbered(3, number(0), "a", "b")).ErrorCode, kerr.OutOfOrderSequenceNumber)
	wantCode(t, w.produce("t", numbered(3, number(7), "gap")).ErrorCode, kerr.OutOfOrderSequenceNumber)
	wantCode(t, w.produce("t", numbered(2, number(6), "old")).ErrorCode, kerr.InvalidProducerEpoch)
	wantCode(t, w.produce("t", numbered(4, number(6), "new")).ErrorCode, kerr.OutOfOrderSequenceNumber)
	expect.Equal(t, w.produce("t", numbered(3, number(6), "next")).BaseOffset, 12)
	expect.Equal(t, w.produce("t", numbered(4, 0, "new")).BaseOffset, 13)
}

func TestASilentProducerIsForgotten(t *testing.T) {
	clock := streambedtest.NewClock(time.Unix(1e9, 0))
	db := streambedtest.Open(t, streambedtest.WithClock(clock))
	expect.OK(t, db.CreateTopic(t.Context(), "t", streambed.TopicConfig{}))
	w := dial(t, kafkatest.Serve(t, db, nil))
	for days, wantOffset := range []int64{0, 0, 1} {
		clock.Advance(time.Duration(days) * 3 * 24 * time.Hour)
		wantCode(t, ask[*kmsg.InitProducerIDResponse](w, &kmsg.InitProducerIDRequest{}).ErrorCode, nil)
		expect.Equal(t, w.produce("t", numbered(0, 0, "a")).BaseOffset, wantOffset)
	}
}

func TestNothingIsAcknowledgedOrServedBeforeItIsDurable(t *testing.T) {
	disk := disktest.New()
	db := testdb.On(t, disk)
	expect.OK(t, db.CreateTopic(t.Context(), "t", streambed.TopicConfig{}))
	addr := kafkatest.Serve(t, db, nil)
	writer := dial(t, addr)
	reader := dial(t, addr)
	hold := disk.HoldSyncs()
	disk.Inject(disktest.Fault{Ops: disktest.Sync, Suffix: disktest.WAL, Err: syscall.EIO})
	requests := []kmsg.Request{produceRequest("t", numbered(0, 0, "a")), produceRequest("t", numbered(0, 0, "a"))}
	for _, req := range requests {
		writer.send(req)
	}
	<-hold.Waiting()
	p := ask[*kmsg.FetchResponse](reader, fetchRequest("t", 1<<20, 0)).Topics[0].Partitions[0]
	expect.Equal(t, fmt.Sprint(p.HighWatermark, p.RecordBatches == nil, len(p.RecordBatches)), "0 false 0")

	hold.Release()
	for _, req := range requests { // neither the batch nor its repeat
		wantCode(t, receive(writer, req.ResponseKind().(*kmsg.ProduceResponse)).Topics[0].Partitions[0].ErrorCode, kerr.KafkaStorageError)
	}
}

func TestABadBatchCostsOnlyItsPartition(t *testing.T) {
	addr, db := kafkatest.Start(t)
	expect.OK(t, db.CreateTopic(t.Context(), "t", streambed.TopicConfig{Partitions: 11, MaxRecordBytes: 1000}))
	flipped := newBatch(nil, "a")
	flipped[len(flipped)-1] ^= 1
	cases := []struct {
		batch []byte
		want  *kerr.Error
	}{
		{newBatch(nil, "good"), nil},
		{flipped, kerr.CorruptMessage},
		{newBatch(nil, "small", strings.Repeat("x", 1000)), kerr.MessageTooLarge},
		{newBatch(func(b *kmsg.RecordBatch) { b.LastOffsetDelta = 5 }, "a"), kerr.InvalidRecord},
		{newBatch(func(b *kmsg.RecordBatch) {
			b.NumRecords = 2
			b.LastOffsetDelta = 1
		}, "a long enough value"), kerr.InvalidRecord},
		{newBatch(func(b *kmsg.RecordBatch) { b.Attributes |= 0x10 }, "a"), kerr.InvalidRecord},
		{append(newBatch(nil, "a"), newBatch(nil, "b")...), kerr.InvalidRecord},
		{nil, kerr.InvalidRecord},
		{newBatch(func(b *kmsg.RecordBatch) { b.Magic = 1 }, "a"), kerr.InvalidRecord},
		{newBatch(func(b *kmsg.RecordBatch) { b.LastOffsetDelta = 0 }, "a", "b"), kerr.InvalidRecord},
		{newBatch(func(b *kmsg.RecordBatch) { b.Attributes = int16(batch.Gzip) }, "a"), kerr.InvalidRecord},
		{newBatch(nil, "a"), kerr.UnknownTopicOrPartition},
	}
	var batches [][]byte
	for _, c := range cases {
		batches = append(batches, c.batch)
	}
	for i, answer := range ask[*kmsg.ProduceResponse](dial(t, addr), produceRequest("t", batches...)).Topics[0].Partitions {
		wantCode(t, answer.ErrorCode, cases[i].want)
	}
	info, err := db.DescribeTopic("t")
	expect.OK(t, err)
	for i, p := range info.Partitions[1:] {
		if p.End != 0 {
			t.Errorf("case %d wrote %d records", i+1, p.End)
		}
	}
	expect.Equal(t, stored(t, db, "t"), "0:good")
}

func TestAClientsBatchIsIndexed(t *testing.T) {
	addr, db := kafkatest.Start(t)
	expect.OK(t, db.CreateTopic(t.Context(), "t", streambed.TopicConfig{IndexKeys: true}))
	w := dial(t, addr)
	long := strings.Repeat("x", 500)
	wantCode(t, w.produce("t", newBatch(func(b *kmsg.RecordBatch) { b.MaxTimestamp = -1 }, long, long)).ErrorCode, nil)
	wantCode(t, w.produce("t", newBatch(func(b *kmsg.RecordBatch) {
		b.FirstOffset = 9
		b.PartitionLeaderEpoch = 5
	}, long, "last")).ErrorCode, nil)
	latest, _, err := textTopic("t").Latest(t.Context(), db, "k")
	expect.OK(t, err)
	expect.Equal(t, fmt.Sprint(latest.Offset, latest.Value), "3last")
	expect.OK(t, db.Verify(t.Context()))
}

func TestUnacknowledgedWritesGetNoResponse(t *testing.T) {
	addr, db := kafkatest.Start(t)
	expect.OK(t, db.CreateTopic(t.Context(), "t", streambed.TopicConfig{}))
	w := dial(t, addr)
	for _, topic := range []string{"t", "missing"} {
		req := produceRequest(topic, newBatch(nil, "a"))
		req.Acks = 0
		w.send(req)
		if topic == "t" {
			expect.Equal(t, ask[*kmsg.FetchResponse](w, fetchRequest("t", 100, 1)).Topics[0].Partitions[0].HighWatermark, 1)
		}
	}
	w.wantDropped()
}

func TestOnlyItsBatchMakesAWriteTransactional(t *testing.T) {
	addr, db := kafkatest.Start(t)
	expect.OK(t, db.CreateTopic(t.Context(), "t", streambed.TopicConfig{Partitions: 2}))
	req := produceRequest("t", newBatch(nil, "a"), newBatch(func(b *kmsg.RecordBatch) { b.Attributes |= 0x10 }, "b"))
	req.TransactionID = new("")
	answers := ask[*kmsg.ProduceResponse](dial(t, addr), req).Topics[0].Partitions
	wantCode(t, answers[0].ErrorCode, nil)
	wantCode(t, answers[1].ErrorCode, kerr.InvalidRecord)
}
