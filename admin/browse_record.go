package admin

import (
	"bytes"
	"cmp"
	"context"
	"math"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/doors/remote"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/render"
	"github.com/streambed/streambed/log"
)

// These bound what a list has of each record.
const (
	listClipBytes = 1 << 10
	listHeaders   = 8
)

// emptyKeyText asks for the key of no bytes where a blank would ask for any key, as in a form.
const emptyKeyText = "base64:"

// A Record is a stored record, decoded for people to read.
type Record struct {
	Topic     string        `json:"topic"`
	Partition int           `json:"partition"`
	Offset    int64         `json:"offset"`
	Seq       streambed.Seq `json:"seq"`
	// Time is TimeMillis in RFC 3339, except that its year may have a sign or more digits.
	Time          string   `json:"time"`
	TimeMillis    int64    `json:"timeMillis"`
	ArrivalMillis int64    `json:"arrivalMillis"`
	Key           Content  `json:"key"`
	Value         Content  `json:"value"`
	Headers       []Header `json:"headers"`
	// HeadersLeftOut counts the headers that a list has no room for.
	HeadersLeftOut int `json:"headersLeftOut,omitempty"`
	// KeyText finds the key again as a [Selection]'s Key. It is empty if the record has no key,
	// or one of over 1 KiB.
	KeyText string `json:"keyText,omitempty"`
}

// A Header is a header of a [Record].
type Header struct {
	Key   string  `json:"key"`
	Value Content `json:"value"`
}

// A RecordDetail is one record, with its topic's codecs and its neighbours.
type RecordDetail struct {
	Record
	KeyCodec   string `json:"keyCodec"`
	ValueCodec string `json:"valueCodec"`
	// OlderOffset and NewerOffset are those of the records beside it in its partition, or nil if there is none.
	OlderOffset, NewerOffset *int64 `json:"-"`
}

// Record returns the record at a position, with all its headers. It clips each text to clipBytes,
// unless that is zero. The error is [streambed.ErrTrimmed] if the record was removed, and
// [streambed.ErrNotFound] if it is not yet written.
func (s *Service) Record(ctx context.Context, topic string, at streambed.Position, clipBytes int) (RecordDetail, error) {
	return recordCall.Call(ctx, s.conn(), recordArgs{Topic: topic, Partition: at.Partition, Offset: at.Offset, ClipBytes: clipBytes})
}

type recordArgs struct {
	Topic     string
	Partition int
	Offset    int64
	ClipBytes int
}

var recordCall = remote.Define("Record", readRecord)

func readRecord(ctx context.Context, db *streambed.DB, args recordArgs) (detail RecordDetail, _ error) {
	s, err := newSelector(ctx, db, Selection{Topic: args.Topic, Partitions: []int{args.Partition}})
	if err != nil {
		return RecordDetail{}, err
	}
	bounds, stable, err := s.topic.StableBounds(args.Partition)
	switch {
	case err != nil:
		return RecordDetail{}, err
	case args.Offset >= bounds.End:
		return RecordDetail{}, errs.New(errs.NotFound, "%s/%d has no offset %d yet; its next record gets %d",
			args.Topic, args.Partition, args.Offset, bounds.End)
	case args.Offset >= stable:
		return RecordDetail{}, errs.New(errs.NotFound, "%s/%d: offset %d cannot be read until the Kafka transaction that is open from offset %d has ended",
			args.Topic, args.Partition, args.Offset, stable)
	}
	between := func(from, to int64) []topiclog.Range {
		return []topiclog.Range{{Topic: s.topic, Partition: args.Partition, From: from, To: to}}
	}
	for record, err := range topiclog.Read(ctx, between(args.Offset, args.Offset+1)) {
		if err != nil {
			return RecordDetail{}, err
		}
		detail.Record = s.newRecord(record, args.ClipBytes, math.MaxInt)
	}
	if detail.Seq.IsZero() {
		return RecordDetail{}, errs.New(errs.Trimmed, "%s/%d: offset %d was removed by compaction or erasure, or aborted", args.Topic, args.Partition, args.Offset)
	}
	detail.KeyCodec, detail.ValueCodec = s.topic.Codecs()
	if detail.OlderOffset, err = s.firstOffset(ctx, between(bounds.Start, args.Offset), backward); err != nil {
		return RecordDetail{}, err
	}
	detail.NewerOffset, err = s.firstOffset(ctx, between(args.Offset+1, stable), forward)
	return detail, err
}

// firstOffset returns the offset of the first record in a direction, or nil if there is none.
func (s *selector) firstOffset(ctx context.Context, ranges []topiclog.Range, way direction) (*int64, error) {
	offset, seq, err := s.first(ctx, ranges, way)
	if seq.IsZero() {
		return nil, err
	}
	return &offset, err
}

// newRecord copies what it keeps of stored.
func (s *selector) newRecord(stored *log.Record, clipBytes, maxHeaders int) Record {
	content := func(codec string, data []byte) Content {
		c := newContent(codec, data, clipBytes)
		if !c.Clipped && (clipBytes <= 0 || len(data) <= clipBytes) {
			c.Raw = bytes.Clone(data)
		}
		return c
	}
	keyCodec, valueCodec := s.topic.Codecs()
	r := Record{
		Topic:          stored.Topic,
		Partition:      stored.Partition,
		Offset:         stored.Offset,
		Seq:            stored.Seq,
		Time:           isoTime(stored.Time),
		TimeMillis:     stored.Time,
		ArrivalMillis:  stored.Arrival,
		Key:            content(keyCodec, stored.Key),
		Value:          content(valueCodec, stored.Value),
		Headers:        []Header{},
		HeadersLeftOut: max(len(stored.Headers)-maxHeaders, 0),
	}
	if stored.Key != nil && len(stored.Key) <= listClipBytes {
		r.KeyText = cmp.Or(render.Key(keyCodec, stored.Key), emptyKeyText)
	}
	for _, h := range stored.Headers[:len(stored.Headers)-r.HeadersLeftOut] {
		if clipBytes > 0 && len(h.Key) > clipBytes {
			h.Key = render.Clip(h.Key, clipBytes) + "…"
		}
		r.Headers = append(r.Headers, Header{Key: h.Key, Value: content("", h.Value)})
	}
	return r
}
