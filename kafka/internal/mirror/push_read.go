package mirror

import (
	"bytes"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/log"
)

// Once a Kafka transaction has reached either of these, it ends with the commit that is being
// read. At twice as much it ends in any case, so that memory stays bounded.
const (
	transactionRecords = 50_000
	transactionBytes   = 8 << 20
)

// A pushedPartition reads one partition, and knows how far it has been pushed.
type pushedPartition struct {
	*topiclog.RangeReader
	topic      *topiclog.Topic
	partition  int
	progress   progress     // of what has been read
	endAtStart int64        // where the partition ended when the session began
	pushed     atomic.Int64 // the offset that is committed
	// last is the newest record that was read, until progress has its fingerprint.
	last *kgo.Record
}

func (part *pushedPartition) groupOffset() group.Offset {
	return group.Offset{Topic: part.topic, Partition: part.partition, Next: part.Offset(), Pushed: true, Metadata: part.progress.String()}
}

// read returns the records of the next transaction, and the offsets that they lead to. What
// cannot be pushed is an error only once all before it has been, so that skipping it skips
// nothing else.
func (p *push) read() ([]*kgo.Record, []group.Offset, error) {
	p.moveEnds()
	var cursor log.Cursor[*pushedPartition]
	for _, part := range p.partitions {
		cursor.Add(part)
	}
	records, err := readTransaction(&cursor)

	var offsets []group.Offset
	for _, part := range p.partitions {
		if part.last != nil {
			entry := entryOf(part.last, nil)
			entry.Offset = part.progress.offset
			part.progress.fingerprint = fingerprint(&entry)
			part.last = nil
		}
		if part.Offset() != part.pushed.Load() {
			offsets = append(offsets, part.groupOffset())
		}
	}
	switch {
	case len(offsets) > 0:
		return records, offsets, nil
	case errors.Is(err, errs.Trimmed) || errors.Is(err, errs.Invalid):
		return nil, nil, fmt.Errorf("%w; it was not pushed, and to go on without it, reset group %s", err, p.localGroup)
	}
	return nil, nil, err
}

// moveEnds lets every partition be read up to the same commit, the newest.
func (p *push) moveEnds() {
	bounds := map[*topiclog.Topic][]log.Bounds{}
	for i, ofTopic := range p.DB.Log().AllBounds(p.topics...) {
		bounds[p.topics[i]] = ofTopic
	}
	for _, part := range p.partitions {
		part.End = bounds[part.topic][part.partition].End
	}
}

// readTransaction returns what it has read even with an error.
func readTransaction(cursor *log.Cursor[*pushedPartition]) (records []*kgo.Record, _ error) {
	var previous log.Seq
	size := 0
	for len(records) < 2*transactionRecords && size < 2*transactionBytes {
		part, r, err := cursor.Peek()
		if r == nil {
			return records, err
		}
		isFull := len(records) >= transactionRecords || size >= transactionBytes
		if isFull && r.Seq.Commit != previous.Commit {
			break
		}
		if !clientCanWrite(r.Time) {
			return records, errs.New(errs.Invalid, "%s/%d: the record at offset %d is of the year %d, and a push can write only those from 1678 to 2261",
				r.Topic, r.Partition, r.Offset, time.UnixMilli(r.Time).UTC().Year())
		}
		part.last = kafkaRecordOf(r)
		part.progress.offset = r.Offset
		records = append(records, part.last)
		size += r.Size()
		previous = r.Seq
		cursor.Pass()
	}
	return records, nil
}

func kafkaRecordOf(r *log.Record) *kgo.Record {
	out := &kgo.Record{
		Topic: r.Topic, Partition: int32(r.Partition), Timestamp: time.UnixMilli(r.Time),
		Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value),
	}
	for _, h := range r.Headers {
		out.Headers = append(out.Headers, kgo.RecordHeader{Key: h.Key, Value: bytes.Clone(h.Value)})
	}
	return out
}
