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
	if err := p.moveEnds(); err != nil {
		return nil, nil, err
	}
	var cursor log.Cursor[*pushedPartition]
	for _, part := range p.partitions {
		cursor.Add(part)
	}
	records, err := p.readTransaction(&cursor)

	var offsets []group.Offset
	for _, part := range p.partitions {
		if part.last != nil {
			entry := entryOf(part.last, nil)
			part.progress.offset = entry.Offset
			part.progress.fingerprint = fingerprint(&entry)
			part.last = nil
		}
		if part.Offset() == part.pushed.Load() {
			continue
		}
		seq, err := part.topic.SeqReaching(part.partition, part.Offset())
		if err != nil {
			return nil, nil, err
		}
		part.progress.seq = seq
		offsets = append(offsets, part.groupOffset())
	}
	switch {
	case len(offsets) > 0:
		return records, offsets, nil
	case errors.Is(err, errs.Trimmed) || errors.Is(err, errs.Invalid):
		return nil, nil, fmt.Errorf("%w; it was not pushed, and to go on without it, reset group %s", err, p.localGroup)
	}
	return nil, nil, err
}

// moveEnds lets every partition be read up to the same commit: the newest, or the last before an
// open transaction.
func (p *push) moveEnds() error {
	return p.DB.Log().SetEnds(func(yield func(*topiclog.RangeReader) bool) {
		for _, part := range p.partitions {
			if !yield(part.RangeReader) {
				return
			}
		}
	})
}

// readTransaction returns what it has read even with an error.
func (p *push) readTransaction(cursor *log.Cursor[*pushedPartition]) (records []*kgo.Record, _ error) {
	var previous log.Seq
	size := 0
	now := time.Now().UnixMilli() // which stands for the cluster's clock
	for len(records) < 2*transactionRecords && size < 2*transactionBytes {
		part, r, err := cursor.Peek()
		if r == nil {
			return records, err
		}
		isFull := len(records) >= transactionRecords || size >= transactionBytes
		if isFull && r.Seq.Commit != previous.Commit {
			break
		}
		if err := p.limits[r.Topic].check(r, now); err != nil {
			return records, err
		}
		part.last = kafkaRecordOf(r)
		records = append(records, part.last)
		size += r.Size()
		previous = r.Seq
		cursor.Pass()
	}
	return records, nil
}

func kafkaRecordOf(r *log.Record) *kgo.Record {
	out := &kgo.Record{
		Topic: r.Topic, Partition: int32(r.Partition), Offset: r.Offset, Timestamp: time.UnixMilli(r.Time),
		Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value),
	}
	for _, h := range r.Headers {
		out.Headers = append(out.Headers, kgo.RecordHeader{Key: h.Key, Value: bytes.Clone(h.Value)})
	}
	return out
}
