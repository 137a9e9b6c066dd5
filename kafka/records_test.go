package kafka_test

import (
	"bytes"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/batch"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/kafka/internal/settings"
	"github.com/streambed/streambed/kafka/kafkatest"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/streambedtest"
)

var compressible = strings.Repeat("compressible ", 20)

func batchOf(c batch.Compression, records ...log.Entry) batch.Batch {
	var builder batch.Builder
	for i, r := range records {
		r.Offset = int64(i)
		builder.Add(&r)
	}
	return builder.FinishAs(nil, c)
}

func keyed(key string) log.Entry { return log.Entry{Key: []byte(key), Value: []byte("v")} }

// batches lists each fetched batch's compression, and the offsets of all the records in it.
func (w wire) batches(req *kmsg.FetchRequest) string {
	w.t.Helper()
	var list []string
	for rest := ask[*kmsg.FetchResponse](w, req).Topics[0].Partitions[0].RecordBatches; len(rest) > 0; {
		b, after, err := batch.Cut(rest)
		expect.OK(w.t, err)
		expect.Equal(w.t, b.LeaderEpoch(), -1)
		var records batch.Reader
		var offsets []int64
		expect.OK(w.t, records.Reset(b))
		for r := new(log.Entry); records.Next(r); {
			offsets = append(offsets, r.Offset)
		}
		expect.OK(w.t, records.Err())
		list = append(list, fmt.Sprint(b.Compression(), offsets))
		rest = after
	}
	return strings.Join(list, ", ")
}

func dialAs(t *testing.T, addr, software string) wire {
	w := dial(t, addr)
	ask[*kmsg.ApiVersionsResponse](w, &kmsg.ApiVersionsRequest{Version: 3, ClientSoftwareName: software, ClientSoftwareVersion: "1"})
	return w
}

func TestAClientReadsBackItsOwnCompression(t *testing.T) {
	addr, db := kafkatest.Start(t)
	expect.OK(t, db.CreateTopic(t.Context(), "t", streambed.TopicConfig{Compact: true}))
	w := dial(t, addr)
	for c := range batch.Zstd + 1 {
		wantCode(t, w.produce("t", batchOf(c, keyed(c.String()), keyed("erased"+c.String()))).ErrorCode, nil)
		misstated := batchOf(c, keyed(c.String()))
		misstated.StampAppendTime(5) // so that it is encoded again
		wantCode(t, w.produce("t", misstated).ErrorCode, nil)
	}
	want := func(batches string) {
		t.Helper()
		expect.Equal(t, w.batches(fetchRequest("t", 1<<20, 0)), batches)
	}
	want("none [0 1], none [2], gzip [3 4], gzip [5], snappy [6 7], snappy [8], lz4 [9 10], lz4 [11], zstd [12 13], zstd [14]")
	expect.OK(t, db.Compact(t.Context(), "t"))
	want("none [1 2], gzip [4 5], snappy [7 8], lz4 [10 11], zstd [13 14]")
	for c := range batch.Zstd + 1 {
		expect.OK(t, textTopic("t").Erase(t.Context(), db, "erased"+c.String()))
	}
	want("none [2], gzip [5], snappy [8], lz4 [11], zstd [14]")
	expect.OK(t, db.Verify(t.Context()))

	beforeZstd := fetchRequest("t", 1<<20, 11)
	beforeZstd.Version = 9
	expect.Equal(t, w.batches(beforeZstd), "lz4 [11], none [14]")
}

func TestTheProgramsBatchesAreCompressedOnlyForClientsThatCanReadThem(t *testing.T) {
	addr, db := kafkatest.Start(t)
	write(t, db, "t", "a="+compressible)
	write(t, db, "t", "b=tiny")
	expect.OK(t, db.Compact(t.Context(), "t"))
	wantCode(t, dial(t, addr).produce("t", batchOf(batch.None, log.Entry{Value: []byte(compressible)})).ErrorCode, nil)
	expect.OK(t, db.Compact(t.Context(), "t"))
	req := fetchRequest("t", 1<<20, 0)
	expect.Equal(t, dial(t, addr).batches(req), "none [0 1], none [2]")
	expect.Equal(t, dialAs(t, addr, "kafka-python").batches(req), "none [0 1], none [2]")
	expect.Equal(t, dialAs(t, addr, "apache-kafka-java").batches(req), "snappy [0 1], none [2]")
	expect.Equal(t, poll(t, newClient(t, addr, kgo.ConsumeTopics("t")), 1)[0].Attrs.CompressionType(), uint8(batch.Snappy))
}

func TestANamedCompressionOverrulesClientsAlsoAfterARestart(t *testing.T) {
	disk := disktest.New()
	expect.OK(t, testdb.On(t, disk).CreateTopic(t.Context(), "t", streambed.TopicConfig{Compression: streambed.Snappy}))
	db := testdb.On(t, disk.Crash(1, 0))
	w := dial(t, kafkatest.Serve(t, db, nil))
	write(t, db, "t", "a="+compressible)
	wantCode(t, w.produce("t", batchOf(batch.Gzip, log.Entry{Value: []byte(compressible)})).ErrorCode, nil)
	expect.Equal(t, w.batches(fetchRequest("t", 1<<20, 0)), "snappy [0], snappy [1]")
}

func TestNamingACompressionLaterDoesNotExposeEarlierSnappy(t *testing.T) {
	addr, db := kafkatest.Start(t)
	write(t, db, "t", "a="+compressible)
	expect.OK(t, db.ConfigureTopic(t.Context(), "t", func(c *streambed.TopicConfig) { c.Compression = streambed.Gzip }))
	write(t, db, "t", "b="+compressible)
	expect.Equal(t, dialAs(t, addr, "kafka-python").batches(fetchRequest("t", 1<<20, 0)), "none [0], gzip [1]")
}

func TestAFetchFromInsideABatchBeginsAtItsOffset(t *testing.T) {
	addr, db := kafkatest.Start(t)
	for i := range 5 {
		write(t, db, "t", strconv.Itoa(i)+"="+compressible)
	}
	expect.OK(t, db.Compact(t.Context(), "t"))
	expect.OK(t, textTopic("t").Erase(t.Context(), db, "2"))
	for from, offsets := range []string{"[0 1 3 4]", "[1 3 4]", "[3 4]", "[3 4]", "[4]"} {
		req := fetchRequest("t", 1<<20, int64(from))
		expect.Equal(t, dial(t, addr).batches(req), "none "+offsets)
		expect.Equal(t, dialAs(t, addr, "kgo").batches(req), "snappy "+offsets)
	}
}

func wantRefused(t *testing.T, answer kmsg.ProduceResponseTopicPartition, code *kerr.Error, indexes string) {
	t.Helper()
	wantCode(t, answer.ErrorCode, code)
	var got []int32
	for _, r := range answer.ErrorRecords {
		got = append(got, r.RelativeOffset)
	}
	expect.Equal(t, fmt.Sprint(got), indexes)
}

func TestARefusedBatchNamesItsKeylessRecords(t *testing.T) {
	addr, db := kafkatest.Start(t)
	expect.OK(t, db.CreateTopic(t.Context(), "t", streambed.TopicConfig{Compact: true}))
	answer := dial(t, addr).produce("t", batchOf(batch.None, keyed("a"), log.Entry{}, keyed("b"), log.Entry{}))
	wantRefused(t, answer, kerr.InvalidRecord, "[1 3]")
	expect.Equal(t, stored(t, db, "t"), "")
}

func TestTimesOutsideATopicsLimitsAreRefused(t *testing.T) {
	const now = 8_000_000_000_000 // ahead of the machine's clock
	db := streambedtest.Open(t, streambedtest.WithClock(streambedtest.NewClock(time.UnixMilli(now))))
	addr := kafkatest.Serve(t, db, nil)
	admin, w := kadm.NewClient(newClient(t, addr)), dial(t, addr)
	times := batchOf(batch.None, log.Entry{Time: now - 11}, log.Entry{Time: now - 10}, log.Entry{Time: -1},
		log.Entry{Time: now + 10}, log.Entry{Time: now + 11}, log.Entry{Time: now * 1000})
	for topic, c := range map[string]struct {
		configs map[string]*string
		code    *kerr.Error
		refused string
	}{
		"before":   {map[string]*string{"message.timestamp.before.max.ms": new("10")}, kerr.InvalidTimestamp, "[0 5]"},
		"after":    {map[string]*string{"message.timestamp.after.max.ms": new("10")}, kerr.InvalidTimestamp, "[4 5]"},
		"zero":     {map[string]*string{"message.timestamp.after.max.ms": new("0")}, kerr.InvalidTimestamp, "[3 4 5]"},
		"both":     {map[string]*string{"message.timestamp.difference.max.ms": new("10")}, kerr.InvalidTimestamp, "[0 4 5]"},
		"no-limit": {map[string]*string{"message.timestamp.after.max.ms": new("9223372036854775807")}, nil, "[]"},
		"arrival":  {map[string]*string{"message.timestamp.after.max.ms": new("10"), "message.timestamp.type": new("LogAppendTime")}, nil, "[]"},
	} {
		_, err := admin.CreateTopic(deadline(t), 1, 1, c.configs, topic)
		expect.OK(t, err)
		wantRefused(t, w.produce(topic, times), c.code, c.refused)
		expect.Equal(t, stored(t, db, topic) == "", c.code != nil)
	}
}

func TestByDefaultATimeMayBeAnHourAhead(t *testing.T) {
	// A test's clock is often far behind the one that its clients go by.
	for _, clock := range []time.Time{time.Now(), time.UnixMilli(0)} {
		db := streambedtest.Open(t, streambedtest.WithClock(streambedtest.NewClock(clock)))
		expect.OK(t, db.CreateTopic(t.Context(), "t", streambed.TopicConfig{}))
		ahead := func(by time.Duration) log.Entry { return log.Entry{Time: time.Now().Add(by).UnixMilli()} }
		times := batchOf(batch.None, log.Entry{}, ahead(59*time.Minute), ahead(70*time.Minute), log.Entry{Time: time.Now().UnixMicro()})
		wantRefused(t, dial(t, kafkatest.Serve(t, db, nil)).produce("t", times), kerr.InvalidTimestamp, "[2 3]")
	}
}

func TestAConfigIsHonouredOrRefused(t *testing.T) {
	durable, db := kafkatest.Start(t)
	bufferedDB, err := streambed.OpenMemory(&streambed.Options{Durability: streambed.Buffered})
	expect.OK(t, err)
	t.Cleanup(func() { expect.OK(t, bufferedDB.Close()) })
	create := func(addr, topic, configs string) int16 {
		asked := kmsg.CreateTopicsRequestTopic{Topic: topic, NumPartitions: 1, ReplicationFactor: 1}
		for config := range strings.FieldsSeq(configs) {
			name, value, _ := strings.Cut(config, "=")
			asked.Configs = append(asked.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
		}
		return ask[*kmsg.CreateTopicsResponse](dial(t, addr), &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{asked}}).Topics[0].ErrorCode
	}
	for _, configs := range []string{
		"compression.zstd.level=22", "remote.storage.enable=true", "segment.ms=soon", "segment.size=1",
		"max.compaction.lag.ms=1 min.compaction.lag.ms=2", "message.timestamp.after.max.ms=-1",
	} {
		wantCode(t, create(durable, "t", configs), kerr.InvalidConfig)
	}
	wantCode(t, create(kafkatest.Serve(t, bufferedDB, nil), "t", "flush.messages=1"), kerr.InvalidConfig)
	wantCode(t, create(durable, "t", "flush.messages=1 segment.ms=100 compression.zstd.level=3 max.compaction.lag.ms=60000"), nil)
	info, err := db.DescribeTopic("t")
	expect.OK(t, err)
	expect.Equal(t, info.Config.MaxCompactionLag, time.Minute)
}

// Operators set these to empty a topic, and to have it compacted at once.
func TestConfigsOfZero(t *testing.T) {
	addr, db := kafkatest.Start(t)
	admin := kadm.NewClient(newClient(t, addr))
	_, err := admin.CreateTopic(deadline(t), 1, 1, map[string]*string{"retention.ms": new("0"), "min.cleanable.dirty.ratio": new("0")}, "t")
	expect.OK(t, err)
	info, err := db.DescribeTopic("t")
	expect.OK(t, err)
	expect.Equal(t, info.Config.RetainFor, time.Millisecond)
	expect.Equal(t, settings.Describe(info.Config)["min.cleanable.dirty.ratio"], "0")
}

// Java's client asks for such a window at level 22.
func TestZstdWithAWindowOf128MiB(t *testing.T) {
	addr, db := kafkatest.Start(t)
	expect.OK(t, db.CreateTopic(t.Context(), "t", streambed.TopicConfig{}))
	b := newBatch(func(b *kmsg.RecordBatch) {
		var frame bytes.Buffer
		stream, err := zstd.NewWriter(&frame, zstd.WithWindowSize(1<<10))
		expect.OK(t, err)
		_, err = stream.Write(b.Records)
		expect.OK(t, err)
		expect.OK(t, stream.Flush()) // as in Java, the size is not known beforehand
		expect.OK(t, stream.Close())
		const atWindow = 5
		frame.Bytes()[atWindow] = (27 - 10) << 3
		b.Length += int32(frame.Len() - len(b.Records))
		b.Records = frame.Bytes()
		b.Attributes = int16(batch.Zstd)
	}, "a", "b")
	wantCode(t, dial(t, addr).produce("t", b).ErrorCode, nil)
	expect.Equal(t, stored(t, db, "t"), "0:a 1:b")
}

func TestTheOffsetOfTheLargestTimestamp(t *testing.T) {
	addr, db := kafkatest.Start(t)
	expect.OK(t, db.CreateTopic(t.Context(), "t", streambed.TopicConfig{}))
	admin := kadm.NewClient(newClient(t, addr))
	want := func(offsetAndTime string) {
		t.Helper()
		listed, err := admin.ListMaxTimestampOffsets(deadline(t), "t")
		expect.OK(t, err)
		expect.OK(t, listed.Error())
		expect.Equal(t, fmt.Sprint(listed["t"][0].Offset, listed["t"][0].Timestamp), offsetAndTime)
	}
	want("-1 -1")
	records := []log.Entry{{Time: 200}, {Time: 300, Key: []byte("erased")}, {Time: 100}, {Time: 200}, {Time: 150}}
	wantCode(t, dial(t, addr).produce("t", batchOf(batch.None, records...)).ErrorCode, nil)
	want("1 300")
	expect.OK(t, textTopic("t").Erase(t.Context(), db, "erased"))
	want("0 200")
	expect.OK(t, db.Trim(t.Context(), "t", streambed.Position{Offset: 1}))
	want("3 200")
}

func TestLongPollsHoldNoBuffers(t *testing.T) {
	const clients, recordBytes = 40, 1 << 20
	addr, db := kafkatest.Start(t)
	write(t, db, "t", "a="+strings.Repeat("x", recordBytes))
	heap := func() int64 {
		runtime.GC()
		runtime.GC() // which empties the pools
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heap()
	for range clients {
		w := dial(t, addr)
		expect.Equal(t, w.batches(fetchRequest("t", 2*recordBytes, 0)), "none [0]")
		wait := fetchRequest("t", 2*recordBytes, 1)
		wait.MaxWaitMillis = 30_000
		w.send(wait)
	}
	if held := heap() - before; held > clients*recordBytes/4 {
		t.Errorf("%d clients that wait hold %d bytes", clients, held)
	}
}

func TestOnlyReadCommittedStopsAtAnOpenTransaction(t *testing.T) {
	addr, db := kafkatest.Start(t)
	write(t, db, "t", "a=1")
	writer := newClient(t, addr, kgo.TransactionalID("writer"), kgo.DefaultProduceTopic("t"))
	expect.OK(t, writer.BeginTransaction())
	later := time.Now().Add(time.Minute)
	expect.OK(t, writer.ProduceSync(deadline(t), &kgo.Record{Timestamp: later}).FirstErr())
	w := dial(t, addr)
	for isolation, want := range []string{"[0 1] of 2, stable 1; 2 1 1", "[0] of 2, stable 1; 1 0 -1"} {
		req := fetchRequest("t", 1<<20, 0)
		req.IsolationLevel = int8(isolation)
		answer := ask[*kmsg.FetchResponse](w, req).Topics[0].Partitions[0]
		offsets, _ := fetched(t, answer, 0)
		got := fmt.Sprintf("%v of %d, stable %d;", offsets, answer.HighWatermark, answer.LastStableOffset)
		const end, largestTime = -1, -3
		for _, at := range []int64{end, largestTime, later.UnixMilli()} {
			asked := kmsg.ListOffsetsRequestTopic{Topic: "t", Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Timestamp: at}}}
			list := &kmsg.ListOffsetsRequest{Version: 7, IsolationLevel: req.IsolationLevel, Topics: []kmsg.ListOffsetsRequestTopic{asked}}
			got += fmt.Sprint(" ", ask[*kmsg.ListOffsetsResponse](w, list).Topics[0].Partitions[0].Offset)
		}
		expect.Equal(t, got, want)
	}
}
