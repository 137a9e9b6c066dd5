// Package batch reads and writes Kafka's record batch format, magic 2.
//
// A [Builder] collects records and finishes them into a [Batch]. [Parse] admits
// bytes from a disk or a network as a Batch, and a [Reader] walks its records.
// Builders and Readers keep their buffers, so once warm they allocate nothing.
//
// A batch is a fixed header of big-endian fields, followed by its records,
// compressed as a whole or not at all. A record is this, where every number is a
// zigzag varint and a length of -1 means null:
//
//	length of the rest, one unused byte, time delta, offset delta,
//	key length, key, value length, value, number of headers,
//	and for each header: key length, key, value length, value
//
// franz-go's kmsg has this format too. But the core does not depend on it, and it either
// allocates each header's key or lets it alias the buffer. So it fails
// TestSteadyStateDoesNotAllocate or TestWhatAReaderShares.
package batch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"

	"github.com/streambed/streambed/log"
)

const (
	// HeaderSize is the number of bytes before a batch's records.
	HeaderSize = 61

	// MaxBytes bounds a batch's uncompressed records. Decoding enforces it
	// before allocating; writers must keep to it.
	MaxBytes = 64 << 20
)

// Where the header's fields start. The CRC covers all that follows it.
const (
	atBaseOffset      = 0  // int64
	atLength          = 8  // int32: the bytes after this field
	atLeaderEpoch     = 12 // int32
	atMagic           = 16 // int8
	atCRC             = 17 // uint32
	atAttributes      = 21 // int16
	atLastOffsetDelta = 23 // int32
	atBaseTime        = 27 // int64
	atMaxTime         = 35 // int64
	atProducerID      = 43 // int64
	atProducerEpoch   = 51 // int16
	atBaseSequence    = 53 // int32
	atCount           = 57 // int32
)

// The bits of the attributes field.
const (
	compressionMask  = 0x07
	logAppendTimeBit = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20
)

const magic = 2

// ErrMalformed is wrapped by every decoding error.
var ErrMalformed = errors.New("malformed record batch")

// ErrChecksum is the ErrMalformed of a batch that has changed since it was written.
var ErrChecksum = malformed("the CRC is wrong")

func malformed(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrMalformed, fmt.Sprintf(format, args...))
}

// Batch is one encoded batch. Its methods rely on its having come from [Parse],
// [Cut] or [Builder.Finish], or on being a copy of one that did.
type Batch []byte

// Parse returns b, not a copy, if it is exactly one batch with the right magic
// and CRC, and with sane counts and offsets. It does not look at the records:
// only a [Reader] run to the end shows that they are well formed.
//
// A batch may have no records, as Kafka's compaction leaves some.
func Parse(b []byte) (Batch, error) {
	batch := Batch(b)
	if err := batch.checkHeader(); err != nil {
		return nil, err
	}
	stored := binary.BigEndian.Uint32(b[atCRC:])
	if actual := batch.checksum(); stored != actual {
		return nil, fmt.Errorf("%w: it is %08x, but the contents give %08x", ErrChecksum, stored, actual)
	}
	return batch, nil
}

// Cut parses the first of several batches laid end to end, as in Kafka's
// requests and responses, and returns what follows it. Both results alias b.
func Cut(b []byte) (first Batch, rest []byte, err error) {
	end := len(b)
	if end >= HeaderSize {
		if size := Batch(b).claimedSize(); size >= HeaderSize && size < int64(end) {
			end = int(size)
		}
	}
	first, err = Parse(b[:end:end])
	if err != nil {
		return nil, nil, err
	}
	return first, b[end:], nil
}

func (b Batch) checkHeader() error {
	// Older formats have their magic in the same place but can be shorter.
	if len(b) > atMagic && b[atMagic] != magic {
		return malformed("magic is %d; only %d is supported", b[atMagic], magic)
	}
	if len(b) < HeaderSize {
		return malformed("%d bytes are too few for a header", len(b))
	}
	base := b.BaseOffset()
	lastDelta := int64(b.int32(atLastOffsetDelta))
	count := int64(b.Count())
	switch body := len(b) - HeaderSize; {
	case b.claimedSize() != int64(len(b)):
		return malformed("claims %d bytes but has %d", b.claimedSize(), len(b))
	case b.Compression() > Zstd:
		return malformed("unknown compression %d", b.Compression())
	case base < 0 || lastDelta < 0 || base >= math.MaxInt64-lastDelta: // The next offset must fit too.
		return malformed("base offset %d and last offset delta %d are out of range", base, lastDelta)
	case count < 0 || count > lastDelta+1 || count > MaxBytes/minRecordBytes:
		return malformed("claims %d records in %d offsets", count, lastDelta+1)
	case b.Compression() == None && body > MaxBytes:
		return malformed("%v", errTooLarge)
	case b.Compression() == None && count > int64(body/minRecordBytes):
		return malformed("claims %d records in %d bytes", count, body)
	}
	return nil
}

// BaseOffset returns the first offset that the batch covers. After compaction
// by Kafka, the first record's may be higher.
func (b Batch) BaseOffset() int64 { return b.int64(atBaseOffset) }

// LastOffset returns the last offset that the batch covers. After compaction by
// Kafka, the last record's may be lower.
func (b Batch) LastOffset() int64 { return b.BaseOffset() + int64(b.int32(atLastOffsetDelta)) }

// Count returns the number of records.
func (b Batch) Count() int { return int(b.int32(atCount)) }

// BaseTime returns the time, in milliseconds, that record times are stored
// relative to. It is usually the first record's, and need not be the earliest.
func (b Batch) BaseTime() int64 { return b.int64(atBaseTime) }

// MaxTime returns the latest record time in milliseconds, as the batch's writer
// stated it.
func (b Batch) MaxTime() int64 { return b.int64(atMaxTime) }

// Compression returns how the records are compressed.
func (b Batch) Compression() Compression { return Compression(b.attributes() & compressionMask) }

// LogAppendTime reports whether MaxTime replaces the time of every record.
func (b Batch) LogAppendTime() bool { return b.attributes()&logAppendTimeBit != 0 }

// Transactional reports whether the batch is part of a Kafka transaction.
func (b Batch) Transactional() bool { return b.attributes()&transactionalBit != 0 }

// Control reports whether the batch holds Kafka's own markers rather than data.
func (b Batch) Control() bool { return b.attributes()&controlBit != 0 }

// LeaderEpoch returns the partition leader's epoch, or -1.
func (b Batch) LeaderEpoch() int32 { return b.int32(atLeaderEpoch) }

// ProducerID returns the id of the idempotent producer that wrote the batch, or -1.
func (b Batch) ProducerID() int64 { return b.int64(atProducerID) }

// ProducerEpoch returns the epoch of that producer, or -1.
func (b Batch) ProducerEpoch() int16 { return int16(binary.BigEndian.Uint16(b[atProducerEpoch:])) }

// BaseSequence returns that producer's sequence number for the base offset, or -1.
func (b Batch) BaseSequence() int32 { return b.int32(atBaseSequence) }

// SetBaseOffset moves all records so that the batch starts at o. The field is
// outside the CRC, so the cost does not depend on the batch's size.
func (b Batch) SetBaseOffset(o int64) { b.putInt64(atBaseOffset, o) }

// FromClient reports whether a stored batch has the compression that a Kafka client chose.
func (b Batch) FromClient() bool { return b.LeaderEpoch() == 0 }

// SetFromClient keeps its answer in the leader's epoch, as 0 or -1. That is outside the CRC too.
func (b Batch) SetFromClient(fromClient bool) {
	b.putInt32(atLeaderEpoch, -1)
	if fromClient {
		b.putInt32(atLeaderEpoch, 0)
	}
}

// Gap returns a batch with no records that covers the offsets from base up to end,
// or as many of them as a batch can.
func Gap(base, end int64) Batch {
	b := Builder{baseOffset: base, lastOffset: base + min(end-1-base, math.MaxInt32), baseTime: -1, maxTime: -1}
	return b.Finish(nil, None)
}

// ControlGap is like a [Gap] up to end, but has a record at the last offset: the marker of a
// transaction's commit, which clients pass and do not deliver.
func ControlGap(end int64) Batch {
	const commitKey = "\x00\x00" + "\x00\x01"           // the version and the type
	const commitValue = "\x00\x00" + "\x00\x00\x00\x00" // the version and the coordinator's epoch
	var records Builder
	records.Add(&log.Entry{Offset: end - 1, Time: -1, Key: []byte(commitKey), Value: []byte(commitValue)})
	b := records.Finish(nil, None)
	b.putAttributes(transactionalBit | controlBit)
	b.setLengthAndCRC()
	return b
}

// StampAppendTime makes ms the time of every record, and recomputes the CRC.
func (b Batch) StampAppendTime(ms int64) {
	b.putAttributes(b.attributes() | logAppendTimeBit)
	b.putInt64(atMaxTime, ms)
	b.setLengthAndCRC()
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (b Batch) checksum() uint32 { return crc32.Checksum(b[atAttributes:], castagnoli) }

// setLengthAndCRC sets the two fields that depend on the others: the length and the CRC.
func (b Batch) setLengthAndCRC() {
	b.putInt32(atLength, int32(len(b)-atLeaderEpoch))
	binary.BigEndian.PutUint32(b[atCRC:], b.checksum())
}

func (b Batch) claimedSize() int64 { return atLeaderEpoch + int64(b.int32(atLength)) }

func (b Batch) attributes() uint16 { return binary.BigEndian.Uint16(b[atAttributes:]) }
func (b Batch) int32(at int) int32 { return int32(binary.BigEndian.Uint32(b[at:])) }
func (b Batch) int64(at int) int64 { return int64(binary.BigEndian.Uint64(b[at:])) }

func (b Batch) putAttributes(v uint16)   { binary.BigEndian.PutUint16(b[atAttributes:], v) }
func (b Batch) putInt32(at int, v int32) { binary.BigEndian.PutUint32(b[at:], uint32(v)) }
func (b Batch) putInt64(at int, v int64) { binary.BigEndian.PutUint64(b[at:], uint64(v)) }
