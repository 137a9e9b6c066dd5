package batch

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"os"
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/log"
)

// hexBytes keeps JSON's null apart from its empty string.
type hexBytes []byte

func (h *hexBytes) UnmarshalText(text []byte) (err error) {
	*h, err = hex.AppendDecode([]byte{}, text)
	return err
}

// recordedFields is a header as Kafka's own reader reported it.
type recordedFields struct {
	Codec, TimestampType                    string
	Size, Count                             int
	BaseOffset, LastOffset                  int64
	BaseTimestamp, MaxTimestamp, ProducerID int64
	PartitionLeaderEpoch, BaseSequence      int32
	ProducerEpoch                           int16
	CRC                                     uint32
	Transactional, Control                  bool
}

type recordedBatch struct {
	recordedFields
	Name    string
	Hex     hexBytes
	Records []struct {
		Offset, Timestamp int64
		Key, Value        hexBytes
		Headers           []struct {
			Key   string
			Value hexBytes
		}
	}
}

func (c recordedBatch) records() []log.Entry {
	var records []log.Entry
	for _, r := range c.Records {
		rec := log.Entry{Offset: r.Offset, Time: r.Timestamp, Key: r.Key, Value: r.Value}
		for _, h := range r.Headers {
			rec.Headers = append(rec.Headers, log.Header{Key: h.Key, Value: h.Value})
		}
		records = append(records, rec)
	}
	return records
}

func recordedBatches(t testing.TB) []recordedBatch {
	t.Helper()
	data, err := os.ReadFile("testdata/batches.json")
	expect.OK(t, err)
	var file struct{ Batches []recordedBatch }
	if err := json.Unmarshal(data, &file); err != nil || len(file.Batches) == 0 {
		t.Fatalf("read %d batches: %v", len(file.Batches), err)
	}
	return file.Batches
}

func TestDecodesWhatKafkaWrote(t *testing.T) {
	var r Reader
	for _, c := range recordedBatches(t) {
		t.Run(c.Name, func(t *testing.T) {
			b, err := Parse(c.Hex)
			expect.OK(t, err)
			got := recordedFields{
				Codec: b.Compression().String(), TimestampType: "CreateTime",
				Size: len(b), Count: b.Count(), CRC: b.checksum(),
				BaseOffset: b.BaseOffset(), LastOffset: b.LastOffset(),
				BaseTimestamp: b.BaseTime(), MaxTimestamp: b.MaxTime(),
				ProducerID: b.ProducerID(), ProducerEpoch: b.ProducerEpoch(),
				PartitionLeaderEpoch: b.LeaderEpoch(), BaseSequence: b.BaseSequence(),
				Transactional: b.Transactional(), Control: b.Control(),
			}
			if b.LogAppendTime() {
				got.TimestampType = "LogAppendTime"
			}
			if got != c.recordedFields {
				t.Errorf("header:\n got %+v\nwant %+v", got, c.recordedFields)
			}
			checkRecords(t, &r, b, c.records())
		})
	}
}

func TestEncodesAsKafkaDoes(t *testing.T) {
	for _, c := range recordedBatches(t) {
		if c.Codec != "none" {
			continue
		}
		t.Run(c.Name, func(t *testing.T) {
			records := c.records()
			if c.TimestampType == "LogAppendTime" {
				// The case's description has the times that the stamp hides.
				for i, delta := range []int64{0, 5, -3} {
					records[i].Time = c.BaseTimestamp + delta
				}
			}
			got := build(None, records...)
			want := Batch(c.Hex)
			if c.TimestampType == "LogAppendTime" {
				got.StampAppendTime(c.MaxTimestamp)
			}
			got.putInt32(atLeaderEpoch, c.PartitionLeaderEpoch)
			if c.BaseOffset != records[0].Offset {
				// A Builder has no base below its first record: only the content can agree.
				checkRecords(t, new(Reader), got, records)
				return
			}
			if c.ProducerID != -1 {
				// A Builder writes no producer, so lend it those fields.
				copy(got[atProducerID:atCount], want[atProducerID:])
				got.putAttributes(want.attributes() & (transactionalBit | controlBit))
				got.setLengthAndCRC()
			}
			if !bytes.Equal(got, want) {
				t.Errorf("\n got %x\nwant %x", got, want)
			}
		})
	}
}
