package typed

import (
	"fmt"
	"time"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/batch"
	"github.com/streambed/streambed/internal/clock"
	"github.com/streambed/streambed/internal/errs"
	"github.com/streambed/streambed/internal/pool"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/partition"
)

const (
	// MaxAtomicBytes bounds the records of one atomic batch or transaction.
	MaxAtomicBytes = 256 << 20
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
// headers of its message.
type Placed struct {
	batch.Record
	Partition int
}

var buffers pool.Of[Buffer]

// NewBuffer returns an empty buffer, to be freed after use.
func NewBuffer() *Buffer { return buffers.Get() }

// Reset empties the buffer.
func (b *Buffer) Reset() {
	clear(b.Records)
	b.Records, b.Size, b.data = b.Records[:0], 0, b.data[:0]
}

// Free gives the buffer up.
func (b *Buffer) Free() {
	if cap(b.data) <= maxPooledBytes && cap(b.Records) <= maxPooledRecords {
		b.Reset()
		buffers.Put(b)
	}
}

// Encode adds m to b, or says why topic cannot take it and adds nothing.
func (t *Topic[K, V]) Encode(b *Buffer, topic *log.Topic, m *Message[K, V], now clock.Clock) (err error) {
	when := m.Time
	if when.IsZero() {
		when = now.Now()
	}
	r := batch.Record{Headers: m.Headers}
	if r.Time, err = Millis(when); err != nil {
		return errs.New(errs.Invalid, "topic %s: %w", t.Name, err)
	}
	if err := t.refuseUncopied(topic, m); err != nil {
		return err
	}
	data := b.data
	if data == nil {
		// An empty key or value must not come out as nil, which means none.
		data = make([]byte, 0, 512)
	}
	if !m.NoKey {
		if data, r.Key, err = appendField(data, t.Key, m.Key); err != nil {
			return errs.New(errs.Invalid, "topic %s: cannot encode the key: %w", t.Name, err)
		}
	}
	if !m.Tombstone {
		if data, r.Value, err = appendField(data, t.Value, m.Value); err != nil {
			return errs.New(errs.Invalid, "topic %s: cannot encode the value: %w", t.Name, err)
		}
	}
	index, err := t.place(topic, r.Key, m.To)
	if err != nil {
		return err
	}
	if err := topic.Admit(index, &r); err != nil {
		return err
	}
	b.data, b.Records = data, append(b.Records, Placed{r, index})
	b.Size += r.Size() + recordOverheadBytes + 2*len(r.Headers)
	return nil
}

// refuseUncopied spares the copy of a string or bytes that are too large whatever
// else the record holds. Other codecs tell a size only by encoding.
func (t *Topic[K, V]) refuseUncopied(topic *log.Topic, m *Message[K, V]) error {
	const worthALook = 64 << 10
	size := 0
	if !m.NoKey {
		size += verbatimSize(t.Key, &m.Key)
	}
	if !m.Tombstone {
		size += verbatimSize(t.Value, &m.Value)
	}
	if size < worthALook || size <= topic.Config().MaxRecordBytes {
		return nil
	}
	return errs.New(errs.TooLarge,
		"topic %s: a record of %d bytes or more is over the limit of %d; split it, or raise TopicConfig.MaxRecordBytes",
		t.Name, size, topic.Config().MaxRecordBytes)
}

var bytesCodec, stringCodec = codec.Bytes(), codec.String()

// verbatimSize returns the size of v if c stores it as it is, and otherwise zero.
func verbatimSize[T any](c codec.Codec[T], v *T) int {
	switch v := any(v).(type) {
	case *[]byte:
		if any(c) == any(bytesCodec) {
			return len(*v)
		}
	case *string:
		if any(c) == any(stringCodec) {
			return len(*v)
		}
	}
	return 0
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
		data, start = make([]byte, 0, max(len(field), min(2*cap(data), maxPooledBytes))), 0
	}
	data = append(data, field...)
	return data, data[start:len(data):len(data)], nil
}

func (t *Topic[K, V]) place(topic *log.Topic, key []byte, choice partition.Choice) (int, error) {
	chosen, explicit := choice.Get()
	if explicit && (key == nil || !pinsKeys(topic.Config())) {
		return chosen, nil
	}
	var index int
	switch n := topic.Partitions(); {
	case t.partitioner != nil:
		if index = t.partitioner(key, n); index < 0 || index >= n {
			return 0, errs.New(errs.Invalid, "topic %s: its Partitioner chose partition %d; it must return 0 to %d",
				t.Name, index, n-1)
		}
	case key != nil:
		index = partition.Hash(key, n)
	default:
		index = topic.NextPartition()
	}
	if explicit && chosen != index {
		return 0, errs.New(errs.Invalid,
			"topic %s is compacted or indexed, so this key must stay in partition %d, not go to %d; leave Message.To unset",
			t.Name, index, chosen)
	}
	return index, nil
}

// pinsKeys reports whether all of a key's records must share a partition.
func pinsKeys(config log.Config) bool { return config.Compact || config.IndexKeys }

// The years 1 to 9999, which every text format can carry.
const minSeconds, maxSeconds = -62135596800, 253402300799

// Millis returns t as it is stored.
func Millis(t time.Time) (int64, error) {
	if s := t.Unix(); s < minSeconds || s > maxSeconds {
		return 0, fmt.Errorf("the time %v is outside the years 1 to 9999; check its unit", t)
	}
	return t.UnixMilli(), nil
}
