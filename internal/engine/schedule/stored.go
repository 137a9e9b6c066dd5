package schedule

import (
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"math"
	"time"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/log"
)

// A part is the byte that follows the topic in a key.
type part byte

// The parts, each with the rest of its key and its value. The numbers are part of the stored format.
const (
	partCounts   part = iota // nothing; the counts, unless both are zero
	partWaiting              // a position; an id
	partBlocked              // a position; an id
	partMessages             // an id; a message
)

func (p part) prefix(topic uint64) []byte { return append(keyspace.Schedules.Topic(topic), byte(p)) }

func (p part) key(topic uint64, at position) []byte { return at.appendTo(p.prefix(topic)) }

func messageKey(topic uint64, id string) []byte { return append(partMessages.prefix(topic), id...) }

// splitKey returns a key's topic and part, and what follows them.
func splitKey(key []byte) (topic uint64, _ part, rest []byte, ok bool) {
	topic, rest, ok = keyspace.SplitTopic(key)
	if !ok || len(rest) == 0 {
		return 0, 0, nil, false
	}
	return topic, part(rest[0]), rest[1:], true
}

// A position is a message's place in the order of delivery. No two messages ever have the same.
type position struct {
	due    instant
	commit uint64 // that scheduled it
	index  uint32 // among that commit's messages
}

const positionLen = 8 + 4 + 8 + 4

// An instant is a time to the nanosecond that can be compared with ==. Anything coarser would make a
// message come early, or not at the Advance that reaches its time.
type instant struct {
	seconds int64 // Unix time
	nanos   uint32
}

var never = instant{seconds: math.MaxInt64}

func instantOf(t time.Time) instant { return instant{t.Unix(), uint32(t.Nanosecond())} }

func (i instant) time() time.Time { return time.Unix(i.seconds, int64(i.nanos)).UTC() }

func (i instant) compare(j instant) int {
	return cmp.Or(cmp.Compare(i.seconds, j.seconds), cmp.Compare(i.nanos, j.nanos))
}

// Every message's position is between these two.
var (
	beginning = position{due: instant{seconds: math.MinInt64}}
	end       = position{due: never}
)

func (p position) compare(q position) int {
	return cmp.Or(p.due.compare(q.due), cmp.Compare(p.commit, q.commit), cmp.Compare(p.index, q.index))
}

func (p position) before(q position) bool { return p.compare(q) < 0 }

// appendTo writes bytes that sort as positions do.
func (p position) appendTo(b []byte) []byte {
	b = binary.BigEndian.AppendUint64(b, uint64(p.due.seconds)^1<<63)
	b = binary.BigEndian.AppendUint32(b, p.due.nanos)
	b = binary.BigEndian.AppendUint64(b, p.commit)
	return binary.BigEndian.AppendUint32(b, p.index)
}

func decodePosition(b []byte) (_ position, ok bool) {
	if len(b) != positionLen {
		return position{}, false
	}
	return position{
		due:    instant{int64(binary.BigEndian.Uint64(b) ^ 1<<63), binary.BigEndian.Uint32(b[8:])},
		commit: binary.BigEndian.Uint64(b[12:]),
		index:  binary.BigEndian.Uint32(b[20:]),
	}, true
}

// counts are the lengths of a topic's two queues.
type counts struct{ waiting, blocked int64 }

func (c counts) encode() []byte {
	return binary.AppendVarint(binary.AppendVarint(nil, c.waiting), c.blocked)
}

func decodeCounts(value []byte) (c counts, ok bool) {
	f := fields{rest: value}
	c.waiting = f.number()
	c.blocked = f.number()
	return c, f.finished() && c.waiting >= 0 && c.blocked >= 0
}

// AnyPartition is the Partition of a message that is placed when it is appended: by its key's hash,
// or in turn if it has no key.
const AnyPartition = -1

// A Message is a record that is yet to be appended.
type Message struct {
	log.Entry
	Partition int
	// HasTime says that Entry.Time counts. Otherwise the record gets the time at which it is appended.
	HasTime bool
}

// A stored message is a checksum, its position, and its body. The checksum covers its key too.
const (
	checksumLen = 4
	headerLen   = checksumLen + positionLen
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// encodeBody returns bytes that share no memory with m.
func (m *Message) encodeBody() []byte {
	b := make([]byte, 0, m.Size()+32+4*len(m.Headers))
	b = binary.AppendVarint(b, int64(m.Partition))
	if m.HasTime {
		b = binary.AppendVarint(binary.AppendVarint(b, 1), m.Time)
	} else {
		b = binary.AppendVarint(b, 0)
	}
	b = appendBytes(b, m.Key)
	b = appendBytes(b, m.Value)
	b = binary.AppendVarint(b, int64(len(m.Headers)))
	for _, h := range m.Headers {
		b = append(binary.AppendVarint(b, int64(len(h.Key))), h.Key...)
		b = appendBytes(b, h.Value)
	}
	return b
}

// appendBytes writes a size, which is -1 for nil, and the bytes.
func appendBytes(b, field []byte) []byte {
	if field == nil {
		return binary.AppendVarint(b, -1)
	}
	return append(binary.AppendVarint(b, int64(len(field))), field...)
}

// encodeHeader returns what is stored in front of a body.
func encodeHeader(key []byte, at position, body []byte) []byte {
	header := at.appendTo(make([]byte, checksumLen, headerLen))
	binary.BigEndian.PutUint32(header, checksum(key, header[checksumLen:], body))
	return header
}

func checksum(pieces ...[]byte) (sum uint32) {
	for _, piece := range pieces {
		sum = crc32.Update(sum, castagnoli, piece)
	}
	return sum
}

// decodeMessage returns a message that aliases value.
func decodeMessage(key, value []byte) (at position, m Message, ok bool) {
	if len(value) < headerLen || binary.BigEndian.Uint32(value) != checksum(key, value[checksumLen:]) {
		return at, m, false
	}
	at, _ = decodePosition(value[checksumLen:headerLen])
	m, ok = decodeBody(value[headerLen:])
	return at, m, ok
}

func decodeBody(body []byte) (m Message, ok bool) {
	f := fields{rest: body}
	partition := f.number()
	m.Partition = int(partition)
	m.HasTime = f.number() != 0
	if m.HasTime {
		m.Time = f.number()
	}
	m.Key = f.bytes()
	m.Value = f.bytes()
	headers := f.number()
	for ; headers > 0 && !f.failed; headers-- {
		m.Headers = append(m.Headers, log.Header{Key: string(f.bytes()), Value: f.bytes()})
	}
	return m, f.finished() && headers == 0 && AnyPartition <= partition && partition <= math.MaxInt32
}

// fields reads one field after another. Whether any failed is checked once, at the end.
type fields struct {
	rest   []byte
	failed bool
}

func (f *fields) number() int64 {
	x, n := binary.Varint(f.rest)
	if n <= 0 {
		f.failed = true
		return 0
	}
	f.rest = f.rest[n:]
	return x
}

func (f *fields) bytes() []byte {
	size := f.number()
	if size < 0 || size > int64(len(f.rest)) {
		f.failed = f.failed || size != -1
		return nil
	}
	field := f.rest[:size:size]
	f.rest = f.rest[size:]
	return field
}

func (f *fields) finished() bool { return !f.failed && len(f.rest) == 0 }
