package batch

import (
	"encoding/binary"
	"math"

	"github.com/streambed/streambed/log"
)

// Bounds on what a Reader holds on to between batches.
const (
	maxIdleBytes    = 4 << 20
	maxNames        = 256
	maxNameKeyBytes = 256
)

// Reader decodes the records of one batch after another. The zero value is
// ready to use. It is not safe for concurrent use.
type Reader struct {
	buf  []byte // the batch's records, uncompressed
	at   int    // where the next record starts in buf
	left int    // records not yet returned
	err  error

	baseOffset           int64
	prevDelta, lastDelta int64 // the next offset delta is in (prevDelta, lastDelta]
	baseTime             int64
	appendTime           bool // whether baseTime is every record's time

	// names holds header keys already seen. They are strings, which must not
	// alias buf, and a topic tends to repeat a few.
	names map[string]string
}

// Reset starts on b, decompressing or copying its records into the Reader's
// buffer, so b may be released afterwards. It invalidates the records returned
// so far. Checking the CRC is left to [Parse].
//
// If Reset fails, Next returns false and Err returns the same error.
func (r *Reader) Reset(b Batch) error {
	buf := r.buf[:0]
	if cap(buf) > maxIdleBytes && len(r.buf) < cap(buf)/8 {
		buf = nil // One huge batch should not pin its memory for good.
	}
	*r = Reader{buf: buf, names: r.names}
	r.err = b.checkHeader()
	if r.err != nil {
		return r.err
	}
	// Kafka writes an emptied batch as a bare header, whatever its attributes.
	if len(b) > HeaderSize {
		records, err := b.Compression().decompress(buf, b[HeaderSize:])
		if err != nil {
			r.err = malformed("%v: %v", b.Compression(), err)
			return r.err
		}
		r.buf = records
	}
	if b.Count() > len(r.buf)/minRecordBytes {
		r.err = malformed("claims %d records in %d bytes", b.Count(), len(r.buf))
		return r.err
	}
	r.left = b.Count()
	r.baseOffset = b.BaseOffset()
	r.prevDelta = -1
	r.lastDelta = b.LastOffset() - b.BaseOffset()
	r.baseTime = b.BaseTime()
	r.appendTime = b.LogAppendTime()
	if r.appendTime {
		r.baseTime = b.MaxTime()
	}
	return nil
}

// Next decodes the next record into rec, with its absolute offset and time. It
// returns false after the last record, leaving rec as it is, or on an error,
// which Err then returns.
//
// The key, the value and the header values alias the Reader's buffer until the
// next Reset; appending to one does not harm the others. Header keys may be kept.
// The array behind rec.Headers is reused.
func (r *Reader) Next(rec *log.Entry) bool {
	var place Place
	if !r.Locate(&place) {
		return false
	}
	records := r.Records()
	records.Load(&place, rec)
	return true
}

// A Place says where a record's fields are in its batch. It is small and has no pointers, so
// one core can check many records and leave little for another to do.
type Place struct {
	Offset, Time int64

	keyAt                int32
	keyBytes, valueBytes int32 // -1 for null
	valueGap             uint8 // from the key's end to the value
	hasHeaders           bool
}

// Locate is the first half of [Reader.Next]: it checks the next record and moves past it.
// [Records.Load] is the second.
func (r *Reader) Locate(place *Place) bool {
	if r.left == 0 {
		if r.err == nil && r.at != len(r.buf) {
			r.err = malformed("%d bytes follow the last record", len(r.buf)-r.at)
		}
		return false
	}
	size, at := varint(r.buf, r.at)
	if size <= 0 || size > int64(len(r.buf)-at) {
		return r.fail("has a bad length")
	}
	upToEnd := r.buf[:at+int(size)]
	timeDelta, at := varint(upToEnd, at+1)
	offsetDelta, at := varint(upToEnd, at)
	keyBytes, keyAt := varint(upToEnd, at)
	keyEnd := skip(upToEnd, keyAt, keyBytes)
	valueBytes, valueAt := varint(upToEnd, keyEnd)
	headers, at := varint(upToEnd, skip(upToEnd, valueAt, valueBytes))
	if headers != 0 {
		if headers < 0 || headers > MaxHeaders || headers > int64((len(upToEnd)-at)/minHeaderBytes) {
			return r.fail("has a bad number of headers")
		}
		at = skipHeaders(upToEnd, at, int(headers))
	}
	if at != len(upToEnd) {
		return r.fail("has fields that do not fit its length")
	}
	if offsetDelta <= r.prevDelta || offsetDelta > r.lastDelta {
		return r.fail("has an offset that is out of order or outside the batch")
	}
	place.Offset = r.baseOffset + offsetDelta
	place.Time = r.baseTime
	if !r.appendTime {
		place.Time += timeDelta
	}
	place.keyAt = int32(keyAt)
	place.keyBytes = int32(keyBytes)
	place.valueBytes = int32(valueBytes)
	place.valueGap = uint8(valueAt - keyEnd)
	place.hasHeaders = headers != 0
	r.at = at
	r.prevDelta = offsetDelta
	r.left--
	return true
}

// Records are those of one batch, uncompressed.
type Records struct {
	buf    []byte
	reader *Reader // for the keys of headers
}

// Records returns the current batch's, which are valid until the next Reset.
func (r *Reader) Records() Records { return Records{r.buf, r} }

// Load decodes the record at a place in the same batch. rec shares what it does after [Reader.Next].
func (rs *Records) Load(place *Place, rec *log.Entry) {
	rec.Offset = place.Offset
	rec.Time = place.Time
	at := int(place.keyAt)
	rec.Key = cut(rs.buf, at, int(place.keyBytes))
	at += len(rec.Key) + int(place.valueGap)
	rec.Value = cut(rs.buf, at, int(place.valueBytes))
	rec.Headers = rec.Headers[:0]
	if place.hasHeaders {
		rec.Headers = rs.reader.appendHeaders(rec.Headers, at+len(rec.Value))
	}
}

// Size returns the uncompressed size of the current batch's records, and the memory
// that the Reader holds for them.
func (r *Reader) Size() (used, held int) { return len(r.buf), cap(r.buf) }

// Err returns the error that stopped the current batch, if any.
func (r *Reader) Err() error { return r.err }

func (r *Reader) fail(problem string) bool {
	r.left = 0
	r.err = malformed("the record at byte %d of the batch from offset %d %s", r.at, r.baseOffset, problem)
	return false
}

// skipHeaders returns the position after n headers, which is invalid if they are malformed.
func skipHeaders(b []byte, at, n int) int {
	for range n {
		var key []byte
		key, at = field(b, at)
		if key == nil {
			return invalid
		}
		_, at = field(b, at)
	}
	return at
}

// appendHeaders decodes the headers, already checked, whose count is at a position.
func (r *Reader) appendHeaders(dst []log.Header, at int) []log.Header {
	n, at := varint(r.buf, at)
	for range n {
		var key, value []byte
		key, at = field(r.buf, at)
		value, at = field(r.buf, at)
		// Most often the previous record left the same key in this slot.
		if i := len(dst); i < cap(dst) && dst[:i+1][i].Key == string(key) {
			dst = dst[:i+1]
			dst[i].Value = value
		} else {
			dst = append(dst, log.Header{Key: r.name(key), Value: value})
		}
	}
	return dst
}

// name returns key as a string, allocating only for one not seen lately.
func (r *Reader) name(key []byte) string {
	if name, ok := r.names[string(key)]; ok {
		return name
	}
	name := string(key)
	if len(name) <= maxNameKeyBytes {
		if r.names == nil {
			r.names = make(map[string]string)
		} else if len(r.names) == maxNames {
			clear(r.names)
		}
		r.names[name] = name
	}
	return name
}

// invalid is the position after a failed read. It lies beyond any buffer, so
// later reads fail too, and a series of reads needs only one check at its end.
const invalid = math.MaxInt32

// varint reads a zigzag varint from b[at:] and returns the position after it. It reads the
// usual one or two bytes itself: with binary.Varint, BenchmarkBatch/read takes half as long again.
func varint(b []byte, at int) (v int64, next int) {
	if at >= len(b) {
		return 0, invalid
	}
	var u uint64
	switch {
	case b[at] < 0x80:
		u = uint64(b[at])
		next = at + 1
	case at+1 < len(b) && b[at+1] < 0x80:
		u = uint64(b[at]&0x7f) | uint64(b[at+1])<<7
		next = at + 2
	default:
		var n int
		u, n = binary.Uvarint(b[at:])
		if n <= 0 {
			return 0, invalid
		}
		next = at + n
	}
	return int64(u>>1) ^ -int64(u&1), next
}

// field reads a length and that many bytes from b[at:] and returns the position
// after them. The bytes are nil if they are null or the read fails.
func field(b []byte, at int) (data []byte, next int) {
	n, at := varint(b, at)
	next = skip(b, at, n)
	if next == invalid {
		return nil, invalid
	}
	return cut(b, at, int(n)), next
}

// skip returns the position after a field of n bytes that begins at b[at]. Null has -1.
func skip(b []byte, at int, n int64) int {
	if n < -1 || n > int64(len(b)-at) {
		return invalid
	}
	return at + int(max(n, 0))
}

// cut returns such a field.
func cut(b []byte, at, n int) []byte {
	if n < 0 {
		return nil
	}
	return b[at : at+n : at+n]
}
