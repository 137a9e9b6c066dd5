package typed

import (
	"fmt"
	"time"
	"unsafe"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/pool"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/partition"
)

const (
	// recordOverheadBytes stands for a record's framing, so that even empty
	// records fill a buffer.
	recordOverheadBytes = 16
	maxPooledBytes      = 4 << 20
	maxPooledRecords    = 32 << 10
)

// A Buffer holds messages that are encoded, placed and known to be acceptable.
// Encoding apart from appending keeps users' codecs outside every lock, and
// lets a batch fail before any of it is added.
type Buffer struct {
	Records []Placed
	// Size is about how many bytes the records will take, uncompressed.
	Size int
	// data is the newest of the arrays that the records alias.
	data []byte
}

// A Placed is a record with its partition. It aliases its Buffer, and the
// headers and strings of its message.
type Placed struct {
	log.Entry
	Partition int
}

var buffers pool.Of[Buffer]

// NewBuffer returns an empty buffer, to be freed after use.
func NewBuffer() *Buffer { return buffers.Get() }

// Reset empties the buffer.
func (b *Buffer) Reset() {
	clear(b.Records)
	b.Records = b.Records[:0]
	b.Size = 0
	b.data = b.data[:0]
}

// Free gives the buffer up.
func (b *Buffer) Free() {
	if cap(b.data) <= maxPooledBytes && cap(b.Records) <= maxPooledRecords {
		b.Reset()
		buffers.Put(b)
	}
}

// Size is about how many bytes the record will take, uncompressed.
func (r *Placed) Size() int { return r.Entry.Size() + recordOverheadBytes + 2*len(r.Headers) }

// Labels are what a writer says about a record, beside its key and value.
type Labels struct {
	Time    time.Time // zero means now
	Headers []log.Header
	To      partition.Choice
}

// NilIf returns a message's key or value, or nil if the message has none.
func NilIf[T any](absent bool, field *T) *T {
	if absent {
		return nil
	}
	return field
}

// Encode adds a record to b, or says why topic cannot take it and adds nothing.
func (t *Topic[K, V]) Encode(b *Buffer, topic *topiclog.Topic, key *K, value *V, labels *Labels, now clock.Clock) error {
	var r Placed
	if err := t.Prepare(&r, b, topic, key, value, labels, now); err != nil {
		return err
	}
	t.Spec.keep(b, &r)
	return nil
}

// keep adds r to b, with copies of what it aliases. A string never changes, so only
// bytes need one.
func (s *Spec) keep(b *Buffer, r *Placed) {
	if s.keyForm == asBytes && r.Key != nil {
		b.data, r.Key, _ = appendField(b.room(), bytesCodec, r.Key)
	}
	if s.valueForm == asBytes && r.Value != nil {
		b.data, r.Value, _ = appendField(b.room(), bytesCodec, r.Value)
	}
	b.Records = append(b.Records, *r)
	b.Size += r.Size()
}

// Prepare fills r in, or says why topic cannot take it. A nil key or value means none. The record
// aliases the strings and bytes that are stored as they are. Other fields are encoded into
// scratch, which may be nil if the topic is Verbatim.
func (t *Topic[K, V]) Prepare(r *Placed, scratch *Buffer, topic *topiclog.Topic, key *K, value *V, labels *Labels,
	now clock.Clock,
) (err error) {
	if r.Time, err = t.Spec.timeOf(labels.Time, now); err != nil {
		return err
	}
	r.Headers = labels.Headers
	if key != nil {
		if r.Key, err = field(scratch, t.Key, t.Spec.keyForm, key); err != nil {
			return t.Spec.Unencodable("key", err)
		}
	}
	if value != nil {
		if r.Value, err = field(scratch, t.Value, t.Spec.valueForm, value); err != nil {
			return t.Spec.Unencodable("value", err)
		}
	}
	if r.Partition, err = t.Spec.choosePartition(topic, r.Key, labels.To); err != nil {
		return err
	}
	return topic.Admit(r.Partition, &r.Entry)
}

func (s *Spec) timeOf(given time.Time, now clock.Clock) (millis int64, err error) {
	if given.IsZero() {
		millis, err = nowMillis(now)
	} else {
		millis, err = Millis(given)
	}
	if err != nil {
		return 0, errs.New(errs.Invalid, "topic %s: %w", s.Name, err)
	}
	return millis, nil
}

// Unencodable describes a key or a value that its codec refused.
//
//go:noinline
func (s *Spec) Unencodable(field string, err error) error {
	return errs.New(errs.Invalid, "topic %s: cannot encode the %s: %w", s.Name, field, err)
}

// Verbatim reports whether keys and values are both stored as they are.
func (s *Spec) Verbatim() bool { return s.keyForm != encoded && s.valueForm != encoded }

// AliasesBytes reports whether Prepare leaves a record with a slice that its writer could change.
func (s *Spec) AliasesBytes() bool { return s.keyForm == asBytes || s.valueForm == asBytes }

// A form says whether a codec's work can be skipped.
type form uint8

const (
	encoded form = iota
	asString
	asBytes
)

var bytesCodec, stringCodec = codec.Bytes(), codec.String()

func formOf(c named) form {
	switch c {
	case stringCodec:
		return asString
	case bytesCodec:
		return asBytes
	}
	return encoded
}

// field returns the stored form of v. It is never nil, which would mean none.
func field[T any](scratch *Buffer, c codec.Codec[T], f form, v *T) (stored []byte, err error) {
	switch f {
	case asString:
		s := *(*string)(unsafe.Pointer(v))
		stored = unsafe.Slice(unsafe.StringData(s), len(s))
	case asBytes:
		stored = *(*[]byte)(unsafe.Pointer(v))
	case encoded:
		scratch.data, stored, err = appendField(scratch.room(), c, *v)
	}
	if stored == nil {
		stored = []byte{}
	}
	return stored, err
}

func (b *Buffer) room() []byte {
	if b.data == nil {
		return make([]byte, 0, 512)
	}
	return b.data
}

// appendField encodes v at the end of data, which is not nil. The codec sees only
// the spare capacity, so one that returns a slice of its own can neither drop
// earlier fields nor get its memory pooled. One that appends is copied onto itself.
func appendField[T any](data []byte, c codec.Codec[T], v T) (extended, field []byte, err error) {
	start := len(data)
	if field, err = c.Append(data[start:], v); err != nil {
		return data, nil, err
	}
	if len(field) > cap(data)-start {
		// Earlier fields keep their array alive, so a larger copy of it would hold them twice.
		data = make([]byte, 0, max(len(field), min(2*cap(data), maxPooledBytes)))
		start = 0
	}
	data = append(data, field...)
	return data, data[start:len(data):len(data)], nil
}

func (s *Spec) choosePartition(topic *topiclog.Topic, key []byte, choice partition.Choice) (int, error) {
	chosen, explicit := choice.Get()
	if explicit && (key == nil || !pinsKeys(topic.Config())) {
		return chosen, nil
	}
	var index int
	switch n := topic.Partitions(); {
	case s.partitioner != nil:
		index = s.partitioner(key, n)
		if index < 0 || index >= n {
			return 0, errs.New(errs.Invalid, "topic %s: its Partitioner chose partition %d; it must return 0 to %d",
				s.Name, index, n-1)
		}
	case key != nil:
		index = partition.Hash(key, n)
	default:
		index = topic.NextPartition()
	}
	if explicit && chosen != index {
		return 0, errs.New(errs.Invalid,
			"topic %s is compacted or indexed, so this key must stay in partition %d, not go to %d; leave Message.To unset",
			s.Name, index, chosen)
	}
	return index, nil
}

// pinsKeys reports whether all of a key's records must share a partition.
func pinsKeys(config log.Config) bool { return config.Compact || config.IndexKeys }

// The years 1 to 9999, which every text format can carry.
const minSeconds, maxSeconds = -62135596800, 253402300799

func nowMillis(c clock.Clock) (int64, error) {
	if system, ok := c.(*clock.System); ok {
		return system.Millis(), nil
	}
	return Millis(c.Now())
}

// Millis returns t as it is stored.
func Millis(t time.Time) (int64, error) {
	if s := t.Unix(); s < minSeconds || s > maxSeconds {
		return 0, fmt.Errorf("the time %v is outside the years 1 to 9999; check its unit", t)
	}
	return t.UnixMilli(), nil
}
