package typed

import (
	"fmt"
	"time"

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
)

// A Buffer holds messages that are encoded, placed and known to be acceptable.
// Encoding apart from appending keeps users' codecs outside every lock, and
// lets a batch fail before any of it is added.
type Buffer struct {
	Records []Placed
	// Size is about how many bytes the records will take, uncompressed.
	Size int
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
	if b.Size <= maxPooledBytes {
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
	data := b.data
	if data == nil {
		// An empty key or value must not come out as nil, which means none.
		data = make([]byte, 0, 512)
	}
	if start := len(data); !m.NoKey {
		if data, err = t.Key.Append(data, m.Key); err != nil {
			return errs.New(errs.Invalid, "topic %s: cannot encode the key: %w", t.Name, err)
		}
		if r.Key = appended(data, start); r.Key == nil {
			return t.badCodec(t.Key.Name())
		}
	}
	if start := len(data); !m.Tombstone {
		if data, err = t.Value.Append(data, m.Value); err != nil {
			return errs.New(errs.Invalid, "topic %s: cannot encode the value: %w", t.Name, err)
		}
		if r.Value = appended(data, start); r.Value == nil {
			return t.badCodec(t.Value.Name())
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

// appended returns what a codec added at start, or nil if it dropped its input.
func appended(data []byte, start int) []byte {
	if len(data) < start {
		return nil
	}
	return data[start:]
}

func (t *Topic[K, V]) badCodec(name string) error {
	return errs.New(errs.Invalid, "topic %s: codec %s does not append to the slice that it is given", t.Name, name)
}

func (t *Topic[K, V]) place(topic *log.Topic, key []byte, choice partition.Choice) (int, error) {
	chosen, explicit := choice.Get()
	if explicit && (key == nil || !topic.Config().Compact) {
		return chosen, nil
	}
	var index int
	switch n := topic.Partitions(); {
	case t.partitioner != nil:
		index = t.partitioner(key, n)
	case key != nil:
		index = partition.Hash(key, n)
	default:
		index = topic.NextPartition()
	}
	if explicit && chosen != index {
		return 0, errs.New(errs.Invalid,
			"topic %s is compacted, so this key must stay in partition %d, not go to %d; leave Message.To unset",
			t.Name, index, chosen)
	}
	return index, nil
}

// The years 1 to 9999, which every text format can carry.
const minSeconds, maxSeconds = -62135596800, 253402300799

// Millis returns t as it is stored.
func Millis(t time.Time) (int64, error) {
	if s := t.Unix(); s < minSeconds || s > maxSeconds {
		return 0, fmt.Errorf("the time %v is outside the years 1 to 9999; check its unit", t)
	}
	return t.UnixMilli(), nil
}
